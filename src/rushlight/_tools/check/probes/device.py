"""Both passes with the inputs on `cuda:0`, and then on `cuda:1` while `cuda:0` is current."""

from __future__ import annotations

import dataclasses
import traceback
from typing import Any

from rushlight._core import devices, placement
from rushlight._core.tensor import Tensor
from rushlight._tools.check.bench import Bench
from rushlight._tools.check.findings import FAULT, OK, Outcome, Place, fault, note
from rushlight._tools.check.places import described, is_refusal, is_users, raised_at
from rushlight._tools.check.runs import Run, tensors_in
from rushlight._tools.check.trace import Step, Trace

_MAKE_IT_THERE = "Put this tensor on the input's own device, with device=x.device or .to(x.device)."


def probe(bench: Bench) -> Outcome:
    homes = {each.spec.device for each in bench.inputs if each.travels}
    if len(homes) > 1:
        return note("not checked, since its inputs are on several devices")
    if not any(each.travels for each in bench.sandbox.held):
        return note("it takes no tensors")
    outcome = _on_both(bench, Trace(), is_traced=False)
    return outcome if outcome.status != FAULT else _on_both(bench, Trace(), is_traced=True)


def _on_both(bench: Bench, trace: Trace, is_traced: bool) -> Outcome:
    """With one trace, since what the first run caches may trip the second."""
    for index in (0, 1):
        if (outcome := _on(bench, placement.cuda(index), trace, is_traced)).status != OK:
            break
    return outcome


def _on(bench: Bench, device: devices.device, trace: Trace, is_traced: bool) -> Outcome:
    setting, run = dataclasses.replace(bench.native, device=device), None
    keeps_own_state = bool(device.index) and bench.subject.is_function
    try:
        run = bench.run(
            setting, trace=trace if is_traced else None, keeps_own_state=keeps_own_state
        )
        for at, each in enumerate(run.outputs):
            is_a_number = not each.ndim and not each.requires_grad and each.device is devices.CPU
            if each.device is not device and not is_a_number:
                return _landed(bench, trace, device, f"output {at}", each, run.end_of("forward"))
        if bench.backward_error is None:
            run.pull(bench.seeds(run))
    except Exception as error:
        return _misplaced_gradient(bench, run, trace, device) or _failed(
            bench, trace, device, error
        )
    return Outcome()


def _misplaced_gradient(
    bench: Bench, run: Run | None, trace: Trace, device: devices.device
) -> Outcome | None:
    if run is None or "backward" not in run.rules:
        return None
    pairs = zip(bench.subject.args, run.rules["backward"].returned, strict=False)
    for at, (given, each) in enumerate(pairs):
        is_comparable = isinstance(each, Tensor) and isinstance(given, Tensor)
        if is_comparable and given.ndim and each.device is not given.device:
            name = f"the gradient of input {at}"
            return _landed(bench, trace, device, name, each, run.end_of("backward"))
    return None


def _landed(
    bench: Bench, trace: Trace, device: devices.device, name: str, tensor: Tensor, end: Place
) -> Outcome:
    message = f"with its inputs on {device}, {name} lands on {tensor.device}"
    return _stray(bench, trace, tensor, message, end)


def _failed(bench: Bench, trace: Trace, device: devices.device, error: Exception) -> Outcome:
    message = f"with its inputs on {device} it raises {described(error).partition('. ')[0]}"
    if is_refusal(error):
        return note(message)
    place = raised_at(error) or bench.subject.place
    if (stray := _culprit(error, device)) is not None and "device" in str(error):
        message = f"with its inputs on {device} it fails on a tensor that is on {stray.device}"
        return _stray(bench, trace, stray, message, place)
    if "numpy" in str(error).lower():
        return fault(message, place, "Call .cpu() first, and move the result back to x.device.")
    return fault(message, place, "Make this line work on whatever device the inputs are on.")


def _culprit(error: Exception, device: devices.device) -> Tensor | None:
    """An operand of the failed call that is elsewhere. Scalars and indices often may be."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_users(frame.f_code.co_filename):
            break
        values = [x for x in frame.f_locals.values() if isinstance(x, (Tensor, list, tuple))]
        strays = [each for each in tensors_in(values) if each.device is not device]
        if strays:
            return max(strays, key=_suspicion)
    return None


def _suspicion(tensor: Any) -> tuple[bool, bool, bool]:
    return tensor.is_cuda, tensor.ndim > 0, tensor.dtype._differentiable


def _stray(bench: Bench, trace: Trace, tensor: Tensor, message: str, used_at: Place) -> Outcome:
    """Follows the tensor back to the line that first put it on its device."""
    step, place = trace.origin(tensor), used_at
    while step is not None and step.name != "input":
        place, step = step.place, _source(step)
    if step is None:
        return fault(message, place, _MAKE_IT_THERE)
    if not bench.subject.is_first_call:  # an earlier call may have left it, on that call's device
        return Outcome()
    fix = "Move the stored tensor with .to(x.device) before it is used, or register it as a buffer."
    return fault(message, place, fix)


def _source(step: Step) -> Step | None:
    result = step.result
    beside = [each for each in step.parents if each.result.device is result.device]
    # A CPU scalar is welcome anywhere, so it is no reason for a larger tensor to be on the CPU.
    if result.ndim and not (result.is_cuda or step.is_view):
        beside = [each for each in beside if each.result.ndim]
    if step.is_write:
        beside = beside[:1]
    return max(beside, key=lambda each: _suspicion(each.result), default=None)
