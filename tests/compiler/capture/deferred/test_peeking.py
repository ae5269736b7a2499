from unittest import mock

import pytest

import rushlight as rl
from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred.segment import Segment
from tests.compiler.deferring import assert_deferral_agrees, network


def printed(y, told):
    told.append(y.mean().item())
    return y.square().mean()


def masked(y, told):
    return y[y > y.mean()].square().mean()


def written_afterwards(y, told):
    told.append((z := y * 2).sum().item())
    return z.add_(y).square().mean()


@pytest.mark.parametrize("loss_of", [printed, masked, written_afterwards])
def test_a_read_within_a_step_leaves_the_step_queued(loss_of, monkeypatch):
    def program():
        model, told = network(), []
        optimizer = rl.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(10):
            optimizer.zero_grad()
            loss_of(model(rl.randn(30, 3)), told).backward()
            rl.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            optimizer.step()
        return told, list(model.parameters())

    spy = mock.Mock(wraps=Segment.take_as_inputs)
    monkeypatch.setattr(Segment, "take_as_inputs", lambda *args: spy(*args))
    monkeypatch.setattr(tuning, "PEEK_COST", -1e9)
    assert_deferral_agrees(program, rtol=1e-4, atol=1e-5)
    assert spy.call_count >= 9
