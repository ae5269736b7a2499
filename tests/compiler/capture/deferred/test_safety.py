"""An error that depends on values is raised at its own line, and sound calls still wait."""

import numpy as np
import pytest

import rushlight as rl
from rushlight.nn import functional as F
from tests.compiler.deferring import assert_deferral_agrees, counted

# Each is given a pending 4 x 4 matrix, and a 0-dim integer that is 0, or 9 to make it fail.
CALLS = {
    "index": lambda x, k: x[k[None]],
    "two indices": lambda x, k: x[rl.tensor([3]), k[None]],
    "a negative index": lambda x, k: x[-1 - k[None]],
    "index_select": lambda x, k: x.index_select(1, -k[None] // 9),
    "an index from floats": lambda x, k: x[(x[0] * 0 + k).long()],
    "a position in a longer tensor": lambda x, k: x[(rl.arange(10.0) == k).float().argmax()[None]],
    "a position that is written": lambda x, k: x[x.argmax(0).add_(k)],
    "a write": lambda x, k: x.index_add_(0, k[None], x[:1] * 2),
    "assignment": lambda x, k: x.__setitem__((slice(None), k[None]), 5.0),
    "gather": lambda x, k: x.gather(1, k.expand(4, 1)),
    "scatter": lambda x, k: x.scatter_(1, k.expand(4, 1), 1.0),
    "scatter_reduce": lambda x, k: x.scatter_reduce(0, k.expand(1, 4), x, "amax"),
    "embedding": lambda x, k: F.embedding(k, x),
    "cross_entropy": lambda x, k: F.cross_entropy(x, k.expand(4)),
    "binary_cross_entropy": lambda x, k: F.binary_cross_entropy(x.sigmoid() + k, x * 0),
    "division": lambda x, k: x.long() // (9 - k),
    "division by a number": lambda x, k: x.long() % (9 - int(k)),
    "cholesky": lambda x, k: rl.linalg.cholesky(x @ x.T + (1 - 99 * k) * rl.eye(4)),
    "inv": lambda x, k: rl.linalg.inv(x * (9 - k)),
    "a distribution": lambda x, k: rl.distributions.Normal(x, x.sigmoid() - k).log_prob(x),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_errors_are_caught_where_eager_raises_them(call):
    def program():
        total, told = rl.zeros(4, 4), []
        for k in (9, 0, 0, 0, 0, 9, 0):
            total += 1
            x = rl.randn(4, 4) + total
            try:
                result = call(x, rl.tensor(k))
            except (IndexError, RuntimeError, ValueError) as error:
                result = [hash(f"{type(error)}{error}")]
            assert isinstance(result, list) == bool(k)
            total += x.sin()
            told.append((result, total.tolist()))
        return told

    assert_deferral_agrees(program, rtol=1e-4, atol=1e-4)


def test_an_index_that_numpy_changes_is_checked_again():
    index = rl.from_numpy(array := np.zeros(2, np.int64))
    with counted():
        x = rl.ones(3) * 2
        picked, array[0] = x[index], 3
        with pytest.raises(IndexError):
            x[index]
        assert picked.tolist() == [2, 2]


WAITING = {
    "an index from data": lambda x, k: x[(k + 1) % 4],
    "cross_entropy": lambda x, k: F.cross_entropy(x, k),
    "max": lambda x, k: x.max(1).values,
    "sort": lambda x, k: x.sort().values,
    "topk": lambda x, k: x.topk(2).values,
    "pooling": lambda x, k: F.max_pool2d(x[None], 2),
    "a count that is read": lambda x, k: x.new_zeros(int(k.max()) + 1, 4).index_add(0, k, x),
    "a mask from data": lambda x, k: x[k > 1],
    "remainder": lambda x, k: x % 2.5 + x.argmax() // 4,
}


@pytest.mark.parametrize("call", WAITING.values(), ids=WAITING)
def test_calls_that_cannot_fail_do_not_run_the_queue(call):
    weight, labels = rl.randn(4, 4, requires_grad=True), rl.arange(4)
    with counted() as accounts:
        call(weight * 2, labels).sum().backward()
        assert accounts.segments == {"eager": 1}  # at the end of `backward`


@pytest.mark.parametrize(("size", "segments"), [(8, 0), (1, 1)])
def test_a_small_mask_is_known_at_once_but_a_branch_runs_the_queue(size, segments):
    scale = rl.ones(size)
    with counted() as accounts:
        assert (scale > 0).tolist() == [True] * size
        assert sum(accounts.segments.values()) == segments


def test_a_saved_index_that_is_spoiled_fails_in_backward():
    weight = rl.ones(3, 3, requires_grad=True)
    with counted():
        for _ in range(6):
            (weight * 2)[rl.tensor([0, 1])].sum().backward()
        loss = (weight * 2)[index := rl.tensor([0, 1])].sum()
        index.data[0] = 7
        with pytest.raises(IndexError):
            loss.backward()
        assert weight.grad[0].tolist() == [12] * 3
