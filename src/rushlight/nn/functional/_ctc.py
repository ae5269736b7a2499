"""Connectionist temporal classification: the likelihood of labels under every alignment."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from rushlight._core import dtypes
from rushlight._core.faking import beside
from rushlight._ops.interop import tensor
from rushlight._ops.manipulation import cat, stack
from rushlight._ops.pointwise import where
from rushlight._primitives.copies import check, widened
from rushlight._tensor import Tensor
from rushlight.autograd._loops import Recurrence, can_loop, scan
from rushlight.nn.functional._sequences import positions
from rushlight.nn.functional._support import reduced

__all__ = ["ctc_loss"]

Lengths = Tensor | Sequence[int]

# Stands for log(0), at which derivatives would be NaN. Its share of any sum is exactly 0.
_NEVER = -1e30
_MIN_LOOPED = 16  # frames, from which the work of one is built as code


def _lengths(name: str, lengths: Lengths, log_probs: Tensor) -> Tensor:
    if not isinstance(lengths, Tensor):
        with beside(log_probs):
            values = [operator.index(each) for each in lengths]
            lengths = tensor(values, dtype=dtypes.int64, device=log_probs.device)
    if lengths.dtype._kind != "i" or lengths.numel() != log_probs.shape[1]:
        raise RuntimeError(f"{name} needs {log_probs.shape[1]} integers, not {lengths._spec_}")
    check(lengths >= 0, RuntimeError, f"{name} must not be negative")
    return lengths.to(log_probs.device, dtypes.int64).flatten()


def _label_rows(targets: Tensor, lengths: Tensor, longest: int, blank: int) -> Tensor:
    """The first `longest` labels of each sample, padded with blanks."""
    if targets.ndim == 2 and len(targets) == len(lengths):
        message = f"a target length is more than the {targets.shape[1]} columns of the targets"
        check(lengths <= targets.shape[1], RuntimeError, message)
        rows = targets[:, :longest]
    elif targets.ndim == 1:
        message = f"the target lengths must sum to the {len(targets)} joined targets"
        check(lengths.sum() == len(targets), RuntimeError, message)
        starts = lengths.cumsum(0) - lengths
        places = starts.unsqueeze(1) + positions(targets, min(longest, len(targets)))
        rows = targets.take(places.clamp_max(len(targets) - 1))
    else:
        raise RuntimeError(
            f"targets must be one vector, or a row for each of {len(lengths)} samples, "
            f"not of shape {tuple(targets.shape)}"
        )
    return where(positions(rows, rows.shape[1]) < lengths.unsqueeze(1), rows, blank)


def _log_likelihoods(log_probs: Tensor, labels: Tensor, frames: Tensor, blank: int) -> Tensor:
    """For each sample and state, the log-probability of all alignments that end there.

    The states are the labels, with a blank before, between and after them.
    """
    time, samples, _ = log_probs.shape
    blanks = labels.new_full((samples, 1), blank)
    states = cat([stack([blanks.expand(labels.shape), labels], 2).flatten(1), blanks], 1)
    count = states.shape[1]
    # Only between different labels may the blank be left out.
    may_skip = states != cat([blanks, blanks, states], 1)[:, :count]
    emitted = log_probs.gather(2, states.expand(time, samples, count)).clamp_min(_NEVER)
    is_live = positions(frames, time).view(time, 1, 1) < frames.unsqueeze(1)
    emitted = where(is_live, emitted, 0)  # padding may hold anything
    totals = where(positions(states, count) == 0, 0, log_probs.new_full((samples, 1), _NEVER))
    operands = totals, emitted, is_live.to(totals.dtype), may_skip.to(totals.dtype)
    if time >= _MIN_LOOPED and can_loop(*operands):
        loop = Recurrence(_advanced, (), frozenset(), 1, (False, True, True, False), False)
        return scan.as_views(*operands, loop)[0][-1]
    for emission, live in zip(emitted.unbind(), operands[2].unbind(), strict=True):
        (totals,) = _advanced(totals, emission, live, operands[3])
    return totals


def _advanced(totals: Tensor, emission: Tensor, is_live: Tensor, may_skip: Tensor) -> list[Tensor]:
    """The totals one frame later. The masks are numbers, as a loop's operands are."""
    earlier = cat([totals.new_full((*totals.shape[:-1], 2), _NEVER), totals], -1)
    skipped = where(may_skip != 0, earlier[..., :-2], _NEVER)
    ways = stack([totals, earlier[..., 1:-1], skipped])
    return [where(is_live != 0, _log_total(ways) + emission, totals)]


def _log_total(ways: Tensor) -> Tensor:
    peak = ways.detach().amax(0)  # any constant would do, so it needs no derivative
    return (ways - peak).exp().sum(0).log() + peak


def _infinity(scores: Tensor, frames: Tensor, is_chosen: Tensor) -> Tensor:
    """Infinity for the chosen samples, whose slope in each of their frames is NaN, and else 0."""
    is_used = (positions(frames, len(scores)).unsqueeze(1) < frames) & is_chosen
    zeros = where(is_used, scores.clamp_min(_NEVER).sum(2), 0).sum(0) * 0
    return where(is_chosen, math.inf, zeros.new_zeros(())) * (1 + zeros)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability that frames of shape `(T, N, C)` or `(T, C)` spell the targets.

    Repeats merge and blanks then vanish. `targets` has a padded row for each sample, or all joined.
    The mean first divides by the target lengths. A target that cannot be spelled has an infinite
    loss and a gradient of NaN, or 0 for both with `zero_infinity`.
    """
    if log_probs.ndim not in (2, 3) or not log_probs.numel():
        raise RuntimeError(f"log_probs needs shape (T, N, C) or (T, C), not {log_probs._spec_}")
    if not log_probs.is_floating_point():
        raise NotImplementedError(f"log_probs must be floating, not {log_probs.dtype}")
    scores = widened(log_probs if log_probs.ndim == 3 else log_probs.unsqueeze(1))
    time, _, classes = scores.shape
    if not 0 <= blank < classes:
        raise RuntimeError(f"blank must be a class from 0 to {classes - 1}, not {blank}")
    frames = _lengths("input_lengths", input_lengths, scores)
    lengths = _lengths("target_lengths", target_lengths, scores)
    check(frames <= time, RuntimeError, f"an input length is more than the {time} frames")
    longest = time if isinstance(target_lengths, Tensor) else min(time, max(target_lengths))
    labels = _label_rows(targets.to(scores.device, dtypes.int64), lengths, longest, blank)
    message = f"a target is out of bounds: expected 0 to {classes - 1}"
    check((labels >= 0) & (labels < classes), RuntimeError, message)

    totals = _log_likelihoods(scores, labels, frames, blank)
    to_go = 2 * lengths.unsqueeze(1) - positions(totals, totals.shape[1])
    losses = -_log_total(where((to_go == 0) | (to_go == 1), totals, _NEVER).t())
    is_impossible = losses > -_NEVER / 2
    losses = where(is_impossible, 0, losses)
    if not zero_infinity:
        losses = losses + _infinity(scores, frames, is_impossible)
    if reduction == "mean":
        losses = losses / lengths.clamp_min(1)
    return reduced(losses.view(log_probs.shape[1:-1]), reduction).to(log_probs.dtype)
