"""The ways in which autocast makes a call: each casts the operands, or the results, differently."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from rushlight._core import dtypes, marks, pytree
from rushlight._core.tensor import Tensor
from rushlight._ops import products

__calls__ = marks.Calls.INTERNAL
__role__ = marks.Role.GO_BETWEEN

T = TypeVar("T")

HALVES = (dtypes.bfloat16, dtypes.float16)
_signature = functools.cache(inspect.signature)


def _can_cast(value: object, device_type: str) -> bool:
    return (
        isinstance(value, Tensor)
        and value._spec_.device.type == device_type
        and value._spec_.dtype in (dtypes.float32, *HALVES)
    )


def cast(tree: T, device_type: str, dtype: dtypes.dtype) -> T:
    """Cast the tensors in half or single precision that are on this type of device."""
    return pytree.tree_map(lambda x: x.to(dtype) if _can_cast(x, device_type) else x, tree)


@dataclass(frozen=True, slots=True)
class Call:
    """A call of an operator, while autocast is on for one type of device."""

    operator: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    device_type: str
    low: dtypes.dtype

    def dtypes_in(self, tree: object) -> set[dtypes.dtype]:
        """Those of the tensors that autocast may cast."""
        leaves = pytree.tree_leaves(tree)
        return {each._spec_.dtype for each in leaves if _can_cast(each, self.device_type)}

    def arguments(self) -> dict[str, Any]:
        """By the names of the operator's parameters, with the defaults."""
        bound = _signature(self.operator).bind(*self.args, **self.kwargs)
        bound.apply_defaults()
        return bound.arguments

    def run_in(self, dtype: dtypes.dtype) -> Any:
        args, kwargs = cast((self.args, self.kwargs), self.device_type, dtype)
        return self.operator(*args, **kwargs)


Policy = Callable[[Call], Any]


def unchanged(call: Call) -> Any:
    return call.operator(*call.args, **call.kwargs)


def low(call: Call) -> Any:
    return call.run_in(call.low)


def single(call: Call) -> Any:
    return call.run_in(dtypes.float32)


def widest(call: Call) -> Any:
    """In float32 if the operands' precisions differ."""
    return single(call) if len(call.dtypes_in((call.args, call.kwargs))) > 1 else unchanged(call)


def rounded(call: Call) -> Any:
    """In float32, with low results: for what ends in a product, but needs its digits until then."""
    return cast(single(call), call.device_type, call.low)


def like_state(call: Call) -> Any:
    """A recurrence keeps the precision of the state that it carries, the last part of `hx`."""
    carried = pytree.tree_leaves(call.arguments()["hx"])[-1:]
    return single(call) if dtypes.float32 in call.dtypes_in(carried) else low(call)


def single_divisor(call: Call) -> Any:
    """`other / self` is a product with the reciprocal, which needs the range."""
    divisor, *rest = call.args
    return call.operator(cast(divisor, call.device_type, dtypes.float32), *rest, **call.kwargs)


def low_with_single_weights(call: Call) -> Any:
    """Attention, whose weights are the result of a softmax."""
    output, weights = low(call)
    return output, cast(weights, call.device_type, dtypes.float32)


def low_matrix_products(call: Call) -> Any:
    """`einsum`, of which only the steps that sum over a product are low."""
    return products.contract(call.args, lambda x: cast(x, call.device_type, call.low))


def when(condition: Callable[..., object], then: Policy, otherwise: Policy = unchanged) -> Policy:
    """Choose a policy by the call's arguments, which `condition` is given by name."""

    def choose(call: Call) -> Any:
        try:
            holds = condition(**call.arguments())
        except (TypeError, AttributeError):  # the operator will say what is wrong with them
            return unchanged(call)
        return (then if holds else otherwise)(call)

    return choose
