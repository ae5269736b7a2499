"""Runs a composite operator on large tensors as generated code, in plain eager execution.

    layer_norm: a dozen kernels, and as many nodes   ->   one function, and one for its pullback

The pullback computes the operator again, so only the operands are saved. When it is to be
differentiated in turn, it runs as primitives.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, TypeVarTuple, cast

from rushlight._backends.tuning import MIN_GENERATED
from rushlight._core import deferral, generated
from rushlight._core.dispatch import call
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._primitives import copies
from rushlight.autograd._function_levels import applied
from rushlight.autograd._function_node import listed
from rushlight.autograd._pullback import Pullback, pulled_back
from rushlight.autograd._tape import is_eager
from rushlight.autograd.function import Function

Arguments = TypeVarTuple("Arguments")
R = TypeVar("R", bound=Tensor | tuple[Tensor, ...])


@dataclass(frozen=True)
class _Results:
    """The first few results of a function, each in memory of its own."""

    function: Callable[..., Tensor | Sequence[Tensor]]
    count: int | None = None

    def __call__(self, *arguments: object) -> list[Tensor]:
        results = listed(self.function(*arguments))[: self.count]
        return [call(copies.convert, each, each._spec_.like()) for each in results]


@dataclass
class _Call:
    operator: Callable[..., Tensor | Sequence[Tensor]]
    rest: Sequence[Tensor] = ()  # the results after the first, which get no history


class Fused(Function):
    @staticmethod
    def forward(ctx: Any, made: _Call, *arguments: object) -> Tensor:
        ctx.operator, ctx.others = made.operator, [_unless_tensor(each) for each in arguments]
        ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in arguments))
        ctx.set_materialize_grads(False)
        function = _Results(made.operator)
        first, *made.rest = generated.run(function, arguments) or function(*arguments)
        return first

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> list[Tensor | None]:
        if gradient is None:
            return [None] * len(ctx.needs_input_grad)
        pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
        arguments = [other if tensor is None else tensor for tensor, other in pairs]

        def run(pullback: Pullback) -> list[Tensor]:
            given = [*arguments, gradient]
            return (is_eager() and generated.run(_Results(pullback), given)) or pullback(*given)

        return [None, *pulled_back(_Results(ctx.operator, 1), ctx.needs_input_grad[1:], run)]


def _unless_tensor(value: object) -> object:
    return None if isinstance(value, Tensor) else value


def _can_fuse(arguments: Sequence[object]) -> bool:
    is_plain = state.stack.is_empty and state.dual is None and deferral.queue is None
    return is_plain and generated.can_take(arguments) and not generated.generator().has_failed


def fused(
    operator: Callable[[*Arguments], R], copied: int | None = None
) -> Callable[[*Arguments], R]:
    """For a function that neither warns, writes nor draws, and whose first argument is a tensor.

    Its other arguments are tensors, floats or small constants. Of several results, only the first
    may be differentiated. The argument at `copied` is one that PyTorch does not save, and that a
    program may therefore write to.
    """

    @functools.wraps(operator)
    def run(*arguments: Any) -> R:
        spec = arguments[0]._spec_
        is_large = spec.hinted is None and 2 * spec.numel >= MIN_GENERATED  # for its many passes
        if is_large and spec.dtype.is_floating_point and _can_fuse(arguments):
            own = [
                x.clone() if at == copied and x is not None else x for at, x in enumerate(arguments)
            ]
            first = applied(Fused, (made := _Call(operator), *own), {})
            return cast(R, (first, *made.rest) if made.rest else first)
        return operator(*arguments)

    return cast("Callable[[*Arguments], R]", run)
