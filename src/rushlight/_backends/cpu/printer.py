"""The C types of tensor elements."""

from rushlight.core import dtypes

ARITHMETIC = {
    dtypes.bool_: "uint8_t",
    dtypes.uint8: "uint8_t",
    dtypes.int8: "int8_t",
    dtypes.int16: "int16_t",
    dtypes.int32: "int32_t",
    dtypes.int64: "int64_t",
    dtypes.float32: "float",
    dtypes.float64: "double",
}
# Generated code only moves the other dtypes around; their arithmetic is left to eager kernels.
_BITS = {2: "uint16_t", 8: "uint64_t", 16: "rl_bits128"}


def c_type(dtype: dtypes.dtype) -> str:
    return ARITHMETIC.get(dtype) or _BITS[dtype.itemsize]


def c_cast(expression: str, source: dtypes.dtype | None, dtype: dtypes.dtype) -> str:
    """Convert as `Tensor.to` does. `source` is None for the result of C's own promotions."""
    if source is dtype:
        return expression
    if dtype is dtypes.bool_:
        return f"(({expression}) != 0)"
    is_narrowing = source and source.is_floating_point and dtype._kind == "i" and dtype.itemsize < 4
    return f"(({c_type(dtype)}){'(int32_t)' if is_narrowing else ''}({expression}))"
