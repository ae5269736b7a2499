"""The forward under autocast, and the backward outside it, as a training loop runs them.

`custom_fwd` names one type of device, so it is a fault only if it fails on both.
"""

from __future__ import annotations

import dataclasses

from rushlight._core import dtypes, placement
from rushlight._tools.check.errors import describe_error, excuse
from rushlight._tools.check.findings import FAULT, OK, Outcome, fault, note, unchecked
from rushlight._tools.check.harness import Harness
from rushlight._tools.check.locations import raised_at
from rushlight._tools.check.probes.gradient import no_backward_note
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.sandbox import Setting
from rushlight.amp.autocast_mode import autocast

_SINGLE = Setting(dtype=dtypes.float32)
_FIX = (
    "Decorate forward with @torch.amp.custom_fwd and backward with @torch.amp.custom_bwd, or cast "
    "what was saved to the gradient's dtype."
)


def probe(harness: Harness) -> Outcome:
    if (reason := no_backward_note(harness)) is not None:
        return reason
    try:
        harness.whole_run(_SINGLE)
    except Exception as error:
        return note(f"it does not run in float32: {describe_error(error)}")
    on_cpu = _under(harness, _SINGLE, "cuda" if harness.sandbox.is_on_gpu else "cpu")
    if on_cpu.status != FAULT or harness.sandbox.is_on_gpu:
        return on_cpu
    if "device" in harness.outcomes and harness.outcomes["device"].status != OK:
        is_marked = "custom_fwd" in harness.subject.loc.source
        return unchecked("its autocast is a GPU's, where it does not run") if is_marked else on_cpu
    on_gpu = _under(harness, dataclasses.replace(_SINGLE, device=placement.cuda(0)), "cuda")
    return on_gpu if on_gpu.status == OK else on_cpu


def _under(harness: Harness, setting: Setting, device_type: str) -> Outcome:
    try:
        with autocast(device_type, dtypes.bfloat16):
            run = harness.run(setting)
    except Exception as error:
        message = f"under autocast its forward raises {describe_error(error)}"
        return excuse(error, message) or note(message)
    try:
        run.backward(harness.seeds(run))
    except Exception as error:
        message = f"after a forward under autocast, backward raises {describe_error(error)}"
        loc = raised_at(error) or run.end_of("backward")
        return excuse(error, message) or fault(message, loc, _FIX, Evidence("autocast", _SINGLE))
    return Outcome()
