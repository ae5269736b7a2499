"""`set_default_tensor_type` and `typename`."""

import pytest
import torch

import rushlight as rl
from rushlight._subclasses.fake_tensor import FakeTensorMode


@pytest.mark.parametrize("kind", [rl.DoubleTensor, "torch.DoubleTensor"])
def test_default_tensor_type(kind):
    try:
        rl.set_default_tensor_type(kind)
        assert rl.ones(1).dtype is rl.float64
    finally:
        rl.set_default_tensor_type(rl.FloatTensor)
    for refused in (rl.LongTensor, rl.float32, "Tensor"):
        with pytest.raises(TypeError, match="floating"):
            rl.set_default_tensor_type(refused)


def test_default_tensor_type_on_a_gpu():
    with FakeTensorMode():
        try:
            rl.set_default_tensor_type("torch.cuda.FloatTensor")
            assert rl.ones(1).is_cuda
        finally:
            rl.set_default_tensor_type(rl.FloatTensor)
        assert rl.ones(1).is_cpu


def test_typename_of_other_objects():
    names = [rl.typename(each) for each in (3, len, rl.FloatTensor, pytest.raises(OSError))]
    assert names[:3] == ["int", "len", "torch.FloatTensor"]
    assert names[3] == torch.typename(pytest.raises(OSError))
