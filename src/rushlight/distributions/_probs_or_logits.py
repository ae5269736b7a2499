"""The bases of distributions that take either `probs` or `logits`, and derive the other."""

from __future__ import annotations

from typing import Any, ClassVar

from rushlight._core.geometry import Size
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._support import weighted
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import (
    broadcast_all,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)
from rushlight.nn.functional import logsigmoid


class _ProbsOrLogits(Distribution):
    _is_binary: bool
    _per_batch: tuple[str, ...] = ("probs", "logits", "_param")

    def _name_of_given(self, probs: Any, logits: Any) -> str:
        if (probs is None) == (logits is None):
            raise ValueError(f"{type(self).__name__} needs either probs or logits, and not both")
        return "probs" if logits is None else "logits"

    def _keep(self, name: str, value: Tensor) -> None:
        self._param = value
        setattr(self, name, value)

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, self._is_binary)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, self._is_binary)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return self._param.shape


class Binary(_ProbsOrLogits):
    """Built on trials that succeed or fail."""

    _is_binary = True
    arg_constraints: ClassVar = {"probs": constraints.unit_interval, "logits": constraints.real}

    def _take(self, probs: Any, logits: Any, *others: Any) -> list[Tensor]:
        """Keep whichever is given, and return the other parameters, broadcast with it."""
        name = self._name_of_given(probs, logits)
        given, *rest = broadcast_all(probs if logits is None else logits, *others)
        self._keep(name, given)
        return [each.to(given.dtype) for each in rest]

    def _log_likelihood(self, successes: Tensor, failures: Tensor) -> Tensor:
        logits = self.logits
        return weighted(successes, logsigmoid(logits)) + weighted(failures, logsigmoid(-logits))


class Choice(_ProbsOrLogits):
    """Built on a choice among the categories along the last dimension."""

    _is_binary = False
    arg_constraints: ClassVar = {"probs": constraints.simplex, "logits": constraints.real_vector}

    def _take(self, probs: Any, logits: Any) -> None:
        name, given = self._name_of_given(probs, logits), probs if logits is None else logits
        if not given.ndim:
            raise ValueError(f"{name} needs a dimension for the categories")
        if logits is None:
            self._keep(name, probs / probs.sum(-1, keepdim=True))
        else:
            self._keep(name, logits - logits.logsumexp(-1, keepdim=True))
