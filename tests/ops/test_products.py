"""Old spellings of the weighted products, and the order in which chains are multiplied."""

import pytest

import rushlight as rl
from rushlight.testing import assert_close
from rushlight.utils._python_dispatch import TorchDispatchMode


class Largest(TorchDispatchMode):
    """Notes the most elements in any result."""

    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        self.count = max(self.count, result.numel())
        return result


def largest_result(function, *args):
    with Largest() as mode:
        function(*args)
    return mode.count


def test_weights_may_come_by_position():
    base, x, y = rl.randn(2, 2), rl.randn(2, 3), rl.randn(3, 2)
    assert_close(base.clone().addmm_(2, -3, x, y), 2 * base - 3 * x @ y)
    assert_close(rl.addmm(2, base, -3, x, y), 2 * base - 3 * x @ y)
    assert_close(rl.addmm(2, base, x, y), 2 * base + x @ y)
    assert_close(base[None].clone().baddbmm_(2, x[None], y[None])[0], 2 * base + x @ y)
    with pytest.raises(TypeError, match="three tensors"):
        rl.addmm(base, x, y, y)


def test_a_zero_weight_removes_nan():
    broken, ones = rl.full((1, 1, 1), rl.nan), rl.ones(1, 1, 1)
    assert rl.baddbmm(broken, ones, ones, beta=0).item() == 1
    assert rl.baddbmm(ones, broken, ones, alpha=0).item() == 1


def test_chains_take_the_cheap_order(monkeypatch):
    chain = rl.randn(30, 2), rl.randn(2, 30), rl.randn(30, 1)
    assert largest_result(rl.linalg.multi_dot, chain) <= 60
    assert largest_result(rl.einsum, "ij,jk,kl", *chain) <= 60
    monkeypatch.setattr(rl.backends.opt_einsum, "enabled", False)
    assert largest_result(rl.einsum, "ij,jk,kl", *chain) == 900


def test_a_path_found_while_recording_does_not_prevent_replay():
    fast = rl.compile(lambda x, y: rl.einsum("...j,jk,mk,m->...", x, y, y, y[:, 0]), fullgraph=True)
    for _ in range(4):
        x, y = rl.randn(7, 5, 3), rl.randn(3, 11)
        assert_close(fast(x, y), x @ y @ y.T @ y[:, 0], rtol=1e-4, atol=1e-3)
