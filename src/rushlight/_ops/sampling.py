"""Random sampling, and the default generator's seed and state."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Unpack

from rushlight._backends.arrays.generator import (
    Generator,
    default_for,
    default_generator,
    seed_every_gpu,
)
from rushlight._core import dtypes, symbolic
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call, call_beside
from rushlight._core.faking import beside
from rushlight._core.geometry import broadcast
from rushlight._core.primitive import Primitive
from rushlight._core.spec import Spec, broadcast_spec
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._ops._support import (
    Operand,
    Sizes,
    cast,
    into,
    require_fit,
    require_one_device,
    spec_of,
)
from rushlight._ops.creation import Options, apply_options, default_spec, requested_spec
from rushlight._primitives import copies, distributions, random, views
from rushlight._primitives.copies import check
from rushlight._primitives.families import require_kind
from rushlight._primitives.zero_gradients import connected
from rushlight.autograd._folding import folded

__all__ = [
    "_sample_dirichlet", "_standard_gamma", "bernoulli", "binomial", "get_rng_state",
    "initial_seed", "manual_seed", "multinomial", "normal", "poisson", "rand", "rand_like",
    "randint", "randint_like", "randn", "randn_like", "randperm", "seed", "set_rng_state",
]  # fmt: skip


# Seeds and state


def manual_seed(seed: int) -> Generator:
    """Seed every device's default generator, and return the CPU's."""
    seed_every_gpu(seed)
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Seed the default generators from the operating system, and return the seed."""
    return manual_seed(default_generator.seed()).initial_seed()


def initial_seed() -> int:
    """The default generator's seed."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's state."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Return the default generator to a state that `get_rng_state` gave."""
    default_generator.set_state(new_state)


# Uniform, normal, integer and Bernoulli values


def _generator_for(generator: Generator | None, spec: Spec) -> Generator:
    if generator is None:
        return default_generator if spec.device is CPU else default_for(spec.device)
    if isinstance(generator, Generator) and spec.device.type not in (generator.device.type, "meta"):
        raise RuntimeError(
            f"a generator on {generator.device} cannot draw for a tensor on {spec.device}; "
            f"make one with Generator('{spec.device}')"
        )
    return generator


def _as_float(number: float) -> float:
    return number if type(number) is float else symbolic.computed(float, number)


def _spec_as_real(spec: Spec) -> Spec:
    return spec.fresh((*spec.shape, 2), spec.dtype.to_real())


def _uniform(
    spec: Spec, low: float, high: float, generator: Generator | None, into: Tensor | None = None
) -> Tensor:
    if not (low <= high and high - low < math.inf):
        raise RuntimeError(f"a uniform range needs finite bounds in order, not {low} and {high}")
    if spec.dtype.is_complex:
        return call(views.view_as_complex, _uniform(_spec_as_real(spec), low, high, generator))
    bounds = _as_float(low), _as_float(high)
    return call(random.uniform, _generator_for(generator, spec), *bounds, spec, into=into)


def _normal(
    spec: Spec, mean: float, std: float, generator: Generator | None, into: Tensor | None = None
) -> Tensor:
    if not std >= 0:
        raise RuntimeError(f"a normal distribution needs std >= 0, not {std}")
    if spec.dtype.is_complex:
        parts = _normal(_spec_as_real(spec), mean, std / math.sqrt(2), generator)
        return call(views.view_as_complex, parts)
    moments = _as_float(mean), _as_float(std)
    return call(random.normal, _generator_for(generator, spec), *moments, spec, into=into)


def _integers(
    spec: Spec, bounds: tuple[int, int], generator: Generator | None, into: Tensor | None = None
) -> Tensor:
    low, high = map(symbolic.index, bounds)
    if low >= high:
        raise RuntimeError(f"random integers need low < high, not {low} and {high}")
    least, most = _integer_limits(spec.dtype)
    if low < least or high - 1 > most:
        raise RuntimeError(f"integers from {low} to {high - 1} do not fit in {spec.dtype}")
    return call(random.integers, _generator_for(generator, spec), low, high, spec, into=into)


@functools.cache
def _integer_limits(dtype: dtypes.dtype) -> tuple[float, float]:
    if dtype is dtypes.bool_:
        return 0, 1
    limits = dtypes.finfo(dtype) if dtype._differentiable else dtypes.iinfo(dtype)
    return max(limits.min, -(2**63)), min(limits.max, 2**63 - 1)


def rand(
    *sizes: Sizes,
    size: Sizes | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Values drawn evenly from [0, 1)."""
    return apply_options(
        _uniform(requested_spec(default_spec(sizes, size), options), 0.0, 1.0, generator), options
    )


def randn(
    *sizes: Sizes,
    size: Sizes | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Values drawn from the standard normal distribution."""
    return apply_options(
        _normal(requested_spec(default_spec(sizes, size), options), 0.0, 1.0, generator), options
    )


def rand_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """As `rand`, with the shape, dtype and layout of `input`."""
    with beside(input):
        spec = requested_spec(spec_of(input).like(), options)
        return apply_options(_uniform(spec, 0.0, 1.0, generator), options)


def randn_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """As `randn`, with the shape, dtype and layout of `input`."""
    with beside(input):
        spec = requested_spec(spec_of(input).like(), options)
        return apply_options(_normal(spec, 0.0, 1.0, generator), options)


def normal(
    mean: Any = 0.0,
    std: Any = 1.0,
    size: Sizes | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal values: a `size` of them, or one for each element if `mean` or `std` is a tensor."""
    specs = [each._spec_ for each in (mean, std) if isinstance(each, Tensor)]
    if bool(specs) == (size is not None):
        raise TypeError("normal needs a size if mean and std are numbers, and otherwise none")
    if not specs:
        return apply_options(
            _normal(requested_spec(default_spec((), size), options), mean, std, generator), options
        )
    shape = broadcast(*(each.shape for each in specs))
    require_one_device("normal", mean=mean, std=std)
    spec = requested_spec(specs[0].fresh(shape), options)
    if isinstance(std, Tensor):
        check(std >= 0, RuntimeError, "a normal distribution needs std >= 0")
        with beside(std):
            noise = _normal(spec, 0.0, 1.0, generator) * std.detach()
    else:
        with beside(mean):
            noise = _normal(spec, 0, std, generator)
    values = noise + (mean.detach() if isinstance(mean, Tensor) else mean)
    return apply_options(_with_zero_gradient(cast(values, spec.dtype), mean, std), options)


def _with_zero_gradient(result: Tensor, *parameters: Any) -> Tensor:
    """Connect the result to its parameters in the autograd graph, with a gradient of 0."""
    for each in parameters:
        if isinstance(each, Tensor) and each.requires_grad and result.dtype._differentiable:
            result = result.where(each.new_ones((), dtype=dtypes.bool_), cast(each, result.dtype))
    return result


def _bounds(*given: Any) -> tuple[int, int]:
    bounds = [value for value in given if value is not None]
    if len(bounds) not in (1, 2):
        raise TypeError("random integers need `high`, or `low` and `high`")
    return (0, bounds[0]) if len(bounds) == 1 else (bounds[0], bounds[1])


def randint(
    *args: Any,
    low: int | None = None,
    high: int | None = None,
    size: Sizes | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint([low,] high, size)`: integers from `low`, or 0, up to `high`, which is left out."""
    if size is None and args:
        args, size = args[:-1], args[-1]
    if not isinstance(size, (tuple, list)):
        raise TypeError(f"randint needs its size as a tuple, not {size!r}")
    spec = requested_spec(default_spec((), size, dtypes.int64), options)
    return apply_options(_integers(spec, _bounds(low, *args, high), generator), options)


def randint_like(
    input: Tensor,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """As `randint`, with the shape, dtype and layout of `input`."""
    with beside(input):
        spec = requested_spec(spec_of(input).like(), options)
        return apply_options(_integers(spec, _bounds(low, high), generator), options)


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The integers from 0 to `n - 1` in a random order."""
    spec = requested_spec(default_spec((n,), None, dtypes.int64), options)
    require_fit(max(spec.numel - 1, 0), spec.dtype)
    return apply_options(call(random.permutation, _generator_for(generator, spec), spec), options)


def _bernoulli(spec: Spec, chance: Operand, generator: Generator | None) -> Tensor:
    if isinstance(chance, Tensor):
        if not chance.is_floating_point():
            raise RuntimeError(f"probabilities must be floating, not {chance.dtype}")
        check((chance >= 0) & (chance <= 1), RuntimeError, "a probability is outside [0, 1]")
        precision = dtypes.float64 if chance.dtype is dtypes.float64 else dtypes.float32
        chance = chance.to(spec.device)
    elif 0 <= chance <= 1:  # type: ignore[operator]
        precision = dtypes.float64
    else:
        raise RuntimeError(f"a probability must be from 0 to 1, not {chance}")
    return cast(_uniform(spec.like(precision), 0.0, 1.0, generator) < chance, spec.dtype)


@folded
def bernoulli(
    input: Tensor,
    p: Operand | None = None,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Ones with probability `p`, or with each element of `input` as the probability; else zeros."""
    with beside(input):
        result = _bernoulli(spec_of(input).fresh(), input if p is None else p, generator)
    return into(out, _with_zero_gradient(result if out is None else cast(result, out.dtype), input))


# Filling a tensor in place


def _fill_random(target: Tensor, draw: Callable[..., Tensor], *settings: Any) -> Tensor:
    """Fill `target` by `draw`, directly where possible, so that a GPU needs no second buffer."""
    is_taped = state.grad_enabled and target.requires_grad
    if is_taped or not state.stack.is_empty or target.is_complex():
        with beside(target):
            return target.copy_(draw(target._spec_, *settings))
    return draw(target._spec_, *settings, into=target)


def uniform_(
    self: Tensor, a: float = 0, to: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values drawn evenly from [a, to)."""
    return _fill_random(self, _uniform, a, to, generator)


def normal_(
    self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values drawn from a normal distribution."""
    return _fill_random(self, _normal, mean, std, generator)


def bernoulli_(self: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones with probability `p`, and else with zeros."""
    with beside(self):
        return self.copy_(connected(_bernoulli(self._spec_, p, generator), p))


def _sample(
    spec: Spec,
    sampler: Primitive,
    generator: Generator | None,
    *settings: Any,
    into: Tensor | None = None,
) -> Tensor:
    return call(sampler, _generator_for(generator, spec), *settings, spec, into=into)


def _require_floating(name: str, tensor: Tensor) -> None:
    if not spec_of(tensor).dtype.is_floating_point:
        raise RuntimeError(f"{name} needs a floating tensor, not {tensor.dtype}")


def exponential_(self: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with values drawn from the exponential distribution of rate `lambd`."""
    if not lambd > 0:
        raise RuntimeError(f"an exponential distribution needs lambd > 0, not {lambd}")
    _require_floating("exponential_", self)
    return _fill_random(self, _sample, random.exponential, generator, float(lambd))


def cauchy_(
    self: Tensor, median: float = 0, sigma: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values drawn from a Cauchy distribution, whose half width is `sigma`."""
    if not sigma > 0:
        raise RuntimeError(f"a Cauchy distribution needs sigma > 0, not {sigma}")
    _require_floating("cauchy_", self)
    return _fill_random(self, _sample, random.cauchy, generator, float(median), float(sigma))


def geometric_(self: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fill with numbers of trials up to and including the first success, of probability `p`."""
    if not 0 < p < 1:
        raise RuntimeError(f"a geometric distribution needs 0 < p < 1, not {p}")
    return _fill_random(self, _sample, random.geometric, generator, float(p))


def log_normal_(
    self: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values whose logarithm is normal, with this mean and standard deviation."""
    if not std > 0:
        raise RuntimeError(f"a log-normal distribution needs std > 0, not {std}")
    return _fill_random(self, _sample, random.log_normal, generator, float(mean), float(std))


def _largest_integer(dtype: dtypes.dtype) -> int:
    """The largest integer up to which the dtype holds every one from 0."""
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
        return _fill_random(self, _integers, (low, high), generator)
    end = _largest_integer(dtype) + 1
    if len(given) < 2:
        return _fill_random(self, _sample, random.any_integers, generator, end)
    if low == -(2**63) and _integer_limits(dtype)[0] == low:
        return _fill_random(self, _sample, random.any_integers, generator, 2**64)
    return _fill_random(self, _integers, (low, end), generator)


# Distributions whose parameters are tensors


@folded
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
    largest = weights.amax(-1)
    is_weight = (weights.amin(-1) >= 0) & (largest < math.inf)
    check(is_weight, RuntimeError, "a weight of multinomial is negative, infinite or NaN")
    check(largest > 0, RuntimeError, "the weights of multinomial sum to 0")
    source = _generator_for(generator, spec)
    if replacement and count > 1:
        fractions = spec.fresh((*spec.shape[:-1], count), dtypes.float64)
        levels = call_beside(input, random.uniform, source, 0.0, 1.0, fractions)
        wide = cast(weights, dtypes.for_arithmetic(spec.dtype))
        return into(out, call(distributions.categories, wide, levels))
    # An exponential race: each category's weight is its rate, and the shortest times win.
    speeds = weights / call_beside(input, random.exponential, source, 1.0, spec.like())
    speeds = speeds.where(weights > 0, -1)  # even where a time or a speed has underflowed
    return into(out, speeds.argmax(-1, True) if count == 1 else speeds.topk(count)[1])


def _sample_per_element(
    sampler: Primitive, generator: Generator | None, *parameters: Tensor
) -> Tensor:
    """Draw one value for each element of the parameters."""
    spec = parameters[0]._spec_
    source, empty = _generator_for(generator, spec), spec.fresh((0,), dtypes.float32)
    lanes = call_beside(parameters[0], random.uniform, source, 0.0, 1.0, empty)
    return call(sampler, source, lanes, *parameters)


@folded
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Counts drawn from Poisson distributions, with each element of `input` as a rate."""
    require_kind("poisson", spec_of(input).dtype, "f")
    check(input >= 0, RuntimeError, "a rate of poisson is negative or NaN")
    return _with_zero_gradient(
        _sample_per_element(distributions.poisson, generator, input.detach()), input
    )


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
    drawn = _sample_per_element(distributions.binomial, generator, *parameters)
    result = call(copies.convert, drawn.permute([*map(order.index, range(spec.ndim))]), spec)
    return _with_zero_gradient(result, count, prob)


@folded
def _standard_gamma(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Values drawn from gamma distributions of rate 1, differentiable in their shapes `input`."""
    require_kind("_standard_gamma", spec_of(input).dtype, "f")
    values = _sample_per_element(distributions.gamma, generator, input.detach())
    values = call(distributions.gamma_values, input, values)
    return values.clamp(min=dtypes.finfo(input.dtype).tiny)


def _sample_dirichlet(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Points drawn from Dirichlet distributions, differentiable in the concentrations `input`."""
    require_kind("_sample_dirichlet", spec_of(input).dtype, "f")
    masses = _standard_gamma(cast(input.detach(), dtypes.float64), generator)
    limits, shares = dtypes.finfo(input.dtype), masses / masses.sum(-1, keepdim=True)
    shares = cast(shares, input.dtype).clamp(limits.tiny, 1 - limits.eps / 2)
    return call(distributions.dirichlet, input, shares)
