import pickle
import random

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight._tools.check import isolation
from rushlight.testing import CheckError, check
from rushlight.utils.checkpoint import checkpoint


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(0)


def faults_of(fn, *args, **kwargs):
    with pytest.raises(CheckError) as caught:
        check(fn, *args, **kwargs)
    assert all(str(each) in str(caught.value) for each in caught.value.report.faults)
    return [(each.subject, each.kind, each.source) for each in caught.value.report.faults]


class Negate(rl.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return -x

    @staticmethod
    def backward(ctx, grad):
        return grad


@pytest.mark.parametrize("can_fork", {False, isolation.CAN_FORK})
def test_a_sound_module_passes_and_is_left_alone(can_fork, monkeypatch):
    monkeypatch.setattr(isolation, "CAN_FORK", can_fork)
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(True), nn.Dropout(0.2))
    x = rl.randn(5, 3)

    def everything():
        tensors = (x, *model.state_dict().values(), rl.get_rng_state())
        flags = [(each.grad, each.requires_grad) for each in (x, *model.parameters())]
        streams = random.getstate(), np.random.get_state()[1].tolist()
        return [(each.dtype, each.tolist()) for each in tensors], flags, streams

    before = everything()
    report = check(model, x)
    assert set(report.table["Sequential"].values()) == {"ok"}
    assert everything() == before
    assert rl.get_default_dtype() is rl.float32 and not rl.cuda.is_available()


def test_a_tensor_that_is_no_buffer_stays_behind():
    class Shifted(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("scale", rl.rand(3))
            self.shift = rl.rand(3)

        def forward(self, x):
            scaled = x * self.scale
            return scaled + self.shift

    assert faults_of(Shifted(), rl.randn(3)) == [
        ("Shifted", "device", "return scaled + self.shift")
    ]


def test_the_cut_that_counts_is_blamed():
    def log_softmax(x):
        shift = x.max().detach()
        total = (x - shift).exp().sum()
        scale = x.std().data
        return (x - shift - total.log()) / scale

    assert faults_of(log_softmax, rl.randn(4))[0][1:] == ("gradient", "scale = x.std().data")


def test_a_write_is_a_fault_only_if_autograd_misses_it():
    def hidden(x):
        x.data.clamp_(-100, 100)
        return x * 2

    assert faults_of(hidden, rl.randn(3)) == [("hidden", "mutation", "x.data.clamp_(-100, 100)")]
    assert check(nn.ReLU(inplace=True), rl.randn(3)).table["ReLU"]["mutation"] == "note"


@pytest.mark.parametrize("fn", [Negate, Negate.apply, lambda x: Negate.apply(x) * 2])
def test_a_function_is_blamed_however_it_is_reached(fn):
    assert faults_of(fn, rl.randn(3)) == [("Negate", "gradient", "return grad")]


def test_accepting_a_fault():
    class Flip(rl.autograd.Function):  # rushlight: accept vmap, gradient
        forward = staticmethod(lambda ctx, x: x.flip(0))
        backward = staticmethod(lambda ctx, grad: grad)

    x = rl.randn(3)
    assert check(Flip, x).table["Flip"]["gradient"] == "accepted"
    assert [each.subject for each in check(Negate, x, accept="gradient").accepted] == ["Negate"]
    assert faults_of(Negate, x, accept=["Other:gradient", "vmap"])


def test_keyword_arguments_and_nested_results():
    def scaled(inputs, *, by):
        return {"y": [inputs["x"] * by], "count": len(inputs)}

    report = check(scaled, {"x": rl.randn(2)}, by=rl.randn(2))
    assert set(report.table["scaled"].values()) == {"ok"}


@pytest.mark.parametrize("use_reentrant", [True, False])
def test_a_checkpoint_has_no_fault(use_reentrant):
    block = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.3), nn.Tanh())
    x = rl.randn(4, 3, requires_grad=True)
    report = check(lambda x: checkpoint(block, x, use_reentrant=use_reentrant), x)
    assert ("CheckpointFunction" in report.table) == use_reentrant
    for row in report.table.values():
        assert row["gradient"] == row["device"] == row["mutation"] == "ok"
        assert row["second-order"] == ("note" if use_reentrant else "ok")


def test_a_checkpoint_that_draws_another_mask_is_wrong():
    def forgetful(x):
        return checkpoint(nn.Dropout(), x, use_reentrant=True, preserve_rng_state=False)

    found = faults_of(forgetful, rl.randn(30, requires_grad=True))
    assert [each[:2] for each in found] == [("CheckpointFunction", "gradient")]


def test_a_surrogate_is_a_note():
    class Round(rl.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.round())
        backward = staticmethod(lambda ctx, grad: grad)

    for fn in (Round, lambda x: Round.apply(x) * x, lambda x: x + (x.round() - x).detach()):
        notes = check(fn, rl.randn(3)).notes
        assert any(each.kind == "gradient" and "surrogate" in each.message for each in notes)


def test_a_pair_is_judged_within_the_callable():
    assert faults_of(Negate, rl.randn(3))
    report = check(lambda x: Negate.apply(Negate.apply(x)), rl.randn(3))
    assert [row["gradient"] for row in report.table.values()] == ["ok", "note"]


@pytest.mark.parametrize(
    "gap", [lambda x: x.to_mkldnn(), lambda x: rl.no_such_name, lambda x: x.sin(no_such_option=1)]
)
def test_a_gap_in_rushlight_is_neither_a_fault_nor_ok(gap):
    class Copy(rl.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: gap(grad))

    row = check(Copy, rl.randn(3, requires_grad=True)).table["Copy"]
    assert row["gradient"] == row["device"] == "not checked" and "ok" not in row.values()


def test_a_lazy_module_stays_lazy():
    layer = nn.LazyLinear(2)
    assert check(layer, rl.randn(3)).table["LazyLinear"]["device"] == "ok"
    assert layer.has_uninitialized_params()


def test_the_error_can_cross_processes():
    with pytest.raises(AssertionError) as caught:
        check(Negate, rl.randn(3))
    assert pickle.loads(pickle.dumps(caught.value)).report == caught.value.report


def test_bad_arguments():
    with pytest.raises(TypeError, match="needs a function"):
        check(rl.ones(1))
    with pytest.raises(ValueError, match="no kind of fault"):
        check(rl.sin, rl.ones(1), accept="slope")
    with pytest.raises(ValueError, match="tensors with values"):
        check(rl.sin, rl.ones(1, device="meta"))
    with pytest.raises(IndexError):
        check(lambda x: x[5], rl.ones(1))
