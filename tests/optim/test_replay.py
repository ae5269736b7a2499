import pytest

import rushlight
from rushlight.optim.optimizer import register_optimizer_step_post_hook
from rushlight.testing import assert_close
from tests.compiler.replaying import WARM_UP, body_runs

CASES = {
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Adagrad": {"lr_decay": 0.1},
    "Adadelta": {"weight_decay": 0.1},
    "Adamax": {},
    "NAdam": {},
    "RAdam": {},  # it starts to adapt at the sixth step, which is a replay
    "ASGD": {"t0": 6},
    "Rprop": {},
}


def problem(name, **options):
    param = rushlight.tensor([1.0, -2.0, 0.3], requires_grad=True)
    optimizer = getattr(rushlight.optim, name)([param], 0.1, **options)

    def step():
        optimizer.zero_grad()
        (param * 3).sin().sum().backward()
        optimizer.step()

    return param, optimizer, step


@pytest.mark.parametrize("name", CASES)
def test_step_replays_under_a_schedule(name):
    outcomes = []
    for prepare in (lambda step: rushlight.compile(step, fullgraph=True), lambda step: step):
        param, optimizer, step = problem(name, **CASES[name])
        run, scheduler = prepare(step), rushlight.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        for count in range(2 * WARM_UP):
            with body_runs(step) as runs:
                run()
            scheduler.step()
            assert count < WARM_UP or bool(runs) == (run is step)
        outcomes.append((param, optimizer.state[param]))
    assert_close(*outcomes)


@pytest.mark.parametrize("is_global", [False, True])
def test_hook_added_after_recording_is_noticed_and_replays(is_global):
    (_, optimizer, step), count = problem("SGD"), rushlight.zeros(())
    run = rushlight.compile(step, fullgraph=True)
    register = register_optimizer_step_post_hook if is_global else optimizer.register_step_post_hook
    for _ in range(WARM_UP):
        run()
    with register(lambda *_: count.add_(1)):
        for _ in range(WARM_UP):
            with body_runs(step) as runs:
                run()
    run()
    assert (count.item(), runs) == (WARM_UP, [])
