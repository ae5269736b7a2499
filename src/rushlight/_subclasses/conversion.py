"""The same elements under another class."""

from __future__ import annotations

from rushlight._core.dispatch import call
from rushlight._core.kinds import Subclass, kind_of
from rushlight._core.tensor import Tensor, alias, is_plain_class
from rushlight._ops.pickling import attributes_of, set_attributes
from rushlight._primitives.families import ViewOf
from rushlight._subclasses import dispatching

alias_view = ViewOf(
    "alias", "", layout=lambda x: (x, 0), transpose=lambda g: g, batched=lambda batch, view: ()
)


def copy_attributes(source: Tensor, target: Tensor) -> None:
    attributes = attributes_of(source)
    attributes.pop("_is_param", None)  # `detach` does not give a parameter
    set_attributes(target, attributes)


def alias_with_attributes(tensor: Tensor) -> Tensor:
    """An alias without history that keeps the class and the attributes."""
    result = alias(tensor, type(tensor))
    if not is_plain_class(type(tensor)):
        copy_attributes(tensor, result)
    return result


def _own_values(tensor: Tensor, cls: type[Tensor]) -> Tensor:
    if not isinstance(kind_of(tensor), Subclass):
        return tensor
    if tensor._inner_ is None:
        raise RuntimeError(
            f"{type(tensor).__name__} is a wrapper without values of its own, so it cannot "
            f"become a {cls.__name__}"
        )
    return tensor._inner_


def recast(tensor: Tensor, cls: type[Tensor]) -> Tensor:
    """An alias without history, of the class `cls`."""
    if not (isinstance(cls, type) and issubclass(cls, Tensor)):
        raise TypeError(f"expected a subclass of Tensor, not {cls!r}")
    if not isinstance(tensor, Tensor):
        raise TypeError(f"a {cls.__name__} is made from a tensor, not {type(tensor).__name__}")
    if isinstance(kind_of(tensor), Subclass) and cls is type(tensor):
        return alias(tensor)
    result = alias(_own_values(tensor, cls), cls)
    if dispatching.dispatches(cls):
        from rushlight._subclasses.wrappers import hide_values  # which imports this module

        hide_values(result)
    return result


def as_subclass(self: Tensor, cls: type[Tensor]) -> Tensor:
    """A view of the class `cls`, through which gradients flow."""
    if isinstance(kind_of(self), Subclass) and cls is not type(self):
        _own_values(self, cls)
        with dispatching.no_dispatch():
            view = call(alias_view, self)
    else:
        view = call(alias_view, self)
    return with_history_of(view, recast(view, cls))


def with_history_of(view: Tensor, result: Tensor) -> Tensor:
    """Have an alias take the place of a new tensor, in reverse and forward mode."""
    result._node_, result._view_ = view._node_, view._view_
    if hasattr(view, "_dual_"):
        result._dual_ = view._dual_
    return result


def make_subclass(cls: type[Tensor], data: Tensor, require_grad: bool = False) -> Tensor:
    """A leaf of the class `cls` over the memory of `data`."""
    return recast(data, cls).requires_grad_(require_grad)
