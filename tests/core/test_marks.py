"""Tracing and interception follow the marks of the code, whatever it is called."""

import itertools
import sys
import types

import pytest

import rushlight
from rushlight._compiler.capture.guards.tracing import Trace
from rushlight._core import marks
from rushlight._core.marks import Calls, Tracing
from rushlight.overrides import TorchFunctionMode

_numbers = itertools.count()


@pytest.fixture
def module(monkeypatch):
    """Makes a module of the library, with a function that calls the one that it is given."""

    def make(prefix, function="run", **declared):
        made = types.ModuleType(f"{prefix}{next(_numbers)}")
        vars(made).update({f"__{name}__": mark for name, mark in declared.items()})
        exec(f"def {function}(f, *args):\n    return f(*args)", vars(made))
        monkeypatch.setitem(sys.modules, made.__name__, made)
        return made

    return make


def callback():
    return None


def traced(function):
    trace = Trace()
    trace.run(function, (callback,), {})
    return {visit.code.co_name for visit in trace.values()}, trace.optimizes, trace.reads_settings


def offered(function):
    seen = []

    class Noting(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    x = rushlight.ones(2)
    with Noting():
        function(rushlight.sin, x)
    return rushlight.sin in seen


TRACES = {
    Tracing.TRUSTED: ({"callback"}, False, False),
    Tracing.LIKE_USER_CODE: ({"run", "callback"}, False, False),
    Tracing.KERNEL: (set(), False, False),
    Tracing.STEPS_OPTIMIZER: ({"callback"}, True, False),
    Tracing.READS_SETTINGS: ({"callback"}, True, True),
}
PREFIXES = ["anywhere", "nn.functional_", "nn.layer", "gpu.part", "optim.optimizer", "core.pytree"]


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("mark", Tracing)
def test_tracing_follows_the_mark(module, prefix, mark):
    assert traced(module(f"rushlight.{prefix}", tracing=mark).run) == TRACES[mark]


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("mark", Calls)
def test_interception_follows_the_mark(module, prefix, mark):
    assert offered(module(f"rushlight.{prefix}", calls=mark).run) == (mark is not Calls.INTERNAL)


def test_a_module_has_the_marks_of_its_package(module):
    package = module("rushlight.anywhere", tracing=Tracing.KERNEL, calls=Calls.INTERNAL)
    inner = module(f"{package.__name__}.inner")
    assert traced(inner.run) == TRACES[Tracing.KERNEL]
    assert not offered(inner.run)


def test_a_function_goes_by_its_mark_and_not_its_name(module):
    named = module("rushlight.anywhere", "zero_grad", tracing=Tracing.READS_SETTINGS).zero_grad
    assert traced(named) == TRACES[Tracing.READS_SETTINGS]
    assert traced(marks.traced_as(Tracing.TRUSTED)(named)) == TRACES[Tracing.TRUSTED]
    with pytest.raises(ValueError, match="whole module"):
        marks.traced_as(Tracing.LIKE_USER_CODE)


def test_marks_count_only_inside_the_library(module):
    users = module("program", tracing=Tracing.KERNEL, calls=Calls.INTERNAL)
    assert traced(users.run) == TRACES[Tracing.LIKE_USER_CODE]
    assert offered(users.run)


def test_the_compiler_offers_only_the_users_calls():
    assert offered(lambda f, x: rushlight.compile(f)(x))
    package = Trace.__module__.rpartition(".")[0]
    assert marks._calls_in(package) is Calls.INTERNAL
