import pytest

import rushlight as rl
from rushlight.nn import functional as F


@pytest.mark.parametrize("shape", [(5, 3), (2, 4, 3), (700, 200)])
def test_a_layer_is_one_node_with_the_bits_of_its_parts(shape):
    inputs = [rl.randn(x, requires_grad=True) for x in (shape, (200, shape[-1]), (200,))]
    whole, parts = F.linear(*inputs), inputs[0] @ inputs[1].T + inputs[2]
    assert all(not node.next_functions for node, _ in whole.grad_fn.next_functions)
    assert whole.equal(parts)
    gradients = (rl.autograd.grad(each.sin().sum(), inputs) for each in (whole, parts))
    rl.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
