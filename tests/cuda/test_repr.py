"""How tensors print when they are not plain arrays in host memory."""

import pytest
import torch

import rushlight
from rushlight._subclasses import FakeTensorMode


def test_gpu_tensor_names_its_device():
    x = rushlight.ones(2, dtype=rushlight.float64, device=1, requires_grad=True)
    assert repr(x) == "tensor([1., 1.], device='cuda:1', dtype=torch.float64, requires_grad=True)"
    assert repr(rushlight.ones(0, 2, device=0)) == "tensor([], device='cuda:0', size=(0, 2))"
    assert f"{x.sum():.1f}" == "2.0"


def test_fake_tensor_shows_its_size():
    with FakeTensorMode():
        flag, x = rushlight.ones((), device=3).bool(), rushlight.ones(2, requires_grad=True)
    assert f"{flag}" == "FakeTensor(..., device='cuda:3', size=(), dtype=torch.bool)"
    assert repr(x.exp()) == "FakeTensor(..., size=(2,), grad_fn=<ExpBackward0>)"


def meta(lib, show):
    for shape in [(), (0,), (2, 3)]:
        show(lib.ones(shape, device="meta", requires_grad=True))
        show(lib.ones(shape, device="meta", dtype=lib.int64))


def lazy_zero(lib, show):
    show(lib._efficientzerotensor(2, 2))


def dual(lib, show):
    with lib.autograd.forward_ad.dual_level():
        x = lib.autograd.forward_ad.make_dual(lib.ones(2), lib.arange(2.0))
        show(x), show(x[1:])


def transformed(lib, show):
    lib.vmap(lib.func.grad(lambda x: show(x) or x.sum()))(lib.ones(2, 3))
    lib.vmap(lambda x: show(x) or x)(lib.ones(2))


@pytest.mark.parametrize("program", [meta, lazy_zero, dual, transformed])
def test_text_is_pytorchs(program):
    def shown(lib):
        texts = []
        program(lib, lambda x: texts.append(repr(x) if lib is torch else f"{x}"))
        return texts

    assert shown(rushlight) == shown(torch)
