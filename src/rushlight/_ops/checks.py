"""Assertions, and arithmetic on sizes, as code that is written for PyTorch's tracer spells them."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from rushlight._core.tensor import Tensor

__all__ = [
    "_assert_async", "_check", "_check_index", "_check_is_size", "_check_tensor_all",
    "_check_tensor_all_with", "_check_type", "_check_value", "_check_with", "sym_float", "sym_int",
    "sym_ite", "sym_max", "sym_min", "sym_not", "sym_sum",
]  # fmt: skip

T = TypeVar("T")
Message = Callable[[], object] | None


def _check_with(error_type: type[Exception], cond: bool, message: Message) -> None:
    if not isinstance(cond, bool):
        raise TypeError(f"cond must be a bool, not {type(cond).__name__}")
    if not cond:
        raise error_type("a condition that was checked is false" if message is None else message())


def _check(cond: bool, message: Message = None) -> None:
    _check_with(RuntimeError, cond, message)


def _check_index(cond: bool, message: Message = None) -> None:
    _check_with(IndexError, cond, message)


def _check_type(cond: bool, message: Message = None) -> None:
    _check_with(TypeError, cond, message)


def _check_value(cond: bool, message: Message = None) -> None:
    _check_with(ValueError, cond, message)


def _check_is_size(i: int, message: Message = None, *, max: int | None = None) -> None:
    _check(i >= 0 and (max is None or i <= max), message)


def _check_tensor_all_with(
    error_type: type[Exception], cond: Tensor, message: Message = None
) -> None:
    _check_with(error_type, bool(cond.all()), message)


def _check_tensor_all(cond: Tensor, message: Message = None) -> None:
    _check_tensor_all_with(RuntimeError, cond, message)


def _assert_async(input: Tensor, assert_msg: str = "a tensor that was asserted is zero") -> None:
    _check(bool(input), lambda: assert_msg)


def sym_int(a: float) -> int:
    """`int(a)`, except that a symbolic size stays one."""
    return a if isinstance(a, int) and not isinstance(a, bool) else int(a)


def sym_float(a: float) -> float:
    """`float(a)`."""
    return float(a)


def sym_not(a: object) -> bool:
    """`not a`."""
    return not a


def sym_ite(b: bool, t: T, f: T) -> T:
    """`t if b else f`."""
    return t if b else f


def _promoted(result: float, a: float, b: float) -> float:
    return float(result) if isinstance(a, float) or isinstance(b, float) else result


def sym_max(a: float, b: float) -> float:
    """The larger number, which is a float if either is."""
    return _promoted(max(a, b), a, b)


def sym_min(a: float, b: float) -> float:
    """The smaller number, which is a float if either is."""
    return _promoted(min(a, b), a, b)


def sym_sum(args: Iterable[int]) -> int:
    """`sum(args)`."""
    return sum(args)
