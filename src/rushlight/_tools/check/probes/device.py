"""Both passes with the inputs on `cuda:0`, and then on `cuda:1` while `cuda:0` is current."""

from __future__ import annotations

import dataclasses
import traceback
from typing import Any

from rushlight._core import devices, placement
from rushlight._core.tensor import Tensor
from rushlight._tools.check.findings import FAULT, OK, Location, Outcome, fault, note
from rushlight._tools.check.harness import Harness
from rushlight._tools.check.locations import describe_error, is_unsupported, is_user_file, raised_at
from rushlight._tools.check.runs import Run, tensors_in
from rushlight._tools.check.trace import Trace, TracedOp

_MAKE_IT_THERE = "Put this tensor on the input's own device, with device=x.device or .to(x.device)."


def probe(harness: Harness) -> Outcome:
    homes = {each.spec.device for each in harness.inputs if each.is_movable}
    if len(homes) > 1:
        return note("not checked, since its inputs are on several devices")
    if not any(each.is_movable for each in harness.sandbox.captured):
        return note("it takes no tensors")
    outcome = _on_both(harness, Trace(), is_traced=False)
    return outcome if outcome.status != FAULT else _on_both(harness, Trace(), is_traced=True)


def _on_both(harness: Harness, trace: Trace, is_traced: bool) -> Outcome:
    """Run on each GPU with one trace, since what the first run caches may trip the second."""
    for index in (0, 1):
        if (outcome := _on(harness, placement.cuda(index), trace, is_traced)).status != OK:
            break
    return outcome


def _on(harness: Harness, device: devices.device, trace: Trace, is_traced: bool) -> Outcome:
    setting, run = dataclasses.replace(harness.native, device=device), None
    keeps_own_state = bool(device.index) and harness.subject.is_function
    try:
        run = harness.run(
            setting, trace=trace if is_traced else None, keeps_own_state=keeps_own_state
        )
        for at, each in enumerate(run.outputs):
            is_a_number = not each.ndim and not each.requires_grad and each.device is devices.CPU
            if each.device is not device and not is_a_number:
                return _wrong_device(
                    harness, trace, device, f"output {at}", each, run.end_of("forward")
                )
        if harness.backward_error is None:
            run.backward(harness.seeds(run))
    except Exception as error:
        misplaced = _misplaced_gradient(harness, run, trace, device)
        return misplaced or _failed(harness, trace, device, error)
    return Outcome()


def _misplaced_gradient(
    harness: Harness, run: Run | None, trace: Trace, device: devices.device
) -> Outcome | None:
    if run is None or "backward" not in run.rules:
        return None
    pairs = zip(harness.subject.args, run.rules["backward"].returned, strict=False)
    for at, (given, each) in enumerate(pairs):
        is_comparable = isinstance(each, Tensor) and isinstance(given, Tensor)
        if is_comparable and given.ndim and each.device is not given.device:
            name = f"the gradient of input {at}"
            return _wrong_device(harness, trace, device, name, each, run.end_of("backward"))
    return None


def _wrong_device(
    harness: Harness, trace: Trace, device: devices.device, name: str, tensor: Tensor, end: Location
) -> Outcome:
    message = f"with its inputs on {device}, {name} lands on {tensor.device}"
    return _trace_back(harness, trace, tensor, message, end)


def _failed(harness: Harness, trace: Trace, device: devices.device, error: Exception) -> Outcome:
    message = f"with its inputs on {device} it raises {describe_error(error).partition('. ')[0]}"
    if is_unsupported(error):
        return note(message)
    loc = raised_at(error) or harness.subject.loc
    if (stray := _misplaced_operand(error, device)) is not None and "device" in str(error):
        message = f"with its inputs on {device} it fails on a tensor that is on {stray.device}"
        return _trace_back(harness, trace, stray, message, loc)
    if "numpy" in str(error).lower():
        return fault(message, loc, "Call .cpu() first, and move the result back to x.device.")
    return fault(message, loc, "Make this line work on whatever device the inputs are on.")


def _misplaced_operand(error: Exception, device: devices.device) -> Tensor | None:
    """An operand of the failed call that is elsewhere. Scalars and indices often may be."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_user_file(frame.f_code.co_filename):
            break
        values = [x for x in frame.f_locals.values() if isinstance(x, (Tensor, list, tuple))]
        strays = [each for each in tensors_in(values) if each.device is not device]
        if strays:
            return max(strays, key=_suspicion)
    return None


def _suspicion(tensor: Any) -> tuple[bool, bool, bool]:
    return tensor.is_cuda, tensor.ndim > 0, tensor.dtype._differentiable


def _trace_back(
    harness: Harness, trace: Trace, tensor: Tensor, message: str, used_at: Location
) -> Outcome:
    """Follows the tensor back to the line that first put it on its device."""
    op, loc = trace.origin(tensor), used_at
    while op is not None and op.name != "input":
        loc, op = op.loc, _source(op)
    if op is None:
        return fault(message, loc, _MAKE_IT_THERE)
    if not harness.subject.is_first_call:  # an earlier call may have left it, on that call's device
        return Outcome()
    fix = "Move the stored tensor with .to(x.device) before it is used, or register it as a buffer."
    return fault(message, loc, fix)


def _source(op: TracedOp) -> TracedOp | None:
    result = op.result
    beside = [each for each in op.parents if each.result.device is result.device]
    # A CPU scalar is welcome anywhere, so it is no reason for a larger tensor to be on the CPU.
    if result.ndim and not (result.is_cuda or op.is_view):
        beside = [each for each in beside if each.result.ndim]
    if op.is_write:
        beside = beside[:1]
    return max(beside, key=lambda each: _suspicion(each.result), default=None)
