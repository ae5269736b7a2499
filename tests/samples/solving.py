"""LU, LDL, reflections, least squares and the matrix exponential."""

import functools

from tests.samples import table
from tests.samples.linalg import after_the_first, dominant, settle_old_svd
from tests.samples.table import PRECISE, T, case, given

add = functools.partial(table.add, dtypes=PRECISE)


def pivots(*rows):
    return given(rows, "int32")


def rolled(x, *rest):
    """So that elimination must swap rows."""
    return dominant(x)[0].roll(1, -2), *rest


def hollow(x, *rest):
    """So that LDL has a block of one row, and then one of two rows that it must swap."""
    pattern = x.new_zeros(4, 4)
    pattern[0, 0], pattern[3, 1], pattern[2, 2] = 5, 6, 4
    return x / 10 + pattern, *rest


def mirrored(x, *rest):
    """For PyTorch's Hermitian LDL, which leaves the imaginary part of the diagonal to chance."""
    (x,) = hollow(x)
    return x + x.mH, *rest


def small(*tensors):
    return tuple(each / 3 for each in tensors)


def square_in(*shape):
    def prepare(x, *rest):
        return dominant(x)[0].reshape(shape), *rest

    return prepare


add("linalg.lu", case(T(3, 3)), case(T(2, 2, 3)), case(T(3, 2)), prepare=rolled)
add("linalg.lu_factor linalg.lu_factor_ex lu", case(T(3, 3)), prepare=rolled)
add("lu_unpack", case(T(3, 2), pivots(3, 3)), case(T(2, 3), pivots(2, 2), unpack_pivots=False))
add(
    "linalg.lu_solve",
    case(T(3, 3), pivots(2, 3, 3), T(2, 3, 1)),
    case(T(3, 3), pivots(2, 3, 3), T(3, 2), adjoint=True),
    case(T(3, 3), pivots(2, 3, 3), T(2, 3), left=False),
    prepare=dominant,
)
add("lu_solve", case(T(2, 1), T(2, 2), pivots(2, 2)), prepare=after_the_first(dominant))
add("linalg.ldl_factor", case(T(4, 4)), prepare=hollow)
add("linalg.ldl_factor_ex", case(T(4, 4), hermitian=True), prepare=mirrored)
add("linalg.ldl_solve", case(T(3, 3), pivots(2, -3, -3), T(3, 2)), prepare=dominant)

add("geqrf", case(T(3, 2)), case(T(2, 3)), prepare=dominant)
add("linalg.householder_product", case(T(2, 3, 2), T(2, 2)), case(T(3, 3), T(1)), prepare=small)
add("orgqr", case(T(3, 2), T(2)), prepare=small)
add(
    "ormqr",
    case(T(3, 2), T(2), T(3, 2)),
    case(T(3, 2), T(2), T(2, 3), left=False, transpose=True),
    prepare=small,
)
add(
    "linalg.lstsq",
    case(T(3, 2), T(3, 2), driver="gels"),
    case(T(2, 3), T(2), driver="gelsd"),
    prepare=dominant,
    has_strides=False,
)
add(
    "linalg.lstsq",
    case(T(3, 2), T(3, 1), driver="gelss"),
    prepare=dominant,
    has_strides=False,
    reads_values="there are residuals only if the rank is full",
)
add(
    "svd_lowrank pca_lowrank",
    case(T(4, 2), 2, niter=0),
    prepare=dominant,
    settle=settle_old_svd,
    is_random=True,
    has_strides=False,
)

add("linalg.matrix_exp matrix_exp", case(T(2, 2, 2)), prepare=small)
add("linalg.tensorinv", case(T(4, 4), 1), prepare=square_in(4, 2, 2))
add("linalg.tensorsolve", case(T(4, 4), T(2, 2)), prepare=square_in(2, 2, 4))
table.add("linalg.vander", case(T(3)), case(T(2, 1), N=3))
table.add("linalg.diagonal", case(T(2, 2, 3), offset=1))
