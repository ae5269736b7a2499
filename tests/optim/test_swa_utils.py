import numpy as np
import pytest
import torch

import rushlight

pytestmark = pytest.mark.filterwarnings("ignore:.*optimizer.step")


@pytest.mark.parametrize(
    "options",
    [
        lambda swa: {},
        lambda swa: {"avg_fn": swa.get_swa_avg_fn(), "use_buffers": True},
        lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.6)},
        lambda swa: {"multi_avg_fn": swa.get_swa_multi_avg_fn()},
        lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.6), "use_buffers": True},
    ],
)
def test_averaging_and_new_statistics_match_pytorch(options):
    def story(lib):
        lib.manual_seed(0)
        swa, batches = lib.optim.swa_utils, lib.randn(4, 3, 2).unbind()
        model = lib.nn.Sequential(lib.nn.Linear(2, 2), lib.nn.BatchNorm1d(2))
        averaged = swa.AveragedModel(model, **options(swa)).eval()
        for batch in batches:
            model(batch)
            lib.nn.init.normal_(model[0].weight)
            averaged.update_parameters(model)
        seen = {name: value.clone().numpy() for name, value in averaged.state_dict().items()}
        swa.update_bn([(batch, None) for batch in batches], averaged)
        assert (averaged.training, averaged.module[1].momentum) == (False, 0.1)
        return seen | {"output": averaged(batches[0]).detach().numpy()}

    torch.testing.assert_close(story(rushlight), story(torch))


@pytest.mark.parametrize(("epochs", "strategy"), [(4, "cos"), (3, "linear"), (0, "cos")])
@pytest.mark.parametrize(("source", "target"), [(rushlight, torch), (torch, rushlight)])
def test_swalr_matches_pytorch_and_resumes_there(epochs, strategy, source, target):
    def start(lib):
        return lib.optim.swa_utils.SWALR(lib.optim.SGD([lib.ones(1)], 1), 0.2, epochs, strategy)

    def follow(scheduler, steps):
        return [scheduler.step() or scheduler.get_last_lr() for _ in range(steps)]

    first, second = start(source), start(target)
    rates = [first.get_last_lr(), *follow(first, 2)]
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(first.state_dict())
    oracle = start(torch)
    np.testing.assert_allclose(
        rates + follow(second, 4), [oracle.get_last_lr(), *follow(oracle, 6)]
    )


@pytest.mark.parametrize("lib", [rushlight, torch])
def test_misuse(lib):
    swa, optimizer = lib.optim.swa_utils, lib.optim.SGD([lib.ones(1)])
    for options in ({"anneal_strategy": "step"}, {"anneal_epochs": -1}, {"swa_lr": [1, 2]}):
        with pytest.raises(ValueError):
            swa.SWALR(optimizer, **{"swa_lr": 0.1} | options)
    with pytest.raises(ValueError):
        swa.get_ema_multi_avg_fn(2)
    with pytest.raises(AssertionError):
        swa.AveragedModel(lib.nn.Tanh(), avg_fn=print, multi_avg_fn=print)
