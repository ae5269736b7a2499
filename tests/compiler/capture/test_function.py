"""When a compiled function replays, what it says when it cannot, and its switches."""

import gc
import inspect
import itertools
import random
import sys
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rushlight as rl
from rushlight._backends.cpu import building
from rushlight._compiler.capture.guards.walk import Walk
from rushlight.autograd._tape import history
from rushlight.testing import assert_close
from tests.compiler.capture.guards.stories import (
    CALLS,
    assert_same_story,
    compile_warnings,
    replays,
    settled,
    vector,
)
from tests.compiler.replaying import body_runs, replayed


def double(x):
    return x * 2.0


def count(s, x):
    s.steps += 1


REFUSED = {
    "changes `s.steps`": count,
    "changes `s.log`": lambda s, x: s.log.append(1),
    "changes `s.array`": lambda s, x: np.add(s.array, 1, out=s.array),
    "item()": lambda s, x: x.sum().item(),
    "`print`": lambda s, x: print(end=""),
    "`time.time`": lambda s, x: time.time(),
    "Random": lambda s, x: random.random(),
    "np.random.rand": lambda s, x: np.random.rand(),
    "`s.ticks`": lambda s, x: next(s.ticks),
    "seeds a random generator": lambda s, x: rl.manual_seed(0),
}


@pytest.mark.parametrize("words", REFUSED)
def test_one_warning_names_the_line_and_the_cause(words):
    effect = REFUSED[words]

    def tell(wrap):
        s = types.SimpleNamespace(steps=0, log=[], array=np.zeros(1), ticks=itertools.count())
        fast = wrap(lambda x: (effect(s, x), x * 2.0)[1])
        for _ in range(60):
            yield fast(vector()), s.steps, s.log, s.array.item()

    warning = assert_same_story(tell, is_replayed=False)
    line = effect.__code__.co_firstlineno + (effect is count)
    assert (warning.filename, warning.lineno) == (__file__, line)
    assert f"{__file__}:{line}" in str(warning.message)
    assert words in str(warning.message)


def test_warning_names_the_cell_that_keeps_changing_and_replay_resumes():
    config = types.SimpleNamespace(weights={"physics": 0.0})

    def fn(x):
        y = x.detach()
        return y * config.weights["physics"]

    fast, x = rl.compile(fn), vector()
    with compile_warnings() as caught:
        for i in range(20):
            config.weights["physics"] = i / 2
            assert rl.equal(fast(x), fn(x))
        with replays() as seen:
            for _ in range(20):
                fast(x)
    (warning,) = caught
    assert "`config.weights['physics']` changed on every call" in str(warning.message)
    assert warning.lineno == fn.__code__.co_firstlineno + 2
    assert seen


@pytest.mark.parametrize(
    ("words", "arguments"),
    [("`k`", lambda i: (vector(), i / 2)), ("`x.shape", lambda i: (rl.ones(i + 1), 2))],
)
def test_warning_names_the_argument_that_keeps_changing(words, arguments):
    fast = rl.compile(lambda x, k: x * k, fullgraph=True, dynamic=False)
    with pytest.raises(RuntimeError, match=words):
        for i in range(20):
            fast(*arguments(i))


def test_branch_that_prints_now_and_then_leaves_the_other_replayed(capsys):
    def fn(x, verbose):
        if verbose:
            print("tick")
        return x * 2.0

    fast = rl.compile(fn)
    with compile_warnings():
        for _ in range(5):
            fast(vector(), True)
            settled(fast, vector(), False)
    assert capsys.readouterr().out == "tick\n" * 5


def test_exception_passes_through_and_leaves_no_trace():
    def fn(x, k):
        if k < 0:
            raise ValueError("negative")
        return x * k

    fast, x, tracer = rl.compile(fn, fullgraph=True), vector(), sys.gettrace()
    for _ in range(3):
        with pytest.raises(ValueError, match="negative"):
            fast(x, -1.0)
        assert sys.gettrace() is tracer and gc.isenabled()
        assert rl.equal(settled(fast, x, 2.0), x * 2.0)


def traced(tracer, function):
    previous = sys.gettrace()
    sys.settrace(tracer)
    try:
        return function(), sys.gettrace()
    finally:
        sys.settrace(previous)


def test_trace_function_is_put_back():
    tracer, fast, x = lambda *event: None, rl.compile(double), vector()
    result, after = traced(tracer, lambda: settled(fast, x))
    assert after is tracer and rl.equal(result, double(x))


def test_calls_at_a_debuggers_prompt_do_not_go_stale():
    scale, x = [2.0], vector()
    fast = rl.compile(lambda x: x * scale[0])

    def prompt(*event):  # Python traces nothing while a trace function runs
        for _ in range(CALLS):
            fast(x)

    traced(prompt, lambda: None)
    scale[0] = 3.0
    assert rl.equal(fast(x), x * 3.0)


def test_threads_in_different_modes_record_and_replay_at_once():
    fast = rl.compile(double, fullgraph=True)

    def work(enabled):
        with rl.set_grad_enabled(enabled):
            inputs = [rl.full((4,), float(i), requires_grad=True) for i in range(100)]
            return [(y[0].item(), y.requires_grad) for y in map(fast, inputs)]

    modes = [True, False] * 2
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, modes))
    assert results == [[(2.0 * i, mode) for i in range(100)] for mode in modes]


@pytest.mark.parametrize("reads_values", [False, True])
def test_arguments_and_results_are_freed_without_the_collector(reads_values):
    def fn(layer, x):
        y = layer(x) * 2.0
        return y if not reads_values or y.sum().item() else x

    fast = rl.compile(fn)
    gc.disable()
    try:
        with compile_warnings():
            for _ in range(CALLS):
                layer, x = rl.nn.Identity(), vector().requires_grad_()
                references = [weakref.ref(each) for each in (layer, x, fast(layer, x))]
                del layer, x
                assert [each() for each in references] == [None] * 3
    finally:
        gc.enable()


# Switches


def test_verify_records_every_nth_replay_again_and_is_silent(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_VERIFY", "3")
    w = rl.nn.Parameter(vector())
    optimizer = rl.optim.SGD([w], lr=0.1)

    @rl.compile(fullgraph=True)
    def step(x):
        optimizer.zero_grad()
        (w * x).sum().backward()
        optimizer.step()

    settled(step, vector())
    with replays() as seen:
        for i in range(9):
            optimizer.param_groups[0]["lr"] = 0.1 / (i + 1)
            step(vector())
    assert seen == ["replay", "_verify", "replay"] * 3


@pytest.mark.parametrize(
    "use",
    [
        lambda x, k: x * k,
        lambda x, k: x * rl.tensor([1.0, 1.0, 1.0, k]),
        lambda x, k: (x * 2.0, k),
        lambda x, k: x * 2.0 if k == 2 else x + 2.0,
    ],
    ids=["number", "constant", "result", "branch"],
)
def test_verify_raises_on_a_stale_replay(monkeypatch, use):
    monkeypatch.setenv("RUSHLIGHT_VERIFY", "2")
    monkeypatch.setattr(Walk, "_visit_array", lambda self, cell: None)  # a hole in the guards
    hidden = np.array(2.0)
    fast = rl.compile(lambda x: use(x, float(hidden)))
    settled(fast, vector())
    hidden.fill(3)
    with pytest.raises(RuntimeError, match="stale"):
        fast(vector())


@pytest.mark.parametrize("text", ["yes", "-1"])
def test_verify_must_be_a_count(monkeypatch, text):
    monkeypatch.setenv("RUSHLIGHT_VERIFY", text)
    with pytest.raises(ValueError, match="RUSHLIGHT_VERIFY"):
        rl.compile(double)


def test_reset_forgets_recordings():
    fast = rl.compile(double)
    settled(fast, vector())
    rl.compiler.reset()
    with replays() as seen:
        fast(vector())
    assert not seen
    settled(fast, vector())


@pytest.mark.parametrize(("limit", "kept"), [(1, 0), (2, 1), (None, 1)])
def test_recompile_limit_is_how_many_recordings_are_kept(limit, kept):
    fast = rl.compile(recompile_limit=limit)(lambda x, k: x * k)
    for k in (2.0, 3.0):
        settled(fast, vector(), k)
    with replays() as seen:
        fast(vector(), 2.0)
    assert len(seen) == kept


def test_hints_change_nothing_and_the_function_keeps_its_face():
    fast = rl.compile(double, dynamic=True, mode="max-autotune", backend="inductor", options={})
    assert settled(fast, rl.ones(4)).tolist() == [2] * 4
    assert fast.__name__ == "double" and inspect.signature(fast) == inspect.signature(double)
    assert rl.compile(double, disable=True) is rl.compile(disable=True)(double) is double


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"mode": "fastest"}, RuntimeError),
        ({"backend": "tvm"}, NotImplementedError),
        ({"options": {"trace.enabled": True}}, NotImplementedError),
        ({"shapes_spec": {}}, NotImplementedError),
        ({"recompile_limit": 0}, ValueError),
    ],
)
def test_bad_argument_is_named(arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        rl.compile(double, **arguments)


def test_only_callables_compile():
    with pytest.raises(TypeError, match="function or a module"):
        rl.compile(vector())


def test_a_namespace_that_is_compared_whole_is_guarded_whole():
    settings, usual = types.SimpleNamespace(scale=1), types.SimpleNamespace(scale=1)
    fast = replayed(lambda x: x if settings == usual else -x, lambda: [rl.ones(2)])
    settings.scale = 2
    assert fast(rl.ones(2)).tolist() == [-1, -1]


def test_an_interrupt_during_the_guard_check_reaches_the_caller():
    base = rl.ones(3)
    fast = replayed(lambda x: x * 2, lambda: [base[1:]])

    def interrupt(frame, event, argument):
        if frame.f_code is history.__code__:
            raise KeyboardInterrupt

    view = base[1:]
    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(interrupt)
        fast(view)
    sys.setprofile(None)
    assert fast(view).tolist() == [2, 2]


def test_a_call_that_reads_an_offset_is_guarded_by_it():
    base = rl.arange(8.0)
    fast = rl.compile(lambda x: x.as_strided((2,), (1,), 3) + x.storage_offset(), fullgraph=True)
    for start in (1, 1, 1, 1, 2, 2, 2, 1):
        assert fast(base[start : start + 5]).tolist() == [3 + start, 4 + start]


def test_a_global_setting_of_the_library_is_never_stale():
    distributions = rl.distributions
    distributions.Distribution.set_default_validate_args(False)
    try:
        fast = replayed(lambda x: distributions.Normal(x, x).entropy(), lambda: [-rl.ones(2)])
    finally:
        distributions.Distribution.set_default_validate_args(True)
    with pytest.raises(ValueError, match="scale"):
        fast(-rl.ones(2))


@pytest.mark.filterwarnings("ignore::rushlight.compiler.CompileWarning")
def test_literal_shapes_that_change_cause_few_builds_and_a_steady_one_is_built_in_the_end(
    monkeypatch,
):
    builds, build = [], building.build
    monkeypatch.setattr(building, "build", lambda made: builds.append(1) or build(made) or True)

    def function(x):
        return x.tanh() * 3

    fast = rl.compile(function, dynamic=False)
    for size in range(2, 60):
        for _ in range(3):
            assert_close(fast(x := rl.randn(size)), function(x))
    assert 1 <= len(builds) <= 12
    for _ in range(400):
        with body_runs(function) as runs:
            fast(rl.ones(100))
    assert not runs


def test_observing_an_update_of_fake_tensors_changes_nothing():
    with rl._subclasses.fake_tensor.FakeTensorMode():
        weight = rl.ones(3, requires_grad=True)
    weight.sum().backward()
    step = rl.compile(rl.optim.Adam([weight]).step)
    step()
    step()
    assert weight._version == 2
