"""The backward on a batch of gradients, and whether it reads values that a batch would not have."""

from __future__ import annotations

import numpy as np

from rushlight._core import dtypes
from rushlight._core.batching import Batch
from rushlight._core.kinds import unwrap_closed
from rushlight._core.tensor import Tensor
from rushlight._tools.check.errors import describe_error, excuse
from rushlight._tools.check.findings import Outcome, fault, note
from rushlight._tools.check.harness import Harness, agree, array_of
from rushlight._tools.check.locations import definition_of, raised_at
from rushlight._tools.check.probes.gradient import no_backward_note
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.subjects import Subject

_SCALES = (1.0, -0.5)  # of the seed, for each sample
_FIX = "Stay in tensor operations, with where() in place of a branch or a mask."


def refusal(subject: Subject) -> Outcome | None:
    """Rushlight's transforms take any `Function`, but PyTorch's ask for more."""
    target = subject.target
    if not subject.is_function or definition_of(target.forward) is None:
        return None
    if not target._defines("setup_context"):
        return note("PyTorch's torch.func refuses it, since it defines no setup_context")
    if not (target.generate_vmap_rule or target._defines("vmap")):
        return note("PyTorch's vmap refuses it, since it has no vmap or generate_vmap_rule")
    return None


def probe(harness: Harness) -> Outcome:
    if (reason := no_backward_note(harness)) is not None:
        return reason
    evidence = Evidence("batched", harness.precise)
    try:
        found = _batched(harness)
    except Exception as error:
        message = f"backward cannot be batched: {describe_error(error).partition('. Use ')[0]}"
        if (excused := excuse(error, message)) is not None:
            return excused
        fix = _FIX
        if "cannot write" in str(error):
            message = (
                "backward cannot be batched: it writes a batch into a tensor made for one sample"
            )
            fix = "Use the out-of-place form, or make the target with grad.new_zeros()."
            is_blamed = harness.outcomes["gradient"].loc == raised_at(error)
            if is_blamed or harness.is_faulty("mutation"):
                return note(message)
        return fault(message, raised_at(error) or harness.traced.end_of("backward"), fix, evidence)
    # A saved tensor is a batch too for per-sample gradients, and a subclass if the input was.
    outcome = Outcome()
    for read in harness.trace.reads:
        if read.phase != "backward" or not read.origin.depends or read.is_wrapped:
            continue
        message = f"backward reads values, by {read.how}, so it cannot run on a batch of inputs"
        if not read.is_for_a_shape:
            return fault(
                f"{message} or on a subclass", read.loc, _FIX, Evidence("reads", harness.precise)
            )
        if read.origin.result.ndim or read.origin.result.dtype is dtypes.bool_:
            outcome = note(f"{message}; a batch of gradients works")
    for scale, gradients in zip(_SCALES, found, strict=True) if harness.is_repeatable else ():
        run = harness.run(harness.precise)
        expected = run.backward([(y, seed * scale) for y, seed in harness.seeds(run)])
        is_finite = all(x is None or np.isfinite(array_of(x)).all() for x in expected)
        if is_finite and not agree(gradients, expected, harness.precisions[0].tolerance):
            message = "backward gives other results for a batch than for each of its samples"
            return fault(message, harness.traced.end_of("backward"), _FIX, evidence)
    return outcome


def _batched(harness: Harness) -> list[list[Tensor | None]]:
    """The variables' gradients, for each sample."""
    run, seeds = harness.run(harness.precise), []
    for y, seed in harness.seeds(run):
        seeds.append((y, seed.new_tensor(_SCALES).view(-1, *[1] * seed.ndim) * seed))
    with Batch(len(_SCALES), randomness="same") as level:
        samples = run.grad([(y, level.wrap(unwrap_closed(x))) for y, x in seeds], run.leaves)
    batches = list(map(level.whole, samples))
    return [[None if x is None else x[at] for x in batches] for at in range(len(_SCALES))]
