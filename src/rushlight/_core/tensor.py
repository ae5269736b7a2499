"""A tensor's fields, and the few ways of making and rebinding one."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._core.spec import Spec
from rushlight._core.symbolic import hint

if TYPE_CHECKING:
    from rushlight._core.kinds import Kind
    from rushlight._core.primitive import Plan
    from rushlight.autograd._nodes import Leaf, Node

Array = np.ndarray[Any, Any]


class Storage:
    """The bytes that a tensor and its views share."""

    __slots__ = (
        "__weakref__", "_is_inference_", "allocation", "is_external", "loan", "memory", "nbytes",
        "on_write",
    )  # fmt: skip
    _is_inference_: bool  # set if the tensor that first had it was made in `inference_mode`
    allocation: Any  # on a simulated GPU, what counts it
    loan: weakref.ref[Array]  # set once NumPy has been given its bytes
    on_write: dict[
        object, Callable[[Tensor], object]
    ]  # rarely set: what to call with a tensor that has been written

    def __init__(self, memory: Any, nbytes: int = 0) -> None:
        """Tensors without values have no `memory`, only its size."""
        self.memory, self.nbytes = memory, nbytes if memory is None else memory.nbytes
        self.is_external = False  # whether code outside the library may read or write it unseen

    def window(self, spec: Spec, offset: int) -> Array:
        """The array with this spec that starts `offset` bytes in."""
        if spec.hinted is not None or type(offset) is not int:
            spec, offset = spec.hinted or spec, hint(offset)
        if not spec.numel:
            return np.empty(spec.shape, spec.dtype._numpy)
        return np.ndarray(spec.shape, spec.dtype._numpy, self.memory, offset, spec.byte_strides)


class View:
    """How a view was made: the last step, and through `parent` all those from its base."""

    __slots__ = ("base", "base_node", "parent", "plan", "tracked", "version")
    base: Tensor
    parent: View | None
    plan: Plan
    tracked: bool  # false if a step was taken with gradients off
    version: int  # the shared version, and
    base_node: Node | None  # the base's history, when this view's own history was last right


class TensorBase:
    """The fields of a tensor. Layers below `Tensor` see only these at run time.

    They have an underscore at both ends, as in `enum`, which leaves `_spec` or `_node` free for
    users' own attributes.
    """

    __slots__ = (
        "__dict__",
        "__weakref__",
        "_array_",
        "_counter_",
        "_dual_",
        "_grad",
        "_inner_",
        "_is_inference_",
        "_kind_",
        "_leaf_",
        "_node_",
        "_offset_",
        "_spec_",
        "_storage_",
        "_view_",
    )
    _array_: Array
    _spec_: Spec
    # Most results are never viewed or written, so they never get a storage or a version counter.
    _storage_: Storage | None
    _counter_: list[int] | None
    _offset_: int  # in bytes
    _node_: Node | None  # where its gradient goes; None unless it requires one
    _leaf_: Leaf  # set once it first requires a gradient, and kept while it is frozen
    _view_: View | None
    _grad: Tensor | None
    _dual_: tuple[Any, Any]  # set in forward mode; see `autograd._tangents`
    _is_inference_: bool  # set by `blank`, and read only while there is no storage
    # Set only where `_array_` is None; see `kinds`.
    _kind_: Kind
    _inner_: Tensor | None


if TYPE_CHECKING:
    from rushlight._tensor import Tensor as Tensor
else:
    Tensor = TensorBase

# Makes the object for a result. `inference_mode` replaces it, so that other calls pay nothing.
blank: Callable[[type[Any]], Any] = object.__new__
has_inference_tensors = False  # whether `inference_mode` has ever been entered
_concrete: type[Tensor]


def use_class(cls: type[Tensor]) -> None:
    """Have results made as this class, which a later layer defines."""
    global _concrete
    _concrete = cls


def is_plain_class(cls: object) -> bool:
    """Whether this is `Tensor` itself, and no subclass."""
    return cls is _concrete


def wrap(array: Array, spec: Spec, cls: type[Tensor] | None = None) -> Tensor:
    """A tensor that owns `array`, which has the layout of `spec` and no gaps."""
    tensor: Tensor = blank(cls or _concrete)
    tensor._array_ = array
    tensor._spec_ = spec
    tensor._offset_ = 0
    tensor._storage_ = tensor._counter_ = tensor._node_ = tensor._view_ = tensor._grad = None
    return tensor


def storage_of(tensor: Tensor) -> Storage:
    if tensor._storage_ is None:
        array, counter = tensor._array_, tensor._counter_
        storage = Storage(None, tensor._spec_.span) if array is None else Storage(array.ravel("K"))
        if has_inference_tensors and hasattr(tensor, "_is_inference_"):
            storage._is_inference_ = True
        if counter is None:
            tensor._counter_ = [0]
        elif array is not None:  # the tape may hold an alias, which must find the same storage
            known = counter[1]() if len(counter) > 1 else None  # type: ignore[operator]
            if known is not None and known.memory.base is storage.memory.base:
                storage = known
            else:
                counter[1:] = [weakref.ref(storage)]  # type: ignore[list-item]
        if tensor._storage_ is None:  # another thread may have come first
            tensor._storage_ = storage
    return tensor._storage_


def counter_of(tensor: Tensor) -> list[int]:
    if tensor._counter_ is None:
        tensor._counter_ = [0]
    return tensor._counter_


def version_of(tensor: Tensor) -> int:
    return 0 if tensor._counter_ is None else tensor._counter_[0]


def alias(tensor: Tensor, cls: type[Tensor] | None = None) -> Tensor:
    """The same elements and version counter, without history."""
    if tensor._array_ is not None:
        result = wrap(tensor._array_, tensor._spec_, cls)
    else:
        result = tensor._kind_.alias(tensor, cls)
    result._storage_ = tensor._storage_ or storage_of(tensor)
    result._counter_ = tensor._counter_
    result._offset_ = tensor._offset_
    return result


def rebind(tensor: Tensor, source: Tensor) -> None:
    """Make `tensor` show the elements of `source`. It keeps its history and version counter."""
    counter_of(tensor)
    tensor._storage_ = storage_of(source)
    tensor._array_, tensor._spec_, tensor._offset_ = source._array_, source._spec_, source._offset_
    if source._array_ is None:
        tensor._kind_, tensor._inner_ = source._kind_, source._inner_
        source._kind_.share_attributes(source, tensor)
