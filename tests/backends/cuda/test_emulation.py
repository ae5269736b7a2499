"""The emulator catches what it is there to catch."""

import pytest

import rushlight as rl
from rushlight._backends.cuda.launches import GpuLaunch
from rushlight._core import placement


def test_a_kernel_that_nvrtc_refuses_is_reported(emulation):
    emulation.device.sources.append(
        emulation.driver.source_of(["void f(int a) { blockIdx.x = a; }\n"])
    )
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


def damage_by(emulation, body, blocks=1):
    """What the emulator finds in a kernel of 64 threads, and the 128 numbers that it may write."""
    head = "float *x = (float *)a.w[0], *s = (float *)rl_shared; int t = threadIdx.x;"
    text = f"RL_KERNEL(64, 1)(const rl_words<2> a) {{ {head} {body} }}\n"
    home = placement.cuda(0)
    emulation.driver.build([text], home)
    x = rl.zeros(128, device=home)
    emulation.driver.launcher(GpuLaunch(text, blocks, 64, 256, [], True, False), home)(
        [x.data_ptr()]
    )
    values = x.tolist()
    del x
    emulation.device.sweep()
    found, emulation.device.damage[:] = " ".join(emulation.device.damage), []
    return found, values


def test_barriers_shuffles_and_shared_memory_work(emulation):
    body = "s[t] = t; __syncthreads(); x[64 * blockIdx.x + t] = rl_shuffled(s[63 - t], 1);"
    assert damage_by(emulation, body, 2) == ("", [63 - (t ^ 1) for t in range(64)] * 2)


@pytest.mark.parametrize(
    ("body", "blocks", "expected"),
    [
        ("x[128 + t] = 0;", 1, "outside its block"),
        ("s[64 + t] = 0;", 1, "beyond shared memory"),
        ("x[t] = s[t];", 1, "unwritten"),
        ("if (blockIdx.x) s[t] = 1; else x[t] = s[t];", 2, "unwritten"),
        ("s[t] = t; x[t] = s[t | 1];", 1, "a read races with a write"),
        ("s[t] = t; __syncthreads(); x[t] = s[t & 62]; s[t] = 0;", 1, "a write races with a read"),
        ("x[t / 2] = t;", 1, "two writes race"),
        ("if (blockIdx.x) x[t] = 1; __syncthreads(); s[t] = x[t];", 2, "a read races with a write"),
        (
            "s[t] = x[t]; __syncthreads(); if (!blockIdx.x) x[t] = 1;",
            2,
            "a write races with a read",
        ),
        ("if (!t) *(double *)(x + 1) = 0;", 1, "misaligned"),
        ("if (t) __syncthreads();", 1, "part of a block"),
        ("if (t) x[t] = rl_shuffled(t, 1);", 1, "part of a warp"),
    ],
)
def test_a_fault_in_a_kernel_is_noticed(emulation, body, blocks, expected):
    assert expected in damage_by(emulation, body, blocks)[0]
