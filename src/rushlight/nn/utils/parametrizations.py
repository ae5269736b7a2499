"""Ready-made parametrizations; see `parametrize`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, TypeVar

from rushlight import finfo, linalg
from rushlight._core.missing import missing_name
from rushlight._ops.manipulation import cat
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.utils import _norms
from rushlight.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

M = TypeVar("M", bound=Module)

_FIRST_ITERATIONS = 15


_MAPS = ("matrix_exp", "cayley", "householder")


def _identity(like: Tensor, size: int) -> Tensor:
    return like.new_ones(size).diag()


def _is_orthogonal(square: Tensor) -> bool:
    tolerance = 10 * square.size(-1) * finfo(square.dtype).eps
    return (square.mH @ square).allclose(_identity(square, square.size(-1)), atol=tolerance)


def _orthonormalized(square: Tensor) -> Tensor:
    q, r = linalg.qr(square)
    signs = r.diagonal(0, -2, -1).sgn()
    return q * signs.masked_fill(signs == 0, 1).unsqueeze(-2)


class _Orthogonal(Module):
    def __init__(self, weight: Tensor, orthogonal_map: str, *, use_trivialization: bool) -> None:
        super().__init__()
        if orthogonal_map not in _MAPS:
            raise ValueError(f"orthogonal_map must be one of {_MAPS}, not {orthogonal_map!r}")
        if orthogonal_map == "householder" and weight.is_complex():
            raise ValueError("the 'householder' map is for real matrices; use another")
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        self.use_trivialization = use_trivialization
        if use_trivialization:
            self.register_buffer("base", None)

    def forward(self, free: Tensor) -> Tensor:
        is_wide = free.size(-2) < free.size(-1)
        tall = free.mT if is_wide else free
        result = (
            self._reflected(tall) if self.orthogonal_map == "householder" else self._turned(tall)
        )
        if self.use_trivialization:
            result = self.base @ result
        return result.mT if is_wide else result

    def _reflected(self, tall: Tensor) -> Tensor:
        """Below the diagonal are the reflectors, and on it the columns' signs, which stay fixed."""
        vectors = tall.tril(-1)
        product = linalg.householder_product(vectors, 2 / (1 + vectors.square().sum(-2)))
        return product * tall.diagonal(0, -2, -1).int().unsqueeze(-2)

    def _turned(self, tall: Tensor) -> Tensor:
        rows, columns = tall.shape[-2:]
        lower = cat([tall.tril(), tall.new_zeros(*tall.shape[:-1], rows - columns)], -1)
        skew = lower - lower.mH
        if self.orthogonal_map == "matrix_exp":
            return linalg.matrix_exp(skew)[..., :columns]
        identity = _identity(skew, rows)
        return linalg.solve(identity - skew / 2, identity + skew / 2)[..., :columns]

    def right_inverse(self, value: Tensor) -> Tensor:
        if value.shape != self.shape:
            raise ValueError(f"expected shape {tuple(self.shape)}, not {tuple(value.shape)}")
        is_wide = value.size(-2) < value.size(-1)
        tall = value.mT if is_wide else value
        free = self._rebased(tall) if self.use_trivialization else self._reflectors(tall)
        return free.mT if is_wide else free

    def _rebased(self, tall: Tensor) -> Tensor:
        """Make the matrix the first columns of the basis, and return what maps to no turn."""
        rows, columns = tall.shape[-2:]
        if rows > columns:
            noise = tall.new_empty(*tall.shape[:-1], rows - columns).normal_()
            self.base = _orthonormalized(cat([tall, noise], -1))
        else:
            self.base = tall.clone() if _is_orthogonal(tall) else _orthonormalized(tall)
        free = tall.new_zeros(self.shape)
        free.diagonal(0, -2, -1).fill_(-1)
        return free if free.shape == tall.shape else free.mT

    def _reflectors(self, tall: Tensor) -> Tensor:
        if self.orthogonal_map != "householder":
            raise NotImplementedError(
                f"the {self.orthogonal_map!r} map cannot be inverted without use_trivialization"
            )
        free, factors = tall.geqrf()
        signs = free.diagonal(0, -2, -1)
        # Where the factorisation skipped a reflection, `_reflected` makes one.
        signs.copy_(signs.sign().where(factors != 0, -signs.sign()))
        return free


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return _norms.with_norms(weight_g, weight_v, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return _norms.slice_norms(weight, self.dim), weight


def _rename_old_keys(name: str, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
    keys = f"{prefix}{name}_g", f"{prefix}{name}_v"
    if all(key in state_dict for key in keys):
        for at, key in enumerate(keys):
            state_dict[f"{prefix}parametrizations.{name}.original{at}"] = state_dict.pop(key)


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Learn a weight as a norm for each slice along `dim`, and a direction.

    With `dim=None` there is one norm. State dicts of the older `utils.weight_norm` also load.
    """
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(functools.partial(_rename_old_keys, name))
    return module


class _SpectralNorm(Module):
    def __init__(
        self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        super().__init__()
        weight.size(dim)  # refuses a dimension that is out of range
        _norms.require_iterations(n_power_iterations)
        self.dim, self.eps, self.n_power_iterations = dim % weight.ndim, eps, n_power_iterations
        if weight.ndim > 1:
            matrix = _norms.as_matrix(weight.detach(), self.dim)
            left, right = _norms.random_unit_vectors(matrix, eps)
            self.register_buffer("_u", left)
            self.register_buffer("_v", right)
            self._power_method(matrix, _FIRST_ITERATIONS)

    def _power_method(self, matrix: Tensor, count: int) -> None:
        # In place, so that the first replica of a `DataParallel` updates the module itself.
        for _ in range(count):
            self._u.copy_(_norms.unit(matrix.mv(self._v), self.eps))
            self._v.copy_(_norms.unit(matrix.mH.mv(self._u), self.eps))

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return _norms.unit(weight, self.eps)
        matrix = _norms.as_matrix(weight, self.dim)
        if self.training:
            self._power_method(matrix.detach(), self.n_power_iterations)
        return weight / _norms.largest_singular_value(matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divide a weight by its largest singular value, whose estimate each read in training refines.

    `dim` runs over the layer's outputs: by default 1 for a transposed convolution, and else 0.
    """
    weight, rows = _norms.tensor_named(module, name), _norms.output_dim(module)
    estimator = _SpectralNorm(weight, n_power_iterations, rows if dim is None else dim, eps)
    return register_parametrization(module, name, estimator)


def orthogonal(
    module: M,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> M:
    """Keep a matrix, or each of a batch, with orthonormal columns, or rows if it is wide.

    `orthogonal_map` is "matrix_exp" (the default if square or complex), "cayley" or "householder".
    With `use_trivialization` the map turns a stored basis, so that any value can be assigned.
    """
    weight = _norms.tensor_named(module, name)
    if weight.ndim < 2:
        raise ValueError(f"only matrices can be orthogonal, not shape {tuple(weight.shape)}")
    if orthogonal_map is None:
        is_square = weight.size(-2) == weight.size(-1)
        orthogonal_map = "matrix_exp" if is_square or weight.is_complex() else "householder"
    mapping = _Orthogonal(weight, orthogonal_map, use_trivialization=use_trivialization)
    return register_parametrization(module, name, mapping, unsafe=True)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
