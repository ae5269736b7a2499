"""The methods of a tensor that its subclasses build on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rushlight._core import devices, dtypes, layouts, marks
from rushlight._core.tensor import Tensor, TensorBase
from rushlight._methods import method
from rushlight._subclasses import classes, conversion, dispatching

__calls__ = marks.Calls.INTERNAL


class SubclassMethods(TensorBase):
    """A base of `Tensor`. What wrappers need is loaded when the first such class is defined."""

    __slots__ = ()

    as_subclass = method(conversion.as_subclass)
    _make_subclass = staticmethod(conversion.make_subclass)
    __torch_dispatch__: Any = staticmethod(dispatching.no_handler)
    __torch_function__: Any = classmethod(classes.keep_class)

    if not TYPE_CHECKING:
        __class__ = property(type, classes.change_class)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        classes.prepare(cls)

    @staticmethod
    def _make_wrapper_subclass(
        cls: type[Tensor],
        size: Sequence[int],
        strides: Sequence[int] | None = None,
        storage_offset: int | None = None,
        memory_format: layouts.memory_format | None = None,
        dtype: dtypes.dtype | None = None,
        layout: layouts.layout | None = layouts.strided,
        device: devices.DeviceLike = None,
        pin_memory: bool = False,
        requires_grad: bool = False,
    ) -> Tensor:
        """A tensor of the class `cls` without values, whose `__torch_dispatch__` does the work."""
        from rushlight._subclasses import wrappers

        if layout not in (None, layouts.strided) or pin_memory:
            raise NotImplementedError("only strided tensors in unpinned memory are implemented")
        wrapper = wrappers.make_wrapper(
            cls, size, strides, storage_offset, memory_format, dtype, device
        )
        return wrapper.requires_grad_(requires_grad)
