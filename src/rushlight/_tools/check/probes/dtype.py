"""Both passes in float64, with what a caller would cast, and with the default dtype unchanged."""

from __future__ import annotations

from rushlight._core import dtypes
from rushlight._tools.check.errors import describe_error, excuse
from rushlight._tools.check.findings import Outcome, fault, note
from rushlight._tools.check.harness import Harness
from rushlight._tools.check.locations import raised_at
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.sandbox import Setting
from rushlight._tools.check.strays import origin_of, stray_operand
from rushlight._tools.check.trace import Trace

_SETTING = Setting(dtype=dtypes.float64)


def _is_narrow(dtype: dtypes.dtype) -> bool:
    return dtype._differentiable and dtype.to_real() is not dtypes.float64


def probe(harness: Harness) -> Outcome:
    if not any(x.is_movable and x.spec.dtype._differentiable for x in harness.sandbox.captured):
        return note("it takes no floating-point tensors")
    try:
        run = harness.whole_run(_SETTING)
    except Exception:
        return _failure(harness)
    narrow = (y.dtype for y in run.outputs if y.requires_grad and _is_narrow(y.dtype))
    return note(f"it gives {dtype} for float64") if (dtype := next(narrow, None)) else Outcome()


def _failure(harness: Harness) -> Outcome:
    try:
        harness.whole_run(_SETTING, trace=(trace := Trace()))
    except Exception as error:
        message = f"in float64 it raises {describe_error(error)}"
        if (outcome := excuse(error, message)) is not None:
            return outcome
        loc, fix = (
            raised_at(error) or harness.subject.loc,
            "Make this line follow the input's dtype.",
        )
        if (stray := stray_operand(error, lambda each: _is_narrow(each.dtype))) is not None:
            loc, is_stored = origin_of(trace, stray, "dtype", loc)
            if is_stored and not harness.subject.is_first_call:
                return note("it uses a tensor that an earlier call may have left, in its dtype")
            fix = "Give this tensor the input's dtype, with dtype=x.dtype or .to(x.dtype)."
        return fault(message, loc, fix, Evidence("passes", _SETTING))
    return Outcome()
