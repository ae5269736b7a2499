"""A cheap softmax over very many classes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from rushlight._ops.manipulation import cat
from rushlight._ops.pointwise import where
from rushlight._primitives.copies import check
from rushlight._tensor import Tensor
from rushlight.nn.modules.container import ModuleList, Sequential
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class ASMoutput(NamedTuple):
    """Each target's log-probability, and minus their mean."""

    output: Tensor
    loss: Tensor


def _log_probability(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.log_softmax(-1).gather(-1, labels.unsqueeze(-1)).squeeze(-1)


class AdaptiveLogSoftmaxWithLoss(Module):
    """A softmax in two stages, for classes sorted from common to rare.

    The head scores the classes below the first cutoff, and a cluster for each later range. Each
    cluster sees the input through a projection that is `div_value` times narrower than the last.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        is_rising = all(low < high == int(high) for low, high in pairwise([0, *self.cutoffs]))
        if len(self.cutoffs) < 2 or not is_rising:
            raise ValueError(
                f"cutoffs must be rising integers from 1 to {n_classes - 1}, not {cutoffs}"
            )
        self.in_features, self.n_classes = in_features, n_classes
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (low, high) in enumerate(pairwise(self.cutoffs), 1):
            width = int(in_features // div_value**depth)
            narrowing = Linear(in_features, width, False, device, dtype)
            self.tail.append(Sequential(narrowing, Linear(width, high - low, False, device, dtype)))

    def reset_parameters(self) -> None:
        """Reset the head and every cluster."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> ASMoutput:
        """Score the targets. Every cluster sees every sample, so that no shape depends on them."""
        if target_.ndim > 1 or not input_.ndim or input_.shape[:-1] != target_.shape:
            raise RuntimeError(
                "the input and target need shapes (N, features) and (N,), with or without N, "
                f"not {tuple(input_.shape)} and {tuple(target_.shape)}"
            )
        message = f"a class label is out of bounds: expected 0 to {self.n_classes - 1}"
        check((target_ >= 0) & (target_ < self.n_classes), RuntimeError, message)
        in_head, in_cluster = target_, input_.new_zeros(())
        for cluster, layer in enumerate(self.tail):
            low, high = self.cutoffs[cluster], self.cutoffs[cluster + 1]
            is_member = (target_ >= low) & (target_ < high)
            scores = _log_probability(layer(input_), where(is_member, target_ - low, 0))
            in_head = where(is_member, self.shortlist_size + cluster, in_head)
            in_cluster = where(is_member, scores, in_cluster)
        output = _log_probability(self.head(input_), in_head) + in_cluster
        return ASMoutput(output, -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probability of every class."""
        head = self.head(input).log_softmax(-1)
        parts = [head[..., : self.shortlist_size]]
        for column, layer in enumerate(self.tail, self.shortlist_size):
            parts.append(layer(input).log_softmax(-1) + head[..., column, None])
        return cat(parts, -1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class."""
        return self.log_prob(input).argmax(-1)
