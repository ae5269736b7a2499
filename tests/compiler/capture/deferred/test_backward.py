import contextlib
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
    assert 2 <= engine_passes.call_count <= 3 + (loss_of is penalised)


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


def slope(y, x):
    return rl.autograd.grad(y.sum(), x, create_graph=True)[0]


def laplacian(model, x, step):
    first = slope(model(x) * (step + 0.5), x)
    return slope(first[:, 0], x)[:, 0] + slope(first[:, 1], x)[:, 1] * first[:, 2]


def read_midway(model, x, step):
    first = slope(model(x), x)
    return slope(first * (2 if first.sum().item() > 1e9 else 3), x)


def one_left_out(model, x, step):
    model.kept = slope(slope(model(x), x).square(), x)
    return model.kept.grad_fn.next_functions[0][1] + model.kept if step == 9 else slope(model(x), x)


def adapted(model, x, step):
    weights = [each * 1.0 for each in model.parameters()]
    predict = lambda: (x @ weights[0].T + weights[1]).tanh() @ weights[2].T + weights[3]
    for _ in range(2):
        found = rl.autograd.grad(predict().square().mean(), weights, create_graph=True)
        weights = [each - 0.1 * change for each, change in zip(weights, found, strict=True)]
    return predict()


def without_a_graph(model, x, step):
    first = slope(model(x), x)
    return first * rl.autograd.grad(first.square().sum(), x, retain_graph=True)[0]


def written(model, x, step):
    return slope(slope(model(x), x).mul_(x), x)


NESTED = [laplacian, read_midway, one_left_out, adapted, without_a_graph, written]


@pytest.mark.parametrize("residual", NESTED)
@pytest.mark.parametrize("resizes", [False, True])
def test_nested_passes_that_recur_run_no_rules(residual, resizes, engine_passes, monkeypatch):
    def program():
        model, told = network(), []
        for step in range(16):
            applied.reset_mock()
            x = rl.randn(5 + step * resizes, 3, requires_grad=True)
            residual(model, x, step).square().sum().backward()
            told.append([each.grad.clone() for each in (x, *model[0].parameters())])
        return told

    monkeypatch.setattr(tuning, "MIN_REPEATED", 1)
    with mock.patch.object(engine, "_run", wraps=engine._run) as applied:
        assert_deferral_agrees(program)
    assert not applied.called


def test_a_repeated_grad_keeps_the_rules_of_the_tape(engine_passes, monkeypatch):
    def first_and_middle():
        middle = (x * weight).sin()
        return slope(middle.square(), x), middle

    monkeypatch.setattr(tuning, "MIN_REPEATED", 1)
    x, weight = (rl.ones(3, requires_grad=True) for _ in range(2))
    expected = rl.autograd.grad(first_and_middle()[0].sum(), weight)[0]
    with counted():
        for _ in range(6):
            (first := first_and_middle()[0]).sum().backward()
        assert type(first._node_).__name__ == "GradientNode"
        with pytest.raises(RuntimeError, match="second time"):
            first.sum().backward()

        first, middle = first_and_middle()
        middle.detach().add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            first.sum().backward()

        (first, middle), seen = first_and_middle(), []
        middle.register_hook(seen.append)
        rl.testing.assert_close(rl.autograd.grad(first.sum(), weight)[0], expected)
        assert len(seen) == 1

        first = first_and_middle()[0]
        first.sum().backward(retain_graph=True)
        rl.testing.assert_close(rl.autograd.grad(first.sum(), weight)[0], expected)

        for allow_unused in [True] * 4 + [False]:
            with (
                contextlib.nullcontext()
                if allow_unused
                else pytest.raises(RuntimeError, match="input 1")
            ):
                inputs = [x, rl.ones(1, requires_grad=True)]
                assert rl.autograd.grad(x.sin().sum(), inputs, allow_unused=allow_unused)[1] is None
