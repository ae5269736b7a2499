"""Everything about a tensor except its values and where they start."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any

from rushlight.core import dtypes, geometry
from rushlight.core.devices import device as Device
from rushlight.core.geometry import Shape, Size

MAX_DIMS = 64
_MAX_BYTES = 2**63 - 1
_INTERNED: dict[tuple[Any, ...], weakref.ref[Spec]] = {}


class Spec:
    """Shape, strides, dtype and device. Specs are interned, so caches key on their identity."""

    __slots__ = (
        "__weakref__",
        "byte_strides",
        "device",
        "dims",
        "dtype",
        "is_contiguous",
        "is_dense",
        "ndim",
        "numel",
        "numpy",
        "shape",
        "size",
        "span",
        "strides",
    )

    def __init__(self, shape: Shape, strides: Shape, dtype: dtypes.dtype, device: Device) -> None:
        if any(size < 0 for size in shape):
            raise RuntimeError(f"shape {shape} has a negative size")
        if len(shape) > MAX_DIMS:
            raise RuntimeError(f"a tensor has at most {MAX_DIMS} dimensions, not {len(shape)}")
        self.shape, self.strides, self.dtype, self.device = shape, strides, dtype, device
        self.size, self.numpy = Size(shape), dtype._numpy
        self.ndim, self.numel = len(shape), math.prod(shape)
        self.dims = tuple(range(self.ndim))
        self.span = geometry.extent(shape, strides) * dtype.itemsize
        nominal = math.prod(size or 1 for size in shape) * dtype.itemsize
        if max(self.span, nominal) > _MAX_BYTES:
            raise RuntimeError(f"shape {shape} with strides {strides} is too large to address")
        # NumPy rejects a huge stride even where the size is 1 and it is never used.
        self.byte_strides = tuple(
            stride * dtype.itemsize if size > 1 and self.numel else 0
            for size, stride in zip(shape, strides, strict=True)
        )
        by_stride = sorted(range(self.ndim), key=lambda dim: -strides[dim])
        self.is_contiguous = self._is_laid_out(None)
        self.is_dense = self.is_contiguous or self._is_laid_out(by_stride)

    def _is_laid_out(self, order: list[int] | None) -> bool:
        expected = geometry.dense_strides(self.shape, order)
        return geometry.same_layout(self.shape, self.strides, expected)

    @property
    def repeats_elements(self) -> bool:
        """Whether it was expanded, so that several indices name one element."""
        pairs = zip(self.shape, self.strides, strict=True)
        return self.numel > 0 and any(size > 1 and not stride for size, stride in pairs)

    def fresh(self, shape: Sequence[int] | None = None, dtype: dtypes.dtype | None = None) -> Spec:
        """A contiguous spec on the same device."""
        return make_spec(self.shape if shape is None else shape, dtype or self.dtype, self.device)

    def like(self, dtype: dtypes.dtype | None = None) -> Spec:
        """A spec without gaps or repeats whose dimensions keep their order in memory."""
        strides = self.strides
        if not self.is_dense:
            strides = geometry.dense_strides(self.shape, geometry.memory_order(self.shape, strides))
        return make_spec(self.shape, dtype or self.dtype, self.device, strides)

    def is_alike(self, other: Spec) -> bool:
        """Whether at most the strides differ."""
        return (self.shape, self.dtype, self.device) == (other.shape, other.dtype, other.device)

    def on(self, device: Device) -> Spec:
        return (
            self
            if device is self.device
            else make_spec(self.shape, self.dtype, device, self.strides)
        )

    def strided(self, shape: Sequence[int], strides: Sequence[int]) -> Spec:
        return make_spec(shape, self.dtype, self.device, strides)

    def __repr__(self) -> str:
        return f"{self.dtype._name}{list(self.shape)}"


def make_spec(
    shape: Sequence[int], dtype: dtypes.dtype, device: Device, strides: Sequence[int] | None = None
) -> Spec:
    """The one `Spec` with these fields; contiguous unless `strides` is given."""
    if strides is None:
        return _contiguous_spec(tuple(shape), dtype, device)
    key = (tuple(shape), tuple(strides), dtype, device)
    reference = _INTERNED.get(key)
    spec = reference() if reference else None
    if spec is None:
        spec = Spec(*key)
        _INTERNED[key] = weakref.ref(spec, functools.partial(_INTERNED.pop, key))
    return spec


@functools.lru_cache(maxsize=1024)
def _contiguous_spec(shape: Shape, dtype: dtypes.dtype, device: Device) -> Spec:
    return make_spec(shape, dtype, device, geometry.dense_strides(shape))


def common_dtype(operands: Sequence[Spec | type]) -> dtypes.dtype:
    """Promote tensors, given as specs, and numbers, given as their types."""
    specs = [operand for operand in operands if isinstance(operand, Spec)]
    return dtypes.promote_tiers(
        (
            (spec.dtype for spec in specs if spec.ndim),
            (spec.dtype for spec in specs if not spec.ndim),
            (dtypes.of_number(operand) for operand in operands if isinstance(operand, type)),
        )
    )


def broadcast_spec(specs: Sequence[Spec], dtype: dtypes.dtype) -> Spec:
    """The spec of a pointwise result, which keeps its operands' order in memory."""
    first = specs[0]
    shape = geometry.broadcast(*(spec.shape for spec in specs))
    if all(spec.shape == shape for spec in specs):
        if all(spec.is_contiguous for spec in specs):
            return first.fresh(dtype=dtype)
        if all(spec.is_dense and spec.strides == first.strides for spec in specs):
            return first.like(dtype)
    layouts = (geometry.broadcast_strides(spec.shape, spec.strides, shape) for spec in specs)
    strides = geometry.dense_strides(shape, geometry.memory_order(shape, *layouts))
    return make_spec(shape, dtype, first.device, strides)
