"""Element types and PyTorch's rules for promoting them."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable
from types import ModuleType

import numpy as np

_BY_NAME: dict[str, dtype] = {}
_KIND_ORDER = "bifc"


def _extra_types() -> ModuleType:
    """`ml_dtypes`, which teaches NumPy bfloat16 and float8. It is slow to import."""
    import ml_dtypes

    return ml_dtypes


class dtype:
    """The type of a tensor's elements."""

    def __init__(self, name: str, itemsize: int, kind: str) -> None:
        self._name = name
        self._kind = kind
        self._rank = _KIND_ORDER.index(kind)
        self.itemsize = itemsize
        self.is_floating_point = kind == "f"
        self.is_complex = kind == "c"
        self.is_signed = not name.startswith(("bool", "uint", "float8_e8m0"))
        self._is_extra = name.startswith(("bfloat", "float8"))  # whether NumPy lacks it
        self._differentiable = kind in "fc"
        _BY_NAME[name] = self

    @functools.cached_property
    def _numpy(self) -> np.dtype:
        if self._name == "complex32":
            raise NotImplementedError("tensors of complex32 are not implemented; use complex64")
        if self._is_extra:
            _extra_types()
        return np.dtype(self._name)

    def to_real(self) -> dtype:
        """The type of a complex number's parts; any other type is its own."""
        return {complex64: float32, complex128: float64}.get(self, self)

    def to_complex(self) -> dtype:
        """The smallest complex type that holds this floating type."""
        if not self._differentiable:
            raise RuntimeError(f"{self} has no complex counterpart")
        return promote_types(self, complex64)

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


bool_ = dtype("bool", 1, "b")
uint8 = dtype("uint8", 1, "i")
int8 = dtype("int8", 1, "i")
int16 = dtype("int16", 2, "i")
int32 = dtype("int32", 4, "i")
int64 = dtype("int64", 8, "i")
uint16 = dtype("uint16", 2, "i")
uint32 = dtype("uint32", 4, "i")
uint64 = dtype("uint64", 8, "i")
float8_e4m3fn = dtype("float8_e4m3fn", 1, "f")
float8_e4m3fnuz = dtype("float8_e4m3fnuz", 1, "f")
float8_e5m2 = dtype("float8_e5m2", 1, "f")
float8_e5m2fnuz = dtype("float8_e5m2fnuz", 1, "f")
float8_e8m0fnu = dtype("float8_e8m0fnu", 1, "f")
float16 = dtype("float16", 2, "f")
bfloat16 = dtype("bfloat16", 2, "f")
float32 = dtype("float32", 4, "f")
float64 = dtype("float64", 8, "f")
complex64 = dtype("complex64", 8, "c")
complex128 = dtype("complex128", 16, "c")
complex32 = dtype("complex32", 4, "c")  # only to compare with: no tensor can have it
del _BY_NAME["complex32"]
_WIDE_UNSIGNED = frozenset((uint16, uint32, uint64))
FLOAT8 = frozenset(each for each in _BY_NAME.values() if each._name.startswith("float8"))

_PYTHON_TYPES: dict[Hashable, dtype] = {
    bool: bool_,
    int: int64,
    float: float64,
    complex: complex128,
}
NUMBER_TYPES = (float, int, complex, np.number, np.bool_)


class default:
    """The dtype that Python floats take."""

    floating = float32


@functools.lru_cache(maxsize=64)
def from_numpy(numpy_dtype: np.dtype) -> dtype:
    if numpy_dtype.name not in _BY_NAME:
        supported = ", ".join(_BY_NAME)
        raise TypeError(f"a tensor cannot hold NumPy's {numpy_dtype}; it can hold {supported}")
    return _BY_NAME[numpy_dtype.name]


def as_dtype(value: object) -> dtype:
    """Check a `dtype=` argument, which may also be one of Python's number types."""
    if isinstance(value, dtype):
        return value
    if isinstance(value, type) and value in _PYTHON_TYPES:
        return _PYTHON_TYPES[value]
    if isinstance(value, type) and hasattr(value, "_feature"):  # a name that only exists
        value()
    raise TypeError(f"dtype must be a tensor dtype such as float32, not {value!r}")


def of_number(number_type: type) -> dtype:
    """The dtype that a Python or NumPy number of this type stands for."""
    if issubclass(number_type, (bool, np.bool_)):
        return bool_
    if issubclass(number_type, (int, np.integer)):
        return int64
    if issubclass(number_type, (complex, np.complexfloating)):
        return default.floating.to_complex()
    if issubclass(number_type, NUMBER_TYPES):
        return default.floating
    raise TypeError(f"expected a tensor or a number, not {number_type.__name__}")


def promote_types(type1: dtype, type2: dtype) -> dtype:
    """The smallest dtype of the higher kind that holds both."""
    low, high = sorted((as_dtype(type1), as_dtype(type2)), key=lambda t: (t._rank, t.itemsize))
    if low is high:
        return low
    is_unsigned = not _WIDE_UNSIGNED.isdisjoint((low, high)) and not high.is_floating_point
    if is_unsigned or not FLOAT8.isdisjoint((low, high)):
        raise RuntimeError(f"{low} and {high} have no common dtype; cast one of them with to()")
    if low is float64 and high is complex64:
        return complex128
    if low._kind == high._kind and low.itemsize == high.itemsize:
        return int16 if low._kind == "i" else float32
    return high


def promote_tiers(tiers: Iterable[Iterable[dtype]]) -> dtype:
    """Promote within each tier. A later, weaker tier counts only if it is of a higher kind."""
    result: dtype | None = None
    for tier in tiers:
        joined: dtype | None = None
        for member in tier:
            joined = member if joined is None else promote_types(joined, member)
        if joined is None or (result is not None and joined._rank <= result._rank):
            continue
        result = result.to_complex() if result and result.is_floating_point else joined
    assert result is not None
    return result


def can_cast(from_: dtype, to: dtype) -> bool:
    """Whether a result of the first dtype may be stored in a tensor of the second."""
    return as_dtype(from_)._rank <= as_dtype(to)._rank


def to_floating(common: dtype) -> dtype:
    """The dtype that functions such as `sin` give for this input."""
    return common if common._differentiable else default.floating


def for_arithmetic(common: dtype) -> dtype:
    """Narrower floating values are computed in float32 and rounded once."""
    return float32 if common.is_floating_point and common.itemsize < 4 else common


class finfo:
    """The limits of a floating dtype."""

    def __init__(self, type: dtype | None = None) -> None:
        chosen = default.floating if type is None else as_dtype(type).to_real()
        if not chosen.is_floating_point:
            raise TypeError(f"finfo needs a floating dtype, not {chosen}; use iinfo")
        limits = (_extra_types() if chosen._is_extra else np).finfo(chosen._numpy)
        self.dtype = chosen._name
        self.bits = limits.bits
        self.eps = float(limits.eps)
        self.min, self.max = float(limits.min), float(limits.max)
        self.tiny = self.smallest_normal = float(limits.smallest_normal)
        self.resolution = 1.0 if chosen in FLOAT8 else 10.0**-limits.precision


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: dtype) -> None:
        chosen = as_dtype(type)
        if chosen._kind != "i":
            raise TypeError(f"iinfo needs an integer dtype, not {chosen}")
        limits = np.iinfo(chosen._numpy)
        self.dtype = chosen._name
        self.bits, self.min, self.max = limits.bits, limits.min, limits.max
