"""A 0-dim tensor that stands for an integer or a number is not read where it has no one value."""

import pytest

import rushlight as rl
from rushlight._subclasses.fake_tensor import FakeTensorMode
from rushlight.func import grad, vmap
from rushlight.testing import assert_close

ALL = slice(None)
KEYS = {
    "alone": lambda k: k,
    "twice": lambda k: (k, ..., -k),
    "among slices": lambda k: (None, slice(1, None), k, None),
    "narrow integer": lambda k: (ALL, k.short()),
    "before an index": lambda k: (k, ALL, rl.tensor([[3], [0]])),
    "after an index": lambda k: (ALL, rl.tensor([2, 0]), k),
    "between indices": lambda k: (None, rl.tensor([1, 0]), k, rl.tensor([3, 0])),
    "with indices apart": lambda k: (rl.tensor([1, 0]), None, k, rl.tensor([3, 0])),
}
NUMBERS = {
    "alpha": lambda x, s: x.add(x.sin(), alpha=s),
    "alpha of a number": lambda x, s: x.sum().sub(2, alpha=s),
    "value": lambda x, s: x.sum().addcmul(x.sum(), x.mean(), value=s),
    "index_add": lambda x, s: x.index_add(0, rl.tensor([1, 1]), x, alpha=s),
    "addmm": lambda x, s: x.addmm(x, x, beta=s, alpha=s + 1),
    "scatter": lambda x, s: x.scatter(0, rl.tensor([[1, 0]]), value=s),
    "full": lambda x, s: x + rl.full((2,), s),
    "spacing": lambda x, s: rl.gradient(x, spacing=s + 1)[0],
}


def assigned(x, key, value):
    x = x.clone()
    x[key] = value
    return x


@pytest.mark.parametrize("name", KEYS)
def test_position_acts_as_an_integer(name):
    def function(x, k):
        part = x[KEYS[name](k)]
        return part, assigned(x, KEYS[name](k), part.square().double().to(x.dtype))

    xs, ks = rl.randn(3, 2, 3, 4), rl.tensor([1, 0, -1])
    expected = [function(x, k) for x, k in zip(xs, ks, strict=True)]
    assert_close(vmap(function)(xs, ks), [rl.stack(list(x)) for x in zip(*expected, strict=True)])
    with FakeTensorMode():
        shapes = [x.shape for x in function(rl.empty(2, 3, 4), rl.tensor(1))]
    assert shapes == [x.shape for x in expected[0]]


def test_replay_follows_a_position():
    def function(x, k):
        x[k, 1:] += 1
        return x[:, k] * 2

    compiled, ours, theirs = rl.compile(function, fullgraph=True), rl.eye(3), rl.eye(3)
    for k in rl.tensor([0, 0, 0, 2, -2]):
        assert_close((compiled(ours, k.clone()), ours), (function(theirs, k), theirs))


def test_position_that_can_be_read_gives_a_view():
    def function(x):
        y = x.clone()
        y[x.argmax()].mul_(3)
        return y.sum()

    assert grad(function)(rl.tensor([1.0, 5.0, 2.0])).tolist() == [1, 3, 1]


def test_position_out_of_range_in_one_sample():
    with pytest.raises(IndexError, match="out of bounds"):
        vmap(lambda k: rl.ones(3)[k])(rl.tensor([0, 3]))


@pytest.mark.parametrize("name", NUMBERS)
def test_tensor_acts_as_a_number(name):
    x, numbers = rl.randn(2, 2), rl.tensor([0.0, 1.0, 2.5], dtype=rl.float64)
    expected = rl.stack([NUMBERS[name](x, number) for number in numbers.tolist()])
    assert_close(vmap(NUMBERS[name], (None, 0))(x, numbers), expected)


def write_through(x, k):
    x[k][1:].mul_(x[0, 0].clone())
    return x.sum()


def write_through_data(x, k):
    x[:, k].data.add_(1)
    return x.detach().sum()


def write_beneath(x, k):
    row = x[k]
    x.mul_(x.clone().cos())
    return row.sum()


@pytest.mark.parametrize("write", [write_through, write_through_data, write_beneath])
def test_a_selection_stays_in_step_with_its_source(write):
    def function(x, k):
        y = x.clone()
        return y, write(y, k), grad(lambda v: write(v.clone(), k))(x)

    batch, positions = rl.randn(3, 3, 3), rl.tensor([2, 0, 1])
    expected = [function(x, k) for x, k in zip(batch, positions, strict=True)]
    assert_close(
        vmap(function)(batch, positions), tuple(map(rl.stack, zip(*expected, strict=True)))
    )
    fast = rl.compile(function, fullgraph=True)
    for at in (0, 1, 2) * 3:
        assert_close(fast(batch[at], positions[at]), expected[at])


@pytest.mark.parametrize("part", [lambda x, k: x.select(1, k), lambda x, k: x.narrow(1, k, 2)])
def test_select_and_narrow_do_not_read_a_position(part):
    def function(x, k):
        y = x.clone()
        return y, part(y, k).mul_(3)

    xs, ks = rl.randn(3, 2, 4), rl.tensor([2, 0, -3])
    expected = [function(x, k) for x, k in zip(xs, ks, strict=True)]
    assert_close(vmap(function)(xs, ks), tuple(map(rl.stack, zip(*expected, strict=True))))
    fast = rl.compile(function, fullgraph=True)
    for at in (0, 1, 2) * 2:
        assert_close(fast(xs[at].clone(), ks[at].clone()), expected[at])
    with FakeTensorMode():
        assert part(rl.empty(2, 4), rl.tensor(1)).shape == expected[0][1].shape


@pytest.mark.parametrize(("start", "error"), [(-1, RuntimeError), (5, IndexError)])
def test_narrow_out_of_range_in_one_sample(start, error):
    with pytest.raises(error, match="size 4"):
        vmap(lambda k: rl.ones(4).narrow(0, k, 2))(rl.tensor([0, start]))
