"""Comparison of tensors, numbers and nests of them, with a tolerance."""

from __future__ import annotations

import cmath
import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.kinds import is_composite, values_of
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Array
from rushlight._ops import interop
from rushlight._tensor import Tensor

# (rtol, atol). Integers and booleans must be equal.
_TOLERANCES = {
    dtypes.float16: (1e-3, 1e-5),
    dtypes.bfloat16: (1.6e-2, 1e-5),
    dtypes.float32: (1.3e-6, 1e-5),
    dtypes.float64: (1e-7, 1e-7),
    dtypes.complex64: (1.3e-6, 1e-5),
    dtypes.complex128: (1e-7, 1e-7),
}
_BOOLEANS = (bool, np.bool_)


@dataclasses.dataclass(frozen=True)
class _Criteria:
    allow_subclasses: bool
    given_tolerances: tuple[float, float] | None
    equal_nan: bool
    attributes: list[str]

    def tolerances(self, *compared: dtypes.dtype) -> tuple[float, float]:
        return self.given_tolerances or max(_TOLERANCES.get(each, (0, 0)) for each in compared)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise `AssertionError` unless `|actual - expected| <= atol + rtol * |expected|` everywhere.

    The two may be tensors, NumPy arrays, numbers, None, or sequences and mappings of those. The
    default tolerances depend on the dtype. `msg` replaces the message, or is called to edit it.
    Of meta tensors only the attributes are compared.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    not_replayable("compares values with assert_close")
    given = None
    if rtol is not None and atol is not None:
        if not (rtol >= 0 and atol >= 0):
            raise RuntimeError(f"tolerances cannot be negative, but rtol={rtol} and atol={atol}")
        given = rtol, atol
    elif rtol is not None or atol is not None:
        raise ValueError("give both rtol and atol, or neither")
    checks = {
        "shape": True,
        "layout": check_layout,
        "device": check_device,
        "dtype": check_dtype,
        "stride": check_stride,
    }
    criteria = _Criteria(allow_subclasses, given, equal_nan, [n for n in checks if checks[n]])
    for path, left, right in list(_leaves(actual, expected, "")):
        problem = _difference(left, right, path, criteria)
        if problem is not None:
            problem += _place(path)
            raise AssertionError(msg(problem) if callable(msg) else msg or problem)


def _place(path: str) -> str:
    return f"\nThis is item {path}." if path else ""


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _leaves(actual: Any, expected: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    """Walk two nests together, which must have the same structure."""
    keys: Any
    if _is_sequence(actual) and _is_sequence(expected):
        if len(actual) != len(expected):
            raise AssertionError(
                f"The length is {len(actual)}, but {len(expected)} was expected.{_place(path)}"
            )
        keys = range(len(actual))
    elif isinstance(actual, Mapping) and isinstance(expected, Mapping):
        missing = [key for key in expected if key not in actual]
        extra = [key for key in actual if key not in expected]
        if missing or extra:
            raise AssertionError(
                f"The keys differ: {missing} are missing and {extra} are extra.{_place(path)}"
            )
        keys = expected
    else:
        yield path, actual, expected
        return
    for key in keys:
        yield from _leaves(actual[key], expected[key], f"{path}[{key!r}]")


def _difference(actual: Any, expected: Any, path: str, criteria: _Criteria) -> str | None:
    """What is wrong with `actual`, if anything."""
    pair = actual, expected
    if actual is None or expected is None:
        got, wanted = ("None" if each is None else f"a {type(each).__name__}" for each in pair)
        return None if actual is expected else f"Got {got}, but {wanted} was expected."
    if all(isinstance(each, _BOOLEANS) for each in pair):
        return None if actual == expected else f"Got {actual}, but {expected} was expected."
    if all(isinstance(each, dtypes.NUMBER_TYPES) for each in pair):
        return _number_difference(actual, expected, criteria)
    names = f"{type(actual).__name__} with {type(expected).__name__}"
    is_related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
    if not (is_related and all(isinstance(each, (Tensor, np.ndarray)) for each in pair)):
        raise TypeError(
            f"assert_close cannot compare {names}: both must be tensors, NumPy arrays, numbers, "
            f"sequences or mappings, and one's class must derive from the other's.{_place(path)}"
        )
    if type(actual) is not type(expected) and not criteria.allow_subclasses:
        raise TypeError(f"allow_subclasses=False forbids comparing {names}.{_place(path)}")
    return _tensor_difference(_as_tensor(actual), _as_tensor(expected), criteria)


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    try:
        return interop.from_numpy(value)
    except ValueError:  # a tensor cannot have its strides or byte order
        return interop.tensor(value)


def _number_difference(actual: Any, expected: Any, criteria: _Criteria) -> str | None:
    actual, expected = (x.item() if isinstance(x, np.generic) else x for x in (actual, expected))
    # A Python float is a double, whatever the default dtype.
    kinds = [dtypes.of_number(type(each)) for each in (actual, expected)]
    if "dtype" in criteria.attributes and kinds[0] is not kinds[1]:
        return (
            f"Got the {type(actual).__name__} {actual}, "
            f"but the {type(expected).__name__} {expected} was expected."
        )
    if actual == expected or (criteria.equal_nan and cmath.isnan(actual) and cmath.isnan(expected)):
        return None
    rtol, atol = criteria.tolerances(*(dtypes.float64 if k._differentiable else k for k in kinds))
    error, allowed = abs(actual - expected), atol + rtol * abs(expected)
    if error <= allowed and error != math.inf:
        return None
    return (
        f"Got {actual}, but {expected} was expected: they are {error:.3g} apart, "
        f"which is not close (rtol={rtol}, atol={atol})."
    )


def _tensor_difference(actual: Tensor, expected: Tensor, criteria: _Criteria) -> str | None:
    for name in criteria.attributes:
        got, wanted = (
            t.stride() if name == "stride" else getattr(t, name) for t in (actual, expected)
        )
        if got != wanted:
            return f"The {name} is {got}, but {wanted} was expected."
    if actual.is_meta or expected.is_meta:  # there are no values to compare
        return None
    if is_composite(actual) and actual.layout is expected.layout:  # wherever either has an entry
        either = actual.bool().add(expected.bool())
        either = either.coalesce() if either.is_sparse else either
        actual, expected = (each.sparse_mask(either).values() for each in (actual, expected))
    elif is_composite(actual) or is_composite(expected):
        actual, expected = actual.to_dense(), expected.to_dense()
    rtol, atol = criteria.tolerances(actual.dtype, expected.dtype)
    got, wanted = _widened(actual), _widened(expected)
    with np.errstate(all="ignore"):
        error = _distance(got, wanted)
        is_close = (got == wanted) | (
            np.isfinite(error) & (error <= atol + rtol * np.abs(wanted * 1.0))
        )
        if criteria.equal_nan:
            is_close |= np.isnan(got) & np.isnan(wanted)
        if is_close.all():
            return None
        wrong = np.flatnonzero(~is_close)
        measures = {"absolute": error[wrong], "relative": error[wrong] / np.abs(wanted[wrong])}
    lines = [
        f"The tensors are not close in {len(wrong)} of {len(got)} elements "
        f"(rtol={rtol}, atol={atol})."
    ]
    for name, sizes in measures.items():
        worst = wrong[sizes.argmax()]
        index = tuple(map(int, np.unravel_index(worst, actual.shape)))
        lines.append(
            f"Largest {name} difference: {sizes.max():.3g} at index {index}, "
            f"where {got[worst]:.10g} should be {wanted[worst]:.10g}."
        )
    if np.any(np.isnan(got[wrong]) & np.isnan(wanted[wrong])):
        lines.append("NaN matches NaN only with equal_nan=True.")
    return "\n".join(lines)


def _widened(tensor: Tensor) -> Array:
    """The elements in a row, in a type where the comparison itself rounds nothing."""
    widest = {"f": np.float64, "c": np.complex128}.get(tensor.dtype._kind, np.int64)
    return values_of(tensor, "assert_close()").astype(widest).reshape(-1)


def _distance(first: Array, second: Array) -> Array:
    if first.dtype.kind == second.dtype.kind == "i":  # the gap may not fit in a signed integer
        gap = np.maximum(first, second) - np.minimum(first, second)
        return gap.view(np.uint64).astype(np.float64)
    return np.abs(first - second)


def assert_allclose(
    actual: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = True,
    msg: str = "",
) -> None:
    """The older, looser `assert_close`: dtypes may differ, and lists count as tensors."""
    actual = interop.as_tensor(actual)
    expected = interop.as_tensor(expected, None if isinstance(expected, Tensor) else actual.dtype)
    if rtol is None and atol is None:
        narrowest = min(each.real.element_size() for each in (actual, expected))
        is_exact = not (actual.dtype._differentiable or expected.dtype._differentiable)
        rtol, atol = (
            (0, 0) if is_exact else {2: (1e-3, 1e-3), 8: (1e-5, 1e-8)}.get(narrowest, (1e-4, 1e-5))
        )
    options = {"rtol": rtol, "atol": atol, "equal_nan": equal_nan, "msg": msg or None}
    assert_close(actual, expected, check_dtype=False, **options)  # type: ignore[arg-type]
