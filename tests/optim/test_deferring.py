import pytest

import rushlight as rl
from rushlight.optim import _deferring
from tests.compiler.deferring import assert_deferral_agrees, network


def train(make_optimizer, steps):
    model = network()
    optimizer = make_optimizer(model.parameters())
    scheduler = rl.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
    for step in range(steps):
        optimizer.zero_grad()
        model(rl.randn(4, 3)).square().mean().backward()
        if step == 6:
            model[0].bias.grad = None
        optimizer.step()
        scheduler.step()
    return list(model.parameters()), list(optimizer.state.values())


@pytest.mark.parametrize("name", ["AdamW", "Adagrad", "ASGD"])
def test_updates_are_replayed_and_shared_between_optimizers(name):
    kind = getattr(rl.optim, name)
    assert_deferral_agrees(lambda: [train(kind, 9), train(kind, 3)], rtol=1e-4, atol=1e-5)
    assert _deferring._compiled[kind].replays >= 6
