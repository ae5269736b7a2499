import collections
import copy

import pytest

import rushlight
from rushlight import nn
from rushlight.nn import parallel

Pair = collections.namedtuple("Pair", "first second")


class Spy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.calls = nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)), []

    def forward(self, x, scale=1):
        self.calls.append((x.device.index, rushlight.cuda.current_device(), len(x)))
        return {"pair": Pair(self.layer(x) * scale, None), "list": [x]}


@pytest.mark.parametrize(("size", "calls"), [(5, [(0, 0, 3), (1, 1, 2)]), (1, [(0, 0, 1)])])
def test_batch_is_split_and_gradients_come_home(gpus, size, calls):
    alone, x = Spy(), rushlight.randn(size, 2)
    model = nn.DataParallel(copy.deepcopy(alone)).cuda()
    ours, expected = (each(x, scale=2)["pair"].first for each in (model, alone))
    assert (model.module.calls, str(ours.device)) == (calls, "cuda:0")
    assert ours.cpu().allclose(expected, atol=1e-6)
    (ours.square().sum().cpu() + expected.square().sum()).backward()
    for first, second in zip(model.parameters(), alone.parameters(), strict=True):
        assert first.grad.cpu().allclose(second.grad, atol=1e-5)


def test_only_the_first_replica_updates_buffers(gpus):
    norm, x = nn.BatchNorm1d(1, momentum=1.0).cuda(1), rushlight.arange(4.0)[:, None]
    output = parallel.data_parallel(norm, x, [1, "cuda:0"], output_device=-1)
    assert (output.device.type, norm.running_mean.item()) == ("cpu", 0.5)


def test_steps_one_by_one(gpus):
    layer, x = nn.Linear(2, 2).cuda(), rushlight.randn(3, 4, 2)
    replicas = parallel.replicate(rushlight.compile(layer), [0, 1], detach=True)
    outputs = parallel.parallel_apply(replicas, parallel.scatter(x, [0, 1], dim=1))
    assert [(each.device.index, each.requires_grad) for each in outputs] == [(0, False), (1, False)]
    assert parallel.gather(outputs, 0, dim=1).allclose(layer(x.cuda()), atol=1e-6)
    with pytest.warns(UserWarning, match="scalars"):
        assert parallel.scatter_gather.gather([each.sum() for each in outputs], 1).shape == (2,)


def test_one_device_moves_the_module_and_none_leaves_it(gpus, monkeypatch):
    assert nn.DataParallel(nn.Linear(1, 1), [1])(rushlight.ones(2, 1)).device.index == 1
    monkeypatch.setattr("rushlight._core.gpus.registered", [])
    model = parallel.DataParallel(nn.Linear(1, 1), [0, 1])
    assert (model(rushlight.ones(1)).device.type, model.device_ids) == ("cpu", [])
    assert list(model.state_dict()) == ["module.weight", "module.bias"]


def test_errors_name_the_cause(gpus):
    model = nn.DataParallel(nn.Linear(2, 2))
    with pytest.raises(RuntimeError, match=r"cuda:0.*cpu"):
        model(rushlight.ones(2, 2))
    with pytest.raises(RuntimeError) as caught:
        model.cuda()(rushlight.ones(2, 3))
    assert "replica 0" in caught.value.__notes__[0]
    with pytest.raises(TypeError, match="gathered"):
        parallel.gather([1.0, 2.0], 0)
