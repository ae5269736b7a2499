"""Attributes of a tensor that can be assigned, or that subclasses extend."""

import pytest
import torch

import rushlight


def test_real_and_imag_are_assigned_with_their_gradients():
    def run(library):
        x = library.tensor([1.0, 2.0], requires_grad=True)
        z = library.zeros(2, dtype=library.complex64)
        z.real, z.imag = x * x, 2
        (z * z).real.sum().backward()
        return z.tolist(), x.grad.tolist()

    assert run(rushlight) == run(torch)


def test_a_real_tensor_has_no_imag_to_assign():
    with pytest.raises(RuntimeError, match="complex"):
        rushlight.ones(1).imag = 1


def test_a_subclass_supplies_the_contents_of_its_repr():
    def run(library):
        class Labelled(library.Tensor):
            def __repr__(self):
                return super().__repr__(tensor_contents="label")

        return repr(library.ones(1, dtype=library.float64).as_subclass(Labelled))

    assert run(rushlight) == run(torch)
