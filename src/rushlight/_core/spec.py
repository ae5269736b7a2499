"""Everything about a tensor except its values and where they start."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Hashable, Sequence

from rushlight._core import dtypes, geometry
from rushlight._core.devices import device as Device
from rushlight._core.geometry import Shape, Size
from rushlight._core.symbolic import SymInt, hint

MAX_DIMS = 64
_MAX_BYTES = 2**63 - 1
_DIMS = [tuple(range(ndim)) for ndim in range(MAX_DIMS + 1)]
_INTERNED: dict[tuple[Hashable, ...], _Reference] = {}


class Spec:
    """Shape, strides, dtype and device. Specs are interned, so caches key on their identity."""

    __slots__ = (
        "__weakref__",
        "byte_strides",
        "device",
        "dims",
        "dtype",
        "hinted",
        "is_contiguous",
        "is_dense",
        "ndim",
        "numel",
        "numpy",
        "pattern",
        "shape",
        "size",
        "sizes",
        "span",
        "strides",
    )

    def __init__(self, shape: Shape, strides: Shape, dtype: dtypes.dtype, device: Device) -> None:
        if len(shape) > MAX_DIMS:
            raise RuntimeError(f"a tensor has at most {MAX_DIMS} dimensions, not {len(shape)}")
        itemsize, byte_strides = dtype.itemsize, []
        numel = nominal = extent = 1
        is_contiguous = True
        for size, stride in zip(shape[::-1], strides[::-1], strict=True):  # one loop, for speed
            if size > 1:
                is_contiguous = is_contiguous and stride == nominal
                numel, nominal, extent = numel * size, nominal * size, extent + (size - 1) * stride
                byte_strides.append(stride * itemsize)
                continue
            if size < 0:
                raise RuntimeError(f"shape {shape} has a negative size")
            numel *= size
            byte_strides.append(0)  # NumPy rejects a huge stride even where it is never used
        self.shape, self.strides, self.dtype, self.device = shape, strides, dtype, device
        self.size, self.numpy = Size(shape), dtype._numpy
        self.ndim, self.numel, self.dims = len(shape), numel, _DIMS[len(shape)]
        self.span = extent * itemsize if numel else 0
        self.byte_strides = tuple(byte_strides[::-1]) if numel else (0,) * self.ndim
        self.is_contiguous = is_contiguous or not numel
        self.is_dense = self.is_contiguous or geometry.is_dense(shape, strides)
        self.pattern: object = None  # this and `sizes` are set by `patterns.erase`
        self.sizes: bytes
        self.hinted: Spec | None = None  # if it has symbolic sizes, itself at their hints
        if type(sum(strides, sum(shape))) is SymInt:  # type: ignore[comparison-overlap]
            self.hinted = make_spec([*map(hint, shape)], dtype, device, [*map(hint, strides)])
        elif max(self.span, nominal * itemsize) > _MAX_BYTES:
            raise RuntimeError(f"shape {shape} with strides {strides} is too large to address")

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
        if self.is_dense and (dtype is None or dtype is self.dtype):
            return self
        if not self.is_dense:
            strides = geometry.dense_strides(self.shape, geometry.memory_order(self.shape, strides))
        return make_spec(self.shape, dtype or self.dtype, self.device, strides)

    def is_alike(self, other: Spec) -> bool:
        """Whether at most the strides differ."""
        is_same_kind = self.dtype is other.dtype and self.device is other.device
        return is_same_kind and geometry.same_shape(self.shape, other.shape)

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


class _Reference(weakref.ref[Spec]):
    __slots__ = ("key",)
    key: tuple[Hashable, ...]


def _forget(
    reference: _Reference, table: dict[tuple[Hashable, ...], _Reference] = _INTERNED
) -> None:
    if table.get(reference.key) is reference:
        table.pop(reference.key, None)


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
        reference = _INTERNED[key] = _Reference(spec, _forget)
        reference.key = key
    return spec


@functools.lru_cache(maxsize=1024)
def _contiguous_spec(shape: Shape, dtype: dtypes.dtype, device: Device) -> Spec:
    return make_spec(shape, dtype, device, geometry.dense_strides(shape))


def common_dtype(operands: Sequence[Spec | type]) -> dtypes.dtype:
    """Promote tensors, given as specs, and numbers, given as their types."""
    kinds = [(x.dtype, x.ndim > 0) if isinstance(x, Spec) else x for x in operands]
    return _common_dtype(dtypes.default.floating, *kinds)


@functools.lru_cache(maxsize=1024)
def _common_dtype(default: dtypes.dtype, *kinds: tuple[dtypes.dtype, bool] | type) -> dtypes.dtype:
    tensors = [kind for kind in kinds if isinstance(kind, tuple)]
    return dtypes.promote_tiers(
        (
            (dtype for dtype, has_dims in tensors if has_dims),
            (dtype for dtype, has_dims in tensors if not has_dims),
            (dtypes.of_number(kind) for kind in kinds if isinstance(kind, type)),
        )
    )


def broadcast_spec(specs: Sequence[Spec], dtype: dtypes.dtype) -> Spec:
    """The spec of a pointwise result, which keeps its operands' order in memory."""
    first = specs[0]
    if first.is_contiguous and specs.count(first) == len(specs):
        is_standard = first.dtype is dtype and first.numel and 1 not in first.shape
        return first if is_standard else first.fresh(dtype=dtype)
    shape = geometry.broadcast(*[spec.shape for spec in specs])
    if 1 not in shape and all([spec.is_contiguous for spec in specs]):  # noqa: C419
        return first.fresh(shape, dtype)
    if all(spec.ndim == len(shape) and spec.shape == shape for spec in specs):
        if all(spec.is_contiguous for spec in specs):
            return first.fresh(dtype=dtype)
        if all(spec.is_dense and spec.strides == first.strides for spec in specs):
            return first.like(dtype)
    layouts = (geometry.broadcast_strides(spec.shape, spec.strides, shape) for spec in specs)
    strides = geometry.dense_strides(shape, geometry.memory_order(shape, *layouts))
    return make_spec(shape, dtype, first.device, strides)
