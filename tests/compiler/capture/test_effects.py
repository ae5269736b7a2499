"""What a replay leaves behind: results, stores, gradients and optimizer state."""

import collections
import copy
import dataclasses
import types
import typing

import pytest

import rushlight as rl
from rushlight import nn
from rushlight.optim import lr_scheduler as schedulers
from tests.compiler.capture.guards.stories import CALLS, assert_same_story, settled, table, vector

STORIES, story = table()
TOTAL = None


class Pair(typing.NamedTuple):
    x: rl.Tensor
    k: float


@dataclasses.dataclass(frozen=True)
class Batch:
    x: rl.Tensor
    k: float


@dataclasses.dataclass(slots=True)
class Slotted:
    x: rl.Tensor
    k: float


class Plain:
    def __init__(self, x, k):
        self.x, self.k = x, k


RECORDS = [Pair, Batch, Slotted, Plain, types.SimpleNamespace]


@pytest.mark.parametrize("kind", RECORDS)
def test_fresh_records_go_in_and_come_out(kind):
    def tell(wrap):
        fast = wrap(lambda batch: kind(x=batch.x * batch.k, k=batch.k))
        for k in [2.0] * CALLS + [3.0] * CALLS:
            result = fast(kind(x=vector(), k=k))
            yield type(result) is kind, result.x, result.k

    assert_same_story(tell)


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
def test_results_are_fresh_and_share_what_eager_shares(kind):
    def fn(batch):
        y = batch["x"] * 2.0
        return kind(y=y, again=[y], part=y[:2], given=batch, ones=rl.tensor([1.0]))

    fast, batch = rl.compile(fn, fullgraph=True), kind(x=rl.ones(4))
    first, second = settled(fast, batch), settled(fast, batch)
    assert type(first) is kind and first["given"] is batch and first["again"][0] is first["y"]
    first["part"].zero_()
    first["ones"].zero_()
    assert first["y"].tolist() == [0, 0, 2, 2]
    assert second["y"].tolist() == [2] * 4
    assert second["ones"].item() == settled(fast, batch)["ones"].item() == 1


@pytest.mark.parametrize(
    "make",
    [
        types.SimpleNamespace,
        nn.Identity,
        lambda: Slotted(None, 0),
        lambda: type("Shared", (), {}),
        lambda: types.ModuleType("shared"),
    ],
    ids=["instance", "layer", "slot", "class", "python module"],
)
def test_stored_attribute(make):
    def tell(wrap):
        holder = make()
        holder.x = None

        def fn(x):
            holder.x = x * 2.0

        fast = wrap(fn)
        for _ in range(2 * CALLS):
            fast(vector())
            yield holder.x

    assert_same_story(tell)


@story
def global_nonlocal_and_items(wrap):
    last, named, window = None, {"last": None}, [vector(), vector()]

    @wrap
    def fn(x):
        global TOTAL
        nonlocal last
        TOTAL = last = named["last"] = x * 2.0
        window.append(last)
        return window.pop(0)

    for _ in range(2 * CALLS):
        yield fn(vector()), TOTAL, last, named, window


@story
def equal_python_values_stored_again(wrap):
    layer = nn.Identity()

    @wrap
    def fn(x):
        layer.train()
        layer.size, layer.sizes, layer.shape = len(x), (len(x), 1.5), x.shape
        return x * 2.0

    for i in range(3 * CALLS):
        if i == CALLS:
            layer.eval().sizes = None
        yield fn(vector()), layer.training, layer.size, layer.sizes, layer.shape


@story
def running_total_that_restarts_from_a_number(wrap):
    meter = types.SimpleNamespace()

    @wrap
    def add(x):
        meter.total = meter.total + x

    for _ in range(CALLS):
        meter.total = 0
        for _ in range(3):
            yield add(vector()), meter.total


@story
def recurrent_state_in_a_record(wrap):
    holder = types.SimpleNamespace(state=Batch(vector(), 2.0), pair=(vector(), vector()))

    @wrap
    def fn(x):
        previous, holder.state = holder.state, Batch(x * 2.0, 2.0)
        holder.pair = holder.pair[1], previous.x

    for _ in range(2 * CALLS):
        yield fn(vector()), holder.state.x, holder.pair


@story
def recurrent_state_with_truncated_backward(wrap):
    w, holder = vector().requires_grad_(), types.SimpleNamespace(h=vector())

    @wrap
    def cell(x):
        holder.h = holder.h * w + x

    for _ in range(CALLS):
        holder.h, w.grad = holder.h.detach(), None
        for _ in range(3):
            cell(vector())
        holder.h.sum().backward()
        yield holder.h, w.grad


@story
def argument_made_to_require_grad(wrap):
    data = rl.randn(4 * CALLS)
    fn = wrap(lambda x: rl.autograd.grad((x.requires_grad_() * x).sum(), x))
    for x in data.split(4):
        yield fn(x), x, data


@story
def batches_sliced_from_one_tensor(wrap):
    data = rl.randn(4 * CALLS, 2)
    fn = wrap(lambda x, y: y.mul_(x))
    for start in range(0, len(data), 4):
        yield fn(data[start : start + 4, 0], data[start : start + 4, 1]), data, data._version


@story
def custom_function_with_backward_outside(wrap):
    class Scale(rl.autograd.Function):
        @staticmethod
        def forward(ctx, x, k):
            ctx.k = k
            ctx.save_for_backward(x)
            return x * k

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.saved_tensors[0] * ctx.k, None

    fn = wrap(lambda x, k: Scale.apply(x, k))
    for k in [2.0] * CALLS + [3.0] * CALLS:
        x = vector().requires_grad_()
        (first,) = rl.autograd.grad(fn(x, k).sum(), x, create_graph=True)
        yield first, rl.autograd.grad(first.sum(), x)


@story
def gradient_hook_added_and_removed(wrap):
    w = vector().requires_grad_()
    fn = wrap(lambda x: (w * x).sum().backward())
    for i in range(3 * CALLS):
        if i == CALLS:
            handle = w.register_hook(lambda gradient: gradient * 2.0)
        if i == 2 * CALLS:
            handle.remove()
        w.grad = None
        yield fn(vector()), w.grad


@story
def adversaries_freeze_each_other(wrap):
    players = [nn.Parameter(vector()) for _ in range(2)]
    optimizers = [rl.optim.SGD([each], lr=0.1) for each in players]

    @wrap
    def step(x):
        for optimizer, other in zip(optimizers, reversed(players), strict=True):
            other.requires_grad_(False)
            optimizer.zero_grad()
            (players[0] * players[1] * x).sum().backward()
            optimizer.step()
            other.requires_grad_(True)

    for _ in range(CALLS):
        yield step(vector()), players, [each.grad for each in players]


@pytest.mark.parametrize("name", STORIES)
def test_story(name):
    assert_same_story(STORIES[name])


def test_write_in_a_replay_invalidates_what_the_tape_saved():
    x, w = vector(), vector().requires_grad_()
    fast = rl.compile(lambda x: x.mul_(2.0), fullgraph=True)
    settled(fast, x)
    loss = (x * w).sum()
    settled(fast, x)
    with pytest.raises(RuntimeError, match="version"):
        loss.backward()


# Training


def through_data(w):
    w.data -= 0.1 * w.grad


def by_rebinding(w):
    w.data = w.data - 0.1 * w.grad


@rl.no_grad()
def without_grad(w):
    w -= 0.1 * w.grad


@pytest.mark.parametrize("update", [through_data, by_rebinding, without_grad])
def test_update_by_hand_with_a_moving_average(update):
    def tell(wrap):
        w = nn.Parameter(vector())
        average = copy.deepcopy(w)

        @wrap
        def step(x):
            (w * x).sum().backward()
            update(w)
            w.grad.zero_()
            average.data.lerp_(w.data, 0.1)

        for _ in range(CALLS):
            yield step(vector()), w, w.grad, w._version, average

    assert_same_story(tell)


class Momentum(rl.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @rl.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                state = self.state[p]
                state["velocity"] = state.get("velocity", 0) * 0.9 + p.grad
                p.add_(state["velocity"], alpha=-group["lr"])


class Decaying(rl.optim.SGD):
    def step(self):
        super().step()
        for group in self.param_groups:
            for p in group["params"]:
                p.data.mul_(1 - group["lr"])


def training(kind, after_step, calls=3 * CALLS):
    def tell(wrap):
        a, b = nn.Parameter(vector()), nn.Parameter(vector())
        optimizer = kind([{"params": [a]}, {"params": [b], "lr": 0.05}], lr=0.1)
        advance = after_step(optimizer)

        @wrap
        def step(x):
            optimizer.zero_grad()
            (a * b * x).sum().backward()
            optimizer.step()

        for _ in range(calls):
            yield step(vector()), a, b
            advance()

    return tell


@pytest.mark.parametrize("kind", [Momentum, Decaying, rl.optim.Adam])
def test_optimizer_follows_an_occasional_change(kind):
    assert_same_story(training(kind, lambda each: schedulers.StepLR(each, CALLS).step))


def with_momentum(params, lr):
    return rl.optim.SGD(params, lr, momentum=0.9)


def warm_up_then_decay(o):
    return [schedulers.LinearLR(o), schedulers.ExponentialLR(o, 0.9)]


SCHEDULERS = {
    "ChainedScheduler": lambda o: [warm_up_then_decay(o)],
    "ConstantLR": lambda o: [o],
    "CosineAnnealingLR": lambda o: [o, 30],
    "CosineAnnealingWarmRestarts": lambda o: [o, 5],
    "CyclicLR": lambda o: [o, 0.01, 0.1, 5],
    "ExponentialLR": lambda o: [o, 0.9],
    "LambdaLR": lambda o: [o, lambda epoch: epoch / 20],
    "LinearLR": lambda o: [o],
    "MultiStepLR": lambda o: [o, [7, 9]],
    "MultiplicativeLR": lambda o: [o, lambda epoch: 0.9],
    "OneCycleLR": lambda o: [o, 0.1, 30],
    "PolynomialLR": lambda o: [o, 10],
    "ReduceLROnPlateau": lambda o: [o, "min", 0.9, 0],
    "SequentialLR": lambda o: [o, warm_up_then_decay(o), [7]],
    "StepLR": lambda o: [o, 1, 0.9],
}


@pytest.mark.parametrize("name", SCHEDULERS)
def test_scheduler_that_steps_after_every_call(name):
    def after_step(optimizer):
        scheduler = getattr(schedulers, name)(*SCHEDULERS[name](optimizer))
        return (lambda: scheduler.step(1.0)) if name == "ReduceLROnPlateau" else scheduler.step

    assert_same_story(training(with_momentum, after_step))
