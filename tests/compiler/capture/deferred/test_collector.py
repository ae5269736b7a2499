import gc
import weakref

import rushlight as rl
from rushlight._compiler import tuning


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
            cycle = [y := x * 2, [[] for _ in range(gc.get_count()[0] % 2 + 1000)]]
            cycle.append(cycle)
            alive.add(y)
            y[0].item()
            most = max(most, len(alive))
    assert most < 30
