"""Distances, quantiles and counts at their edges."""

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight._ops.linalg import norms
from rushlight.testing import assert_close


@pytest.mark.parametrize(
    "distance",
    [
        lambda x: rl.cdist(x, x),
        lambda x: rl.cdist(x, x, compute_mode="use_mm_for_euclid_dist"),
        lambda x: rl.cdist(x, x, 0.5),
        lambda x: rl.pdist(x, 3),
        lambda x: rl.dist(x[0], x[1]),
    ],
)
def test_derivatives_are_finite_where_points_coincide_and_move_together(distance):
    x = rl.tensor([[1.0, 2.0], [0.0, 3.0]], requires_grad=True)
    values = distance(x[[0, 0, 1]])
    for _ in range(3):
        (values,) = rl.autograd.grad((values + values.square()).sum(), x, create_graph=True)
        assert values.isfinite().all()


def test_blocks_do_not_change_distances(monkeypatch):
    x = rl.randn(7, 3)
    whole = rl.cdist(x, x, 1)
    monkeypatch.setattr(norms, "_BLOCK", 45)
    assert_close(rl.cdist(x, x, 1), whole)
    assert_close(rl.pdist(x, 1), whole[rl.ones(7, 7).triu(1).bool()])


@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
@pytest.mark.parametrize("interpolation", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantiles_of_rows_with_nan(name, interpolation):
    x = np.array([[3, 1, 2, 7, 5, 4], [2, np.nan, 0, 1, 9, np.nan], [np.nan] * 6], np.float32)
    q = np.array([0, 0.1, 0.3, 0.5, 0.6, 1], np.float32)
    actual, expected = (
        getattr(each, name)(each.from_numpy(x), each.from_numpy(q), 1, interpolation=interpolation)
        for each in (rl, torch)
    )
    np.testing.assert_allclose(actual.numpy(), expected.numpy(), 1e-6)


@pytest.mark.parametrize(
    "count",
    [
        lambda torch, x: torch.histc(x, 10, 0, 1),
        lambda torch, x: torch.histc(x[:1], 4),
        lambda torch, x: torch.histc(x / x, 4, 0, 2),
        lambda torch, x: x.histogram(10, range=(0, 1)).hist,
        lambda torch, x: x.histogram(x[::3].contiguous(), density=True).hist,
        lambda torch, x: x[:1].histogram(2).bin_edges,
    ],
)
def test_values_on_the_edges_of_bins(count):
    x = np.arange(13, dtype=np.float32) / 10
    actual, expected = (count(each, each.from_numpy(x)).numpy() for each in (rl, torch))
    np.testing.assert_allclose(actual, expected, 1e-6)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: rl.tensor([1, -1]).bincount(), "non-negative"),
        (lambda: rl.tensor([[1]]).bincount(), "vector"),
        (lambda: rl.histc(rl.tensor([1, rl.nan])), "not finite"),
        (lambda: rl.histc(rl.ones(2), 3, 2, 1), "from low to high"),
        (lambda: rl.ones(2).quantile(rl.tensor([0.5, 2])), "between 0 and 1"),
        (lambda: rl.ones(2).cov(fweights=rl.tensor([0, 0])), "sum to zero"),
        (lambda: rl.trapezoid(rl.ones(3), rl.ones(2)), "2 points"),
        (lambda: rl.cdist(rl.ones(2, 3), rl.ones(2, 1)), "one length"),
    ],
)
def test_bad_input_is_named(call, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        call()
