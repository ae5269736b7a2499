"""The emulator catches what it is there to catch."""

import pytest

import rushlight as rl
from rushlight._core import placement


def test_a_kernel_that_nvrtc_refuses_is_reported(emulation):
    emulation.device.sources.append("void kernel_0(int a) { blockIdx.x = a; }")
    with pytest.raises(RuntimeError, match="error"):
        emulation.compile_new_kernels_with_nvrtc()


def test_a_call_that_cupy_would_refuse_is_refused(emulation):
    x = emulation.CUPY.asarray([[1.0]])
    with pytest.raises(TypeError, match="hermitian"):
        emulation.CUPY.linalg.svd(x, hermitian=True)  # NumPy takes it
    with pytest.raises(TypeError, match="missing"):
        emulation.CUPY.cuda.runtime.memcpyAsync(0, 0, 0)
    with pytest.raises(AttributeError):
        emulation.CUPY.linalg.svdvals  # noqa: B018


def test_a_write_outside_a_block_is_noticed(emulation):
    text, home = "(const rl_words<1> a) { ((float *)a.w[0])[4] = 0; }\n", placement.cuda(0)
    emulation.driver.build([text], home)
    x = rl.empty(4, device=home)
    emulation.driver.launcher(text, 1, home)(1, [x.data_ptr()])
    del x
    emulation.device.sweep()
    assert emulation.device.damage.pop()
