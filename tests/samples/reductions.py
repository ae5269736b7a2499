"""Reductions, scans, norms and ordering."""

from tests.samples.table import (
    FLOATS,
    INF,
    NAN,
    PRECISE,
    REALS,
    Named,
    T,
    add,
    case,
    given,
    index,
    only,
)

DOUBLE = Named("float64")
TIED = given([[1, 3, 3], [1, 3, 1]])
WITH_NAN = given([[1.0, NAN, 2.0], [4.0, 3.0, 5.0]])
WITH_ZEROS = given([[2, 0, 3, 1, 2], [0, 5, 0, 2, 1]])

WHOLE = case(T(2, 3)), case(T())
ONE_DIM = case(T(2, 3, 4), 1), case(T(2, 3), -1), case(T(), 0), case(T(0, 3), 1)
KEPT = case(T(2, 3), 0, keepdim=True), case(T(2, 3), axis=1, keepdims=True), case(T(), 0, True)
DIMS = case(T(2, 3, 4), (0, 2)), case(T(2, 3, 4), dim=[-1, 1], keepdim=True)
NOTHING = case(T(0, 3), 0)

add("sum mean any all", *WHOLE, *ONE_DIM, *KEPT, *DIMS, NOTHING, case(T(0)))
add("amax amin", *WHOLE, *ONE_DIM, *KEPT, *DIMS, case(TIED, 1), case(TIED))
add("any all count_nonzero", case(WITH_ZEROS, 0), case(WITH_ZEROS), case(WITH_ZEROS, (0, 1)))
add("sum mean", case(T(300, 2, low=0), 0), case(T(2, 300, low=0), 1))
add(
    "sum mean prod cumsum cumprod softmax log_softmax", case(T(2, 3), 1, dtype=DOUBLE), dtypes=REALS
)
add("Tensor.sum_to_size", case(T(2, 3, 4), 3, 1), case(T(2, 3), (1, 3)), case(T(2, 3), ()))
add("prod", *WHOLE, *ONE_DIM, *KEPT, NOTHING, case(WITH_ZEROS, 1), case(WITH_ZEROS))
add("cumsum cumprod", *ONE_DIM, NOTHING, case(WITH_ZEROS, 1), case(T(11, low=0.5, high=1.5), 0))
add("softmax log_softmax", *ONE_DIM, NOTHING, case(T(2, 3), dim=0))
add("logsumexp", *ONE_DIM, *KEPT, *DIMS, NOTHING)
add("softmax logsumexp", case(given([-INF, 1000, 1000]), 0), dtypes=FLOATS)
add("diff", case(T(2, 5)), case(T(4, 2), 2, 0), case(T(3), prepend=T(1), append=T(2)))

add("argmax argmin", *WHOLE, *ONE_DIM, *KEPT, case(TIED, 1), case(T(2, 3), keepdim=True))
add("max min", *WHOLE, *ONE_DIM, *KEPT, case(TIED, 1), case(TIED))
add("median", *WHOLE, case(TIED), case(T(4)))
add("median", *ONE_DIM, *KEPT, dtypes=FLOATS)
add("max min median argmax argmin", case(WITH_NAN), case(WITH_NAN, 1), dtypes=FLOATS)
add("sort argsort", *WHOLE, *ONE_DIM, case(T(2, 3), 0, True), case(WITH_NAN), dtypes=FLOATS)
add("sort argsort", case(TIED, stable=True), case(TIED, dim=1, descending=True, stable=True))
add(
    "topk",
    case(T(2, 5), 2),
    case(T(4, 3), 4, 0, False),
    case(T(3), 0),
    case(T(), 1),
    case(T(2, 70), 3),
    case(T(70, 2), 3, dim=0, largest=False),
    case(WITH_NAN, 2),
    dtypes=FLOATS,
)
add("median nanmedian", case(T(2, 3, 4)), case(given([1.0, NAN, 3.0, 2.0])), dtypes=FLOATS)
add("nanmedian", *WHOLE, case(TIED), case(T(4)))
add("nanmedian", *ONE_DIM, *KEPT, case(WITH_NAN, 1), dtypes=FLOATS)
add(
    "mode",
    *WHOLE,
    *ONE_DIM,
    *KEPT,
    case(TIED),
    case(given([[3, 1, 2], [1, 1, 0], [3, 0, 1]]), 0),
    dtypes=REALS,
)
add("kthvalue", case(T(2, 5), 2), case(T(4, 3), 4, 0, True), case(T(), 1), dtypes=FLOATS)
add("kthvalue", case(given([4, 1, 7, 2]), 3), case(T(0, 3), 2))
add("kthvalue", case(WITH_NAN, 3), dtypes=FLOATS)
add("cummax cummin", *ONE_DIM, NOTHING, case(TIED, 1), case(TIED, dim=0), dtypes=REALS)
add("cummax cummin", case(given([1.0, NAN, 2.0, NAN]), 0), dtypes=FLOATS)
add("aminmax", *WHOLE, case(TIED), case(TIED, dim=1), case(T(2, 3), dim=-2, keepdim=True))
add("msort", *WHOLE, dtypes=FLOATS)
add("topk", case(given([4, 1, 7, 2]), 2))

add(
    "var std var_mean std_mean",
    case(T(2, 3)),
    case(T(2, 3), False),
    case(T(2, 3), 1, False, True),
    case(T(2, 3), unbiased=False),
    case(T(4, 3), 0, correction=2),
    case(T(4, 3), axis=0),
    *DIMS,
)

STEPS, ROWS = given([0, 1, 1, 2, 5]), given([[0, 1, 1], [1, 2, 4]])
for right in (False, True):
    add(
        "searchsorted",
        case(STEPS, TIED, right=right),
        case(ROWS, given([[1, 0, 2, 1], [4, 0, 5, 2]]), right=right),
        case(ROWS, T(2, 4), side="right" if right else "left", out_int32=True),
        case(STEPS, 1, right=right),
        dtypes=only("int", "float"),
    )
    add("bucketize", case(TIED, STEPS, right=right), case(T(), STEPS), case(1.5, STEPS))
add("searchsorted", case(given([5, 0, 2]), T(4), sorter=index([1, 2, 0])), case(T(0), T(2)))
add("searchsorted", case(ROWS, given([[NAN, INF], [-INF, NAN]])), dtypes=FLOATS)
REPEATS = given([[2, 1, 2, 2], [0, 1, 0, 0], [2, 1, 2, 2]])
add(
    "unique unique_consecutive",
    *(case(REPEATS, return_inverse=True, return_counts=True, dim=dim) for dim in (None, 0, -1)),
    case(REPEATS),
    case(T(), return_inverse=True),
    case(T(0), return_counts=True),
    reads_values=True,
    has_strides=False,
)

COORDINATES = given([0.5, 1.0, 2.5, 3.0], "float64"), given([1.0, 2.0, 4.0], "float64")
add(
    "gradient",
    case(T(3, 4)),
    case(T(2)),
    case(T(3, 4), dim=-1, edge_order=2),
    case(T(3, 4), spacing=0.5, dim=(1, 0), edge_order=2),
    case(T(3, 4), spacing=[2, 0.5]),
    *(case(T(4, 3), spacing=COORDINATES, edge_order=order) for order in (1, 2)),
    case(T(4), spacing=(given([1, 2, 4, 7]),), edge_order=2),
    has_strides=False,
    dtypes=only("int64", "float", "complex"),
)

ORDERS = (2, 1, 3, 0.5, -1, INF, -INF)
add("norm linalg.norm linalg.vector_norm", *WHOLE, case(T(2, 3, 4), dim=1), case(T(0, 3), dim=0))
add("norm linalg.norm linalg.vector_norm", *(case(T(2, 3), p, 1, True) for p in ORDERS))
add("norm linalg.vector_norm", case(T(2, 3, 4), 3, (0, 2)), case(WITH_ZEROS, 0), case(T(2, 3), 1))
add("norm linalg.vector_norm", case(T(3), dtype=DOUBLE), dtypes=FLOATS)
add("linalg.norm linalg.matrix_norm", *(case(T(2, 3), p) for p in ("fro", 1, -1, INF, -INF)))
add("linalg.norm linalg.matrix_norm", case(T(2, 3, 4), 1, (2, 0), True))

add(
    "fft.fft fft.ifft fft.rfft fft.irfft",
    case(T(2, 4)),
    case(T(5, 2), dim=0, norm="ortho"),
    case(T(2, 4), 7, norm="forward"),
    case(T(6), n=3),
    dtypes=(*PRECISE, *only("int")),
    has_strides=False,
)
