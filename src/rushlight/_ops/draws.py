"""Random draws from distributions beyond the uniform and the normal."""

from __future__ import annotations

import math
from typing import Any

from rushlight._backends.arrays.generator import Generator
from rushlight._core import dtypes, symbolic
from rushlight._core.dispatch import call, call_beside
from rushlight._core.primitive import Primitive
from rushlight._core.spec import Spec, broadcast_spec
from rushlight._core.tensor import Tensor
from rushlight._ops._support import cast, into, spec_of
from rushlight._ops.sampling import _drawn_with, _integer_limits, _integers, _redrawn, _source
from rushlight._primitives import copies, random, variates
from rushlight._primitives.copies import check
from rushlight._primitives.families import require_kind

__all__ = ["_sample_dirichlet", "_standard_gamma", "binomial", "multinomial", "poisson"]


def _draw(
    spec: Spec, sampler: Primitive, generator: Any, *settings: Any, into: Tensor | None = None
) -> Tensor:
    return call(sampler, _source(generator, spec), *settings, spec, into=into)


def _require_floating(name: str, tensor: Tensor) -> None:
    if not spec_of(tensor).dtype.is_floating_point:
        raise RuntimeError(f"{name} needs a floating tensor, not {tensor.dtype}")


def exponential_(self: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with values drawn from the exponential distribution of rate `lambd`."""
    if not lambd > 0:
        raise RuntimeError(f"an exponential distribution needs lambd > 0, not {lambd}")
    _require_floating("exponential_", self)
    return _redrawn(self, _draw, random.exponential, generator, float(lambd))


def cauchy_(
    self: Tensor, median: float = 0, sigma: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values drawn from a Cauchy distribution, whose half width is `sigma`."""
    if not sigma > 0:
        raise RuntimeError(f"a Cauchy distribution needs sigma > 0, not {sigma}")
    _require_floating("cauchy_", self)
    return _redrawn(self, _draw, random.cauchy, generator, float(median), float(sigma))


def geometric_(self: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fill with numbers of trials up to and including the first success, of probability `p`."""
    if not 0 < p < 1:
        raise RuntimeError(f"a geometric distribution needs 0 < p < 1, not {p}")
    return _redrawn(self, _draw, random.geometric, generator, float(p))


def log_normal_(
    self: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values whose logarithm is normal, with this mean and standard deviation."""
    if not std > 0:
        raise RuntimeError(f"a log-normal distribution needs std > 0, not {std}")
    return _redrawn(self, _draw, random.log_normal, generator, float(mean), float(std))


def _largest_integer(dtype: dtypes.dtype) -> int:
    """The dtype holds every integer from 0 to this."""
    if dtype._differentiable:
        return int(2 / dtypes.finfo(dtype).eps)
    return 1 if dtype is dtypes.bool_ else dtypes.iinfo(dtype).max


def random_(
    self: Tensor, *bounds: int | None, generator: Generator | None = None, **named: int | None
) -> Tensor:
    """`random_([from,] to)`: fill with integers from `from`, or 0, up to `to`, which is left out.

    Without `to`, they go up to the last that the dtype holds without a gap.
    """
    given = [*bounds, *(named.pop(name) for name in ("from", "to") if name in named)]
    if named or len(given) > 2:
        raise TypeError("random_ takes no bounds, `to`, or `from` and `to`")
    dtype, (low, high) = spec_of(self).dtype, [0, *given][-2:] if given else (0, None)
    if high is not None:
        return _redrawn(self, _integers, (low, high), generator)
    end = _largest_integer(dtype) + 1
    if len(given) < 2:
        return _redrawn(self, _draw, random.any_integers, generator, end)
    if low == -(2**63) and _integer_limits(dtype)[0] == low:
        return _redrawn(self, _draw, random.any_integers, generator, 2**64)
    return _redrawn(self, _integers, (low, end), generator)


def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Indices drawn in proportion to the weights in a vector, or in each row of a matrix."""
    spec, count = spec_of(input), symbolic.index(num_samples)
    if spec.ndim not in (1, 2):
        raise RuntimeError(f"multinomial needs a vector or a matrix of weights, not {spec}")
    _require_floating("multinomial", input)
    if out is not None and spec_of(out).dtype is not dtypes.int64:
        raise RuntimeError(f"multinomial gives int64 indices, but out has {out.dtype}")
    if count <= 0 or not spec.shape[-1]:
        raise RuntimeError(f"multinomial cannot draw {count} of {spec.shape[-1]} categories")
    if count > spec.shape[-1] and not replacement:
        raise RuntimeError(
            f"multinomial cannot draw {count} of {spec.shape[-1]} categories without replacement"
        )
    weights = input.detach()
    is_weight = (weights >= 0) & (weights < math.inf)
    check(is_weight, RuntimeError, "a weight of multinomial is negative, infinite or NaN")
    check((weights > 0).any(-1), RuntimeError, "the weights of multinomial sum to 0")
    source = _source(generator, spec)
    if replacement and count > 1:
        fractions = spec.fresh((*spec.shape[:-1], count), dtypes.float64)
        levels = call_beside(input, random.uniform, source, 0.0, 1.0, fractions)
        wide = cast(weights, dtypes.for_arithmetic(spec.dtype))
        return into(out, call(variates.categories, wide, levels))
    # Each category rings after an exponential time with its weight as rate, and the first win.
    speeds = weights / call_beside(input, random.exponential, source, 1.0, spec.like())
    speeds = speeds.where(weights > 0, -1)  # even where a time or a speed has underflowed
    return into(out, speeds.argmax(-1, True) if count == 1 else speeds.topk(count)[1])


def _each(sampler: Primitive, generator: Generator | None, *parameters: Tensor) -> Tensor:
    """One value for each element of the parameters."""
    spec = parameters[0]._spec_
    source, empty = _source(generator, spec), spec.fresh((0,), dtypes.float32)
    lanes = call_beside(parameters[0], random.uniform, source, 0.0, 1.0, empty)
    return call(sampler, source, lanes, *parameters)


def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Counts drawn from Poisson distributions, with each element of `input` as a rate."""
    require_kind("poisson", spec_of(input).dtype, "f")
    check(input >= 0, RuntimeError, "a rate of poisson is negative or NaN")
    return _drawn_with(_each(variates.poisson, generator, input.detach()), input)


def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """Numbers of successes in `count` trials, each of probability `prob`."""
    specs = spec_of(count), spec_of(prob)
    if not all(each.dtype.is_floating_point for each in specs):
        raise ValueError(f"binomial needs floating tensors, not {count.dtype} and {prob.dtype}")
    if count.dtype is not prob.dtype:
        raise RuntimeError(f"binomial needs one dtype, not {count.dtype} and {prob.dtype}")
    # As for arithmetic, the result's layout follows the operands'. It is filled in that order.
    spec = broadcast_spec(specs, count.dtype).on(count.device)
    order = sorted(range(spec.ndim), key=lambda dim: -spec.strides[dim])
    parameters = (each.detach().expand(spec.shape).permute(order) for each in (count, prob))
    drawn = _each(variates.binomial, generator, *parameters)
    result = call(copies.convert, drawn.permute([*map(order.index, range(spec.ndim))]), spec)
    return _drawn_with(result, count, prob)


def _standard_gamma(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Values drawn from gamma distributions of rate 1, differentiable in their shapes `input`."""
    require_kind("_standard_gamma", spec_of(input).dtype, "f")
    return _each(variates.gamma, generator, input).clamp(min=dtypes.finfo(input.dtype).tiny)


def _sample_dirichlet(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Shares drawn from Dirichlet distributions, differentiable in the concentrations `input`."""
    require_kind("_sample_dirichlet", spec_of(input).dtype, "f")
    masses = _standard_gamma(cast(input.detach(), dtypes.float64), generator)
    limits, shares = dtypes.finfo(input.dtype), masses / masses.sum(-1, keepdim=True)
    shares = cast(shares, input.dtype).clamp(limits.tiny, 1 - limits.eps / 2)
    return call(variates.dirichlet, input, shares)
