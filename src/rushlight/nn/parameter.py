"""The tensors that a module learns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

from rushlight import empty
from rushlight._core.missing import missing_name
from rushlight._core.naming import also_known_from
from rushlight._core.tensor import alias
from rushlight._ops.pickling import register_for_multiprocessing
from rushlight._subclasses.dispatching import dispatches
from rushlight._subclasses.overriding import overrides
from rushlight._subclasses.shadowing import TensorMeta
from rushlight._tensor import Tensor
from rushlight.autograd._attributes import constant_of

__all__ = [
    "Buffer",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "UninitializedTensorMixin",
    "is_lazy",
]


class _ByMark(TensorMeta):
    def __instancecheck__(cls, instance: Any) -> bool:
        if type.__instancecheck__(cls, instance):
            return True
        if cls is Buffer:
            return isinstance(instance, Tensor) and hasattr(instance, "_is_buffer")
        return cls is Parameter and isinstance(instance, Tensor) and hasattr(instance, "_is_param")


class Parameter(Tensor, metaclass=_ByMark):
    """A leaf tensor that a module registers when it is assigned to an attribute.

    It shares memory with `data`. Operations on it give ordinary tensors. Data of a subclass with
    handlers keeps its class, and is only marked so that `isinstance` takes it for a parameter.
    """

    __slots__ = ()

    _has_fixed_sizes = True  # so `compile` makes no symbols of them

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = empty(0)
        if not isinstance(data, Tensor):
            raise TypeError(f"a Parameter is made from a tensor, not {type(data).__name__}")
        kind = type(data := constant_of(data))
        if kind is cls or not (overrides(kind) or dispatches(kind)):
            return alias(data, cls).requires_grad_(requires_grad)  # type: ignore[return-value]
        marked = data.detach().requires_grad_(requires_grad)
        if type(marked) is not kind:
            raise RuntimeError(
                f"a {kind.__name__} can be a Parameter only if detach() keeps its class, "
                f"but that gave a {type(marked).__name__}"
            )
        vars(marked)["_is_param"] = True
        return marked  # type: ignore[return-value]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Only the values: a copied model starts without gradients, and shares no memory.
        return type(self)(self.detach().clone(), self.requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{alias(self).requires_grad_(self.requires_grad)!r}"


class Buffer(Tensor, metaclass=_ByMark):
    """A tensor that a module registers as a buffer when it is assigned to an attribute.

    It shares memory with `data` and keeps its class; it is only marked, for `isinstance`.
    """

    __slots__ = ()
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        if data is None:
            data = empty(0)
        if not isinstance(data, Tensor):
            raise TypeError(f"a Buffer is made from a tensor, not {type(data).__name__}")
        marked = data.detach().requires_grad_(data.requires_grad)
        vars(marked).update(persistent=persistent, _is_buffer=True)
        return marked  # type: ignore[return-value]


_NO_VALUES = (
    "belongs to a lazy module, and has no shape or values yet; "
    "call the module once, or load a state dict into it"
)


class UninitializedTensorMixin:
    """A tensor that has a dtype and a device, and gets its shape from `materialize`."""

    __slots__ = ()
    cls_to_become: ClassVar[type[Tensor]]

    def materialize(self: Any, shape: Sequence[int], device: Any = None, dtype: Any = None) -> None:
        """Become an ordinary tensor of this shape, in place, whose values are yet to be set."""
        self.data = self.data.new_empty(tuple(shape), device=device, dtype=dtype)
        self.__class__ = self.cls_to_become

    @property
    def shape(self) -> NoReturn:
        raise RuntimeError(f"this {type(self).__name__} {_NO_VALUES}")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype), vars(self) or None

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        result = type(self)(self.requires_grad, self.device, self.dtype)
        vars(result).update(vars(self))
        return result


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(f"{name} cannot be used: this {type(self).__name__} {_NO_VALUES}")

    return refuse


def _refuse_methods() -> None:
    """A `__torch_function__` would say the same, but would slow down every other call."""
    harmless = {
        "bfloat16", "cpu", "cuda", "dim", "double", "float", "get_device", "half", "is_complex",
        "is_floating_point", "requires_grad_", "size", "to", "type",
    }  # fmt: skip
    arithmetic = ("add", "sub", "mul", "truediv", "pow", "matmul")
    names = {name for name in dir(Tensor) if name[0] != "_"} - harmless
    names |= {f"__{side}{name}__" for name in arithmetic for side in ("", "r")}
    for name in (*names, "__getitem__", "__setitem__", "__neg__", "__len__", "__iter__"):
        if isinstance(getattr(Tensor, name), FunctionType):
            setattr(UninitializedTensorMixin, name, _refusal(name))


_refuse_methods()


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter of a lazy module, before its shape is known."""

    __slots__ = ()
    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Any:
        return alias(empty(0, device=device, dtype=dtype), cls).requires_grad_(requires_grad)


class UninitializedBuffer(UninitializedTensorMixin, Tensor):
    """A buffer of a lazy module, before its shape is known."""

    __slots__ = ()
    cls_to_become = Tensor

    def __new__(
        cls,
        requires_grad: bool = False,
        device: Any = None,
        dtype: Any = None,
        persistent: bool = True,
    ) -> Any:
        result = alias(empty(0, device=device, dtype=dtype), cls).requires_grad_(requires_grad)
        vars(result).update(persistent=persistent, _is_buffer=True)
        return result


def is_lazy(param: Any) -> bool:
    """Whether this is a parameter or a buffer whose shape is not known yet."""
    return isinstance(param, UninitializedTensorMixin)


also_known_from(Parameter, "torch.nn.parameter")
register_for_multiprocessing(Parameter)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
