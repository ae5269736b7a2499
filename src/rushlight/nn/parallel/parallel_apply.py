"""Calling a module on each of several GPUs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import cuda
from rushlight._core.devices import DeviceLike
from rushlight._tensor import Tensor

__all__ = ["get_a_var", "parallel_apply"]


def get_a_var(obj: Any) -> Tensor | None:
    """The first tensor in nested tuples, lists and dicts."""
    if isinstance(obj, (tuple, list, dict)):
        found = map(get_a_var, obj.values() if isinstance(obj, dict) else obj)
        return next((each for each in found if each is not None), None)
    return obj if isinstance(obj, Tensor) else None


def parallel_apply(
    modules: Sequence[Callable[..., Any]],
    inputs: Sequence[Any],
    kwargs_tup: Sequence[dict[str, Any]] | None = None,
    devices: Sequence[DeviceLike] | None = None,
) -> list[Any]:
    """Call each module with its arguments, while its device, or else theirs, is the current one.

    The calls take turns in this thread, so modes and transforms reach them all.
    """
    if any(
        each is not None and len(each) != len(modules) for each in (inputs, kwargs_tup, devices)
    ):
        raise AssertionError(
            f"each of the {len(modules)} modules needs its own arguments and device"
        )
    outputs = []
    for at, (module, input) in enumerate(zip(modules, inputs, strict=True)):
        args = input if isinstance(input, (tuple, list)) else (input,)
        kwargs, device = kwargs_tup[at] if kwargs_tup else {}, devices[at] if devices else None
        if device is None:
            tensor = get_a_var((args, kwargs))
            if tensor is None:
                raise RuntimeError(f"replica {at} has no tensor among its arguments; give devices")
            device = tensor.get_device()
        try:
            with cuda.device(device):
                outputs.append(module(*args, **kwargs))
        except Exception as error:
            error.add_note(f"This happened in replica {at}, on device {device}.")
            raise
    return outputs
