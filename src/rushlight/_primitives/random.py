"""Primitives that draw from a generator, in the order in which PyTorch does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._backends.arrays import box_muller, host, twister
from rushlight._backends.arrays.generator import Generator
from rushlight._backends.tuning import MIN_BRANCHLESS
from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.primitive import Kernel, Plan
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.batching import BatchRule, shaped_by
from rushlight._primitives.families import General, require_kind

_BLOCK = box_muller.BLOCK
_WIDE_RANGE = 2**28
_all_at_once = shaped_by("spec")


def require_generator(kind: type) -> None:
    if not issubclass(kind, Generator):
        raise TypeError(f"generator must be a Generator, not {kind.__name__}")


def _sampler(
    name: str,
    settings: str,
    draw: Callable[..., Array],
    kinds: str,
    batch: BatchRule = _all_at_once,
) -> General:
    """A random factory. `draw` returns a flat array, which fills it in memory order."""

    def spec(generator: type, *rest: Any) -> Spec:
        require_generator(generator)
        require_kind(name, rest[-1].dtype, kinds)
        return rest[-1].like()

    def specialise(plan: Plan) -> Kernel:
        result_spec, requested = plan.spec, plan.params[0]

        if not result_spec.numel:
            return lambda *_: host.allocate(result_spec)

        def kernel(generator: Generator, *values: Any) -> Array:
            drawn = draw(generator, *values, requested)
            if (
                result_spec.is_contiguous
                and drawn.dtype == result_spec.numpy
                and drawn.base is None
            ):
                return drawn.reshape(result_spec.shape)
            result = host.allocate(result_spec)
            result.ravel("K")[...] = drawn
            return result

        return kernel

    operands = ["generator", *settings.split()]
    return General(
        name,
        f"{' '.join(operands)}; spec",
        spec=spec,
        specialise=specialise,
        derivatives=[None] * len(operands),
        numbers=" ".join(operands),
        is_random=True,
        batch=batch,
    )


def _digits(dtype: dtypes.dtype) -> int:
    return 53 if dtype is dtypes.float64 else 24


def _uniform(generator: Generator, low: Any, high: Any, spec: Spec) -> Array:
    unit = generator._uniform(spec.numel, _digits(spec.dtype))
    if low == 0 and high == 1 and unit.dtype == spec.numpy:
        return unit
    start, end = unit.dtype.type(low), unit.dtype.type(high)
    values = (unit * np.float64(end - start) + start).astype(unit.dtype).astype(spec.dtype._numpy)
    # Rounding may reach the upper bound, which is excluded.
    return np.where(values == np.array(end, values.dtype), np.array(start, values.dtype), values)


def _normal(generator: Generator, mean: Any, std: Any, spec: Spec) -> Array:
    if spec.numel >= _BLOCK and spec.is_contiguous:
        # In half precision, nothing is drawn for the ragged end that the last block covers.
        count = spec.numel + (-spec.numel % _BLOCK if spec.dtype.itemsize == 2 else 0)
        values = generator._normal_blocks(count, _digits(spec.dtype))
        if count > spec.numel:
            values = np.concatenate([values[: spec.numel - _BLOCK], values[-_BLOCK:]])
        if std == 1 and mean == 0:
            return values
    else:
        values = generator._normal_pairs(spec.numel)
    if std != 1:
        values *= float(std)
    values += float(mean)  # even 0, which makes -0 into 0
    return values


def _integers(generator: Generator, low: int, high: int, spec: Spec) -> Array:
    words = generator._words(spec.numel, wide=high - low >= _WIDE_RANGE)
    span = np.array(high - low, np.uint64)
    if len(words) < MIN_BRANCHLESS:
        words %= span
    else:
        words -= words // span * span  # NumPy has vectors for the quotient, and not for the rest
    return words.view(np.int64) + low if low else words.astype(np.int64)


def _any_integers(generator: Generator, span: int, spec: Spec) -> Array:
    """Integers below `span`, from words as wide as the dtype. 2 ** 64 wraps to negatives."""
    words = generator._words(spec.numel, wide=spec.dtype.itemsize == 8)
    return (words % np.uint64(span) if span < 2**64 else words).astype(np.int64)


def _exponential(generator: Generator, rate: Any, spec: Spec) -> Array:
    return -1 / rate * np.log1p(-generator._uniform(spec.numel, 53))


def _cauchy(generator: Generator, median: Any, sigma: Any, spec: Spec) -> Array:
    return median + sigma * np.tan(np.pi * (generator._uniform(spec.numel, 53) - 0.5))


def _geometric(generator: Generator, chance: Any, spec: Spec) -> Array:
    trials = np.ceil(np.log(generator._uniform(spec.numel, 53)) / np.log1p(-chance))
    return trials if spec.dtype.is_floating_point else trials.astype(np.int64)


def _log_normal(generator: Generator, mean: Any, std: Any, spec: Spec) -> Array:
    return np.exp(generator._normal_pairs(spec.numel) * std + mean)


def _permutation(generator: Generator, spec: Spec) -> Array:
    count = spec.numel
    jumps = generator._words(max(count - 1, 0)) % np.arange(count, 1, -1, dtype=np.uint64)
    return twister.shuffled(count, jumps)


def _batch_permutation(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Any:
    keys = plan.spec.fresh((size, *plan.spec.shape), dtypes.float64)
    return call(uniform, *operands, 0.0, 1.0, keys).argsort(1).to(plan.spec.dtype)


uniform: General = _sampler("uniform", "low high", _uniform, "f")
normal = _sampler("normal", "mean std", _normal, "f")
integers = _sampler("random", "low high", _integers, "bif")
permutation = _sampler("randperm", "", _permutation, "if", _batch_permutation)
any_integers = _sampler("random_bits", "span", _any_integers, "bif")
exponential = _sampler("exponential", "rate", _exponential, "f")
cauchy = _sampler("cauchy", "median sigma", _cauchy, "f")
geometric = _sampler("geometric", "chance", _geometric, "if")
log_normal = _sampler("log_normal", "mean std", _log_normal, "f")


# Where the values decide how many draws are used, shapes must still be fixed. So `preview` draws
# without moving the generator, and `skip` then moves it past those that were used.


def _preview(generator: Generator, spec: Spec) -> Array:
    start = generator._snapshot()
    draws = generator._uniform(spec.numel, 53)
    generator._restore(start)
    return draws.reshape(spec.shape)


def _skip(generator: Generator, is_used: Array) -> Array:
    generator._uniform(int(np.count_nonzero(is_used)), 53)
    return np.array(True)


def _batch_skip(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
    """Skips all that was previewed, since each sample may have seen a stretch of its own."""
    generator, is_used = operands
    return call(skip, generator, is_used.new_ones((size, *plan.operands[1].shape))).expand(size)


preview = General(
    "preview_uniform",
    "generator; spec",
    spec=lambda generator, spec: spec,
    compute=_preview,
    derivatives=[None],
    batch=shaped_by("spec"),
    numbers="generator",
    is_random=True,
)
skip: General = General(
    "skip_uniform",
    "generator, is_used",
    spec=lambda generator, is_used: is_used.fresh(()),
    compute=_skip,
    derivatives=[None, None],
    numbers="generator",
    is_random=True,
    batch=_batch_skip,
)
