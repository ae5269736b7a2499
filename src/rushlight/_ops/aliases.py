"""Other names for the same functions, mostly NumPy's."""

from rushlight._ops import pointwise, products, shapes

__all__ = [
    "absolute",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "divide",
    "fix",
    "ger",
    "greater",
    "greater_equal",
    "less",
    "less_equal",
    "moveaxis",
    "multiply",
    "negative",
    "not_equal",
    "subtract",
    "swapdims",
    "true_divide",
]

absolute = pointwise.abs
arccos = pointwise.acos
arccosh = pointwise.acosh
arcsin = pointwise.asin
arcsinh = pointwise.asinh
arctan = pointwise.atan
arctan2 = pointwise.atan2
arctanh = pointwise.atanh
divide = pointwise.div
fix = pointwise.trunc
greater = pointwise.gt
greater_equal = pointwise.ge
less = pointwise.lt
less_equal = pointwise.le
multiply = pointwise.mul
negative = pointwise.neg
not_equal = pointwise.ne
subtract = pointwise.sub
true_divide = pointwise.div
ger = products.outer
moveaxis = shapes.movedim
swapdims = shapes.transpose
