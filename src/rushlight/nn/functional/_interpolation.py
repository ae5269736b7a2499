"""Resizing the spatial dimensions, one after another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

from rushlight._backends.tuning import MIN_GENERATED
from rushlight._core import dtypes, symbolic
from rushlight._core.geometry import Shape
from rushlight._core.layouts import contiguous_format
from rushlight._core.symbolic import hint
from rushlight._ops._formats import keeps_channels_last
from rushlight._ops._support import spec_of
from rushlight._primitives.copies import widened
from rushlight._primitives.families import require_kind
from rushlight._primitives.resampling import Antialiasing, Interpolation, Nearest, Resampling
from rushlight._tensor import Tensor
from rushlight.nn.functional._adaptive_pooling import adaptive_avg_pool
from rushlight.nn.functional._support import Extent, resampled, spatial_size

__all__ = ["interpolate", "upsample", "upsample_bilinear", "upsample_nearest"]

Scale = float | Sequence[float]
Steps = list[float | None]  # None where it follows from the sizes

# Within these, positions in single precision never fall on the wrong side of an edge.
_MAX_FACTOR, _MAX_COUNT = 8, 2**21
_FOR_ANY_RANK = ("nearest", "nearest-exact", "area")
# The number of spatial dimensions that a mode takes, and its filters without and with antialiasing.
_FILTERED = {
    "linear": (1, "linear", None),
    "bilinear": (2, "linear", "linear"),
    "trilinear": (3, "linear", None),
    "bicubic": (2, "cubic", "catmull-rom"),
    "lanczos": (2, None, "lanczos"),
}


def _each(name: str, value: Any, rank: int) -> Sequence[Any]:
    if not isinstance(value, (tuple, list)):
        return [value] * rank
    if len(value) != rank:
        raise ValueError(f"the input has {rank} spatial dimensions, but {name} is {tuple(value)}")
    return value


def _scaled(length: int, factor: float) -> int:
    """A whole factor keeps a symbolic length a polynomial."""
    return length * int(factor) if factor.is_integer() else symbolic.truncated(length * factor)


def _counts_and_steps(
    lengths: Shape, size: Extent | None, scale_factor: Scale | None, recompute: bool | None
) -> tuple[Shape, Steps]:
    """The output's size, and how far apart in the input its neighbouring elements lie."""
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate needs exactly one of size and scale_factor")
    if size is not None:
        if recompute:
            raise ValueError("recompute_scale_factor needs a scale_factor, not a size")
        counts = tuple(map(symbolic.index, _each("size", size, len(lengths))))
    else:
        factors = list(map(float, _each("scale_factor", scale_factor, len(lengths))))
        counts = tuple(map(_scaled, lengths, factors))
    if any(count < 1 for count in counts):
        raise RuntimeError(f"interpolate needs a positive output size, not {counts}")
    if size is not None or recompute:
        return counts, [None] * len(counts)
    return counts, [1 / factor for factor in factors]


def _filter(mode: str, rank: int, align_corners: bool | None, antialias: bool) -> str | None:
    """The filter of a mode that has one."""
    wanted, plain, antialiased = _FILTERED.get(mode, (rank, None, None))
    if mode in _FOR_ANY_RANK and align_corners is not None:
        raise ValueError(f"align_corners applies to the modes {tuple(_FILTERED)}, not to {mode!r}")
    if antialias and (antialiased is None or rank != wanted):
        raise ValueError("antialias needs 4 dimensions, and mode bilinear, bicubic or lanczos")
    if mode not in (*_FOR_ANY_RANK, *_FILTERED):
        raise NotImplementedError(f"mode is one of {(*_FOR_ANY_RANK, *_FILTERED)}, not {mode!r}")
    if rank != wanted or not 1 <= rank <= 3:
        needed = wanted + 2 if mode in _FILTERED else "3 to 5"
        raise NotImplementedError(f"mode {mode!r} needs {needed} dimensions, not {rank + 2}")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("mode 'lanczos' needs antialias=True, and cannot align corners")
    return antialiased if antialias else plain


def _nearest(input: Tensor, counts: Shape, steps: Steps, is_exact: bool) -> list[Resampling]:
    sides = sum(counts) if len(counts) == 2 else None
    settings = 0.5 if is_exact else 0.0, sides, input.dtype is dtypes.float64
    return [Nearest(*each, *settings) for each in zip(input.shape[2:], counts, steps, strict=True)]


def _whole_factor(length: int, count: int, step: float | None) -> int:
    """How often the nearest modes repeat each element, or 0 if that may differ among them."""
    factor = hint(count) // hint(length)
    is_whole = factor <= _MAX_FACTOR and symbolic.is_same(count, length * factor)
    return factor if is_whole and step in (None, 1 / factor) and count <= _MAX_COUNT else 0


def _repeated(input: Tensor, factors: list[int]) -> Tensor:
    """One copy, whose gradient is one sum. Both are generated code, unlike a `Resampling`."""
    leading, pairs = input.shape[:2], list(zip(input.shape[2:], factors, strict=True))
    spread = input[:, :, *(slice(None), None) * len(pairs)].expand(*leading, *chain(*pairs))
    return spread.clone(memory_format=contiguous_format).view(*leading, *map(math.prod, pairs))


def _filtering(
    length: int, count: int, step: float | None, filter: str, aligned: bool, antialias: bool
) -> Resampling | None:
    if length == count and filter != "cubic":
        return None
    return (Antialiasing if antialias else Interpolation)(length, count, filter, step, aligned)


def interpolate(
    input: Tensor,
    size: Extent | None = None,
    scale_factor: Scale | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the dimensions after `(samples, channels)`, to a size or by a factor.

    The modes are "nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic"
    and "lanczos". `align_corners` makes the centres of the outermost elements coincide, instead of
    their edges. `antialias` widens the filter where an image shrinks.
    """
    lengths = spec_of(input).shape[2:]
    filter = _filter(mode, len(lengths), align_corners, antialias)
    counts, steps = _counts_and_steps(lengths, size, scale_factor, recompute_scale_factor)
    spatial_size("interpolate", input, len(lengths))
    if mode == "area":
        return adaptive_avg_pool(len(lengths), input, counts)
    is_exact, aligned = mode == "nearest-exact", bool(align_corners)
    return _resized(input, counts, steps, filter, is_exact, aligned, antialias)


@keeps_channels_last(4, 5)
def _resized(
    input: Tensor,
    counts: Shape,
    steps: Steps,
    filter: str | None,
    is_exact: bool,
    aligned: bool,
    antialias: bool,
) -> Tensor:
    is_bytes = input.dtype is dtypes.uint8
    require_kind("interpolate", input.dtype, "i" if is_bytes else "f")
    if filter is None:
        factors = list(map(_whole_factor, input.shape[2:], counts, steps))
        if hint(input.numel() * math.prod(factors)) >= MIN_GENERATED:
            return _repeated(input, factors)
        return resampled(input, _nearest(input, counts, steps, is_exact))
    sides = zip(input.shape[2:], counts, steps, strict=True)
    maps = [_filtering(*side, filter, aligned, antialias) for side in sides]
    if not is_bytes:
        return resampled(widened(input), maps).to(input.dtype)
    for later, each in enumerate(reversed(maps)):  # as image libraries do, each pass gives bytes
        values = resampled(input.float(), [each, *[None] * later])
        input = (values + 0.5).clamp(0, 255).to(dtypes.uint8)
    return input


def upsample(
    input: Tensor,
    size: Extent | None = None,
    scale_factor: Scale | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The older name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(
    input: Tensor, size: Extent | None = None, scale_factor: Scale | None = None
) -> Tensor:
    """`interpolate` in the mode "nearest"."""
    return interpolate(input, size, scale_factor)


def upsample_bilinear(
    input: Tensor, size: Extent | None = None, scale_factor: Scale | None = None
) -> Tensor:
    """`interpolate` in the mode "bilinear", with aligned corners."""
    return interpolate(input, size, scale_factor, "bilinear", align_corners=True)
