from unittest import mock

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight._primitives import views

CUTS = {
    "unbind": lambda x: x.unbind(0),
    "split": lambda x: x.split(5, 1),
    "with gaps": lambda x: [x[3], x[-1], x[5:7]],
    "overlapping": lambda x: [x[:end] for end in range(1, 12)] + [x[2], x[2]],
    "both ways": lambda x: [x[1], x[:, 2], x[::2], x[:, 3:9], x, x[4:4]],
}


@pytest.mark.parametrize("cut", CUTS.values(), ids=CUTS)
def test_two_orders_of_gradients_are_pytorchs(cut):
    def gradients(library):
        x = library.linspace(0, 2, 144, dtype=library.float64).view(12, 12).requires_grad_()
        loss = sum((piece * (at + 1)).sin().sum() for at, piece in enumerate(cut(x * 2)))
        (first,) = library.autograd.grad(loss, x, create_graph=True)
        return first.tolist(), library.autograd.grad(first.square().sum(), x)[0].tolist()

    np.testing.assert_allclose(gradients(rl), gradients(torch), atol=1e-7)


def test_no_piece_gets_a_gradient_as_large_as_the_whole():
    x = rl.ones(100, 3, requires_grad=True)
    with mock.patch.object(views, "scattered", side_effect=AssertionError):
        rl.stack([x[at] * at for at in range(99)]).sum().backward()
    assert x.grad[:, 0].tolist() == [*range(99), 0]
