"""The named tuples that linear algebra and histograms return."""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight._core.tensor import Tensor

__all__ = [
    "geqrf",
    "histogram",
    "histogramdd",
    "linalg_cholesky_ex",
    "linalg_eig",
    "linalg_eigh",
    "linalg_inv_ex",
    "linalg_ldl_factor",
    "linalg_ldl_factor_ex",
    "linalg_lstsq",
    "linalg_lu",
    "linalg_lu_factor",
    "linalg_lu_factor_ex",
    "linalg_qr",
    "linalg_slogdet",
    "linalg_solve_ex",
    "linalg_svd",
    "lu_unpack",
    "qr",
    "slogdet",
    "svd",
    "triangular_solve",
]


def _shown(self: Any) -> str:
    fields = ",\n".join(f"{name}={value!r}" for name, value in self._asdict().items())
    return f"torch.return_types.{type(self).__name__}(\n{fields})"


class geqrf(NamedTuple):
    """The result of `geqrf`."""

    a: Tensor
    tau: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class histogram(NamedTuple):
    """The result of `histogram`."""

    hist: Tensor
    bin_edges: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class histogramdd(NamedTuple):
    """The result of `histogramdd`."""

    hist: Tensor
    bin_edges: tuple[Tensor, ...]

    def __repr__(self) -> str:
        return _shown(self)


class linalg_cholesky_ex(NamedTuple):
    """The result of `linalg.cholesky_ex`."""

    L: Tensor
    info: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class linalg_eig(NamedTuple):
    """The result of `linalg.eig`."""

    eigenvalues: Tensor
    eigenvectors: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class linalg_eigh(NamedTuple):
    """The result of `linalg.eigh`."""

    eigenvalues: Tensor
    eigenvectors: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class linalg_inv_ex(NamedTuple):
    """The result of `linalg.inv_ex`."""

    inverse: Tensor
    info: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class linalg_ldl_factor(NamedTuple):
    """The result of `linalg.ldl_factor`."""

    LD: Tensor
    pivots: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class linalg_ldl_factor_ex(NamedTuple):
    """The result of `linalg.ldl_factor_ex`."""

    LD: Tensor
    pivots: Tensor
    info: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class linalg_lstsq(NamedTuple):
    """The result of `linalg.lstsq`."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class linalg_lu(NamedTuple):
    """The result of `linalg.lu`."""

    P: Tensor
    L: Tensor
    U: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class linalg_lu_factor(NamedTuple):
    """The result of `linalg.lu_factor`."""

    LU: Tensor
    pivots: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class linalg_lu_factor_ex(NamedTuple):
    """The result of `linalg.lu_factor_ex`."""

    LU: Tensor
    pivots: Tensor
    info: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class linalg_qr(NamedTuple):
    """The result of `linalg.qr`."""

    Q: Tensor
    R: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class linalg_slogdet(NamedTuple):
    """The result of `linalg.slogdet`."""

    sign: Tensor
    logabsdet: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class linalg_solve_ex(NamedTuple):
    """The result of `linalg.solve_ex`."""

    result: Tensor
    info: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class linalg_svd(NamedTuple):
    """The result of `linalg.svd`."""

    U: Tensor
    S: Tensor
    Vh: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class lu_unpack(NamedTuple):
    """The result of `lu_unpack`."""

    P: Tensor
    L: Tensor
    U: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class qr(NamedTuple):
    """The result of `qr`."""

    Q: Tensor
    R: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class slogdet(NamedTuple):
    """The result of `slogdet`."""

    sign: Tensor
    logabsdet: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class svd(NamedTuple):
    """The result of `svd`."""

    U: Tensor
    S: Tensor
    V: Tensor

    def __repr__(self) -> str:
        return _shown(self)


class triangular_solve(NamedTuple):
    """The result of `triangular_solve`."""

    solution: Tensor
    cloned_coefficient: Tensor

    def __repr__(self) -> str:
        return _shown(self)
