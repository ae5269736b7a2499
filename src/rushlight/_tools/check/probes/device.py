"""Both passes with the inputs on `cuda:0`, and then on `cuda:1` while `cuda:0` is current."""

from __future__ import annotations

import dataclasses

from rushlight._core import devices, placement
from rushlight._core.tensor import Tensor
from rushlight._tools.check.errors import describe_error, excuse
from rushlight._tools.check.findings import FAULT, OK, Location, Outcome, fault, note, unchecked
from rushlight._tools.check.harness import Harness
from rushlight._tools.check.locations import raised_at
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.runs import Run
from rushlight._tools.check.sandbox import Setting
from rushlight._tools.check.strays import origin_of, stray_operand
from rushlight._tools.check.trace import Trace

_MAKE_IT_THERE = "Put this tensor on the input's own device, with device=x.device or .to(x.device)."
_MOVE_IT = (
    "Move the stored tensor with .to(x.device) before it is used, or register it as a buffer."
)


def probe(harness: Harness) -> Outcome:
    homes = {each.spec.device for each in harness.inputs if each.is_movable}
    if len(homes) > 1:
        return unchecked("its inputs are on several devices")
    if not any(each.is_movable for each in harness.sandbox.captured):
        return note("it takes no tensors")
    setting = harness.native
    if (outcome := _on_both(harness, setting, None)).status != FAULT:
        return outcome
    if "CPU" in outcome.message:  # some integers belong there, such as the lengths of sequences
        staying = dataclasses.replace(setting, moves_integers=False)
        if _on_both(harness, staying, None).status == OK:
            return Outcome()
    return _on_both(harness, setting, Trace())


def _on_both(harness: Harness, setting: Setting, trace: Trace | None) -> Outcome:
    """Run on each GPU with one trace, since what the first run caches may trip the second."""
    for index in (0, 1):
        moved = dataclasses.replace(setting, device=placement.cuda(index))
        if (outcome := _Move(harness, moved, trace).outcome()).status != OK:
            break
    return outcome


class _Move:
    def __init__(self, harness: Harness, setting: Setting, trace: Trace | None) -> None:
        assert setting.device is not None
        self._harness, self._setting, self._trace = harness, setting, trace
        self._device, self._evidence = setting.device, Evidence("device", setting)

    def outcome(self) -> Outcome:
        harness, run = self._harness, None
        keeps_own_state = bool(self._device.index) and harness.subject.is_function
        try:
            run = harness.run(self._setting, trace=self._trace, keeps_own_state=keeps_own_state)
            for at, each in enumerate(run.outputs):
                is_a_number = (
                    not each.ndim and not each.requires_grad and each.device is devices.CPU
                )
                if each.device is not self._device and not is_a_number:
                    return self._misplaced(f"output {at}", each, run.end_of("forward"))
            if harness.backward_error is None:
                run.backward(harness.seeds(run))
        except Exception as error:
            return self._misplaced_gradient(run) or self._failed(error)
        return Outcome()

    def _misplaced_gradient(self, run: Run | None) -> Outcome | None:
        if run is None or "backward" not in run.rules:
            return None
        pairs = zip(self._harness.subject.args, run.rules["backward"].returned, strict=False)
        for at, (given, each) in enumerate(pairs):
            is_comparable = isinstance(each, Tensor) and isinstance(given, Tensor)
            if is_comparable and given.ndim and each.device is not given.device:
                return self._misplaced(f"the gradient of input {at}", each, run.end_of("backward"))
        return None

    def _misplaced(self, name: str, tensor: Tensor, end: Location) -> Outcome:
        message = f"with its inputs on {self._device}, {name} lands on {tensor.device}"
        return self._traced_back(tensor, message, end)

    def _failed(self, error: Exception) -> Outcome:
        start = f"with its inputs on {self._device} it"
        message = f"{start} raises {describe_error(error).partition('. ')[0]}"
        if (outcome := excuse(error, message)) is not None:
            return outcome
        loc = raised_at(error) or self._harness.subject.loc
        stray = stray_operand(error, lambda each: each.device is not self._device)
        if stray is not None and "device" in str(error):
            return self._traced_back(
                stray, f"{start} fails on a tensor that is on {stray.device}", loc
            )
        fix = "Make this line work on whatever device the inputs are on."
        if "numpy" in str(error).lower():
            fix = "Call .cpu() first, and move the result back to x.device."
        return fault(message, loc, fix, self._evidence)

    def _traced_back(self, tensor: Tensor, message: str, used_at: Location) -> Outcome:
        loc, is_stored = origin_of(self._trace or Trace(), tensor, "device", used_at)
        if is_stored and not self._harness.subject.is_first_call:
            return Outcome()  # an earlier call may have left it, on that call's device
        return fault(message, loc, _MOVE_IT if is_stored else _MAKE_IT_THERE, self._evidence)
