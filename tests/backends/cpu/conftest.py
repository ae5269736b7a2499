import pytest

import rushlight as rl
from rushlight._backends.cpu import executable as on_cpu
from rushlight.testing import assert_close
from tests.compiler.replaying import body_runs, replayed
from tests.samples import leaves

TOLERANCES = {rl.float32: 1e-4, rl.float64: 1e-11}  # relative to a result's largest element


@pytest.fixture
def checked_launches(monkeypatch):
    """Checks a replay against eager, and one thread against two. Gives the launches that ran."""
    plans, schedule, threads = [], on_cpu.schedule, rl.get_num_threads()
    monkeypatch.setattr(on_cpu, "schedule", lambda *a: plans.append(schedule(*a)) or plans[-1])
    rl.manual_seed(0)

    def check(function, make_args):
        rl.set_num_threads(2)
        fast, args = replayed(function, make_args), make_args()
        with body_runs(function) as runs:
            actual = fast(*args)
        assert not runs
        for ours, theirs in zip(leaves(actual), leaves(function(*args)), strict=True):
            allowed = TOLERANCES[theirs.dtype] * theirs.abs().max().item()
            assert_close(ours, theirs, rtol=0, atol=allowed)
        rl.set_num_threads(1)
        assert_close(replayed(function, make_args, fast)(*args), actual, rtol=0, atol=0)
        return plans[0].launches

    yield check
    rl.set_num_threads(threads)
