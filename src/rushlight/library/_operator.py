"""A user's operator under `ops`, and the way that a call of it goes down the stack."""

from __future__ import annotations

from typing import Any

from rushlight._core.batching import Batch
from rushlight._core.interpreters import BeneathAutograd
from rushlight._core.stack import Rank
from rushlight._core.state import state, using
from rushlight._core.tensor import Tensor
from rushlight._core.warn import warn
from rushlight._subclasses import dispatching
from rushlight._subclasses.aten import OpOverload, OpOverloadPacket, namespace
from rushlight._subclasses.overriding import Autocast, candidates
from rushlight.amp.autocast_mode import is_autocast_available, is_autocast_enabled
from rushlight.autograd._function_levels import _has_a_tangent, _requires_grad_at_any_level
from rushlight.library import _kernels as kernels
from rushlight.library._definition import BACKWARD, EXPLICIT, IMPLICIT, VMAP, Definition
from rushlight.library._replay import recorded
from rushlight.library._rules import through_levels
from rushlight.library._schema import FunctionSchema, tensors_in


class CustomOverload(OpOverload):
    """One schema and its kernels. Its methods stand for the ranks of the stack, in order."""

    _schema: FunctionSchema

    def __init__(self, packet: CustomPacket, definition: Definition, tags: list[object]) -> None:
        super().__init__(packet, definition.schema.overload_name or "default")
        self._definition, self._schema, self.tags = definition, definition.schema, tags
        self.is_view = any(x.alias_info and not x.is_write for x in self._schema.returns)
        self._run = self._apply

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._apply(*args, **kwargs)

    def _apply(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._schema.returned(self._under_autocast(self._schema.bind(args, kwargs)))

    def _under_autocast(self, values: list[Any]) -> list[Any]:
        if state.stack.of(Autocast):
            key = kernels.backend(self._definition, values)
            is_on = is_autocast_available(key.lower()) and is_autocast_enabled(key.lower())
            if is_on and (kernel := self._definition.kernel(f"Autocast{key}")):
                return self._definition.run(kernel, values)
        return self._under_transforms(values)

    def _under_transforms(self, values: list[Any]) -> list[Any]:
        definition, levels, tensors = self._definition, state.stack.levels, tensors_in(values)
        key, registered = kernels.backend(definition, values), definition.kernels
        is_batch = (
            bool(levels) and isinstance(levels[-1], Batch) and any(map(levels[-1].owns, tensors))
        )
        varies = any(map(_has_a_tangent, tensors)) or (
            state.grad_enabled and any(map(_requires_grad_at_any_level, tensors))
        )
        if not (is_batch and VMAP in registered) and BACKWARD not in registered:
            if IMPLICIT in registered and definition.kernel(key, EXPLICIT) is None:
                return definition.run(registered[IMPLICIT], values)
            if kernel := definition.kernel(f"Autograd{key}", "Autograd"):
                if not state.skips_dual:
                    return definition.run(kernel, values)
            elif varies and not (
                is_batch or definition.is_opaque or kernels.lacks_values(definition, values)
            ):
                return self._transparently(values)
        if varies or levels:
            results = through_levels(
                definition, values, self._under_transforms, self._beneath_autograd
            )
        else:
            results = self._beneath_autograd(values)
        written = {
            each.alias_info: value
            for each, value in zip(self._schema.arguments, values, strict=True)
            if each.is_write
        }
        return [
            written.get(x.alias_info, y) for x, y in zip(self._schema.returns, results, strict=True)
        ]

    def _transparently(self, values: list[Any]) -> list[Any]:
        """Without a formula, autograd follows what a `Library`'s kernel does, as PyTorch's does."""
        results = self._definition.run(kernels.real_kernel(self._definition, values), values)
        floating = [each for each in tensors_in(results) if each.dtype._differentiable]
        if floating and not any(
            _requires_grad_at_any_level(x) or _has_a_tangent(x) for x in floating
        ):
            warn(
                f"no gradient flows through {self.name()}: it has no autograd formula, and its "
                "kernel cannot be differentiated. Add one with register_autograd"
            )
        return results

    def _beneath_autograd(self, values: list[Any]) -> list[Any]:
        modes = [each.mode for each in state.stack.of(dispatching.DispatchMode)[-1:]]
        watchers = modes or candidates(values, dispatching.dispatches)
        if watchers and not state.skips_dispatch:
            with BeneathAutograd():
                return self._offered(watchers[0], values)
        is_recorded = state.stack.recorder is not None or state.received
        if is_recorded and not kernels.lacks_values(self._definition, values):
            return recorded(self._definition, values)
        return kernels.computed(self._definition, values)

    def _offered(self, watcher: object, values: list[Any]) -> list[Any]:
        args, kwargs = self._schema.spelled(values)
        if (rule := self._definition.kernel(type(watcher))) is None:
            returned = dispatching.offer(self, args, kwargs)
        else:
            types = tuple(map(type, candidates(values, dispatching.dispatches)))
            with using(Rank.DISPATCH_MODE):
                owner = type(watcher) if isinstance(watcher, Tensor) else watcher
                returned = rule(owner, self, types, args, kwargs)
        return self._schema.results_of(returned, "__torch_dispatch__")


class CustomPacket(OpOverloadPacket):
    """All the overloads of a name. A call goes to the first whose schema it fits."""

    def __init__(self, space: str, name: str) -> None:
        super().__init__(space, name, self._apply)
        self._overloads: dict[str, CustomOverload] = {}

    def __getattr__(self, overload: str) -> CustomOverload:
        if overload not in self._overloads:
            raise AttributeError(f"the operator {self} has no overload named {overload!r}")
        return self._overloads[overload]

    def overloads(self) -> list[str]:
        """The names of its overloads."""
        return list(self._overloads)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._apply(*args, **kwargs)

    def _apply(self, /, *args: Any, **kwargs: Any) -> Any:
        complaints = []
        for overload in self._overloads.values():
            try:
                values = overload._schema.bind(args, kwargs)
            except RuntimeError as error:
                complaints.append(str(error))
            else:
                return overload._schema.returned(overload._under_autocast(values))
        raise RuntimeError("\n".join(complaints) or f"the library that defined {self} is gone")


def add_overload(definition: Definition, tags: list[object]) -> CustomOverload:
    """Put an operator under `ops`."""
    space, _, name = definition.schema.name.partition("::")
    packet: CustomPacket = vars(namespace(space)).setdefault(name, CustomPacket(space, name))
    overload = CustomOverload(packet, definition, tags)
    packet._overloads[overload._overloadname] = overload
    return overload


def remove_overload(overload: CustomOverload) -> None:
    packet = overload.overloadpacket
    assert isinstance(packet, CustomPacket)
    del packet._overloads[overload._overloadname]
    if not packet._overloads:
        delattr(namespace(overload.namespace), packet.__name__)
