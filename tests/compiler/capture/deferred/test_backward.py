from unittest import mock

import pytest

import rushlight as rl
from rushlight._compiler import tuning
from rushlight.autograd import _engine as engine
from tests.compiler.deferring import assert_deferral_agrees, counted, network


@pytest.fixture
def engine_passes(monkeypatch):
    """Counts the passes whose rules ran. Nothing is built, since only the log is in question."""
    monkeypatch.setattr(tuning, "RUNS_BEFORE_BUILD", 100)
    with mock.patch.object(engine, "gradients_of_leaves", wraps=engine.gradients_of_leaves) as spy:
        yield spy


def penalised(model, x, step):
    (slope,) = rl.autograd.grad(model(x.requires_grad_()).sum(), x, create_graph=True)
    return slope.square().mean() + model(x).mean()


def written_through_a_view(model, x, step):
    y = model(x).repeat(1, 3)
    y[:, 1] = y[:, 0].clone() * 2.5
    return y.square().sum()


def read_first(model, x, step):
    loss = model(x).square().mean()
    return loss * 2 if loss.item() >= 0 else loss


LOSSES = {
    "plain": lambda model, x, step: model(x).square().mean(),
    "weights that change": lambda model, x, step: (model(x) * (step + 0.5)).sum() / (step + 1.0),
    "equal weights that part": lambda model, x, step: (
        (model(x) * max(1.0, step - 3.5)).square() * 1.0
    ).sum(),
    "second order": penalised,
    "written through a view": written_through_a_view,
    "read first": read_first,
    "indexed": lambda model, x, step: model(x)[rl.tensor([step % 4, 0])].square().sum(),
    "dropout": lambda model, x, step: rl.nn.functional.dropout(model(x)).sum(),
}


@pytest.mark.parametrize("loss_of", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize("clears", [True, False])
def test_a_pass_that_recurs_runs_no_rules(loss_of, clears, engine_passes):
    def program():
        model, told = network(), []
        for step in range(9):
            if clears:
                model.zero_grad()
            loss_of(model, rl.randn(4, 3), step).backward()
            told.append([each.grad.tolist() for each in model.parameters()])
        return told

    assert_deferral_agrees(program, rtol=0, atol=0)
    assert 2 <= engine_passes.call_count <= 3


CHANGES = {
    "exponent": lambda x, y, late: (x ** (3.0 if late else 2.0) * y).sum(),
    "bound": lambda x, y, late: (x.clamp(max=0.25 if late else 0.75) * y).sum(),
    "operands": lambda x, y, late: (x * y).sum() + (x.sin() * (x if late else y)).sum(),
    "detached": lambda x, y, late: (x * (y.detach() if late else y)).sum(),
    "same values": lambda x, y, late: (x * (x.detach() if late else y.detach())).sum() + y.sum(),
}


@pytest.mark.parametrize("loss_of", CHANGES.values(), ids=CHANGES)
def test_a_tape_that_differs_a_little_gets_its_own_pass(loss_of, engine_passes):
    def program():
        told = []
        for step in range(8):
            x, y = rl.rand(5, requires_grad=True), rl.rand(5, requires_grad=True)
            loss_of(x, y, step >= 4).backward()
            told.append([x.grad.tolist(), y.grad is None or y.grad.tolist()])
        return told

    assert_deferral_agrees(program, rtol=0, atol=0)


def test_a_repeated_pass_keeps_the_rules_of_the_tape(engine_passes):
    def loss_and_middle():
        rl.ones(1).tolist()
        middle = x * 2
        return middle.square().sum(), middle

    x, seen = rl.ones(3, requires_grad=True), []
    with counted():
        for _ in range(5):
            (loss := loss_and_middle()[0]).backward()
        assert engine_passes.call_count < 5
        with pytest.raises(RuntimeError, match="second time"):
            loss.backward()

        loss, middle = loss_and_middle()
        middle.detach().add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            loss.backward()

        loss, middle = loss_and_middle()
        middle.register_hook(lambda gradient: seen.append(gradient.tolist()))
        loss.backward()
        assert seen == [[4, 4, 4]]

        loss, middle = loss_and_middle()
        loss.backward(retain_graph=True)
        loss.backward()
        assert x.grad.tolist() == [8 * 8] * 3


def test_a_number_that_varies_may_become_nan():
    def program():
        exponent, told = rl.ones(3, requires_grad=True), []
        for base in [2.0, 3.0, 4.0, 5.0, float("nan"), 2.0, 0.0, float("inf")] * 2:
            exponent.grad = None
            (base ** (exponent * 1)).sum().backward()
            told.append(exponent.grad.nan_to_num(-1, -2).tolist())
        return told

    assert_deferral_agrees(program)
