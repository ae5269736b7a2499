import numpy as np
import pytest

import rushlight as rl
from rushlight.utils.dlpack import to_dlpack
from tests.compiler.deferring import counted


@pytest.fixture
def cupy():
    from rushlight._backends.cuda import driver

    return driver.cupy


@pytest.mark.parametrize("protocol", ["from_dlpack", "asarray"])
def test_memory_is_shared_both_ways(cupy, protocol):
    array = cupy.asarray(np.arange(6.0).reshape(2, 3))
    x = getattr(rl, protocol)(array)
    again = getattr(cupy, protocol)(x.T[1:])
    with counted():
        doubled = x * 2
        x.add_(doubled)
        assert x.is_cuda and x.data_ptr() == array.data.ptr
        assert again.get().tolist() == array.get().T[1:].tolist() == [[3, 12], [6, 15]]
    del array, again
    assert x.sum().item() == 45


@pytest.mark.parametrize("dtype", [rl.bfloat16, rl.bool, rl.complex64])
@pytest.mark.parametrize("size", [0, 3])
def test_a_capsule_comes_back(dtype, size):
    x = rl.zeros(size, dtype=dtype, device="cuda")
    y = rl.from_dlpack(to_dlpack(x)).fill_(1)
    assert (y.dtype, y.device, x.tolist()) == (dtype, x.device, [1] * size)


def test_what_cannot_be_shared_says_why():
    assert not hasattr(rl.ones(2), "__cuda_array_interface__")
    with pytest.raises(RuntimeError, match="detach"):
        rl.ones(2, device="cuda", requires_grad=True).__cuda_array_interface__  # noqa: B018
    assert np.from_dlpack(rl.ones(2, device="cuda"), device="cpu").tolist() == [1, 1]


def test_an_array_stays_on_its_gpu(cupy, second_gpu):
    with cupy.cuda.Device(1):
        array = cupy.asarray(np.ones(3))
    assert rl.as_tensor(array).device == rl.from_dlpack(array).device == rl.device("cuda:1")


def test_a_copy_between_overlapping_imports_reads_before_it_writes():
    whole = rl.arange(8.0, device="cuda")
    low, high = (rl.from_dlpack(to_dlpack(each)) for each in (whole[:-2:2], whole[2::2]))
    low.copy_(high)
    assert whole.tolist() == [2, 1, 4, 3, 6, 5, 6, 7]
