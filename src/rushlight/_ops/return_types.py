"""The named tuples that operators with several results return."""

from __future__ import annotations

from typing import NamedTuple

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


class max(Selection): ...


class min(Selection): ...


class median(Selection): ...


class sort(Selection): ...


class topk(Selection): ...


class cummax(Selection): ...


class cummin(Selection): ...


class kthvalue(Selection): ...


class mode(Selection): ...


class nanmedian(Selection): ...


class aminmax(NamedTuple):
    min: Tensor
    max: Tensor


class frexp(NamedTuple):
    mantissa: Tensor
    exponent: Tensor


class geqrf(NamedTuple):
    a: Tensor
    tau: Tensor


class histogram(NamedTuple):
    hist: Tensor
    bin_edges: Tensor


class histogramdd(NamedTuple):
    hist: Tensor
    bin_edges: tuple[Tensor, ...]


class linalg_cholesky_ex(NamedTuple):
    L: Tensor
    info: Tensor


class linalg_eig(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class linalg_eigh(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class linalg_inv_ex(NamedTuple):
    inverse: Tensor
    info: Tensor


class linalg_ldl_factor(NamedTuple):
    LD: Tensor
    pivots: Tensor


class linalg_ldl_factor_ex(NamedTuple):
    LD: Tensor
    pivots: Tensor
    info: Tensor


class linalg_lstsq(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


class linalg_lu(NamedTuple):
    P: Tensor
    L: Tensor
    U: Tensor


class linalg_lu_factor(NamedTuple):
    LU: Tensor
    pivots: Tensor


class linalg_lu_factor_ex(NamedTuple):
    LU: Tensor
    pivots: Tensor
    info: Tensor


class linalg_qr(NamedTuple):
    Q: Tensor
    R: Tensor


class linalg_slogdet(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class linalg_solve_ex(NamedTuple):
    result: Tensor
    info: Tensor


class linalg_svd(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class lu_unpack(NamedTuple):
    P: Tensor
    L: Tensor
    U: Tensor


class qr(NamedTuple):
    Q: Tensor
    R: Tensor


class slogdet(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class svd(NamedTuple):
    U: Tensor
    S: Tensor
    V: Tensor


class triangular_solve(NamedTuple):
    solution: Tensor
    cloned_coefficient: Tensor


def _repr(self: NamedTuple) -> str:
    fields = ",\n".join(f"{name}={value!r}" for name, value in self._asdict().items())
    return f"torch.return_types.{type(self).__name__}(\n{fields})"


for _name in __all__:
    globals()[_name].__repr__ = _repr
    globals()[_name].__doc__ = f"The result of `{_name.replace('linalg_', 'linalg.')}`."
