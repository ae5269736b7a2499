"""Modules and optimizers on simulated GPUs and on the meta device."""

import copy

import pytest

import rushlight as torch
from rushlight import nn, optim
from rushlight.testing import assert_close

OPTIMIZERS = {
    "sgd": lambda params: optim.SGD(params, 0.1, momentum=0.9, weight_decay=0.1),
    "adam": lambda params: optim.Adam(params, amsgrad=True),
    "fused": lambda params: optim.AdamW(params, fused=True),
    "lbfgs": lambda params: optim.LBFGS(params, max_iter=2, line_search_fn="strong_wolfe"),
}


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4, momentum=None), nn.LayerNorm(4))


def stepper(model, optimizer):
    x = torch.arange(15.0).view(5, 3).sin().to(model[0].weight.device)

    def closure():
        optimizer.zero_grad()
        loss = (model(x) - 1).pow(4).mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        return loss

    return lambda: optimizer.step(closure)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_moves_between_devices_by_state_dicts(name):
    def trained(devices):
        saved = None
        for device in devices:
            model = network().to(device)
            optimizer = OPTIMIZERS[name](model.parameters())
            if saved:
                model.load_state_dict(saved[0]), optimizer.load_state_dict(saved[1])
            stepper(model, optimizer)()
            saved = model.state_dict(), optimizer.state_dict()
        return model.cpu().state_dict()

    assert_close(trained(["cuda:0", "cpu", "cuda:1"]), trained(["cpu"] * 3))


@pytest.mark.parametrize(("name", "device"), [("adam", "cpu"), ("fused", "cuda:1")])
def test_compiled_adam_counts_its_steps(name, device):
    model = network().cuda(1)
    optimizer = OPTIMIZERS[name](model.parameters())
    step = torch.compile(stepper(model, optimizer), fullgraph=True)
    for _ in range(6):
        step()
    assert_close(optimizer.state[model[0].weight]["step"], torch.tensor(6.0, device=device))


def test_moving_a_module_moves_gradients_and_frees_the_old_memory(no_collector):
    model = network()
    stepper(model, optim.SGD(model.parameters()))()
    weight = model[0].weight
    assert model.cuda(1)[0].weight is weight
    assert weight.grad.device == model[1].running_mean.device == torch.device(1)
    assert copy.deepcopy(model)[1].running_mean.device == torch.device(1)
    model.type(torch.DoubleTensor)
    assert weight.is_cpu and weight.dtype is torch.float64 and not torch.cuda.memory_allocated(1)


def test_clipping_spans_devices():
    params = [torch.zeros(1, device=device) for device in ("cuda:1", "cpu", "cuda:0")]
    for param, value in zip(params, (2, 4, 4), strict=True):
        param.grad = torch.full_like(param, value)
    assert_close(nn.utils.clip_grad_norm_(params, 3), torch.tensor(6.0, device=1))
    assert [param.grad.item() for param in params] == pytest.approx([1, 2, 2])


@pytest.mark.parametrize("device", ["cuda:1", "meta"])
def test_initializers_that_look_at_values(device):
    for fill in (nn.init.trunc_normal_, nn.init.orthogonal_, lambda w: nn.init.sparse_(w, 0.5)):
        weight = nn.Parameter(torch.zeros(4, 3, device=device))
        assert fill(weight) is weight and (weight.is_meta or weight.any())


@pytest.mark.parametrize("name", ["sgd", "adam", "fused"])
def test_a_meta_module_trains_and_then_gets_memory(name):
    with torch.device("meta"):
        model = network()
    step = stepper(model, OPTIMIZERS[name](model.parameters()))
    assert step().is_meta and step().is_meta
    with pytest.raises(NotImplementedError, match="to_empty"):
        model.to("cuda")
    with pytest.warns(UserWarning, match="assign=True"):
        model.load_state_dict(network().state_dict())
    model.to_empty(device="cuda:1").load_state_dict(network().state_dict())
    assert_close(model.state_dict(), network().cuda(1).state_dict())
