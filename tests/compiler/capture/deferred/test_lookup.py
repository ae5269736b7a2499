import math
from unittest import mock

import pytest

import rushlight as rl
from rushlight._compiler.capture.deferred.backward import Passes
from rushlight._compiler.capture.deferred.scope import queue
from rushlight.nn.utils import clip_grad
from tests.compiler.deferring import assert_deferral_agrees, counted, network


@pytest.mark.parametrize("name", ["SGD", "Adam", "RMSprop", "NAdam"])
def test_changing_numbers_rates_and_batches_cause_no_new_builds(name):
    def program():
        model, data, losses = network(), rl.randn(320, 3), []
        optimizer = getattr(rl.optim, name)(model.parameters(), lr=0.01)
        scheduler = rl.optim.lr_scheduler.CosineAnnealingLR(optimizer, 30)
        for step, batch in enumerate(data.split(16)):
            optimizer.zero_grad()
            loss = (model(batch) - math.sin(step)).square().mean() * (1 + step / 7) / (step + 100)
            loss.backward()
            rl.nn.utils.clip_grad_norm_(model.parameters(), 0.5 + step)
            optimizer.step()
            scheduler.step()
            losses.append(loss.item())
        return losses, list(model.parameters())

    accounts = assert_deferral_agrees(program, rtol=1e-4, atol=1e-5)
    assert accounts.segments["building"] == 1 and accounts.segments["built"] >= 16
    assert clip_grad._compiled_clip().replays >= 12


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64, rl.int64, rl.uint8, rl.float16])
def test_a_number_that_seemed_constant_may_change(dtype):
    def program():
        for n in [2] * 4 + [3, 0, 1, 100, 2, 5, 7]:
            x = (source * 1.5).to(dtype)  # work on integers waits only behind other work
            yield ((x * n + x * 2).clamp(max=n + 50) > x.clone().fill_(n)).tolist()

    source = rl.arange(6.0)
    accounts = assert_deferral_agrees(lambda: list(program()))
    assert accounts.segments["building"] == 2


@pytest.mark.parametrize(("size", "builds"), [(2000, 2), (5, 1)])
@pytest.mark.parametrize("moves", [(1, 0), (0, 1), (1, 1)])
def test_numbers_that_were_equal_may_part(moves, size, builds):
    def program():
        x = rl.randn(size).double()
        for step in range(12):
            first, second = (0.3 + move * max(step - 5, 0) for move in moves)
            yield (x.sin() * first + x.cos() * second).sum().item()

    accounts = assert_deferral_agrees(lambda: list(program()))
    assert accounts.segments["building"] == (1 if all(moves) else builds)


def test_special_numbers_reach_built_code_unchanged():
    def program():
        x = rl.tensor([1.0, -2.0, 0.0])
        numbers = [0.5, 1.5, 2.5, math.nan, math.inf, -0.0, 0.0, 1e-50, 1e50]
        return [(1 / (x * number) + x**number).tolist() for number in numbers]

    assert assert_deferral_agrees(program).segments["built"]


def test_a_result_that_is_kept_only_now_and_then_is_right():
    def program():
        x, kept = rl.randn(5), []
        for step in range(30):
            hidden = (x * step).sin()
            kept += [hidden] * (step % 5 == 4)
            total = hidden.sum()
            del hidden
            kept.append(total.item())
        return kept

    assert assert_deferral_agrees(program).segments["building"] <= 3


def test_a_segment_too_small_to_pay_is_not_built():
    with counted(is_thrifty=True) as accounts:
        for size in range(1, 15):
            for _ in range(4):
                assert (rl.ones(size) * 2).sum().item() == 2 * size
    assert not accounts.segments["building"]


def test_reset_forgets_what_was_built():
    with counted():
        for _ in range(4):
            assert (rl.ones(2) * 2).sum().item() == 4
        assert queue.runner.lookup.cache.entries
        rl.compiler.reset()
        assert not queue.runner.lookup.cache.entries


def on_forces(model, size):
    x = rl.randn(size, 3, requires_grad=True)
    source, target = ((x[:, None] - x).square().sum(-1) < 2).nonzero(as_tuple=True)
    energy = x.new_zeros(len(x), 1).index_add(0, target, model(x[source] - x[target] / 2))
    return rl.autograd.grad(energy.sum(), x, create_graph=True)[0].square().sum() / len(x)


def on_differences(model, size):
    y = model(rl.randn(2, size, 3))
    return rl.cat([y[:, 1:] - y[:, :-1], y[:, -1:]], 1).softmax(1)[:, 0].mean()


def on_a_mask(model, size):
    y = model(rl.randn(size + 30, 3))
    y = y[rl.rand(len(y)) < 0.7].clone()
    y[-1] *= 2
    return y.var()


@pytest.mark.parametrize("loss_of", [on_forces, on_differences, on_a_mask])
def test_segments_and_their_backward_passes_are_found_whatever_their_sizes(loss_of, monkeypatch):
    def program():
        model, losses = network(), []
        optimizer = rl.optim.SGD(model.parameters(), lr=1e-4)
        for size in rl.randint(10, 60, (40,)).tolist():
            optimizer.zero_grad()
            (loss := loss_of(model, size)).backward()
            optimizer.step()
            losses.append(loss.item())
        return losses, list(model.parameters())

    spy = mock.Mock(wraps=Passes._by_the_engine)
    monkeypatch.setattr(Passes, "_by_the_engine", lambda *args: spy(*args))
    segments = assert_deferral_agrees(program, rtol=1e-4, atol=1e-5).segments
    assert segments["building"] <= 3 and segments["eager"] <= 10
    assert spy.call_count == 1 + (loss_of is on_forces)  # whose tape changes once `grad` repeats


def test_sizes_that_stop_agreeing_get_new_code():
    def program():
        sizes = (
            [(n, n) for n in range(5, 12)] + [(n, 40 - n * n % 7) for n in range(5, 12)] + [(1, 0)]
        )
        return [(rl.ones(n, 1) * rl.arange(m)).sum(1).tolist() for n, m in sizes]

    assert assert_deferral_agrees(program).segments["building"] == 2
