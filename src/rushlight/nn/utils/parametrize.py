"""Computing a module's tensor from other tensors, each time that it is read."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from rushlight._core.missing import missing_name
from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.nn.modules.container import ModuleDict, ModuleList
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter, is_lazy

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "transfer_parametrizations_and_params",
    "type_before_parametrizations",
]

M = TypeVar("M", bound=Module)

_caches: list[dict[ParametrizationList, Tensor]] = []  # one for each open `cached` block


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """In this block each parametrized tensor is computed only once, as a recurrence would want."""
    _caches.append({})
    try:
        yield
    finally:
        _caches.pop()


def _register_like(module: Module, name: str, value: Tensor, model: Tensor) -> None:
    if isinstance(model, Parameter):
        kept = value if value is model else Parameter(value, model.requires_grad)
        module.register_parameter(name, kept)
    else:
        module.register_buffer(name, value)


def _require_alike(subject: str, value: Any, model: Tensor) -> None:
    if not isinstance(value, Tensor):
        raise ValueError(f"{subject} must give a tensor, not {type(value).__name__}")
    if (value.dtype, value.shape) != (model.dtype, model.shape):
        raise ValueError(
            f"{subject} must keep the dtype {model.dtype} and the shape {tuple(model.shape)}, but "
            f"gave {value.dtype} and {tuple(value.shape)}; unsafe=True allows that"
        )


def _overwrite(target: Tensor, value: Tensor) -> None:
    """The tensor stays the same object, so that an optimizer which holds it keeps working."""
    if value is not target:
        target.data = value.detach()


class ParametrizationList(ModuleList):
    """The parametrizations of one tensor, in order, and what they start from.

    That is `original`, or `original0`, `original1` and so on if the first one takes several.
    """

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not len(modules):
            raise ValueError("a ParametrizationList needs at least one module")
        super().__init__(modules)
        self.unsafe = unsafe
        model, start = original.detach(), original
        with no_grad():
            for module in reversed(list(self)):
                if hasattr(module, "right_inverse"):
                    with contextlib.suppress(NotImplementedError):
                        start = module.right_inverse(start)
        self.is_tensor = isinstance(start, Tensor)
        parts = _tensors_in(start)
        self.ntensors = len(parts)
        if self.is_tensor:
            if (start.dtype, start.device) != (original.dtype, original.device):
                raise ValueError(
                    f"right_inverse must keep {original.dtype} on {original.device}, "
                    f"but gave {start.dtype} on {start.device}"
                )
            _overwrite(original, start)
            parts = [original]
        for name, part in zip(self._names(), parts, strict=True):
            _register_like(self, name, part, original)
        if not unsafe:
            _require_alike("a parametrization", self(), model)

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{at}" for at in range(self.ntensors)]

    def _originals(self) -> list[Tensor]:
        return [self.__getattr__(name) for name in self._names()]

    def forward(self) -> Tensor:
        """Compute the tensor."""
        first, *rest = self._modules.values()
        value = first(*self._originals())
        for module in rest:
            value = module(value)
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that `forward` gives `value`, or the nearest that it can."""
        with no_grad():
            for module in reversed(list(self)):
                if not hasattr(module, "right_inverse"):
                    raise RuntimeError(
                        f"{type(module).__name__} has no right_inverse, so its tensor cannot be set"
                    )
                value = module.right_inverse(value)
        parts, originals = _tensors_in(value), self._originals()
        if isinstance(value, Tensor) != self.is_tensor or len(parts) != len(originals):
            raise ValueError(
                f"right_inverse must give {len(originals)} tensors, as it did at first"
            )
        for part, original in zip(parts, originals, strict=True):
            if part.dtype != original.dtype:
                raise ValueError(f"right_inverse must give {original.dtype}, not {part.dtype}")
        for part, original in zip(parts, originals, strict=True):
            _overwrite(original, part)


def _tensors_in(value: Any) -> list[Tensor]:
    parts = list(value) if isinstance(value, Sequence) else [value]
    for part in parts:
        if not isinstance(part, Tensor):
            raise ValueError(f"right_inverse must give tensors, not {type(part).__name__}")
    return parts


def _computed(name: str) -> property:
    def get(self: Module) -> Tensor:
        chain = self.parametrizations[name]
        if not _caches:
            return chain()
        if chain not in _caches[0]:
            _caches[0][chain] = chain()
        return _caches[0][chain]

    def assign(self: Module, value: Tensor) -> None:
        self.parametrizations[name].right_inverse(value)

    return property(get, assign)


def _class_with(base: type[M], names: Sequence[str]) -> type[M]:
    """A subclass in which each of the names is a property."""

    def reduce(self: Module, protocol: int) -> tuple[Any, ...]:
        return _blank, (base, names), self.__getstate__()

    members: dict[str, Any] = {name: _computed(name) for name in names}
    members.update(__module__=__name__, __reduce_ex__=reduce)
    return type(f"Parametrized{base.__name__}", (base,), members)


def _blank(base: type[M], names: Sequence[str]) -> M:
    return object.__new__(_class_with(base, names))


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor of the module, or else any, has a parametrization."""
    chains = getattr(module, "parametrizations", None)
    if not isinstance(chains, ModuleDict):
        return False
    return len(chains) > 0 if tensor_name is None else tensor_name in chains


def type_before_parametrizations(module: Module) -> type:
    """The class that the module had before its tensors were parametrized."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(
    module: M, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> M:
    """Make a parameter or a buffer be computed as `parametrization(original)`.

    The original moves to `module.parametrizations[tensor_name]`. If the parametrization has a
    `right_inverse`, that sets the original, now and when the tensor is assigned to. Unless
    `unsafe`, the shape and the dtype must stay the same.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        chain = module.parametrizations[tensor_name]
        if not unsafe:
            _check_further(parametrization, getattr(module, tensor_name))
        chain.append(parametrization)
        chain.unsafe |= unsafe
        return module
    original = module._parameters.get(tensor_name, module._buffers.get(tensor_name))
    if original is None or is_lazy(original):
        raise ValueError(
            f"{module._get_name()} has no initialized parameter or buffer named {tensor_name!r}"
        )
    chain = ParametrizationList([parametrization], original, unsafe)
    base = type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    # Past `add_module`, which would refuse a name that `ModuleDict` has a method for.
    module.parametrizations._modules[tensor_name] = chain
    module.__class__ = _class_with(base, list(module.parametrizations))
    return module


def _check_further(parametrization: Module, current: Tensor) -> None:
    result = parametrization(current)
    _require_alike("a parametrization", result, current)
    if hasattr(parametrization, "right_inverse"):
        with contextlib.suppress(NotImplementedError):
            _require_alike("right_inverse", parametrization.right_inverse(result), current)


def remove_parametrizations(module: M, tensor_name: str, leave_parametrized: bool = True) -> M:
    """Make a tensor an ordinary one again: with its present value, or else with the original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{module._get_name()} has no parametrization of {tensor_name!r}")
    chain, base = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if chain.is_tensor:
        tensor = chain.original
        if leave_parametrized:
            with no_grad():
                _overwrite(tensor, chain())
    elif leave_parametrized:
        originals, tensor = chain._originals(), chain().detach()
        if isinstance(originals[0], Parameter):
            tensor = Parameter(tensor, any(each.requires_grad for each in originals))
    else:
        raise ValueError(f"{tensor_name!r} has several originals, so it must stay parametrized")
    del module.parametrizations[tensor_name]
    names = list(module.parametrizations)
    module.__class__ = _class_with(base, names) if names else base
    if not names:
        del module.parametrizations
    _register_like(module, tensor_name, tensor, tensor)
    return module


def transfer_parametrizations_and_params(
    from_module: Module, to_module: M, tensor_name: str | None = None
) -> M:
    """Give another module the same parametrizations and originals, of one tensor or of all."""
    if not is_parametrized(from_module):
        return to_module
    for name in list(from_module.parametrizations) if tensor_name is None else [tensor_name]:
        source = from_module.parametrizations[name]
        if not hasattr(to_module, name):
            setattr(to_module, name, Parameter(source().detach()))
        for parametrization in source:
            register_parametrization(to_module, name, parametrization, unsafe=source.unsafe)
        for part, original in zip(source._names(), source._originals(), strict=True):
            setattr(to_module.parametrizations[name], part, original)
    return to_module


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
