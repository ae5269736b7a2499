import math

import pytest

import rushlight as rl
from rushlight._compiler.capture.deferred.scope import queue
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


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64, rl.int64, rl.uint8, rl.float16])
def test_a_number_that_seemed_constant_may_change(dtype):
    def program():
        x = rl.arange(6).to(dtype)
        numbers = [2] * 4 + [3, 0, 1, 100, 2, 5, 7]
        return [((x * n + x * 2).clamp(max=n + 50) > rl.full_like(x, n)).tolist() for n in numbers]

    accounts = assert_deferral_agrees(program)
    assert accounts.segments["building"] == 2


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
