"""A few extreme eigenpairs of a symmetric matrix (Knyazev, SIAM J. Sci. Comput. 23)."""

from __future__ import annotations

from collections.abc import Callable

from rushlight._core import dtypes
from rushlight._ops import sampling
from rushlight._ops.linalg.decompositions import eigh
from rushlight._ops.manipulation import cat, stack
from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.sparse._tensor import is_sparse

_MOST_ITERATIONS = 1000


def _times(matrix: Tensor | None, block: Tensor) -> Tensor:
    return block if matrix is None else matrix.matmul(block)


def _orthonormal(block: Tensor, B: Tensor | None) -> Tensor:
    """A basis of the columns that is orthonormal under `B`, without the dependent directions."""
    limits = dtypes.finfo(block.dtype)
    for _ in range(2):  # the second round removes the first one's rounding errors
        gram = block.mT @ _times(B, block)
        scale = gram.diagonal().clamp_min(limits.tiny).rsqrt()
        sizes, directions = eigh(gram * scale * scale[:, None])
        is_kept = sizes > sizes[-1] * limits.eps * len(sizes)
        block = (block * scale) @ (directions[:, is_kept] * sizes[is_kept].rsqrt())
    return block


def _solve(
    A: Tensor,
    B: Tensor | None,
    iK: Tensor | None,
    X: Tensor,
    k: int,
    niter: int,
    tol: float,
    sign: int,
) -> tuple[Tensor, Tensor]:
    """Each step takes the best vectors among the present ones, their residuals and last moves."""
    width, basis = X.shape[1], _orthonormal(X, B)
    if basis.shape[1] < width:
        raise ValueError(
            "lobpcg needs X to have independent columns, and B to be positive definite"
        )
    a_norm, b_norm = (_times(each, X).norm() / X.norm() for each in (A, B))
    steps = 0
    while True:
        images = _times(A, basis)
        values, mix = eigh(sign * basis.mT @ images)
        values, mix = sign * values[:width], mix[:, :width]
        X = basis @ mix
        residuals = images @ mix - _times(B, X) * values
        errors = residuals.norm(dim=0) / (X.norm(dim=0) * (a_norm + values.abs() * b_norm))
        if steps == niter or not (errors[:k] > tol).any():
            return values[:k].clone(), X[:, :k].clone()
        news = cat([_times(iK, residuals), basis[:, width:] @ mix[width:]], 1)
        for _ in range(2):
            news = _orthonormal(news - X @ (X.mT @ _times(B, news)), B)
        basis, steps = cat([X, news], 1), steps + 1


def _with_derivatives(
    A: Tensor, values: Tensor, vectors: Tensor, sign: int
) -> tuple[Tensor, Tensor]:
    """The same pairs, with the derivatives that a full decomposition gives them."""
    all_values, all_vectors = eigh(sign * (A + A.mT) / 2)
    exact_values, exact = sign * all_values[: len(values)], all_vectors[:, : len(values)]
    exact = exact * (exact.detach() * vectors).sum(0).sign()
    return values + (exact_values - exact_values.detach()), vectors + (exact - exact.detach())


def lobpcg(
    A: Tensor,
    k: int | None = None,
    B: Tensor | None = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Tensor | None = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
    tracker: Callable[..., None] | None = None,
    ortho_iparams: dict[str, int] | None = None,
    ortho_fparams: dict[str, float] | None = None,
    ortho_bparams: dict[str, bool] | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest, or smallest, eigenvalues of `A x = λ B x`, and their vectors as columns.

    The matrices are symmetric, and may be sparse or batches. `X`, or `n` random columns, is the
    first guess, and `iK` a preconditioner. `niter=-1` iterates until the residuals are below `tol`.
    Only a dense `A` without `B` has derivatives, which cost a full decomposition.
    """
    if tracker or ortho_iparams or ortho_fparams or ortho_bparams:
        raise NotImplementedError("lobpcg's tracker and ortho_*params are not implemented")
    if method not in (None, "ortho", "basic"):
        raise ValueError(f"method must be 'ortho' or 'basic', not {method!r}")
    if A.ndim < 2 or A.shape[-1] != A.shape[-2] or not A.is_floating_point():
        raise ValueError(f"lobpcg needs real square matrices, not {A._spec_}")
    if B is not None and B.shape != A.shape:
        raise ValueError(f"B must have the shape of A, {tuple(A.shape)}, not {tuple(B.shape)}")
    if (A.requires_grad and (is_sparse(A) or B is not None)) or (B is not None and B.requires_grad):
        raise ValueError("lobpcg can be differentiated only for a dense A, without B")
    k = k if k is not None else 1 if X is None else X.shape[-1]
    width = X.shape[-1] if X is not None else k if n is None else n
    if not 0 < k <= width <= A.shape[-1] // 3:
        raise ValueError(
            f"lobpcg needs 0 < k <= n, and at least 3 n rows, but k is {k}, n is {width} and A "
            f"has {A.shape[-1]} rows; use linalg.eigh"
        )
    if A.ndim > 2:
        each = [
            [None if x is None else x[at] if x.ndim > 2 else x for x in (A, B, X, iK)]
            for at in range(len(A))
        ]
        pairs = [lobpcg(a, k, b, x, n, ik, niter, tol, largest) for a, b, x, ik in each]  # type: ignore[arg-type]
        return stack([pair[0] for pair in pairs]), stack([pair[1] for pair in pairs])
    if X is None:
        X = sampling.randn(len(A), width, dtype=A.dtype, device=A.device)
    tol = dtypes.finfo(A.dtype).eps ** 0.5 if tol is None else tol
    niter, sign = _MOST_ITERATIONS if niter is None else niter, -1 if largest in (None, True) else 1
    with no_grad():
        values, vectors = _solve(A.detach(), B, iK, X, k, niter, tol, sign)
    return _with_derivatives(A, values, vectors, sign) if A.requires_grad else (values, vectors)
