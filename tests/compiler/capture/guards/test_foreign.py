"""State that lies in other packages, or that two libraries share."""

import importlib.util
import types

import numpy as np
import pytest
from scipy import interpolate, sparse, spatial, stats

import rushlight as rl
from rushlight._compiler.capture import function as function_module
from tests.compiler.capture.guards.stories import CALLS, compile_warnings, replays, settled

pytestmark = pytest.mark.filterwarnings("ignore::rushlight.compiler.CompileWarning")
KNOTS = np.linspace(0, 1, 4)
# What is made from a scale, and how a number is read from it.
OBJECTS = {
    "spline": (lambda s: interpolate.CubicSpline(KNOTS, s * KNOTS), lambda f: f(0.5)),
    "grid": (lambda s: interpolate.RegularGridInterpolator([KNOTS], s * KNOTS), lambda f: f([0.5])),
    "sparse matrix": (lambda s: sparse.csr_matrix(s * np.eye(4)), lambda m: m @ KNOTS),
    "sparse array": (lambda s: sparse.coo_array(s * np.eye(4)), lambda m: m * KNOTS @ KNOTS),
    "density": (lambda s: stats.gaussian_kde(s * KNOTS), lambda f: f(0.5)),
    "tree": (lambda s: spatial.KDTree(s * KNOTS[:, None]), lambda t: t.query([9.0])[0]),
    "polynomial": (lambda s: np.polynomial.Polynomial([s, 1]), lambda f: f(0.5)),
}


@pytest.mark.parametrize(("make", "read"), OBJECTS.values(), ids=OBJECTS)
def test_an_object_of_a_trusted_package_may_be_replaced(make, read):
    holder = types.SimpleNamespace(source=make(1))
    function = lambda x: x * float(np.sum(read(holder.source)))
    fast, x = rl.compile(function), rl.ones(2)
    for scale in (2, 3):
        for _ in range(CALLS):
            fast(x)
        holder.source = make(scale)
        assert rl.equal(fast(x), function(x))


def test_an_array_that_comes_to_share_memory_with_a_tensor():
    def function(x):
        x += 1
        return x * float(array[0])

    array, fast = np.ones(2, np.float32), rl.compile(function)
    settled(fast, rl.ones(2))
    for _ in range(CALLS):
        array[:] = 1
        assert fast(rl.from_numpy(array)).tolist() == [4, 4]


@pytest.mark.parametrize("name", ["wave", "bisect", "typing", "signal.filters"])
def test_a_module_that_is_named_like_a_standard_one(tmp_path, name):
    (file := tmp_path / "mine.py").write_text("SPEED = 1.0\ndef u(x):\n    return SPEED * x\n")
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, file))
    module.__loader__.exec_module(module)
    fast = rl.compile(lambda x: rl.func.grad(module.u)(x))
    settled(fast, rl.ones(()))
    module.SPEED = 2.0
    assert fast(rl.ones(())).item() == 2


SETTINGS = {
    "threads": (rl.get_num_threads, rl.set_num_threads, 3),
    "NumPy's": (lambda: len(str(np.ones(1) / 3)) - 4, lambda n: np.set_printoptions(n), 2),
    "dtype": (rl.get_default_dtype, rl.set_default_dtype, rl.float64),
    "precision": (rl.get_float32_matmul_precision, rl.set_float32_matmul_precision, "high"),
    "cudnn": (
        lambda: rl.backends.cudnn.benchmark,
        lambda value: setattr(rl.backends.cudnn, "benchmark", value),
        True,
    ),
}


@pytest.mark.parametrize(("get", "set_", "value"), SETTINGS.values(), ids=SETTINGS)
def test_a_setting_that_is_read(get, set_, value):
    function, before = lambda x: x * (get() == value), get()
    fast, x = rl.compile(function), rl.ones(2)
    for _ in range(CALLS):
        fast(x)
    set_(value)
    try:
        assert fast(x).tolist() == [1, 1]
    finally:
        set_(before)


def test_on_a_python_that_was_not_checked_nothing_is_replayed(monkeypatch):
    assert function_module.VERSION in function_module.CHECKED_VERSIONS
    monkeypatch.setattr(function_module, "CHECKED_VERSIONS", ())
    function_module._unchecked_python.cache_clear()
    with compile_warnings() as caught, replays() as seen:
        for fast in (rl.compile(lambda x: x * 2), rl.compile(lambda x: x + 1)):
            assert [fast(rl.ones(())).item() for _ in range(CALLS)] == [2] * CALLS
    assert not seen and ["not been checked" in str(each.message) for each in caught] == [True]


def named(name):
    function = lambda: None
    function.__name__ = name
    return function


LEAF = rl.ones(2, requires_grad=True)
# How a number is read from an object, and two objects that differ only in that.
READS = {
    "a name": (lambda f: len(f.__name__), named("relu"), named("sigmoid")),
    "a history": (lambda t: len(t.grad_fn.name()), LEAF.exp(), LEAF.sigmoid()),
    "a tensor's base": (lambda t: len(t._base), rl.ones(5)[:2], rl.ones(9)[:2]),
    "an array's base": (lambda a: a.base.sum(), np.ones(5)[:2], np.ones(9)[:2]),
    "the sign of a zero": (np.angle, complex(-1, 0.0), complex(-1, -0.0)),
    "the end of a range": (lambda r: r.stop, range(0, 5, 2), range(0, 6, 2)),
    "a duck": (lambda x: np.ndim(x), *(types.SimpleNamespace(ndim=n) for n in (1, 2))),
    "a search": (
        lambda x: [types.SimpleNamespace(a=1)].count(x),
        *(types.SimpleNamespace(a=n) for n in (1, 2)),
    ),
}


@pytest.mark.parametrize(("read", "first", "second"), READS.values(), ids=READS)
def test_what_c_code_reads_is_guarded(read, first, second):
    function = lambda x, source: x * float(read(source))
    fast, x = rl.compile(function), rl.ones(2)
    for source in [first] * CALLS + [second]:
        assert rl.equal(fast(x, source), function(x, source))


def test_random_numbers_that_are_reached_by_a_computed_name_are_drawn_anew():
    fast = rl.compile(lambda x, name: x * getattr(np.random, name)())
    assert len({fast(rl.ones(()), "normal").item() for _ in range(CALLS)}) == CALLS
