"""Random programs of views, writes and nested transforms, in each way of running them."""

import os

import numpy as np
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rushlight as rl
from rushlight._subclasses.fake_tensor import FakeTensorMode
from rushlight.testing import assert_close
from tests.compiler.deferring import counted
from tests.compiler.replaying import replayed

EXAMPLES = int(os.environ.get("RUSHLIGHT_TEST_EXAMPLES", "150"))

# Every tensor of a program is a matrix with at least one element.
VIEWS = {
    "transpose": lambda x: x.t(),
    "last_rows": lambda x: x[len(x) // 2 :],
    "every_other_column": lambda x: x[:, ::2],
    "first_row": lambda x: x[0].unsqueeze(0),
    "last_column": lambda x: x[:, -1, None],
    "diagonal": lambda x: x.diagonal()[None],
    "chunk": lambda x: x.narrow(1, 0, (x.shape[1] + 1) // 2),
    "same": lambda x: x.view(x.shape),
}
# The operands and results of these are cloned, so that no write spoils what the tape saved.
COMPUTATIONS = {
    "sin": lambda x, y: x.sin(),
    "product": lambda x, y: x * y,
    "gram": lambda x, y: (x @ y.t()).tanh(),
    "softmax": lambda x, y: (x + y).softmax(1),
    "join": lambda x, y: x.flip(0).cumsum(1) - y,
    "choose": lambda x, y: x.where(x.sin() > 0.1, y.cos()),
    "reshape": lambda x, y: x.reshape(x.shape[::-1]),
    "constant": lambda x, y: x.new_ones(x.shape),
    "detach": lambda x, y: x.detach() * y,
}
WRITES = {
    "add_": lambda x, y: x.add_(y, alpha=0.5),
    "mul_": lambda x, y: x.mul_(y.cos()),
    "copy_": lambda x, y: x.copy_(y),
    "sin_": lambda x, y: x.sin_(),
    "zero_": lambda x, y: x.zero_(),
    "scale": lambda x, y: x.mul_(0.75),
    "assign": lambda x, y: x.__setitem__((-1, 0), y.mean()),
}
STEPS = st.tuples(
    st.one_of(*(st.sampled_from(sorted(table)) for table in (VIEWS, WRITES, COMPUTATIONS))),
    st.integers(0, 7),
    st.integers(0, 7),
)


def weights(library, like):
    steps = library.arange(like.numel(), dtype=like.dtype).reshape(like.shape)
    return (steps + 1).sin()


def run(library, steps, x):
    tensors = [x.clone(), x.cos().clone()]
    for name, first, second in steps:
        x, other = (tensors[-1 - at % len(tensors)] for at in (first, second))
        y = (other if other.shape == x.shape else other.mean().expand(x.shape)).clone()
        if name in VIEWS:
            tensors.append(VIEWS[name](x))
        elif name in WRITES:
            WRITES[name](x, y)
        else:
            tensors.append(COMPUTATIONS[name](x.clone(), y).clone())
    return sum((each * weights(library, each)).sin().sum() for each in tensors)


# Each makes a scalar function of a matrix from another.


def reverse(library, function):
    return lambda x: (library.func.grad(function)(x) * weights(library, x)).sum()


def forward(library, function):
    return lambda x: library.func.jvp(function, (x,), (x.cos(),))[1]


def batched(library, function):
    return lambda x: library.vmap(function, in_dims=1)(library.stack([x, x.sin()], 1)).prod()


def forward_batched(library, function):
    return lambda x: (library.func.jacfwd(function)(x) * weights(library, x)).sum()


def built(library, steps, transforms):
    """The program's value under the transforms, and the gradient of that by the plain tape."""

    def function(x):
        return run(library, steps, x)

    for transform in transforms:
        function = transform(library, function)

    def whole(x):
        x = x.detach().requires_grad_()
        value = function(x) + x.sum()
        return value.detach(), library.autograd.grad(value, x)[0]

    return whole


def matrix(library, seed=0):
    return library.tensor(np.random.default_rng(seed).uniform(-1, 1, (3, 4)))


def programs(examples):
    transforms = st.lists(st.sampled_from([reverse, forward, batched, forward_batched]), max_size=3)
    chosen = settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: chosen(given(st.lists(STEPS, min_size=3, max_size=10), transforms)(test))


@programs(EXAMPLES)
def test_eager_agrees_with_pytorch_and_with_fake_tensors(steps, transforms):
    whole = built(rl, steps, transforms)
    results = whole(matrix(rl))
    expected = built(torch, steps, transforms)(matrix(torch))
    assert_close(results, [rl.tensor(each.numpy()) for each in expected])
    with FakeTensorMode():
        fakes = whole(matrix(rl))
    assert [each._spec_ for each in fakes] == [each._spec_ for each in results]


@programs(EXAMPLES // 10)
def test_compiled_agrees_with_eager(steps, transforms):
    whole = built(rl, steps, transforms)
    fast = replayed(whole, lambda: [matrix(rl)])
    assert_close(fast(matrix(rl, 1)), whole(matrix(rl, 1)))


@programs(EXAMPLES)
def test_queued_on_eager_kernels_agrees_with_eager(steps, transforms):
    whole = built(rl, steps, transforms)
    with counted():
        results = whole(matrix(rl))
    assert_close(results, whole(matrix(rl)), rtol=0, atol=0)


@programs(EXAMPLES // 10)
def test_deferred_and_built_agrees_with_eager(steps, transforms):
    whole = built(rl, steps, transforms)
    with counted() as accounts:
        results = [[each.tolist() for each in whole(matrix(rl, seed))] for seed in range(9)]
    assert accounts.segments["built"]
    assert_close(results, [[x.tolist() for x in whole(matrix(rl, seed))] for seed in range(9)])
