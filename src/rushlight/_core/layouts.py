"""The names of the ways in which a tensor may lie in memory."""

from __future__ import annotations

from rushlight._core import dtypes, geometry
from rushlight._core.spec import Spec, make_spec


class layout:
    """How a tensor is stored: `strided`, or in one of the sparse forms."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class memory_format:
    """An order of dimensions in memory."""

    def __init__(self, name: str, order: tuple[int, ...] | None = None) -> None:
        self._name, self._order = name, order

    def _fits(self, ndim: int) -> bool:
        return self._order is None or len(self._order) == ndim

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


strided, sparse_coo = layout("strided"), layout("sparse_coo")
sparse_csr, sparse_csc = layout("sparse_csr"), layout("sparse_csc")
sparse_bsr, sparse_bsc = layout("sparse_bsr"), layout("sparse_bsc")  # only to compare with
contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last = memory_format("channels_last", (0, 2, 3, 1))
channels_last_3d = memory_format("channels_last_3d", (0, 2, 3, 4, 1))


def spec_in_format(
    spec: Spec, wanted: memory_format | None, dtype: dtypes.dtype | None = None
) -> Spec:
    if wanted is preserve_format or wanted is None:
        return spec if spec.is_dense and dtype is None else spec.like(dtype)
    if not isinstance(wanted, memory_format):
        raise TypeError(f"expected a memory format such as contiguous_format, not {wanted!r}")
    if not wanted._fits(spec.ndim):
        raise RuntimeError(f"{wanted} does not apply to a tensor with {spec.ndim} dimensions")
    strides = geometry.dense_strides(spec.shape, wanted._order)
    return make_spec(spec.shape, dtype or spec.dtype, spec.device, strides)
