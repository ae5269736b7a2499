"""The Kullback-Leibler divergence, by a table of formulas for pairs of classes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core.state import note_a_new_setting
from rushlight._core.warn import warn
from rushlight._tensor import Tensor
from rushlight.distributions.distribution import Distribution

__all__ = ["kl_divergence", "register_kl"]

Formula = Callable[[Any, Any], Tensor]
_KL_REGISTRY: dict[tuple[type, type], Formula] = {}
_KL_MEMOIZE: dict[tuple[type, type], Formula] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Formula], Formula]:
    """Decorate the formula for `kl_divergence(p, q)` of these classes and their subclasses."""
    for kind in (type_p, type_q):
        if not isinstance(kind, type):
            raise TypeError(f"register_kl needs classes, not {kind!r}")

    def register(formula: Formula) -> Formula:
        _KL_REGISTRY[type_p, type_q] = formula
        _KL_MEMOIZE.clear()
        note_a_new_setting()
        return formula

    return register


def _closest_formula(p: type, q: type) -> Formula:
    pairs = [(a, b) for a in p.__mro__ for b in q.__mro__ if (a, b) in _KL_REGISTRY]
    if not pairs:
        raise NotImplementedError(
            f"no KL divergence is registered for {p.__name__} and {q.__name__}"
        )
    by_p, by_q = pairs[0], min(pairs, key=lambda pair: q.__mro__.index(pair[1]))
    if _KL_REGISTRY[by_p] is not _KL_REGISTRY[by_q]:
        advice = f"register_kl({by_p[0].__name__}, {by_q[1].__name__})"
        warn(
            f"two formulas fit {p.__name__} and {q.__name__}; settle it with {advice}",
            RuntimeWarning,
        )
    return _KL_REGISTRY[by_p]


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over samples of `p`, in closed form."""
    kinds = type(p), type(q)
    if kinds not in _KL_MEMOIZE:
        _KL_MEMOIZE[kinds] = _closest_formula(*kinds)
    return _KL_MEMOIZE[kinds](p, q)
