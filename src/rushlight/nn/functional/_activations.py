"""Activation functions. With `inplace=True` they overwrite and return their input."""

from __future__ import annotations

import math

from rushlight._backends.arrays.generator import default_for
from rushlight._core import dtypes
from rushlight._core.dispatch import call, call_beside
from rushlight._core.warn import warn
from rushlight._ops import pointwise
from rushlight._ops._support import require_one_device, rounded_once
from rushlight._ops.pointwise import where
from rushlight._ops.sampling import rand_like
from rushlight._primitives import activations, random
from rushlight._primitives.copies import widened
from rushlight._primitives.families import require_kind
from rushlight._primitives.zero_gradients import with_connected_gradient
from rushlight._tensor import Tensor
from rushlight.autograd._fusing import fused

__all__ = [
    "celu",
    "celu_",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_softmax",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rrelu",
    "rrelu_",
    "selu",
    "selu_",
    "sigmoid",
    "silu",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "tanh",
    "tanhshrink",
    "threshold",
    "threshold_",
]

_SELU_GAIN = 1.0507009873554805
_SELU_DEPTH = 1.6732632423543772 * _SELU_GAIN


def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return pointwise.sigmoid(input)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return pointwise.tanh(input)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(x, 0)`."""
    return pointwise.relu(input, out=input if inplace else None)


def relu_(input: Tensor) -> Tensor:
    """As `relu`, in place."""
    return relu(input, inplace=True)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`x`, limited to a range. No gradient passes at the bounds."""
    if min_val > max_val:
        raise ValueError(f"hardtanh needs min_val <= max_val, not {min_val} and {max_val}")
    if not input.is_floating_point():
        min_val, max_val = int(min_val), int(max_val)
    return call(activations.hardtanh, input, min_val, max_val, into=input if inplace else None)


def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """As `hardtanh`, in place."""
    return hardtanh(input, min_val, max_val, inplace=True)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`x`, limited to the range from 0 to 6."""
    return hardtanh(input, 0, 6, inplace)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """A ramp from 0 at -3 to 1 at 3."""
    require_kind("hardsigmoid", input.dtype, "f")
    return input.copy_(_ramp(input.clone())) if inplace else _ramp(input)


@rounded_once
@fused
def _ramp(input: Tensor) -> Tensor:
    return (hardtanh(input, -3, 3) + 3) / 6


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return call(activations.hardswish, input, into=input if inplace else None)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`x` where it is above `threshold`, and `value` elsewhere."""
    require_kind("threshold", input.dtype, "if")
    if not input.is_floating_point():
        threshold, value = int(threshold), int(value)
    kept = with_connected_gradient(input.clone() if inplace else input)
    result = where(widened(input) <= threshold, value, kept)
    return input.copy_(result) if inplace else result


_threshold = threshold  # for where a parameter hides the name


def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """As `threshold`, in place."""
    return _threshold(input, threshold, value, inplace=True)


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`x`, but 0 within `lambd` of 0."""
    require_kind("hardshrink", input.dtype, "f")
    return where(input.abs() <= lambd, 0, with_connected_gradient(input))


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`x` moved towards 0 by `lambd`, and no further than 0."""
    require_kind("softshrink", input.dtype, "f")
    if not 0 <= lambd <= dtypes.finfo(input.dtype).max:
        raise RuntimeError(f"softshrink needs a lambd >= 0 that fits {input.dtype}, not {lambd}")
    return _shrunk(input, lambd)


@fused
def _shrunk(input: Tensor, lambd: float) -> Tensor:
    input = with_connected_gradient(input)
    return where(input.abs() <= lambd, 0, where(input > 0, input - lambd, input + lambd))


@rounded_once
def tanhshrink(input: Tensor) -> Tensor:
    """`x - tanh(x)`."""
    return input - input.tanh()


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    return call(activations.leaky_relu, input, negative_slope, into=input if inplace else None)


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """As `leaky_relu`, in place."""
    return leaky_relu(input, negative_slope, inplace=True)


def _random_slopes(input: Tensor, lower: float, upper: float) -> Tensor:
    """`rrelu`'s slopes. As in PyTorch, only the elements that need one use up a random number."""
    generator, is_used = default_for(input.device), (input <= 0).flatten()
    spec = is_used._spec_.fresh(dtype=dtypes.float64)
    draws = call_beside(input, random.preview, generator, spec)
    call(random.skip, generator, is_used)
    own = draws.index_select(0, (is_used.cumsum(0) - 1).clamp_min(0))
    return (own * (upper - lower) + lower).to(input.dtype).view(input.shape)


def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """`leaky_relu` with slopes drawn evenly from a range in training, and else with its middle."""
    if not (lower <= upper and math.isfinite(upper - lower)):
        raise RuntimeError(f"rrelu needs finite bounds in order, not {lower} and {upper}")
    slope = _random_slopes(input, lower, upper) if training else (lower + upper) / 2
    return call(activations.leaky_relu, input, slope, into=input if inplace else None)


def rrelu_(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Tensor:
    """As `rrelu`, in place."""
    return rrelu(input, lower, upper, training, inplace=True)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with a learnable slope: one in all, or one for each channel of dimension 1."""
    require_one_device("prelu", input=input, weight=weight)
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(
            f"prelu needs 1 slope, or {channels} for the channels, not shape {tuple(weight.shape)}"
        )
    if weight.dtype is not input.dtype:
        raise RuntimeError(f"prelu got an input of {input.dtype} and slopes of {weight.dtype}")
    shape = () if weight.numel() == 1 else (channels,) + (1,) * (input.ndim - 2)
    return call(activations.leaky_relu, input, weight.reshape(shape))


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return call(activations.elu, input, 1, alpha, 1, into=input if inplace else None)


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """As `elu`, in place."""
    return elu(input, alpha, inplace=True)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu`, scaled so that it keeps a mean of 0 and a variance of 1."""
    return call(activations.elu, input, _SELU_GAIN, _SELU_DEPTH, 1, into=input if inplace else None)


def selu_(input: Tensor) -> Tensor:
    """As `selu`, in place."""
    return selu(input, inplace=True)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise RuntimeError("celu divides by alpha, so it cannot be 0")
    return call(activations.elu, input, 1, alpha, 1 / alpha, into=input if inplace else None)


def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """As `celu`, in place."""
    return celu(input, alpha, inplace=True)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`x` times the standard normal distribution function, or its `"tanh"` approximation."""
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return call(activations.gelu if approximate == "none" else activations.gelu_tanh, input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    if inplace:
        return call(activations.silu, input, into=input)
    return call(activations.silu, input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or just `x` where `beta * x` is above `threshold`."""
    return call(activations.softplus, input, beta, threshold)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return input.copy_(_mish(input.clone())) if inplace else _mish(input)


@rounded_once
def _mish(input: Tensor) -> Tensor:
    return input * softplus(input).tanh()


def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    return call(activations.log_sigmoid, input)


@rounded_once
def softsign(input: Tensor) -> Tensor:
    """`x / (1 + abs(x))`."""
    return input / (input.abs() + 1)


@rounded_once
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    if not input.ndim or input.size(dim) % 2:
        raise RuntimeError(f"glu cannot halve dimension {dim} of shape {tuple(input.shape)}")
    return _gated(input, dim)


@fused
def _gated(input: Tensor, dim: int) -> Tensor:
    half = input.size(dim) // 2
    return input.narrow(dim, 0, half) * input.narrow(dim, half, half).sigmoid()


def _guess_dim(name: str, input: Tensor) -> int:
    dim = 0 if input.ndim in (0, 1, 3) else 1
    warn(f"{name} was given no dim, and takes dim={dim}; pass the one that you mean")
    return dim


# `_stacklevel` picks the line that a warning names. Here that is always the user's own.
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None
) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `dim`."""
    dim = _guess_dim("softmax", input) if dim is None else dim
    return type(input).softmax(input, dim, dtype=dtype)  # a subclass's own, as in PyTorch


def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None
) -> Tensor:
    """`softmax` of `-x`."""
    return (-input).softmax(_guess_dim("softmin", input) if dim is None else dim, dtype=dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The logarithm of `softmax`, without overflow."""
    dim = _guess_dim("log_softmax", input) if dim is None else dim
    return type(input).log_softmax(input, dim, dtype=dtype)  # a subclass's own, as in PyTorch


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A differentiable draw of a class, nearer to one-hot the lower the temperature `tau` is.

    With `hard` the result is one-hot, and has the soft one's gradient.
    """
    require_kind("gumbel_softmax", logits.dtype, "f")
    if eps != 1e-10:
        warn("gumbel_softmax's eps is deprecated, and has no effect")
    waits = -(-rand_like(logits.contiguous(), dtype=dtypes.float64)).log1p()
    soft = ((logits - waits.log().to(logits.dtype)) / tau).softmax(dim)
    if not hard:
        return soft
    chosen = soft.new_zeros(soft.shape).scatter(dim, soft.argmax(dim, keepdim=True), 1.0)
    return chosen - soft.detach() + soft
