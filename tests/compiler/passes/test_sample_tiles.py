"""A large batch runs through convolutions a few samples at a time, with eager's results."""

import pytest

import rushlight as rl
from rushlight._backends.cpu import executable as on_cpu
from rushlight._compiler import ir, tuning
from rushlight.nn import functional as F
from tests.compiler.replaying import assert_replay_agrees, replayed

CLOSE = {"rtol": 1e-9, "atol": 1e-10}


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    monkeypatch.setattr(tuning, "SAMPLE_TILE_BYTES", 2**15)
    made, schedule = [], on_cpu.schedule
    monkeypatch.setattr(on_cpu, "schedule", lambda p, *rest: made.append(p) or schedule(p, *rest))
    return made


BETWEEN = {
    "pooling": lambda h: F.max_pool2d(h.relu(), 2),
    "overlapping_pooling": lambda h: F.max_pool2d(h, 3, 2, 1).tanh(),
    "batch_norm": lambda h: F.batch_norm(h, None, None, training=True).sin(),
    "group_norm": lambda h: F.silu(F.group_norm(h, 2)),
    "joining": lambda h: rl.cat([h[:, :3].sin(), h[:, 3:] * h[:, :1]], 1),
    "mixing_samples": lambda h: h.tanh() * h.flip(0) + h.roll(1, 0) - h.amax(0),
    "picking": lambda h: h[rl.arange(len(h)) // 2].cos() + h.gather(3, h.argmax(3, True)),
    "dropout": lambda h: F.dropout(h, 0.2).tanh() + rl.randn_like(h),
    "padding": lambda h: F.pad(F.avg_pool2d(h, 2).sin(), (1, 2, 0, 1), mode="reflect"),
}


def arguments(samples=23):
    shapes = (samples, 3, 12, 12), (8, 3, 3, 3), (8,), (4, 8, 3, 3)
    return [rl.randn(shape, dtype=rl.float64) / 2 for shape in shapes]


def training(between, penalises=False):
    def step(*given):
        x, first, bias, second = leaves = [each.detach().requires_grad_() for each in given]
        scores = F.conv2d(between(F.conv2d(x, first, bias, padding=1)), second, stride=2)
        loss = scores.sin().mean()
        if penalises:
            loss = loss + rl.autograd.grad(loss, x, create_graph=True)[0].square().sum()
        gradients = rl.autograd.grad(loss, leaves)
        given[1].sub_(0.1 * gradients[1])
        return scores.detach(), gradients

    return step


@pytest.mark.parametrize("name", BETWEEN)
def test_tiles_give_eager_s_results(programs, name):
    assert_replay_agrees(training(BETWEEN[name]), arguments, **CLOSE)
    jobs = [
        node.op.job
        for each in programs
        for node in each.nodes
        if isinstance(node.op, ir.LibraryCall)
    ]
    assert {4, 5} <= {getattr(job, "samples", 0) for job in jobs}


@pytest.mark.parametrize("name", ["pooling", "batch_norm"])
def test_at_second_order(name):
    assert_replay_agrees(training(BETWEEN[name], penalises=True), arguments, **CLOSE)


def test_no_activation_of_the_whole_batch_is_made(programs):
    replayed(training(BETWEEN["pooling"]), lambda: arguments(64))
    assert max(node.numel for node in programs[-1].nodes if node.inputs) <= 64 * 3 * 12 * 12
