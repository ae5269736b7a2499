"""What every write checks, whatever the primitive and whatever the kind of tensor."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes, geometry, hardware, holders, placement, relocation
from rushlight._core.gpus import placed
from rushlight._core.primitive import PRIMITIVES, Operand, Plan, Rule
from rushlight._core.spec import Spec
from rushlight._core.state import not_replayable, state
from rushlight._core.tensor import Tensor, counter_of, rebind, storage_of


def require_tensor(target: object) -> None:
    if not isinstance(target, Tensor):
        raise TypeError(f"out must be a tensor, not {type(target).__name__}")


def checked_writer(plan: Plan, operands: Sequence[Any], target: Tensor) -> Rule:
    """The kernel that writes into `target`, once shape, dtype, device and overlap allow it."""
    in_place = bool(operands) and target is operands[0]
    writer = plan.in_place if in_place else plan.writers.get(target._spec_)
    if writer is None:
        spec = target._spec_
        if not in_place and not spec.numel and spec.shape != plan.spec.shape:
            spec = spec.fresh(plan.spec.shape)
            resize_empty(target, spec)
        _check_target(plan, target)
        if plan.is_on_gpu:
            writer = hardware.backend.writer(plan)
        else:
            writer = plan.primitive.writer(plan, spec, in_place)
        if in_place:
            plan.in_place = writer
        else:
            plan.writers[spec] = writer
    storage = target._storage_
    if storage is not None:
        if relocation.moving and relocation.moving == id(storage):
            with relocation.no_moves():
                pass
        if target._array_ is None:
            if target._kind_ is relocation.OUTSIDE:
                raise relocation.OUTSIDE.error()
        elif not target._array_.flags.writeable:
            raise RuntimeError(f"{plan.primitive} cannot write into read-only memory; clone it")
        for operand in operands:
            if operand is not target and getattr(operand, "_storage_", None) is storage:
                _check_overlap(plan, operand, target)
    return writer


def has_memory_to_keep(out: Tensor) -> bool:
    """Whether an empty `out=` must grow where it is, since other tensors may show that memory."""
    if out._storage_ is None or not relocation.can_grow(out):
        return False
    return bool(out._storage_.nbytes) or not holders.are_all([out])


def resize_empty(out: Tensor, spec: Spec) -> None:
    """Give an empty `out=` the spec of the result."""
    if not has_memory_to_keep(out):
        is_real = out._array_ is not None
        rebind(out, placed(hardware.allocate(spec), spec) if is_real else out._kind_.new(spec))
        return
    not_replayable("resizes an out= tensor that has a storage already")
    relocation.make_room(out, spec)
    if (parent := out._view_) is not None:
        out._view_ = view = copy.copy(parent)
        view.plan = PRIMITIVES["as_strided"].plan((out._spec_, spec.shape, spec.strides, 0))
        view.parent = parent
    out._spec_ = spec
    if out._array_ is not None:
        out._array_ = storage_of(out).window(spec, out._offset_)


def is_copy(plan: Plan, operands: Sequence[Operand], target: Tensor) -> bool:
    return plan.primitive.name == "copy" and target is operands[0]


def as_copy(plan: Plan, operands: Sequence[Any], target: Tensor) -> Tensor:
    """Make a write as a computation and then a copy, so that a level need handle only copies."""
    from rushlight._core.dispatch import call  # which imports this module

    _check_target(plan, target)
    counter = counter_of(target)
    if state.grad_enabled:  # some tape may save an operand that the copy would destroy
        operands = [x.clone() if getattr(x, "_counter_", None) is counter else x for x in operands]
    value = call(plan.primitive, *operands, *plan.params)
    return call(PRIMITIVES["copy"], target, value, into=target)


def _check_target(plan: Plan, target: Tensor) -> None:
    result, spec = plan.spec, target._spec_
    if result.shape != spec.shape:
        raise RuntimeError(
            f"{plan.primitive} gives shape {result.shape}, "
            f"which cannot be written into a tensor of shape {spec.shape}"
        )
    if result.device is not spec.device:
        named = [("its result", result), ("the tensor written", spec)]
        raise placement.device_error(plan.primitive.name, named, result.device)
    if not dtypes.can_cast(result.dtype, spec.dtype):
        raise RuntimeError(
            f"{plan.primitive} gives {result.dtype}, which can't be cast to the {spec.dtype} "
            "of the tensor it is written into"
        )
    # Filling writes one value everywhere, so there the order of the writes cannot matter.
    is_fill = plan.primitive.name == "copy" and not getattr(plan.operands[1], "ndim", 0)
    if spec.repeats_elements and not is_fill:
        raise RuntimeError(
            f"{plan.primitive} cannot write into an expanded tensor, where several elements "
            "share one memory location; clone() it first"
        )


def _check_overlap(plan: Plan, operand: Tensor, target: Tensor) -> None:
    """Refuse an operand that the write itself would change part of the way through."""
    read, written = operand._spec_, target._spec_
    if not (read.is_dense and written.is_dense and read.numel > 1 and written.numel):
        return
    shift = operand._offset_ - target._offset_
    is_same = (
        not shift
        and read.shape == written.shape
        and geometry.same_layout(read.shape, read.strides, written.strides)
    )
    if not is_same and -read.span < shift < written.span and (shift or read.shape == written.shape):
        raise RuntimeError(
            f"{plan.primitive} reads some of the memory that it writes, in another arrangement; "
            "clone() the operand first"
        )
