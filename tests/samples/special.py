"""The special functions, and the less common functions of each element."""

from tests.samples.table import (
    FLOATS,
    INF,
    NAN,
    REALS,
    T,
    add,
    case,
    dunders,
    given,
    only,
    positive,
)

SINGLE_AND_DOUBLE = only("float32", "float64")
EDGES = given([-INF, -1.0, -0.0, 0.0, 1.0, INF, NAN])


def special(names):
    return " ".join(f"special.{name}" for name in names.split())


def inside(*shape):
    return T(*shape, low=0.1, high=0.9)


def large(*shape):
    """Where PyTorch's trigamma function, a short series, has all the digits that are compared."""
    return T(*shape, low=4, high=7)


def whole(*shape):
    return T(*shape, low=1, high=5, dtype="int64")


add("angle deg2rad rad2deg frac frexp conj_physical positive isreal i0 sinc", case(T(2, 3)))
add("isneginf isposinf signbit", case(EDGES), dtypes=FLOATS)
add("isneginf signbit", case(T(3)))
add("polar", case(positive(2, 3), T(3)), dtypes=SINGLE_AND_DOUBLE)
add("float_power", case(positive(2, 3), T(3)), case(positive(3), 2), case(2, T(3)))
add("gcd lcm", case(T(2, 3, low=-9, high=9, dtype="int32"), whole(3)))
add("heaviside", case(given([0, 1, 0]), T(2, 3)))
add("ldexp", case(T(2, 3), T(3)), dtypes=only("float32", "float64", "complex"))
add("ldexp", case(T(2, 3), whole(3)), dtypes=SINGLE_AND_DOUBLE)
add("logaddexp2", case(T(2, 3), T(3)))
add("logcumsumexp", case(T(2, 5), 1), case(T(), 0))
add("logcumsumexp", case(given([-500.0, 1, 500, 2]), 0), dtypes=SINGLE_AND_DOUBLE)
add("rsub", case(T(2, 3), T(3)), case(T(3), 1, alpha=2))
add(dunders("div rdiv"), case(positive(3), 2))

add("lgamma digamma", case(large(2, 3)))
add("polygamma", case(1, large(3)), case(2, positive(3)))
add("Tensor.polygamma Tensor.polygamma_", case(positive(3), 3))
add("mvlgamma", case(large(2, 3), 3))
add("erfinv logit", case(inside(2, 3)))
add("logit", case(given([0.0, 0.4, 1.0]), 0.1), dtypes=SINGLE_AND_DOUBLE)
add("xlogy special.xlog1py", case(T(2, 3), positive(3)), case(2, positive(3)), case(T(3), 2))
add(
    "igamma igammac",
    case(whole(2, 3), positive(3)),  # the first argument has no derivative
    dtypes=SINGLE_AND_DOUBLE,
    prepare=lambda a, x: (a.to(x.dtype), x),
)

add(special("i0e i1 i1e erfcx ndtr log_ndtr"), case(T(2, 3)), dtypes=REALS)
add(special("entr ndtri"), case(inside(3)), dtypes=REALS)
add("special.zeta", case(3, positive(3)))
# PyTorch has no derivative for these. tests/special holds ours against finite differences.
add(
    special("airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 spherical_bessel_j0")
    + " "
    + special("modified_bessel_i0 modified_bessel_i1 modified_bessel_k0 modified_bessel_k1")
    + " "
    + special("scaled_modified_bessel_k0 scaled_modified_bessel_k1"),
    case(whole(3)),
)
for family in [
    *(f"{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"),
    *("hermite_polynomial_h", "hermite_polynomial_he"),
    *("laguerre_polynomial_l", "legendre_polynomial_p"),
]:
    add(f"special.{family}", case(whole(2, 1), whole(3)))
