import pytest

import rushlight as rl

FIRST_VALUES = {"plain": [], "zeros": [0.0, 2.0, 0.0], "dip": [1e-30] * 12 + [1e30] * 12}


@pytest.mark.parametrize("name", ["prod", "cumprod"])
@pytest.mark.parametrize("start", FIRST_VALUES.values(), ids=FIRST_VALUES)
def test_many_rows_get_the_derivatives_that_each_gets_alone(name, start):
    def derivatives(x):
        function = lambda x: getattr(x, name)(1).sin().sum()
        (first,) = rl.autograd.grad(function(x.requires_grad_()), x, create_graph=True)
        by_rows = rl.func.vmap(rl.func.grad(function))(x.detach()[None])[0]
        second = rl.func.jvp(rl.func.grad(function), (x.detach(),), (x.detach(),))[1]
        return first.detach(), by_rows, second

    x = (0.7 + 0.6 * rl.rand(128, 40)) * rl.randn(128, 40).sign()
    x[0, : len(start)] = rl.tensor(start)
    together, alone = derivatives(x.clone()), derivatives(x[:2].clone())
    rl.testing.assert_close([each[:2] for each in together], alone, rtol=1e-3, atol=1e-4)
