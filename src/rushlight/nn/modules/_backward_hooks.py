"""The hooks that see the gradients of a module's inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rushlight._core.warn import warn
from rushlight._tensor import Tensor
from rushlight.autograd._function_node import results_of, shaped_as
from rushlight.autograd._hook_tables import Hook, RemovableHandle, add_hook
from rushlight.autograd._nodes import replaced
from rushlight.autograd.function import Function
from rushlight.autograd.grad_mode import is_grad_enabled

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

Gradients = tuple[Tensor | None, ...]


def register_full_backward_pre_hook(
    self: Module, hook: Hook, prepend: bool = False
) -> RemovableHandle:
    """Call `hook(module, grad_output)` before the module's backward. It may return new gradients.

    As with `register_full_backward_hook`, the outputs cannot then be modified in place.
    """
    self._has_call_extras = True
    return add_hook(self._backward_pre_hooks, hook, prepend)


def register_full_backward_hook(self: Module, hook: Hook, prepend: bool = False) -> RemovableHandle:
    """Call `hook(module, grad_input, grad_output)` once the gradients of the inputs are known.

    They are tuples over the positional arguments and the outputs, with None where there is no
    gradient. The hook may return a new `grad_input`. Neither inputs nor outputs can be modified in
    place.
    """
    return _add_backward_hook(self, hook, prepend, is_full=True)


def register_backward_hook(self: Module, hook: Hook) -> RemovableHandle:
    """The older form of `register_full_backward_hook`, which sees only the last operation."""
    return _add_backward_hook(self, hook, False, is_full=False)


def _add_backward_hook(module: Module, hook: Hook, prepend: bool, is_full: bool) -> RemovableHandle:
    if module._is_full_backward_hook not in (None, is_full):
        raise RuntimeError("a module's backward hooks must all be full ones, or none of them")
    handle = add_hook(module._backward_hooks, hook, prepend)
    module._is_full_backward_hook, module._has_call_extras = is_full, True
    return handle


class ModuleHook(Function):
    """The identity, whose backward passes the gradients through a call's hooks.

    Its context holds only plain data, which a compiled call can make anew in each replay.
    """

    @staticmethod
    def forward(ctx: Any, site: tuple[FullHooks, bool, list[int], int], *tensors: Tensor) -> Any:
        ctx.site = site
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        hooks, is_output, places, count = ctx.site
        by_place = dict(zip(places, gradients, strict=True))
        run = hooks.on_grad_output if is_output else hooks.on_grad_input
        changed = run(tuple(by_place.get(at) for at in range(count)))
        return None, *(changed[at] for at in places)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:
        return tangents


def tapped(hooks: object, values: Sequence[Any], is_output: bool) -> list[Any] | None:
    """`values`, such that their gradients come to `hooks`. None if none of them has one."""
    places = [at for at, x in enumerate(values) if isinstance(x, Tensor) and x.requires_grad]
    if not places or not is_grad_enabled():
        return None
    site, result = (hooks, is_output, places, len(values)), list(values)
    taps = ModuleHook.apply(site, *(values[at] for at in places))
    for at, tensor in zip(places, taps, strict=True):
        result[at] = tensor
    return result


class FullHooks:
    """The full backward hooks of one call."""

    def __init__(self, module: Module, before: Sequence[Hook], after: Sequence[Hook]) -> None:
        self._module, self._before, self._after = module, before, after
        self._grad_output: Gradients | None = None
        self._constant_inputs: int | None = None  # how many there are, if none needs a gradient

    def tap_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        taps = tapped(self, args, is_output=False) if self._after else None
        if taps is None:
            self._constant_inputs = len(args)
        return args if taps is None else tuple(taps)

    def tap_output(self, output: Any) -> Any:
        if not isinstance(output, (Tensor, tuple)):
            warn(f"backward hooks need a tensor or a tuple as output, not {type(output).__name__}")
            return output
        taps = tapped(self, results_of(output), is_output=True)
        return output if taps is None else shaped_as(output, taps)

    def on_grad_output(self, gradients: Gradients) -> Gradients:
        for hook in self._before:
            gradients = replaced(gradients, hook(self._module, gradients))
        self._grad_output = gradients
        if self._constant_inputs is not None:  # nothing further on will call the hooks
            for gradient in self.on_grad_input((None,) * self._constant_inputs):
                if gradient is not None:
                    raise RuntimeError("a backward hook gave a gradient to an input that has none")
        return gradients

    def on_grad_input(self, gradients: Gradients) -> Gradients:
        grad_output, self._grad_output = self._grad_output, None
        if grad_output is None:  # a pass of higher order can start inside the module
            return gradients
        for hook in self._after:
            gradients = replaced(gradients, hook(self._module, gradients, grad_output))
        return gradients
