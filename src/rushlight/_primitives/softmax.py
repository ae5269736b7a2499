"""Softmax and its logarithm, over one dimension of a tensor that has at least one."""

from __future__ import annotations

import numpy as np

from rushlight._backends import tuning
from rushlight._backends.arrays import host, sums
from rushlight._core import dtypes
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.batching import along
from rushlight._primitives.families import General, require_kind


def _spec(x: Spec, dim: int) -> Spec:
    require_kind("softmax", x.dtype, "f")
    return x.fresh()


def _has_many_rows(x: Array, dim: int) -> bool:
    return x.size >= tuning.MIN_BLOCKED_SUM and dim == x.ndim - 1 and x.flags.c_contiguous


def _below_peak(x: Array, dim: int) -> Array:
    x = host.widened(x)
    if _has_many_rows(x, dim):  # `reduceat` starts each row sooner than `reduce`
        peaks = np.maximum.reduceat(x.reshape(-1), np.arange(0, x.size, x.shape[dim]))
        result = peaks.repeat(x.shape[dim]).reshape(x.shape)
        return np.subtract(x, result, result)
    return np.subtract(x, np.maximum.reduce(x, dim, keepdims=True, initial=-np.inf), order="C")


def _total(x: Array, dim: int) -> Array:
    if _has_many_rows(x, dim):
        return sums.of_rows(x.reshape(-1, x.shape[dim])).reshape(*x.shape[:dim], 1)
    # NumPy adds pairwise only along the last dimension.
    if dim == x.ndim - 1 or x.shape[dim] <= tuning.SHORT_SUM:
        return np.add.reduce(x, dim, keepdims=True)
    return np.add.reduce(x, dim, np.float64, keepdims=True).astype(x.dtype)


def _softmax(x: Array, dim: int) -> Array:
    weights = _below_peak(x, dim)
    np.exp(weights, out=weights)
    weights /= _total(weights, dim)
    return weights


def _log_softmax(x: Array, dim: int) -> Array:
    logits = _below_peak(x, dim)
    logits -= np.log(_total(np.exp(logits), dim))
    return logits


def _decomposed_below_peak(x: Tensor, dim: int) -> Tensor:
    x = x.to(dtypes.for_arithmetic(x.dtype))
    return x - x.amax(dim, keepdim=True) if x.numel() else x


def _decomposed_softmax(x: Tensor, dim: int) -> Tensor:
    weights = _decomposed_below_peak(x, dim).exp()
    return (weights / weights.sum(dim, keepdim=True)).to(x.dtype)


def _decomposed_log_softmax(x: Tensor, dim: int) -> Tensor:
    logits = _decomposed_below_peak(x, dim)
    return (logits - logits.exp().sum(dim, keepdim=True).log()).to(x.dtype)


softmax = General(
    "_softmax",
    "x; dim",
    spec=_spec,
    compute=_softmax,
    derivatives=[lambda g, out, dim: out * (g - (g * out).sum(dim, keepdim=True))],
    batch=along("dim"),
    is_generated=True,
    decompose=_decomposed_softmax,
)
log_softmax = General(
    "_log_softmax",
    "x; dim",
    spec=_spec,
    compute=_log_softmax,
    derivatives=[lambda g, out, dim: g - out.exp() * g.sum(dim, keepdim=True)],
    batch=along("dim"),
    is_generated=True,
    decompose=_decomposed_log_softmax,
)
