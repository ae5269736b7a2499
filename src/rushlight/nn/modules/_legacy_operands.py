"""Makes a function of `nn.functional` one operation in the eyes of the older backward hooks.

Here a convolution ends in the sum with its bias, but a hook expects the gradients of its input,
weight and bias. So while a hooked module runs, the operands of each such call pass through a tap.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.state import state
from rushlight._core.tensor import storage_of
from rushlight._subclasses.overrides import TorchFunctionMode
from rushlight._subclasses.overriding import FunctionMode
from rushlight._tensor import Tensor
from rushlight.autograd._nodes import replaced
from rushlight.autograd.graph import Node
from rushlight.nn import functional as F
from rushlight.nn.modules._backward_hooks import Gradients, tapped

Listener = Callable[[Gradients, Gradients], Gradients | None]


class Tap:
    """Shows the gradients of one call's operands to listeners, after that of its result."""

    def __init__(self) -> None:
        self.listeners: list[Listener] = []
        self.is_used = False
        self._grad_output: Gradients | None = None

    def through(self, *operands: Tensor | None) -> Sequence[Any]:
        taps = tapped(self, operands, is_output=False)
        self.is_used = taps is not None
        return taps or operands

    def note(self, _: Gradients, grad_output: Gradients) -> None:
        self._grad_output = grad_output

    def on_grad_input(self, gradients: Gradients) -> Gradients:
        grad_output, self._grad_output = self._grad_output, None
        for listener in self.listeners if grad_output else ():
            gradients = replaced(gradients, listener(gradients, grad_output or ()))
        return gradients


def _linear(tap: Tap, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """In PyTorch it is `addmm(bias, input, weight.t())` of matrices, and then perhaps a view."""
    if bias is None or weight.ndim != 2:
        return F.linear(input, weight, bias)
    if input.ndim != 2:
        result = F.linear(input, weight, bias)
        if not input.is_contiguous():
            return result
        (rows,) = tap.through(result.reshape(result.shape[:-1].numel(), len(weight)))
        return rows.view(result.shape).clone()
    bias, input, columns = tap.through(bias, input, weight.t())
    return F.linear(input, columns.t(), bias)


def _is_operand(name: str, value: object) -> bool:
    if isinstance(value, Tensor):
        return value.dtype._differentiable and not name.startswith("running_")
    return name in ("weight", "bias")


def _general(tap: Tap, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    names = [name for name, value in arguments.items() if _is_operand(name, value)]
    operands = [arguments[name] for name in names]
    if arguments.get("inplace"):
        changed = {names[0]: operands[0].clone(), "inplace": False}
        return operands[0].copy_(_general(tap, function, arguments | changed))
    mask = [None] if "dropout" in function.__name__ else []
    result = function(**arguments | dict(zip(names, tap.through(*operands, *mask), strict=False)))
    if isinstance(result, Tensor) and storage_of(result) is storage_of(operands[0]):
        tap.is_used = False
        return function(**arguments)  # a view of a tap could not be written
    return result


class TapMode(TorchFunctionMode):
    def __init__(self) -> None:
        self.taps: dict[Node, Tap] = {}  # by the node of the call's result

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if vars(F).get(name) is not func or name.endswith("_"):
            return func(*args, **kwargs)
        arguments = inspect.signature(func).bind(*args, **kwargs).arguments
        varies = any(isinstance(x, Tensor) and x.requires_grad for x in arguments.values())
        if not varies or arguments.get("max_norm") is not None:  # which writes to its weight
            return func(*args, **kwargs)
        tap = Tap()
        result = _linear(tap, **arguments) if func is F.linear else _general(tap, func, arguments)
        if tap.is_used and isinstance(result, Tensor) and result.grad_fn is not None:
            self.taps[result.grad_fn] = tap
        return result


def active_tap_mode() -> TapMode | None:
    """The open mode, which nested hooked modules share so that the inner hook runs first."""
    modes = (each.mode for each in state.stack.of(FunctionMode))
    return next((mode for mode in modes if isinstance(mode, TapMode)), None)
