"""Operators that draw random numbers."""

from __future__ import annotations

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
from rushlight._core.dispatch import call
from rushlight._core.faking import beside
from rushlight._core.geometry import broadcast
from rushlight._core.spec import Spec
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._ops._support import Operand, cast, into, require_fit, spec_of
from rushlight._ops.creation import Options, finished, requested, shaped
from rushlight._primitives import random, views
from rushlight._primitives.connections import connected
from rushlight._primitives.copies import check

__all__ = [
    "bernoulli",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "normal",
    "rand",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
    "randperm",
    "seed",
    "set_rng_state",
]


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


def _source(generator: Any, spec: Spec) -> Any:
    if isinstance(generator, Generator) and spec.device.type not in (generator.device.type, "meta"):
        raise RuntimeError(
            f"a generator on {generator.device} cannot draw for a tensor on {spec.device}; "
            f"make one with Generator('{spec.device}')"
        )
    return default_for(spec.device) if generator is None else generator


def _parts(spec: Spec) -> Spec:
    return spec.fresh((*spec.shape, 2), spec.dtype.to_real())


def _uniform(
    spec: Spec, low: float, high: float, generator: Generator | None, into: Tensor | None = None
) -> Tensor:
    if not (low <= high and high - low < math.inf):
        raise RuntimeError(f"a uniform range needs finite bounds in order, not {low} and {high}")
    if spec.dtype.is_complex:
        return call(views.view_as_complex, _uniform(_parts(spec), low, high, generator))
    bounds = symbolic.computed(float, low), symbolic.computed(float, high)
    return call(random.uniform, _source(generator, spec), *bounds, spec, into=into)


def _normal(
    spec: Spec, mean: float, std: float, generator: Generator | None, into: Tensor | None = None
) -> Tensor:
    if not std >= 0:
        raise RuntimeError(f"a normal distribution needs std >= 0, not {std}")
    if spec.dtype.is_complex:
        parts = _normal(_parts(spec), mean, std / math.sqrt(2), generator)
        return call(views.view_as_complex, parts)
    moments = symbolic.computed(float, mean), symbolic.computed(float, std)
    return call(random.normal, _source(generator, spec), *moments, spec, into=into)


def _integers(
    spec: Spec, bounds: tuple[int, int], generator: Generator | None, into: Tensor | None = None
) -> Tensor:
    low, high = map(symbolic.index, bounds)
    if low >= high:
        raise RuntimeError(f"random integers need low < high, not {low} and {high}")
    least, most = _integer_limits(spec.dtype)
    if low < least or high - 1 > most:
        raise RuntimeError(f"integers from {low} to {high - 1} do not fit in {spec.dtype}")
    return call(random.integers, _source(generator, spec), low, high, spec, into=into)


def _integer_limits(dtype: dtypes.dtype) -> tuple[float, float]:
    if dtype is dtypes.bool_:
        return 0, 1
    limits = dtypes.finfo(dtype) if dtype._differentiable else dtypes.iinfo(dtype)
    return max(limits.min, -(2**63)), min(limits.max, 2**63 - 1)


def rand(
    *sizes: Any, size: Any = None, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Values drawn evenly from [0, 1)."""
    return finished(_uniform(requested(shaped(sizes, size), options), 0, 1, generator), options)


def randn(
    *sizes: Any, size: Any = None, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Values drawn from the standard normal distribution."""
    return finished(_normal(requested(shaped(sizes, size), options), 0, 1, generator), options)


def rand_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """As `rand`, with the shape, dtype and layout of `input`."""
    with beside(input):
        spec = requested(spec_of(input).like(), options)
        return finished(_uniform(spec, 0, 1, generator), options)


def randn_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """As `randn`, with the shape, dtype and layout of `input`."""
    with beside(input):
        spec = requested(spec_of(input).like(), options)
        return finished(_normal(spec, 0, 1, generator), options)


def normal(
    mean: Any = 0.0,
    std: Any = 1.0,
    size: Any = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal values: a `size` of them, or one for each element if `mean` or `std` is a tensor."""
    specs = [each._spec_ for each in (mean, std) if isinstance(each, Tensor)]
    if bool(specs) == (size is not None):
        raise TypeError("normal needs a size if mean and std are numbers, and otherwise none")
    if not specs:
        return finished(
            _normal(requested(shaped((), size), options), mean, std, generator), options
        )
    shape = broadcast(*(each.shape for each in specs))
    home = next((each.device for each in specs if each.device is not CPU), CPU)
    spec = requested(specs[0].fresh(shape).on(home), options)
    if isinstance(std, Tensor):
        check(std >= 0, RuntimeError, "a normal distribution needs std >= 0")
        with beside(std):
            noise = _normal(spec, 0, 1, generator) * std.detach()
    else:
        with beside(mean):
            noise = _normal(spec, 0, std, generator)
    values = noise + (mean.detach() if isinstance(mean, Tensor) else mean)
    return finished(_drawn_with(cast(values, spec.dtype), mean, std), options)


def _drawn_with(result: Tensor, *parameters: Any) -> Tensor:
    """The result, joined to its parameters' history. Their gradient is 0."""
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
    size: Any = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint([low,] high, size)`: integers from `low`, or 0, up to `high`, which is left out."""
    if size is None and args:
        args, size = args[:-1], args[-1]
    if not isinstance(size, (tuple, list)):
        raise TypeError(f"randint needs its size as a tuple, not {size!r}")
    spec = requested(shaped((), size, dtypes.int64), options)
    return finished(_integers(spec, _bounds(low, *args, high), generator), options)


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
        spec = requested(spec_of(input).like(), options)
        return finished(_integers(spec, _bounds(low, high), generator), options)


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The integers from 0 to `n - 1` in a random order."""
    spec = requested(shaped((n,), None, dtypes.int64), options)
    require_fit(max(spec.numel - 1, 0), spec.dtype)
    return finished(call(random.permutation, _source(generator, spec), spec), options)


def _bernoulli(spec: Spec, chance: Operand, generator: Generator | None) -> Tensor:
    if isinstance(chance, Tensor):
        if not chance.is_floating_point():
            raise RuntimeError(f"probabilities must be floating, not {chance.dtype}")
        check((chance >= 0) & (chance <= 1), RuntimeError, "a probability is outside [0, 1]")
        precision = dtypes.float64 if chance.dtype is dtypes.float64 else dtypes.float32
    elif 0 <= chance <= 1:  # type: ignore[operator]
        precision = dtypes.float64
    else:
        raise RuntimeError(f"a probability must be from 0 to 1, not {chance}")
    return cast(_uniform(spec.like(precision), 0, 1, generator) < chance, spec.dtype)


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
    return into(out, _drawn_with(result if out is None else cast(result, out.dtype), input))


def _redrawn(target: Tensor, draw: Callable[..., Tensor], *settings: Any) -> Tensor:
    """Draw straight into a tensor where possible, so that a GPU needs no room for a second."""
    is_taped = state.grad_enabled and target.requires_grad
    if is_taped or not state.stack.is_empty or target.is_complex():
        with beside(target):
            return target.copy_(draw(target._spec_, *settings))
    return draw(target._spec_, *settings, into=target)


def uniform_(
    self: Tensor, a: float = 0, to: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values drawn evenly from [a, to)."""
    return _redrawn(self, _uniform, a, to, generator)


def normal_(
    self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values drawn from a normal distribution."""
    return _redrawn(self, _normal, mean, std, generator)


def bernoulli_(self: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones with probability `p`, and else with zeros."""
    with beside(self):
        return self.copy_(connected(_bernoulli(self._spec_, p, generator), p))
