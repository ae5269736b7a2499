"""Activation functions, and two losses, whose composites are slow or have a wrong derivative."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from rushlight._backends.arrays import branchless, error_function
from rushlight._core import scalars
from rushlight._core.dispatch import call
from rushlight._core.primitive import Plan
from rushlight._core.scalars import Expression
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.families import Pointwise, require_kind, require_tensors
from rushlight._primitives.pointwise import select
from rushlight._primitives.pointwise_helpers import early, from_table, squared
from rushlight._primitives.transcendental import over_one_plus_exp
from rushlight._primitives.zero_gradients import connected

# The tanh form of GELU is x * sigmoid(x * (_LINEAR + _CUBIC * x * x)).
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR
_SATURATED = 40  # beyond this, the slope of either form is exactly 0 or 1 even in float64
_LOWEST_LOG = -100  # keeps the loss of a certain, wrong prediction finite


class Activation(Pointwise):
    """A function of one real tensor. Its other operands are settings, which do not promote it."""

    def __init__(self, *args: Any, kinds: str = "f", **traits: Any) -> None:
        super().__init__(*args, kinds=kinds, is_generated=early, **traits)

    def prepare(self, plan: Plan) -> None:
        require_tensors(self.name, plan.operands[0])
        require_kind(self.name, plan.operands[0].dtype, self.kinds)
        super().prepare(plan)


def _setting(g: Tensor) -> NoReturn:
    raise NotImplementedError("an activation has no derivative by its settings; give numbers")


def _softplus(x: Array, beta: Array, threshold: Array) -> Array:
    scaled = x * beta
    smooth = np.maximum(scaled, 0) + np.log1p(np.exp(-np.abs(scaled)))
    return np.where(scaled > threshold, x, smooth / beta)


def _scalar_softplus(x: Expression, beta: Expression, threshold: Expression) -> Expression:
    scaled = x * beta
    smooth = scalars.maximum(scaled, 0) + scalars.log1p(scalars.exp(-scalars.abs_(scaled)))
    return scalars.select(scaled > threshold, x, smooth / beta)


def _scalar_normal_cdf(x: Expression) -> Expression:
    return 0.5 * scalars.erfc(x * -math.sqrt(0.5))


def _scalar_binary_cross_entropy(x: Expression, target: Expression) -> Expression:
    log_no = scalars.maximum(scalars.log1p(-x), _LOWEST_LOG)
    return (target - 1) * log_no - target * scalars.maximum(scalars.log(x), _LOWEST_LOG)


def _softplus_slope(g: Tensor, x: Tensor, beta: Any, threshold: Any) -> Tensor:
    scaled = x * beta
    return select(scaled > threshold, g, g * scaled.sigmoid())


def _log_sigmoid_slope(g: Tensor, x: Tensor) -> Tensor:
    # Equal to sigmoid(-x), whose own derivative would round to 0 for a very negative x.
    return g * call(log_sigmoid, -x).exp()


def _silu_slope(g: Tensor, x: Tensor) -> Tensor:
    gate = x.sigmoid()
    return g * (gate * (1 + x * (1 - gate)))


_normal_cdf = from_table(error_function.normal_cdf, "ndtr")


def _gelu(x: Array) -> Array:
    result = _normal_cdf(x)
    result *= x
    return result


def _leaky_relu(x: Array, slope: Array) -> Array:
    scaled = np.asarray(x * slope)
    if not slope.ndim and 0 < slope.item() <= 1:
        return np.maximum(x, scaled, out=scaled)
    return branchless.where(x > 0, x, scaled)


def _elu(x: Array, gain: Array, depth: Array, rate: Array) -> Array:
    return branchless.where(x > 0, gain * x, depth * np.expm1(rate * x))


def _normal_density(x: Tensor) -> Tensor:
    return (squared(x) * -0.5).exp() * (1 / math.sqrt(2 * math.pi))


def _limited(x: Tensor) -> Tensor:
    """`x`, clamped where GELU saturates, so that no power of it overflows in a derivative."""
    return call(hardtanh, x, -_SATURATED, _SATURATED)


def _gelu_slope(g: Tensor, x: Tensor) -> Tensor:
    x = _limited(x)
    return g * (call(normal_cdf, x) + x * _normal_density(x))


def _gelu_tanh_slope(g: Tensor, x: Tensor) -> Tensor:
    x = _limited(x)
    square = squared(x)
    gate = (x * (_LINEAR + _CUBIC * square)).sigmoid()
    return g * (gate + gate * (1 - gate) * x * (_LINEAR + 3 * _CUBIC * square))


def _elu_slope(g: Tensor, x: Tensor, gain: Any, depth: Any, rate: Any) -> Tensor:
    is_positive = x > 0
    # The branch that is not taken must stay finite, or the next derivative is NaN.
    decay = (select(is_positive, 0, x) * rate).exp()
    return g * select(is_positive, gain, decay * (depth * rate))


def _huber(x: Array, knee: Array, curvature: Array) -> Array:
    near = branchless.between(x, -knee, knee)
    return near * curvature * (x - 0.5 * near)


def _scalar_huber(x: Expression, knee: Expression, curvature: Expression) -> Expression:
    near = scalars.minimum(scalars.maximum(x, -knee), knee)
    return near * curvature * (x - 0.5 * near)


def _binary_cross_entropy(x: Array, target: Array) -> Array:
    log_yes, log_no = np.maximum(np.log(x), _LOWEST_LOG), np.maximum(np.log1p(-x), _LOWEST_LOG)
    return (target - 1) * log_no - target * log_yes


softplus = Activation(
    "softplus",
    "x, beta, threshold",
    _softplus,
    _softplus_slope,
    _setting,
    _setting,
    scalar=_scalar_softplus,
)
log_sigmoid: Activation = Activation(
    "log_sigmoid",
    "x",
    lambda x: np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x))),
    _log_sigmoid_slope,
    scalar=lambda x: scalars.minimum(x, 0) - scalars.log1p(scalars.exp(-scalars.abs_(x))),
)
silu = Activation(
    "silu",
    "x",
    lambda x: over_one_plus_exp(x, -x),
    _silu_slope,
    kinds="fc",
    scalar=lambda x: x / (1 + scalars.exp(-x)),
)
hardswish = Activation(
    "hardswish",
    "x",
    lambda x: x * np.minimum(np.maximum(x + 3, 0), 6) / 6,
    lambda g, x: select(x <= -3, 0, g * select(x < 3, x / 3 + 0.5, 1)),
    scalar=lambda x: x * scalars.minimum(scalars.maximum(x + 3, 0), 6) / 6,
)
normal_cdf = Activation(
    "ndtr", "x", _normal_cdf, lambda g, x: g * _normal_density(x), scalar=_scalar_normal_cdf
)
gelu = Activation("gelu", "x", _gelu, _gelu_slope, scalar=lambda x: x * _scalar_normal_cdf(x))
gelu_tanh = Activation(
    "gelu_tanh",
    "x",
    lambda x: over_one_plus_exp(x, -x * (_LINEAR + _CUBIC * x * x)),
    _gelu_tanh_slope,
    scalar=lambda x: x / (1 + scalars.exp(-x * (_LINEAR + _CUBIC * x * x))),
)
elu = Activation(
    "elu",
    "x, gain, depth, rate",
    _elu,
    _elu_slope,
    _setting,
    _setting,
    _setting,
    scalar=lambda x, gain, depth, rate: scalars.select(
        x > 0, gain * x, depth * scalars.expm1(rate * x)
    ),
)
leaky_relu = Activation(
    "leaky_relu",
    "x, slope",
    _leaky_relu,
    lambda g, x, slope: connected(select(x > 0, g, g * slope), x),
    lambda g, x, slope: connected(select(x > 0, 0, g * x), slope),
    scalar=lambda x, slope: scalars.select(x > 0, x, x * slope),
    rounds_once=True,
)
# Unlike `clamp`, it passes no gradient at the bounds.
hardtanh = Activation(
    "hardtanh",
    "x, low, high",
    branchless.between,
    lambda g, x, low, high: connected(select((x <= low) | (x >= high), 0, g), x),
    _setting,
    _setting,
    kinds="if",
    scalar=lambda x, low, high: scalars.minimum(scalars.maximum(x, low), high),
    rounds_once=True,
)
# A parabola up to `knee` on either side, and beyond it the tangents.
huber = Activation(
    "huber",
    "x, knee, curvature",
    _huber,
    lambda g, x, knee, curvature: g * (call(hardtanh, x, -knee, knee) * curvature),
    _setting,
    _setting,
    scalar=_scalar_huber,
)
binary_cross_entropy = Pointwise(
    "binary_cross_entropy",
    "x, target",
    _binary_cross_entropy,
    lambda g, x, target: g * ((x - target) / ((1 - x) * x).clamp_min(1e-12)),
    lambda g, x: g * ((-x).log1p().clamp_min(_LOWEST_LOG) - x.log().clamp_min(_LOWEST_LOG)),
    kinds="f",
    scalar=_scalar_binary_cross_entropy,
)
