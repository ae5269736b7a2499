"""Factorisations, and what is built on them.

Random matrices are pulled towards well-conditioned ones with well-separated spectra, so that single
precision and finite differences are accurate.
"""

import functools

from tests.samples import table
from tests.samples.table import INF, PRECISE, T, case

add = functools.partial(table.add, dtypes=PRECISE)


def counting(x, length):
    return x.new_ones(length).cumsum(0)


def dominant(x, *rest):
    """Near the diagonal 2, -4, 6 and so on."""
    rows, columns = x.shape[-2:]
    sizes = counting(x.real, max(rows, columns))
    signed = 2 * sizes.where(sizes % 2 == 1, -sizes)
    return x / 6 + signed.diag_embed()[:rows, :columns], *rest


def hermitian(x, *rest):
    """And positive definite."""
    return (x + x.mH) / 10 + (2 * counting(x, x.shape[-1])).diag_embed(), *rest


def spiralling(x):
    """A real one has a pair of complex eigenvalues, and a real one."""
    block = x.new_zeros(3, 3)
    block[0, 1], block[1, 0], block[2, 2] = 3, -1, 4
    return (x / 10 + block,)


def factor(x, upper=False):
    (x,) = hermitian(x)
    return x.triu() if upper else x.tril(), upper


def after_the_first(prepare):
    return lambda first, *rest: (first, *prepare(*rest))


def phases(vectors):
    """A number for each column, which turns against it."""
    return vectors.sum(-2, keepdim=True).conj()


def ranking(values):
    return (values.real + values.imag / 3).argsort(-1)


def settle_values(values):
    return (values.gather(-1, ranking(values)),)


def settle_eig(values, vectors):
    vectors = vectors.gather(-1, ranking(values).unsqueeze(-2).expand(vectors.shape))
    return *settle_values(values), vectors * phases(vectors)


def settle_eigh(values, vectors):
    return values, vectors * phases(vectors)


def turned(vectors, turns):
    """Those that have no singular value, and so no turn, become zero."""
    count = turns.shape[-1]
    whole = turns.new_zeros((*turns.shape[:-1], vectors.shape[-1]))
    return vectors * whole.slice_scatter(turns, -1, 0, count)


def settle_old_svd(u, s, v):
    turns = phases(u[..., : s.shape[-1]])
    return turned(u, turns), s, turned(v, turns)


def settle_svd(u, s, vh):
    u, s, v = settle_old_svd(u, s, vh.mH)
    return u, s, v.mH


SQUARE = [case(T(3, 3)), case(T(2, 2, 2)), case(T(1, 1)), case(T(0, 0)), case(T(0, 2, 2))]
OBLONG = [T(3, 3), T(3, 2), T(2, 2, 3), T(2, 0), T(0, 3, 2)]

add("linalg.eig", *SQUARE, prepare=dominant, settle=settle_eig)
add("linalg.eig", case(T(3, 3)), prepare=spiralling, settle=settle_eig)
add("linalg.eigvals", *SQUARE, prepare=dominant, settle=settle_values)
add("linalg.eigvals", case(T(3, 3)), prepare=spiralling, settle=settle_values)
add("linalg.eigh", *SQUARE, case(T(3, 3), "U"), prepare=hermitian, settle=settle_eigh)
add("linalg.eigvalsh", *SQUARE, case(T(3, 3), "U"), prepare=hermitian)
add(
    "linalg.svd",
    *map(case, OBLONG),
    case(T(3, 2), False),
    case(T(2, 3), False),
    prepare=dominant,
    settle=settle_svd,
)
add("svd", case(T(3, 2)), case(T(2, 3), False), prepare=dominant, settle=settle_old_svd)
add("svd", case(T(2, 3), compute_uv=False), prepare=dominant, has_strides=False)
add("linalg.svdvals linalg.pinv linalg.matrix_rank", *map(case, OBLONG), prepare=dominant)
add("linalg.qr", *map(case, OBLONG), case(T(2, 3), "complete"), prepare=dominant)
add("linalg.qr", case(T(4, 2), "complete"), case(T(3, 2), "r"), prepare=dominant)
add("qr", case(T(3, 2)), case(T(2, 3), False), prepare=dominant)
add("linalg.cholesky", *SQUARE, case(T(3, 3), upper=True), prepare=hermitian)
add("cholesky linalg.cholesky_ex", case(T(2, 2, 2)), case(T(3, 3), upper=True), prepare=hermitian)

add("linalg.det linalg.slogdet linalg.inv", *SQUARE, prepare=dominant)
add("det slogdet inverse linalg.inv_ex", *SQUARE[:2], prepare=dominant)
add("logdet", *SQUARE[:2], prepare=hermitian)

add(
    "linalg.solve",
    case(T(3, 3), T(3, 2)),
    case(T(3, 3), T(3)),
    case(T(2, 2), T(3, 2, 1)),
    case(T(2, 1, 2, 2), T(3, 2, 2)),
    case(T(3, 3), T(2, 3), left=False),
    case(T(0, 0), T(0, 2)),
    case(T(2, 2), T(2, 0)),
    prepare=dominant,
)
add(
    "linalg.solve",
    case(T(2, 3, 3), T(2, 3)),
    case(T(2, 3, 3), T(3)),
    prepare=dominant,
    has_strides=False,
)
add("linalg.solve_ex", case(T(2, 2, 2), T(2, 3)), prepare=dominant)
add(
    "linalg.solve_triangular",
    case(T(3, 3), T(3, 2), upper=True),
    case(T(3, 3), T(2, 3), upper=True, left=False),
    case(T(2, 2), T(2, 2, 3), upper=False, unitriangular=True),
    case(T(3, 2, 2), T(2, 1), upper=False),
    case(T(0, 0), T(0, 2), upper=True),
    prepare=dominant,
    has_strides=False,
)
add(
    "triangular_solve",
    case(T(3, 2), T(3, 3)),
    case(T(2, 2, 1), T(2, 2), False, True, True),
    prepare=after_the_first(dominant),
)
add(
    "cholesky_solve",
    case(T(3, 2), T(3, 3)),
    case(T(2, 2, 1), T(2, 2), True),
    prepare=after_the_first(factor),
)
add("cholesky_inverse", case(T(3, 3)), case(T(2, 2, 2), True), prepare=factor)

add("linalg.pinv", case(T(3, 2), atol=1e-3, rtol=1e-4), prepare=dominant)
add("pinverse", case(T(3, 2)), prepare=dominant)
add("linalg.pinv linalg.matrix_rank", case(T(3, 3), hermitian=True), prepare=hermitian)
add("linalg.matrix_rank", case(T(3, 3), atol=3.0), case(T(3, 3), rtol=0.8), prepare=dominant)
add("linalg.matrix_power", *(case(T(2, 2, 2), n) for n in (0, 1, 3, -2)), prepare=dominant)
add("matrix_power", case(T(2, 2), 2), prepare=dominant)
add(
    "linalg.cond",
    case(T(2, 3, 2)),
    *(case(T(2, 2), p) for p in (-2, 1, INF, "fro")),
    prepare=dominant,
)
add(
    "linalg.matrix_norm linalg.norm",
    *(case(T(2, 3), order) for order in (2, -2, "nuc")),
    case(T(2, 2, 3), 2, (2, 0), True),
    prepare=dominant,
    has_strides=False,
)
add("norm", case(T(3, 2), "nuc"), prepare=dominant)

add("linalg.cross", case(T(2, 3), T(1, 3)), case(T(3, 2), T(3, 2), dim=0))
add("cross", case(T(2, 3), T(2, 3)), case(T(3, 3), T(3, 3), 1))
