"""Which device a `device=` argument means, and which operands may be on another one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight._core import gpus, hardware
from rushlight._core.devices import CPU, META, DeviceLike, device
from rushlight._core.spec import Spec
from rushlight._core.state import state

# Whether an operand may be away from the result's device, given the primitive's parameters.
Permit = Callable[[Spec, tuple[Any, ...]], bool]


def cpu_scalar(operand: Spec, params: tuple[object, ...]) -> bool:
    return operand.device is CPU and not operand.ndim


def any_scalar(operand: Spec, params: tuple[object, ...]) -> bool:
    return not operand.ndim


def anywhere(operand: Spec, params: tuple[object, ...]) -> bool:
    return True


@functools.cache
def cuda(index: int) -> device:
    return device("cuda", index)


def resolve(requested: DeviceLike, otherwise: device | None = None) -> device:
    """The one object for the device that is meant; specs compare these by identity."""
    if requested is None:
        if otherwise is not None or state.default_device is CPU:
            return otherwise or CPU
        requested = state.default_device
    if requested is CPU or requested is otherwise:
        return requested
    named = requested if isinstance(requested, device) else device(requested)
    if named.type in ("cpu", "meta"):
        return CPU if named.type == "cpu" else META
    if named.type != "cuda":
        raise NotImplementedError(f"tensors on {named} are not implemented")
    index = state.cuda_index if named.index is None else named.index
    if state.stack.fake_kind is None and index >= (count := len(gpus.available())):
        real = f"{count} found" if hardware.devices else f"none, since {gpus.why_none_is_real}"
        raise (RuntimeError if count else AssertionError)(
            f"there is no device cuda:{index}. Real GPUs: {real}. "
            f"Simulated: {count - len(hardware.devices)}; for {index + 1}, "
            f"use `rushlight run --gpus {index + 1}`"
        )
    return cuda(index)


def device_error(operator: str, operands: list[tuple[str, Spec]], home: device) -> RuntimeError:
    listed = ", ".join(f"{name} ({spec}) is on {spec.device}" for name, spec in operands)
    return RuntimeError(
        f"{operator} needs its tensors on the same device, but {listed}. "
        f"Move the others with .to('{home}')"
    )
