import copy
import pickle

import numpy as np
import pytest
import torch

import rushlight
from rushlight._core import dtypes, interpreters
from rushlight._core.state import state
from rushlight._subclasses import FakeTensorMode

CASES = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True, "weight_decay": 0.1}),
    ("Adam", {}),
    ("Adam", {"betas": (0.3, 0.5), "eps": 1e-2, "weight_decay": 0.1, "amsgrad": True}),
    ("Adam", {"maximize": True, "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("AdamW", {}),
    ("AdamW", {"weight_decay": 0.5, "amsgrad": True, "maximize": True, "foreach": True}),
    ("RMSprop", {}),
    ("RMSprop", {"momentum": 0.5, "centered": True, "weight_decay": 0.1, "maximize": True}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.2, "weight_decay": 0.1}),
    ("Adadelta", {"rho": 0.5, "eps": 1e-2, "weight_decay": 0.1, "maximize": True}),
    ("Adamax", {"betas": (0.5, 0.6), "weight_decay": 0.1}),
    ("NAdam", {"weight_decay": 0.1, "momentum_decay": 0.5, "decoupled_weight_decay": True}),
    ("RAdam", {"weight_decay": 0.1}),
    ("RAdam", {"betas": (0.5, 0.5), "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("ASGD", {"lambd": 0.1, "t0": 2, "weight_decay": 0.1}),
    ("Rprop", {"step_sizes": (0.015, 0.065), "maximize": True}),
]
cases = pytest.mark.parametrize(("name", "options"), CASES, ids=str)


def make(lib, name, options, dtype="float64"):
    rng = np.random.default_rng(0)
    values = [rng.normal(size=shape) for shape in [(2, 3), (), (4,)]]
    if "complex" in dtype:
        values = [value * (1 + 2j) for value in values]
    params = [lib.tensor(value, dtype=getattr(lib, dtype), requires_grad=True) for value in values]
    groups = [{"params": params[:2]}, {"params": params[2], "lr": 0.02}]
    return getattr(lib.optim, name)(groups, **{"lr": 0.05} | options)


def parameters(optimizer):
    return [param for group in optimizer.param_groups for param in group["params"]]


def train(optimizer, steps):
    for step in range(steps):
        optimizer.zero_grad()
        used = parameters(optimizer)[step % 3 == 1 :]  # the first sometimes has no gradient
        sum((param - 1).abs().square().sin().sum() for param in used).backward()
        optimizer.step()
    return optimizer


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.detach().numpy() if hasattr(value, "numpy") else value


def assert_same(ours, theirs, **tolerances):
    for part in (parameters, lambda optimizer: optimizer.state_dict()["state"]):
        torch.testing.assert_close(plain(part(ours)), plain(part(theirs)), **tolerances)


@cases
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_trajectory_and_state_match_pytorch(name, options, dtype):
    ours, theirs = (train(make(lib, name, options, dtype), 7) for lib in (rushlight, torch))
    assert_same(ours, theirs)
    assert ours.state_dict()["param_groups"] == theirs.state_dict()["param_groups"]
    assert repr(ours) == repr(theirs)


@cases
@pytest.mark.parametrize("shape", [(), (1,)])
def test_learning_rate_may_be_a_tensor(name, options, shape):
    lr = rushlight.full(shape, 0.05, dtype=rushlight.float64)
    with_tensor = train(make(rushlight, name, options | {"lr": lr}), 4)
    assert_same(with_tensor, train(make(rushlight, name, options), 4))


class Watcher:
    """A recorder that runs everything and notes which settings were read."""

    def __init__(self):
        self.live, self.refusals = [], []
        self.compute, self.refuse = interpreters.run_kernel, self.refusals.append
        self.backward = self.depends_on_offset = lambda *arguments: None

    def write(self, plan, operands, target, writer):
        writer(*interpreters.arrays_of([target, *operands]))

    def live_number(self, table, key, position):
        self.live.append((id(table), key, position))
        value = table[key] if position is None else table[key][position]
        return rushlight.tensor(value, dtype=rushlight.float64)


@cases
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_recorded_step_is_the_same_and_reads_no_value(name, options, dtype, monkeypatch):
    eager, recorded = (train(make(rushlight, name, options, dtype), 3) for _ in range(2))
    watcher = Watcher()
    with monkeypatch.context() as patch:
        patch.setattr(state, "stack", state.stack.pushed(interpreters.Execution(watcher)))
        train(recorded, 1)
    assert watcher.refusals == []
    assert len(set(watcher.live)) == len(watcher.live)
    read = {key for _, key, _ in watcher.live}
    assert read <= set(recorded._live_settings)
    assert ("lr" in read) == (name != "Rprop")
    assert_same(recorded, train(eager, 1))


@cases
def test_differentiable_steps_have_the_right_gradient(name, options, monkeypatch):
    monkeypatch.setattr(dtypes.default, "floating", rushlight.float64)  # for the 0-dim state

    def final_loss(start, lr):
        param = start.clone()
        optimizer = getattr(rushlight.optim, name)([param], lr, differentiable=True, **options)
        for _ in range(3):
            param.grad = (param.clone() - 2) ** 3
            optimizer.step()
        return param.square().sum()

    start = rushlight.tensor([1.5, 1.2], dtype=rushlight.float64, requires_grad=True)
    lr = rushlight.tensor(0.05, dtype=rushlight.float64, requires_grad=True)
    assert rushlight.autograd.gradcheck(final_loss, (start, lr))


@cases
def test_state_dict_resumes_and_shares_its_tensors(name, options):
    first, second = train(make(rushlight, name, options), 3), make(rushlight, name, {"lr": 9})
    saved = copy.deepcopy(first.state_dict())
    second.load_state_dict(saved)
    for old, new in zip(parameters(first), parameters(second), strict=True):
        new.detach().copy_(old.detach())
    assert_same(train(second, 3), train(first, 3), rtol=0, atol=0)
    torch.testing.assert_close(
        plain(saved["state"]), plain(second.state_dict()["state"]), rtol=0, atol=0
    )


def test_loading_casts_state_and_accepts_an_old_checkpoint():
    saved = copy.deepcopy(train(make(rushlight, "Adam", {}), 1).state_dict())
    saved["state"][0]["step"] = 1
    del saved["param_groups"][0]["maximize"]
    optimizer = make(rushlight, "Adam", {}, "float16")
    optimizer.load_state_dict(saved)
    for entry in train(optimizer, 1).state.values():
        assert (entry["step"].item(), entry["step"].dtype) == (2, rushlight.float32)
        assert entry["exp_avg"].dtype is rushlight.float16


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copy_trains_its_own_parameters_alike(duplicate):
    first = train(make(rushlight, "AdamW", {}), 3)
    second = duplicate(first)
    assert_same(train(second, 2), train(first, 2), rtol=0, atol=0)
    assert parameters(first)[0] is not parameters(second)[0]


@pytest.mark.parametrize("lib", [rushlight, torch])
class TestInBothLibraries:
    def test_loaded_state_is_the_callers_with_its_history(self, lib):
        param, momentum = lib.ones(2), lib.ones(2, requires_grad=True) * 2
        optimizer = lib.optim.SGD([param], momentum=0.5)
        saved = optimizer.state_dict() | {"state": {0: {"momentum_buffer": momentum}}}
        optimizer.load_state_dict(saved)
        assert optimizer.state[param]["momentum_buffer"] is momentum

    def test_zero_grad_can_keep_the_tensor_and_drop_its_history(self, lib):
        param = lib.ones(2, requires_grad=True)
        (param.grad,) = lib.autograd.grad((param**3).sum(), param, create_graph=True)
        gradient, optimizer = param.grad, lib.optim.SGD([param])
        optimizer.zero_grad(set_to_none=False)
        assert (param.grad is gradient, gradient.requires_grad) == (True, False)
        assert gradient.tolist() == [0, 0]
        optimizer.zero_grad()
        assert param.grad is None

    def test_closure_runs_with_gradients_on(self, lib):
        param = lib.ones(1, requires_grad=True)
        with lib.no_grad():
            result = lib.optim.SGD([param], 0.25).step(lambda: (param * 2).backward() or "loss")
        assert (result, param.item()) == ("loss", 0.5)

    def test_names_are_kept(self, lib):
        optimizer = lib.optim.SGD([("weight", lib.ones(1))])
        assert optimizer.state_dict()["param_groups"][0]["param_names"] == ["weight"]
        with pytest.raises(ValueError, match="names"):
            optimizer.add_param_group({"params": lib.ones(1)})

    def test_duplicates_warn_and_share_a_number(self, lib):
        a, b = lib.ones(1), lib.ones(1)
        with pytest.warns(UserWarning, match="duplicate"):
            optimizer = lib.optim.SGD([a, a, b])
        assert len(set(optimizer.state_dict()["param_groups"][0]["params"])) == 2

    @pytest.mark.parametrize(
        ("error", "misuse"),
        [
            (TypeError, lambda optim, p: optim.SGD(p)),
            (TypeError, lambda optim, p: optim.SGD([1.0])),
            (TypeError, lambda optim, p: optim.SGD([{"params": {p}}])),
            (TypeError, lambda optim, p: optim.SGD([p]).add_param_group([p])),
            (ValueError, lambda optim, p: optim.SGD([])),
            (ValueError, lambda optim, p: optim.SGD([p * 2])),
            (ValueError, lambda optim, p: optim.SGD([{"params": p}, {"params": p}])),
            (ValueError, lambda optim, p: optim.SGD([p], lr=-1)),
            (ValueError, lambda optim, p: optim.SGD([p], lr=p.detach())),
            (ValueError, lambda optim, p: optim.SGD([p], nesterov=True)),
            (ValueError, lambda optim, p: optim.Adam([p], betas=(0.9, 1.0))),
            (ValueError, lambda optim, p: optim.AdamW([p], eps=-1)),
            (ValueError, lambda optim, p: optim.RMSprop([p], alpha=-1)),
            (ValueError, lambda optim, p: optim.Adagrad([p], lr_decay=-1)),
            (ValueError, lambda optim, p: optim.Adadelta([p], rho=2)),
            (ValueError, lambda optim, p: optim.Adamax([p], betas=(1, 0.5))),
            (ValueError, lambda optim, p: optim.NAdam([p], momentum_decay=-1)),
            (ValueError, lambda optim, p: optim.RAdam([p], eps=-1)),
            (ValueError, lambda optim, p: optim.ASGD([p], weight_decay=-1)),
            (ValueError, lambda optim, p: optim.Rprop([p], etas=(1.2, 0.5))),
            (RuntimeError, lambda optim, p: optim.Adam([p], fused=True, foreach=True)),
            (
                ValueError,
                lambda optim, p: optim.SGD([p]).load_state_dict({"state": {}, "param_groups": []}),
            ),
        ],
    )
    def test_misuse(self, lib, error, misuse):
        with pytest.raises(error):
            misuse(lib.optim, lib.ones(2, requires_grad=True))


def test_required_setting_must_come_from_each_group():
    defaults = {"lr": rushlight.optim.optimizer.required}
    given = rushlight.optim.Optimizer([{"params": rushlight.ones(1), "lr": 2}], defaults)
    assert given.param_groups[0]["lr"] == 2
    with pytest.raises(ValueError, match="'lr'"):
        given.add_param_group({"params": rushlight.ones(1)})
    assert len(given.param_groups) == 1


@cases
@pytest.mark.parametrize(("source", "target"), [(rushlight, torch), (torch, rushlight)])
def test_state_dict_resumes_in_the_other_library(name, options, source, target):
    first, second = train(make(source, name, options), 3), make(target, name, {"lr": 9})
    saved = plain(first.state_dict())
    for entry in saved["state"].values():
        entry.update({key: target.tensor(value) for key, value in entry.items()})
    second.load_state_dict(saved)
    for old, new in zip(parameters(first), parameters(second), strict=True):
        new.detach().copy_(target.tensor(plain(old)))
    assert_same(train(second, 4), train(first, 4), rtol=1e-6, atol=1e-7, check_dtype=False)


@cases
def test_steps_on_a_gpu_and_on_fakes(name, options, gpus):
    with rushlight.device("cuda:1"):
        on_gpu = make(rushlight, name, options)
    for ours, plain_one in zip(
        *(parameters(train(each, 3)) for each in (on_gpu, make(rushlight, name, options))),
        strict=True,
    ):
        assert ours.is_cuda and ours.cpu().equal(plain_one)
    with FakeTensorMode():
        assert parameters(train(make(rushlight, name, options), 2))[0].shape == (2, 3)


def test_adagrad_shares_its_sums():
    optimizer = rushlight.optim.Adagrad([rushlight.ones(2)])
    optimizer.share_memory()
    assert [entry["sum"].is_shared() for entry in optimizer.state.values()] == [True]
