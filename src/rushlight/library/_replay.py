"""The primitive that stands for a user's operator in a compiled step.

Its kernel runs the user's, between two stretches of built code. It may have effects, so like a
transfer between ranks it runs exactly once, in order. Its result is a vector of bytes, which holds
the operator's results and then the new values of the arguments that it writes.

If sizes depend on values it is called twice: to run the user's kernel and give those sizes, which
the step reads as it does the count of `nonzero`, and then to collect the results.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rushlight._backends.arrays import generator
from rushlight._core import dtypes, hardware, marks, pytree
from rushlight._core.devices import CPU, device
from rushlight._core.dispatch import call
from rushlight._core.gpus import placed
from rushlight._core.interpreters import BeneathAutograd, interpret
from rushlight._core.kinds import ZERO, Indirect, kind_of, values_of
from rushlight._core.primitive import Kernel, Params, Plan, Primitive
from rushlight._core.spec import Spec, make_spec
from rushlight._core.state import clean_state, not_replayable, state
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Array, Storage, Tensor, storage_of
from rushlight._ops.interop import as_size
from rushlight._primitives import copies
from rushlight._subclasses.fake import DynamicOutputShapeException
from rushlight.amp import autocast_mode
from rushlight.library import _kernels as kernels
from rushlight.library._definition import Definition
from rushlight.library._schema import tensors_in

__calls__ = marks.Calls.INTERNAL


Dim = tuple[int, int]  # the position of a result, and one of its dimensions


@dataclass(eq=False, frozen=True)
class _Site:
    """One recorded call: what it has besides its numbers and specs, which may be symbolic."""

    definition: Definition
    inputs: pytree.TreeSpec
    outputs: pytree.TreeSpec
    autocast: Callable[[], AbstractContextManager[None]]
    defaults: tuple[device, int]
    measures: tuple[Dim, ...] = ()  # the sizes that it gives, in place of the results
    collects: bool = False  # whether the results are those that the last call measured

    def __repr__(self) -> str:
        return self.definition.schema.full_name


class _Measured(threading.local):
    outcome: list[Any]


_measured = _Measured()


def _starts(specs: Sequence[Spec]) -> list[int]:
    """Where each lies in the vector. The widest dtypes come first, so that all are aligned."""
    order = sorted(range(len(specs)), key=lambda at: -specs[at].dtype.itemsize)
    starts = itertools.accumulate((specs[at].span for at in order), initial=0)
    return [start for _, start in sorted(zip(order, starts, strict=False))]


def _copied(array: Array, spec: Spec) -> Tensor:
    """The user's kernel may keep its arguments, so it never sees the step's own memory."""
    own = hardware.allocate(spec := spec.like())
    hardware.assign(own, array)
    return placed(own, spec)


class _CustomCall(Primitive):
    """`arguments` has `...` for each tensor. `specs` are those of the parts of the vector."""

    def prepare(self, plan: Plan) -> None:
        *_, specs, home = plan.params
        plan.spec = make_spec((sum(each.span for each in specs) + 1,), dtypes.uint8, home)

    def specialise(self, plan: Plan) -> Kernel:
        return lambda *arrays: _kernel(plan, arrays)

    def receipt(self, outcome: Array | Exception) -> Callable[[], Array]:
        """A failed replay takes back its draws, and the user's kernel may have made some."""
        if isinstance(outcome, Exception):  # its outer frames show memory that is soon freed
            entry = outcome.__traceback__
            while entry is not None and entry.tb_frame.f_code is not _kernel.__code__:
                entry = entry.tb_next
            outcome.__traceback__ = entry and entry.tb_next
        repeat, streams = super().receipt(outcome), generator.snapshot_defaults()

        def repeat_with_draws() -> Array:
            generator.restore_defaults(streams)
            return repeat()

        return repeat_with_draws


custom_call = _CustomCall(
    "custom_call",
    "*tensors; site, arguments, specs, home",
    [None],
    can_fail=True,
    communicates=True,
    elsewhere={"tensors": lambda spec, params: True},
)


@marks.traced_as(marks.Tracing.KERNEL)
def _kernel(plan: Plan, arrays: Sequence[Array]) -> Array:
    site, arguments, specs, _ = plan.params
    is_recording = state.stack.recorder is not None
    with clean_state(), site.autocast():
        state.default_device, state.cuda_index = site.defaults
        if site.collects:
            outcome = vars(_measured).pop("outcome")
        else:
            given = list(map(_copied, arrays, plan.operands))
            outcome = _outcome(site, arguments, given, arrays if is_recording else ())
        leaves, structure = pytree.tree_flatten(outcome)
        if site.measures:
            _measured.outcome = outcome
            sizes = [_size(leaves, *each) for each in site.measures]
            parts = [np.array(sizes, np.int64)]
        elif structure == site.outputs and all(map(_is_like, leaves, specs)):
            parts = [values_of(each, "a compiled step") for each in leaves]
        else:
            results, written = pytree.tree_unflatten(specs, site.outputs)
            if not all(map(_is_like, outcome[1], written)):
                raise RuntimeError(f"{site} resized an argument, which a replay cannot follow")
            raise kernels.broken_promise(site.definition, outcome[0], results)
    vector = Storage(packed := np.zeros(plan.spec.shape, np.uint8))
    for part, spec, start in zip(parts, specs, _starts(specs), strict=True):
        vector.window(spec, start)[...] = part
    return packed


def _outcome(
    site: _Site, arguments: Params, given: list[Tensor], originals: Sequence[Array]
) -> list[Any]:
    """The results, and the arguments that were written. The others must still equal `originals`."""
    definition, tensors = site.definition, iter(given)
    values = pytree.tree_unflatten(
        [next(tensors) if x is ... else x for x in arguments], site.inputs
    )
    results, written = kernels.computed(definition, values), definition.schema.written(values)
    kernels.require_no_alias(definition, values, results)
    for tensor, array in zip(given, originals, strict=False):
        is_kept = values_of(tensor, "a kernel").tobytes() == array.tobytes()
        if not is_kept and not any(tensor is each for each in written):
            raise RuntimeError(f"{site} wrote to an argument that is not in its mutates_args")
    return [results, written]


def _size(leaves: list[Any], at: int, dim: int) -> int:
    """Any size will do for a result that lacks the dimension, since collecting it will fail."""
    shape = getattr(leaves[at], "shape", ()) if at < len(leaves) else ()
    return shape[dim] if dim < len(shape) else 0


def _is_like(value: object, spec: Spec) -> bool:
    return isinstance(value, Tensor) and value._spec_.is_alike(spec)


def _obstacle(definition: Definition, values: list[Any]) -> str | None:
    """Why the call cannot be replayed, whatever the fake kernel says."""
    tensors, schema = tensors_in(values), definition.schema
    if kernels.fake_kernel(definition) is None:
        return "which has no fake kernel; add one with register_fake"
    if any(each.alias_info and not each.is_write for each in schema.returns):
        return "which returns a view"
    if not all(
        kind in (None, ZERO) or isinstance(kind, Indirect) for kind in map(kind_of, tensors)
    ):
        return "on a tensor without memory of its own"
    storages = list(map(storage_of, tensors))
    if any(storages.count(storage_of(each)) > 1 for each in schema.written(values)):
        return "which writes to memory that two of its arguments share"
    return None


def _promise(definition: Definition, values: list[Any]) -> tuple[list[Any], list[list[Dim]]] | str:
    """The fake results and their dynamic sizes, or else why the call cannot be replayed."""
    if obstacle := _obstacle(definition, values):
        return obstacle
    try:
        results, others = kernels.promised(definition, values)
    except DynamicOutputShapeException:
        return "whose fake kernel needs values; give it sizes from new_dynamic_size"
    tensors, groups = tensors_in(results), dict[tuple[int, int], list[Dim]]()
    if len(tensors) != len(pytree.tree_leaves(results)):
        return "which returns something other than tensors"
    if len({each.device for each in (*tensors, *definition.schema.written(values))}) > 1:
        return "whose results are on several devices"
    for at, (first, second) in enumerate(zip(tensors, tensors_in(others), strict=True)):
        for dim, (size, other) in enumerate(zip(first.shape, second.shape, strict=True)):
            if hint(size) != hint(other):
                groups.setdefault((hint(size), hint(other)), []).append((at, dim))
    return results, list(groups.values())


def recorded(definition: Definition, values: list[Any]) -> list[Any]:
    """The results of a call in a step that is being recorded, or repeated after a failed replay."""
    promise = _promise(definition, values)
    if isinstance(promise, str):
        not_replayable(f"calls {definition.schema.full_name}, {promise}")
        return kernels.computed(definition, values)
    (fakes, dynamic), (leaves, inputs) = promise, pytree.tree_flatten(values)
    tensors, written = tensors_in(values), definition.schema.written(values)
    models, outputs = pytree.tree_flatten([fakes, written])
    specs = [each._spec_.like() for each in models]
    home = next((each._spec_.device for each in (*models, *tensors)), CPU)
    arguments = tuple(... if isinstance(each, Tensor) else each for each in leaves)
    defaults = state.default_device, state.cuda_index
    site = _Site(definition, inputs, outputs, autocast_mode.as_now(), defaults)

    def parts(site: _Site, operands: list[Tensor], specs: list[Spec]) -> list[Tensor]:
        vector = interpret(custom_call, operands, (site, arguments, tuple(specs), home), None)
        return [_part(vector, *each) for each in zip(specs, _starts(specs), strict=True)]

    with BeneathAutograd():
        if dynamic:
            measuring = replace(site, measures=tuple(dims[0] for dims in dynamic))
            (sizes,) = parts(measuring, tensors, [make_spec((len(dynamic),), dtypes.int64, home)])
            for count, dims in zip(sizes.unbind(), dynamic, strict=True):
                size = as_size(count, "new_dynamic_size")
                for at, dim in dims:
                    shape = specs[at].shape
                    specs[at] = specs[at].fresh((*shape[:dim], size, *shape[dim + 1 :]))
            site, tensors = replace(site, collects=True), []
        results, news = pytree.tree_unflatten(parts(site, tensors, specs), outputs)
        for target, new in zip(written, news, strict=True):
            call(copies.copy, target, new, into=target)
    return list(results)


def _part(vector: Tensor, spec: Spec, start: int) -> Tensor:
    if not spec.numel:
        return call(copies.full, 0, spec)
    flat = vector[start : start + spec.span].view(spec.dtype)
    return call(copies.convert, flat.as_strided(spec.shape, spec.strides), spec)
