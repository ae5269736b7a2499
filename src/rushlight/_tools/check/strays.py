"""Follows a tensor that has the wrong device or dtype back to the line that gave it that."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from rushlight._core.tensor import Tensor
from rushlight._tools.check.findings import Location
from rushlight._tools.check.locations import is_user_file
from rushlight._tools.check.runs import tensors_in
from rushlight._tools.check.trace import Trace, TracedOp


class Origin(NamedTuple):
    loc: Location
    is_stored: bool  # whether it was there before the call. Then `loc` is its first use.


def stray_operand(error: Exception, is_stray: Callable[[Tensor], bool]) -> Tensor | None:
    """An operand of the call that failed. Scalars and indices often may differ."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_user_file(frame.f_code.co_filename):
            break
        values = [x for x in frame.f_locals.values() if isinstance(x, (Tensor, list, tuple))]
        if strays := list(filter(is_stray, tensors_in(values))):
            return max(strays, key=_suspicion)
    return None


def origin_of(trace: Trace, tensor: Tensor, attribute: str, used_at: Location) -> Origin:
    op, loc = trace.origin(tensor), used_at
    while op is not None and op.name != "input":
        loc, op = op.loc, _source(op, attribute)
    return Origin(loc, op is not None)


def _suspicion(tensor: Any) -> tuple[bool, bool, bool]:
    return tensor.is_cuda, tensor.ndim > 0, tensor.dtype._differentiable


def _source(op: TracedOp, attribute: str) -> TracedOp | None:
    result = op.result
    alike = [x for x in op.parents if getattr(x.result, attribute) is getattr(result, attribute)]
    # A CPU scalar is welcome anywhere, so it is no reason for a larger tensor to be as it is.
    if result.ndim and not (result.is_cuda or op.is_view):
        alike = [each for each in alike if each.result.ndim]
    if op.is_write:
        alike = alike[:1]
    return max(alike, key=lambda each: _suspicion(each.result), default=None)
