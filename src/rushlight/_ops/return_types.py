"""The named tuples that operators with several results return."""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight._core.tensor import Tensor

__all__ = [
    "aminmax", "cummax", "cummin", "frexp", "geqrf", "histogram", "histogramdd", "kthvalue",
    "linalg_cholesky_ex", "linalg_eig", "linalg_eigh", "linalg_inv_ex", "linalg_ldl_factor",
    "linalg_ldl_factor_ex", "linalg_lstsq", "linalg_lu", "linalg_lu_factor", "linalg_lu_factor_ex",
    "linalg_qr", "linalg_slogdet", "linalg_solve_ex", "linalg_svd", "lu_unpack", "max", "median",
    "min", "mode", "nanmedian", "qr", "slogdet", "sort", "svd", "topk", "triangular_solve",
]  # fmt: skip


class Selection(NamedTuple):
    """Some elements, and their positions along a dimension."""

    values: Tensor
    indices: Tensor

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"torch.return_types.{name}(\nvalues={self.values!r},\nindices={self.indices!r})"


class max(Selection):
    """The result of `max` along a dimension."""


class min(Selection):
    """The result of `min` along a dimension."""


class median(Selection):
    """The result of `median` along a dimension."""


class sort(Selection):
    """The result of `sort`."""


class topk(Selection):
    """The result of `topk`."""


class cummax(Selection):
    """The result of `cummax`."""


class cummin(Selection):
    """The result of `cummin`."""


class kthvalue(Selection):
    """The result of `kthvalue`."""


class mode(Selection):
    """The result of `mode`."""


class nanmedian(Selection):
    """The result of `nanmedian` along a dimension."""


class aminmax(NamedTuple):
    """The result of `aminmax`."""

    min: Tensor
    max: Tensor

    def __repr__(self) -> str:
        return f"torch.return_types.aminmax(\nmin={self.min!r},\nmax={self.max!r})"


class frexp(NamedTuple):
    """The result of `frexp`."""

    mantissa: Tensor
    exponent: Tensor

    def __repr__(self) -> str:
        fields = f"mantissa={self.mantissa!r},\nexponent={self.exponent!r}"
        return f"torch.return_types.frexp(\n{fields})"


def _repr(self: Any) -> str:
    fields = ",\n".join(f"{name}={value!r}" for name, value in self._asdict().items())
    return f"torch.return_types.{type(self).__name__}(\n{fields})"


class geqrf(NamedTuple):
    """The result of `geqrf`."""

    a: Tensor
    tau: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class histogram(NamedTuple):
    """The result of `histogram`."""

    hist: Tensor
    bin_edges: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class histogramdd(NamedTuple):
    """The result of `histogramdd`."""

    hist: Tensor
    bin_edges: tuple[Tensor, ...]

    def __repr__(self) -> str:
        return _repr(self)


class linalg_cholesky_ex(NamedTuple):
    """The result of `linalg.cholesky_ex`."""

    L: Tensor
    info: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class linalg_eig(NamedTuple):
    """The result of `linalg.eig`."""

    eigenvalues: Tensor
    eigenvectors: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class linalg_eigh(NamedTuple):
    """The result of `linalg.eigh`."""

    eigenvalues: Tensor
    eigenvectors: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class linalg_inv_ex(NamedTuple):
    """The result of `linalg.inv_ex`."""

    inverse: Tensor
    info: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class linalg_ldl_factor(NamedTuple):
    """The result of `linalg.ldl_factor`."""

    LD: Tensor
    pivots: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class linalg_ldl_factor_ex(NamedTuple):
    """The result of `linalg.ldl_factor_ex`."""

    LD: Tensor
    pivots: Tensor
    info: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class linalg_lstsq(NamedTuple):
    """The result of `linalg.lstsq`."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class linalg_lu(NamedTuple):
    """The result of `linalg.lu`."""

    P: Tensor
    L: Tensor
    U: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class linalg_lu_factor(NamedTuple):
    """The result of `linalg.lu_factor`."""

    LU: Tensor
    pivots: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class linalg_lu_factor_ex(NamedTuple):
    """The result of `linalg.lu_factor_ex`."""

    LU: Tensor
    pivots: Tensor
    info: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class linalg_qr(NamedTuple):
    """The result of `linalg.qr`."""

    Q: Tensor
    R: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class linalg_slogdet(NamedTuple):
    """The result of `linalg.slogdet`."""

    sign: Tensor
    logabsdet: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class linalg_solve_ex(NamedTuple):
    """The result of `linalg.solve_ex`."""

    result: Tensor
    info: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class linalg_svd(NamedTuple):
    """The result of `linalg.svd`."""

    U: Tensor
    S: Tensor
    Vh: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class lu_unpack(NamedTuple):
    """The result of `lu_unpack`."""

    P: Tensor
    L: Tensor
    U: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class qr(NamedTuple):
    """The result of `qr`."""

    Q: Tensor
    R: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class slogdet(NamedTuple):
    """The result of `slogdet`."""

    sign: Tensor
    logabsdet: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class svd(NamedTuple):
    """The result of `svd`."""

    U: Tensor
    S: Tensor
    V: Tensor

    def __repr__(self) -> str:
        return _repr(self)


class triangular_solve(NamedTuple):
    """The result of `triangular_solve`."""

    solution: Tensor
    cloned_coefficient: Tensor

    def __repr__(self) -> str:
        return _repr(self)
