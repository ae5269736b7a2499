"""Operators that work on each element by itself."""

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
    mask,
    methods,
    only,
    positive,
)

SPECIAL = given([-INF, -1.0, 0.0, 1.0, INF, NAN])


def unary(names, low=-3, high=3, **traits):
    add(names, *(case(T(*shape, low=low, high=high)) for shape in [(2, 3), (), (0, 2)]), **traits)


def binary(names, first=T, second=T, numbers=(2, 1.5), **traits):
    shapes = [((2, 3), (2, 3)), ((2, 1, 3), (4, 1)), ((3,), ()), ((), ()), ((0, 3), (3,))]
    add(names, *(case(first(*x), second(*y)) for x, y in shapes), **traits)
    add(names, *(case(first(2, 3), number) for number in numbers), **traits)


def integers(*shape):
    return T(*shape, low=0, high=6, dtype="int32")


unary("abs absolute neg negative reciprocal exp exp2 expm1 sin cos sinh cosh tanh sigmoid")
unary("square")
unary("atan arctan asinh arcsinh erf erfc relu sign sgn floor ceil trunc fix round logical_not")
unary(
    "isnan isinf isfinite nan_to_num conj real resolve_conj resolve_neg " + dunders("neg abs pos")
)
unary("sqrt rsqrt log log2 log10 log1p", low=0.2)
unary("asin arcsin acos arccos atanh arctanh tan", low=-0.9, high=0.9)
unary("acosh arccosh", low=1.2)
add("isnan isinf isfinite nan_to_num logical_not", case(SPECIAL), dtypes=FLOATS)
add("nan_to_num", case(SPECIAL, 1.0, 2.0, -2.0), dtypes=FLOATS)
add("relu sign sgn", case(given([0, 1, 2])))
# At a complex 0, PyTorch invents a second derivative.
add("abs", case(given([0, 1, 2])), dtypes=REALS)
add("round", case(given([0.5, 1.5, -2.5])), dtypes=FLOATS)
add("round", case(T(5), decimals=1), case(T(5, high=90), decimals=-1), dtypes=only("32", "64"))
add("real imag Tensor.real Tensor.imag", case(T(2, 3, dtype="complex128")))
add("bitwise_not Tensor.__invert__", case(integers(2, 3)), case(mask(3)))

binary("add sub subtract mul multiply div divide true_divide " + dunders("add sub mul truediv"))
binary(dunders("add sub mul truediv", "r"))
binary("floor_divide remainder fmod " + dunders("floordiv mod"))
binary("eq ne not_equal lt less le less_equal gt greater ge greater_equal")
binary(dunders("eq ne lt le gt ge"))
binary("atan2 arctan2 maximum minimum max min logical_and logical_or logical_xor", numbers=())
binary("hypot logaddexp", numbers=())
binary("clamp_min clamp_max")
binary("pow Tensor.__pow__", positive, numbers=(0, 1, 2, 3, 4, 0.5, -0.5, -1.0, 2.0, 1.7))
add("add sub", case(T(2, 3), T(3), alpha=2), case(T(3), 2, alpha=3))
add("add mul", case(T(3), 1 + 2j), dtypes=only("32", "64", "128"))
add("add mul div sub pow", case(2, positive(3)))
add(dunders("floordiv mod pow", "r"), case(positive(3), 2))
add("div", *(case(T(2, 3), T(3), rounding_mode=mode) for mode in ("floor", "trunc")))
add("maximum minimum", case(given([1, 2, 3]), given([1, 3, 2])))
add("atan2 hypot", case(given([0, 1]), given([0, 0])), dtypes=FLOATS)
add("pow", case(given([0, 0, 2]), given([0, 2, 1])), dtypes=REALS)
add("logaddexp", case(given([-INF, 500, 1]), given([1, -500, 1])), dtypes=FLOATS)
add(dunders("add sub mul truediv floordiv mod pow", "i"), case(positive(2, 3), T(3)), case(T(3), 2))

BITS = "and or xor lshift rshift"
binary("bitwise_and bitwise_or bitwise_xor", integers, integers, numbers=(3,))
binary("bitwise_left_shift bitwise_right_shift " + dunders(BITS), integers, integers, numbers=(3,))
add("bitwise_and bitwise_or bitwise_xor", case(mask(2, 3), mask(3)))
add(dunders(BITS, "r") + " " + dunders(BITS, "i"), case(integers(2, 3), 2))

add(
    "clamp clip",
    case(T(2, 3), -1, 1),
    case(T(2, 3), min=0.5),
    case(T(), max=1),
    case(T(2, 3), 2, 1),
    case(given([0, 1, 2, 3]), 1, 2),
    case(T(2, 3), T(3, high=0), T(2, 1, low=0)),
)
add("lerp", case(T(2, 3), T(3), 0.3), case(T(2, 3), T(2, 3), 0.8), case(T(2, 3), T(3), T(2, 1)))
add("addcmul addcdiv", case(T(2, 3), T(3), positive(2, 1)), case(T(3), T(3), positive(3), value=2))
add("where", case(mask(2, 3), T(3), T(2, 1)), case(mask(3), T(3), 2), case(mask(3), 1.0, 0.0))
add("where", case(mask(2, 3)), reads_values=True, has_strides=False)
add("Tensor.where", case(T(2, 3), mask(3), T(2, 3)), case(T(3), mask(3), 1))
add("masked_fill", case(T(2, 3), mask(3), 2), case(T(2, 3), mask(2, 3), T()))
add("isclose", case(T(2, 3), T(3), 0.5, 0.5), case(given([1, 2]), given([1, 3])))
add("isclose", case(SPECIAL, SPECIAL), case(SPECIAL, SPECIAL, equal_nan=True), dtypes=FLOATS)
add(
    "allclose equal",
    case(T(3), T(3)),
    case(given([1, 2]), given([1, 2])),
    reads_values=True,
)
add("equal", case(given([1, 1]), given([1])))
add(methods("bool byte char short int long half bfloat16 float double"), case(positive(2, 3)))
add(methods("cfloat cdouble"), case(T(2, 3)))
binary("fmax fmin", numbers=())
add("fmax fmin", case(given([1, 2, 3]), given([1, 3, 2])))
add("fmax fmin", case(given([NAN, 2.0, NAN]), given([1.0, NAN, NAN])), dtypes=FLOATS)
binary("copysign", numbers=(-2, -0.0))
add("copysign", case(given([0, 1, 2]), given([1, 0, 3])))
binary("nextafter", numbers=())
binary("complex", numbers=(), dtypes=only("float32", "float64"))
add("complex", case(given([1.0, INF]), given([-INF, 2.0])), dtypes=only("float32", "float64"))
add("is_conj is_neg", case(T(2)))
