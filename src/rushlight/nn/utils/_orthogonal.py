"""Maps from free matrices onto orthogonal ones (Lezcano-Casado, arXiv 1909.09501)."""

from __future__ import annotations

from rushlight import finfo, linalg
from rushlight._ops.copying import cat
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module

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
