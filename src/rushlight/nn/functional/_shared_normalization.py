"""Batch normalisation by the statistics of every rank's batch."""

from __future__ import annotations

import math

from rushlight._ops.manipulation import cat
from rushlight._primitives.copies import widened
from rushlight._primitives.pointwise_helpers import squared
from rushlight._tensor import Tensor
from rushlight.distributed._collectives import summed_over_ranks
from rushlight.distributed._groups import Group
from rushlight.nn.functional._normalization import across_batch, channels_normalized


def batch_norm_over_ranks(
    group: Group,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float | Tensor,
    eps: float,
) -> Tensor:
    """As `batch_norm` in training. The batches may differ in size, or be empty."""
    values, dims = widened(input), across_batch(input)
    own_count = values.new_full((1,), math.prod(input.shape[dim] for dim in dims))
    sums = summed_over_ranks(cat([values.sum(dims), own_count]), group, "SyncBatchNorm")
    count = sums[-1].detach()
    mean = sums[:-1] / count
    deviations = values - mean.view(-1, *[1] * (input.ndim - 2))
    variance = summed_over_ranks(squared(deviations).sum(dims), group, "SyncBatchNorm") / count
    operands = mean, variance, weight, bias, momentum, eps
    output = channels_normalized("batch_norm", input, None, *operands)[0]
    unbiased = variance.detach() * (count / (count - 1))
    for statistic, new in ((running_mean, mean.detach()), (running_var, unbiased)):
        if statistic is not None:
            statistic.lerp_(new.to(statistic.dtype), momentum)
    return output
