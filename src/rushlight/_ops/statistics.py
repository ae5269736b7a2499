"""Softmax, `logsumexp`, variances, standard deviations and covariances."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape, wrap_dims
from rushlight._core.tensor import Tensor
from rushlight._core.warn import warn
from rushlight._ops._precision import rounded_once
from rushlight._ops._support import (
    Dims,
    along,
    cast,
    into,
    require_differentiable,
    require_one_device,
    respelled,
    spec_of,
)
from rushlight._ops.integration import cumulative_trapezoid, trapezoid, trapz
from rushlight._primitives import copies, norms, reductions
from rushlight._primitives import softmax as exponentials

__all__ = [
    "corrcoef",
    "cov",
    "cumulative_trapezoid",
    "log_softmax",
    "logsumexp",
    "softmax",
    "std",
    "std_mean",
    "trapezoid",
    "trapz",
    "var",
    "var_mean",
]


def softmax(
    input: Tensor,
    dim: int | None = None,
    dtype: dtypes.dtype | None = None,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The exponentials, scaled to sum to 1 along `dim`."""
    if aliases:
        return respelled(softmax, aliases, input, dim=dim, dtype=dtype, out=out)
    return into(out, along(exponentials.softmax, cast(input, dtype), dim))


def log_softmax(
    input: Tensor,
    dim: int | None = None,
    dtype: dtypes.dtype | None = None,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The logarithm of `softmax`, which stays accurate where that underflows."""
    if aliases:
        return respelled(log_softmax, aliases, input, dim=dim, dtype=dtype, out=out)
    return into(out, along(exponentials.log_softmax, cast(input, dtype), dim))


def logsumexp(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """`log(sum(exp(input)))` over `dim`, without overflow."""
    if aliases:
        return respelled(logsumexp, aliases, input, dim=dim, keepdim=keepdim, out=out)
    if dim is None:
        raise TypeError("logsumexp needs dim")
    dtype = dtypes.to_floating(spec_of(input).dtype)
    x = cast(input, dtypes.for_arithmetic(dtype))
    if not x.numel():
        return into(out, cast(x.sum(dim, keepdim).log(), dtype))
    # The result does not depend on the shift, so no derivative of any order need follow it.
    shift = x.detach().real.amax(dim, keepdim=True)
    shift = shift.masked_fill(shift.isinf(), 0)
    logarithm = (x - shift).exp().sum(dim, keepdim).log()
    return into(out, cast(logarithm + shift.view(logarithm.shape), dtype))


def _correction(name: str, count: int, unbiased: bool | None, correction: float | None) -> float:
    if unbiased is not None and correction is not None:
        raise TypeError(f"{name} takes unbiased or correction, not both")
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    if count <= correction:
        warn(f"{name} has no degrees of freedom: {count} elements, and correction={correction}")
    return correction


def _spread(
    name: str,
    input: Tensor,
    dim: Dims,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
) -> tuple[Tensor, Tensor]:
    """The variance or the standard deviation, as `name` says, and the mean."""
    require_differentiable(name, input)
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    dims: Shape = wrap_dims(dim, input.ndim)
    correction = _correction(name, math.prod(input.shape[d] for d in dims), unbiased, correction)
    x = copies.widened(input)
    mean = call(reductions.guarded_mean, x, dims, True)
    deviations = x - mean
    # Removing the mean's rounding error makes the spread of equal values exactly 0.
    deviations = deviations - call(reductions.guarded_mean, deviations.detach(), dims, True)
    primitive = norms.root_mean_square if name.startswith("std") else norms.mean_square
    spread = call(primitive, deviations, dims, bool(keepdim), correction)
    return cast(spread, input.dtype.to_real()), cast(mean.view(spread.shape), input.dtype)


def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The variance over `dim`, dividing by the count less `correction`, which defaults to 1."""
    if aliases:
        options = {"unbiased": unbiased, "correction": correction, "out": out}
        return respelled(var, aliases, input, dim=dim, keepdim=keepdim, **options)
    return into(out, _spread("var", input, dim, unbiased, keepdim, correction)[0])


def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The square root of `var`. Its gradient is 0 where it is."""
    if aliases:
        options = {"unbiased": unbiased, "correction": correction, "out": out}
        return respelled(std, aliases, input, dim=dim, keepdim=keepdim, **options)
    return into(out, _spread("std", input, dim, unbiased, keepdim, correction)[0])


def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    **aliases: Any,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean` together."""
    if aliases:
        options = {"unbiased": unbiased, "correction": correction}
        return respelled(var_mean, aliases, input, dim=dim, keepdim=keepdim, **options)
    return _spread("var_mean", input, dim, unbiased, keepdim, correction)


def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    **aliases: Any,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean` together."""
    if aliases:
        options = {"unbiased": unbiased, "correction": correction}
        return respelled(std_mean, aliases, input, dim=dim, keepdim=keepdim, **options)
    return _spread("std_mean", input, dim, unbiased, keepdim, correction)


def _require_weights(name: str, weights: Tensor, kind: str, count: int) -> None:
    spec = spec_of(weights)
    if spec.ndim > 1 or spec.numel != count or spec.dtype._kind != kind:
        values = "integers" if kind == "i" else "floating values"
        raise RuntimeError(f"cov needs {name} to be a vector of {count} {values}, not {spec}")
    copies.check(weights >= 0, RuntimeError, f"cov needs {name} that are not negative")


def _near_one(rows: Tensor) -> Tensor:
    """Rows whose scale does not matter, each over a power of two, so that its squares fit."""
    if not (spec_of(rows).dtype._differentiable and rows.numel()):
        return rows
    scales = (rows.detach().abs().amax(-1, keepdim=True).log2().floor() - 1).exp2()
    return rows / scales.where(scales > 0, 1)


@rounded_once
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """The covariances of the rows. A column counts `fweights` times, and weighs `aweights`."""
    spec = spec_of(input)
    if spec.ndim > 2 or spec.dtype is dtypes.bool_:
        raise RuntimeError(f"cov needs numbers in at most two dimensions, not {spec}")
    require_one_device("cov", input=input, fweights=fweights, aweights=aweights)
    x = input if spec.ndim == 2 else input.reshape(1, spec.numel)
    count, weights = x.shape[1], None
    if fweights is not None:
        _require_weights("fweights", fweights, "i", count)
        weights = fweights
    if aweights is not None:
        _require_weights("aweights", aweights, "f", count)
        aweights = _near_one(aweights)
        weights = aweights if weights is None else weights * aweights
    freedom: Tensor | float
    if weights is None:
        weighted = deviations = x - x.sum(1, keepdim=True) / count
        freedom = max(count - _correction("cov", count, None, correction), 0)
    else:
        total = weights.sum()
        copies.check(total != 0, RuntimeError, "cov needs weights that do not sum to zero")
        deviations = x - (x * weights).sum(1, keepdim=True) / total
        weighted = deviations * weights
        lost = correction if aweights is None else correction * (weights * aweights).sum() / total
        freedom = (total - lost).clamp(min=0)
    terms = max(count, 1)  # their mean may fit where their sum does not
    return (deviations @ (weighted / terms).mH / (freedom / terms)).squeeze()


@rounded_once
def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlations of the rows."""
    covariances = cov(_near_one(input))
    if not covariances.ndim:
        return covariances / covariances
    deviations = covariances.diagonal().real.sqrt()
    ratios = covariances / deviations.unsqueeze(1) / deviations
    # Only rounding leaves [-1, 1].
    if ratios.is_complex():
        return ratios.real.clamp(-1, 1) + 1j * ratios.imag.clamp(-1, 1)
    return ratios.clamp(-1, 1)
