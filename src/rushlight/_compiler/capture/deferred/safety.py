"""Whether a call is sure to raise no error on its values, which it must be to wait in the queue.

Nearly every index comes from data, or from a primitive such as `argmax` whose range is known. So
it can be checked at the user's line, without running the queue.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred.segment import Segment
from rushlight._core import dtypes, hardware
from rushlight._core.devices import CPU
from rushlight._core.primitive import Plan, Primitive
from rushlight._core.spec import Spec
from rushlight._core.tensor import Tensor, storage_of
from rushlight._primitives import indexing, pooling, reductions, scatters, sorting
from rushlight._primitives.families import Pointwise
from rushlight.autograd._tape import PrimitiveNode


def _size_of_dim(plan: Plan) -> int:
    size: int = plan.operands[0].shape[plan.params[plan.primitive.param_names.index("dim")]]
    return size


# The primitives that give positions, and how many there are to choose from.
POSITIONS: dict[Primitive, Callable[[Plan], int]] = {
    **dict.fromkeys(
        (reductions.argmax, reductions.argmin), lambda x: x.operands[0].numel // x.spec.numel
    ),
    **dict.fromkeys(
        (sorting.argsort, sorting.argtopk, sorting.argmode, sorting.argcumextreme), _size_of_dim
    ),
    pooling.argmax_pool: lambda plan: math.prod(plan.operands[0].shape[-len(plan.params[0]) :]),
}
# Where the indices are among the operands.
_INDICES: dict[Primitive, slice] = {
    indexing.index: slice(1, None),
    indexing.index_put: slice(2, None),
    **dict.fromkeys((indexing.gather, indexing.scatter, scatters.scatter_extreme), slice(1, 2)),
}


def may_fail(plan: Plan) -> bool:
    """Whether some values make it raise. Of pointwise calls, only divisions of integers do."""
    is_floating = isinstance(plan.primitive, Pointwise) and plan.common._differentiable
    is_unchecked = plan.primitive.param_names == ["is_checked"] and not plan.params[0]
    return plan.primitive.can_fail and not (is_floating or is_unchecked)


def has_no_effect(plan: Plan) -> bool:
    """Whether a call with an empty result need not be made."""
    primitive, place = plan.primitive, _INDICES.get(plan.primitive)
    has_no_indices = place is not None and not any(x.numel for x in plan.operands[place])
    is_felt = primitive.is_random or primitive.communicates or primitive.is_advisory
    return not is_felt and (has_no_indices or not may_fail(plan))


def must_run_at_once(plan: Plan) -> bool:
    """Draws do, which keeps their order and the generators' state."""
    primitive = plan.primitive
    if primitive.is_random or primitive.is_advisory or primitive.communicates:
        return True
    for each in plan.operands:
        if type(each) is not Spec:
            if each not in (int, float, bool):
                return True
        # What comes from the host is made there first, so that no data set is sent to a GPU whole.
        elif plan.is_on_gpu and each.ndim and each.device is CPU:
            return True
    return not plan.spec.numel


def is_integral(plan: Plan) -> bool:
    """Whether it has only small tensors of integers, which may become indices."""
    for each in (plan.spec, *plan.operands):
        if type(each) is Spec and (
            each.dtype._differentiable or (each.hinted or each).numel > tuning.MAX_EAGER_INTEGERS
        ):
            return False
    return True


def is_small_comparison(plan: Plan) -> bool:
    """Such a mask is often read or checked at once, which would run the whole queue.

    One of scalars is left out. Adaptive solvers branch on those, and the short segments that their
    flushes leave are how the queue learns to pause, before it builds what cannot pay.
    """
    is_mask = isinstance(plan.primitive, Pointwise) and plan.spec.dtype is dtypes.bool_
    return is_mask and plan.is_plain and 1 < plan.spec.numel <= tuning.MAX_EARLY_MASK


def bounds_of(plan: Plan) -> list[tuple[int, int, bool]] | None:
    """For each operand that is indices: its position, their bound, and if they may be negative."""
    if (place := _INDICES.get(plan.primitive)) is None:
        return None
    wraps = bool(place.stop is None and plan.params[1])
    positions, shape = range(len(plan.operands))[place], plan.operands[0].shape[plan.params[0] :]
    return [(at, size, wraps) for at, size in zip(positions, shape, strict=False)]


def divides_safely(plan: Plan, operands: Sequence[Any]) -> bool:
    is_by_a_number = isinstance(plan.primitive, Pointwise) and type(operands[1]) is int
    return is_by_a_number and operands[1] % 2 ** (8 * plan.common.itemsize) != 0


def lie_within(indices: Tensor, size: int, wraps: bool, segment: Segment) -> bool:
    """Whether that is known without a flush."""
    low, high = _range_of(indices, segment)
    return high < size and low >= (-size if wraps else 0)


def is_sure_to_pass(plan: Plan, operands: Sequence[Any], segment: Segment) -> bool:
    if (bounds := bounds_of(plan)) is None:
        return divides_safely(plan, operands)
    for at, size, wraps in bounds:  # noqa: SIM110 - faster than `all`
        if not lie_within(operands[at], size, wraps, segment):
            return False
    return True


def saved_indices_pass(node: PrimitiveNode, segment: Segment) -> bool:
    """Whether a node's indices are still in range: NumPy or `data` may have changed them."""
    saved, plan = node.saved or {}, node.plan
    if (place := _INDICES.get(plan.primitive)) is None:
        return True
    operands: list[Any] = [
        saved[at][0] if at in saved else None for at in range(len(plan.operands))
    ]
    for each in operands[place]:
        if getattr(each, "_array_", None) is None:
            return True
    return is_sure_to_pass(plan, operands, segment)


def _range_of(index: Tensor, segment: Segment) -> tuple[float, float]:
    if not index._spec_.numel:
        return math.inf, -math.inf
    storage = storage_of(index)
    if segment.is_pending(index) and (serial := segment.serial_of(storage)) is not None:
        return 0, segment.positions.get(serial, math.inf) - 1
    # Memory that is shared may change at any time. Any other waits for the segment that reads it.
    key = None if storage.is_external else (segment.code_of(index), index._spec_)
    if key is None or key not in segment.ranges:
        values = hardware.on_host(index._array_)
        if not index._spec_.is_dense:  # as `scatter` is given them, they are mostly repeats
            values = values[tuple([slice(None if x else 1) for x in index._spec_.strides])]
        values = values.ravel("K")
        # Several times quicker than `min` and `max` on a few elements.
        segment.ranges[key] = values.item(values.argmin()), values.item(values.argmax())
    return segment.ranges[key]
