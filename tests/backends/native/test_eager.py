"""Large eager calls, which the library kernels run."""

import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rushlight as rl
from rushlight._backends.native import eager
from rushlight._core.primitive import forget_plans
from rushlight.nn import functional as F
from tests.backends.native.exact import convolved, whole_numbers
from tests.compiler.processes import run

SHAPES = [(150, 700), (700, 90), (5, 9, 23, 21), (70, 9, 3, 3), (5, 70, 21, 19)]


def large_calls(a, b, x, w, g):
    """The second product is split along its depth."""
    return a @ b, a.view(30, -1) @ b.view(-1, 18), *convolved(rl, x, w, g), F.max_pool2d(g, 2)


def bits(tensors):
    return [each.numpy().tobytes() for each in tensors]


def test_the_number_of_threads_changes_no_bit(native_runs, set_threads):
    args, outcomes = [rl.randn(shape) for shape in SHAPES], []
    for count in (1, 2, 3, 16):
        set_threads(count)
        forget_plans()  # they divide the work for the threads of their time
        outcomes.append(bits(large_calls(*args)))
    assert outcomes == outcomes[:1] * 4
    assert len(native_runs) == 4 * 6


def test_python_threads_may_call_at_once(set_threads):
    set_threads(3)
    inputs = [[rl.randn(shape) for shape in SHAPES] for _ in range(4)]
    expected = [bits(large_calls(*args)) for args in inputs]
    forget_plans()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda args: bits(large_calls(*args)), inputs * 4)) == expected * 4


@pytest.mark.parametrize("offset", [0, 1])
def test_memory_may_be_read_only_and_misaligned(offset):
    def moved(x):
        array = np.frombuffer(bytes(offset) + x.numpy().tobytes(), np.float32, offset=offset)
        return rl.from_numpy(array.reshape(x.shape))

    args = [whole_numbers(*shape) for shape in SHAPES]
    rl.testing.assert_close(large_calls(*map(moved, args)), large_calls(*args), rtol=0, atol=0)


def test_the_scratch_of_a_large_image_is_not_kept():
    g, w = rl.ones(1, 1, 1100, 1100), rl.ones(1, 1, 1, 1)
    assert rl.equal(F.conv_transpose2d(g, w), g)
    assert all(context.scratch_bytes < g.nbytes for context in eager._idle)


def test_images_of_many_sizes_leave_few_tables_of_taps():
    F.max_pool2d(rl.ones(1, 200, 200), 2)
    tracemalloc.start()
    try:
        for width in range(200, 260):
            F.max_pool2d(rl.ones(1, 200, width), 2)
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 30 * 200 * 260 * 4


PROCESS = """
    import os, signal, warnings
    import rushlight as rl
    from rushlight._backends.native import eager

    def is_right():
        x, images = rl.ones(99, 99), rl.ones(4, 8, 30, 30)
        y = rl.nn.functional.conv2d(images, rl.ones(8, 8, 3, 3))
        top = rl.nn.functional.max_pool2d(y, 2)
        return bool((x @ x == 99).all() and (top == 72).all())

    warnings.simplefilter("error")
    rl.set_num_threads(3)
    print(is_right(), eager._Compiler.is_missing, flush=True)
"""


def test_numpy_does_the_work_silently_when_the_c_compiler_fails(tmp_path):
    assert run(PROCESS, CC="false", RUSHLIGHT_CACHE_DIR=tmp_path) == ["True True"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_gets_a_pool_of_its_own():
    source = """
    warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside threads
    if not os.fork():
        signal.alarm(100)
        os._exit(not is_right())
    print(os.wait()[1], is_right())
    """
    assert run(PROCESS + source) == ["True False", "0 True"]


@pytest.mark.parametrize("part", [np.s_[:], np.s_[::2], np.s_[:, :70]])
def test_misaligned_weights_in_any_layout(part):
    values = np.zeros(4 * 300 * 140 + 1, np.uint8)[1:].view(np.float32).reshape(300, 140)
    values[...] = np.random.default_rng(0).normal(size=values.shape)

    def used(weight):
        x = rl.arange(2 * 30.0 * weight.shape[1]).sin().view(2, 30, -1)
        return (y := x @ weight.T), y @ weight, weight[rl.tensor([[3, 1], [-1, 3]])]

    assert not values.flags.aligned
    found, expected = (used(rl.from_numpy(x[part])) for x in (values, values.copy()))
    rl.testing.assert_close(found, expected, atol=1e-2, rtol=1e-4)
