"""Reductions that skip NaN, quantiles, covariances, integrals, counts and distances."""

from tests.samples.table import INF, NAN, PRECISE, T, add, case, given, index, only, positive

WIDE_FLOATS = only("float32", "float64")
GAPS = given([[1.0, NAN, -2.0], [3.0, 0.5, 2.0]])


def detached(x, *rest):
    return x.detach(), *rest


add("nansum nanmean", case(T(3)), case(GAPS, 1, True), dtypes=only("float"))
add(
    "quantile",
    case(T(2, 3), 0.3),
    case(T(4, 2), T(2, low=0.1, high=0.9), 0, True),
    case(T(4), 0.5, interpolation="nearest"),
    dtypes=WIDE_FLOATS,
)
add("nanquantile", case(GAPS, 0.3, 1), dtypes=WIDE_FLOATS)
add("cov", case(T(2, 3), fweights=index([1, 3, 2]), aweights=positive(3)), dtypes=WIDE_FLOATS)
add("cov corrcoef", case(T(2, 4)), dtypes=PRECISE)
add(
    "trapezoid cumulative_trapezoid",
    case(T(2, 3), dx=0.5),
    case(T(3, 2), T(3), dim=0),
    dtypes=("int64", *PRECISE),
    has_strides=False,
)
add("trapz", case(T(2, 3), T(2, 3)), dtypes=PRECISE)
add("renorm", case(given([[0.5, -3.0], [0.25, 2.0]]), 2, 1, 1.0), case(T(2, 2, 2), 1, 0, 0.5))

add(
    "bincount",
    case(index([2, 0, 2]), minlength=4),
    case(index([2, 0, 2]), T(3)),
    reads_values="the shape of the result depends on values",
)
add(
    "segment_reduce",
    *(case(T(5, 2), how, offsets=index([0, 2, 5])) for how in ("sum", "mean", "max", "prod")),
    dtypes=WIDE_FLOATS,
    has_strides=False,
)
add("histc", case(T(2, 3), 4), case(T(6), 3, -1, 2), dtypes=WIDE_FLOATS)
add("histogram", case(T(6), 3, weight=positive(6), density=True), dtypes=WIDE_FLOATS)
add("histogram", case(T(6), 2, range=(-1, 2)), dtypes=WIDE_FLOATS, prepare=detached)
add("histogramdd", case(T(5, 2), [2, 3], weight=T(5)), dtypes=WIDE_FLOATS)

add(
    "cdist",
    case(T(2, 2, 3), T(3, 3)),
    case(T(2, 3), T(3, 3), compute_mode="use_mm_for_euclid_dist"),
    case(T(2, 3), T(3, 3), INF),
    dtypes=WIDE_FLOATS,
)
add("pdist", case(T(4, 2)), case(T(3, 2), 1), dtypes=WIDE_FLOATS)
add("dist", case(T(2, 3), T(3), 3))
