import gc
import weakref
from unittest import mock

import rushlight as rl
from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred import runner
from tests.compiler.deferring import counted


def test_the_threshold_is_raised_only_while_calls_are_queued():
    usual = gc.get_threshold()
    with rl.deferred():
        assert gc.get_threshold()[0] > usual[0]
        with rl.deferred(False):
            assert gc.get_threshold() == usual
    assert gc.get_threshold() == usual


def test_the_programs_own_threshold_stays():
    usual = gc.get_threshold()
    try:
        with rl.deferred():
            gc.set_threshold(123)
        assert gc.get_threshold()[0] == 123
    finally:
        gc.set_threshold(*usual)


def test_tensors_in_cycles_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(tuning, "UNCOLLECTED_BYTES", 2**20)
    monkeypatch.setattr(tuning, "TRIAL_FLUSHES", 10**6)
    x, alive, most = rl.ones(2**16), weakref.WeakSet(), 0
    with rl.deferred():
        for _ in range(100):
            cycle = [y := x * 2, [[] for _ in range(1000)]]
            cycle.append(cycle)
            alive.add(y)
            y[0].item()
            most = max(most, len(alive))
    assert most < 30


class Cycle:
    def __init__(self, content=None):
        self.content, self.itself, self.padding = content, self, [[] for _ in range(100)]


def test_the_programs_own_cycles_are_collected_between_steps():
    weight, alive = rl.ones(3, requires_grad=True), weakref.WeakSet()
    with counted():
        for _ in range(200):
            alive.add(Cycle())
            (weight * 2).sum().backward()
        assert len(alive) < 60


def test_results_that_only_cycles_hold_are_not_computed(monkeypatch):
    monkeypatch.setattr(tuning, "UNCOLLECTED_BYTES", 2**20)
    x = rl.ones(2**16)
    with counted():
        for _ in range(100):
            Cycle(x * 2)
        with mock.patch.object(runner, "run_unbuilt") as run:
            rl._core.deferral.flush()
    assert len(run.call_args.args[1]) < 20
