"""Ways to fill a parameter with its starting values. Each works in place and returns the tensor."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight import randperm
from rushlight._backends.arrays.generator import Generator
from rushlight._core import dtypes
from rushlight._core.missing import missing_name
from rushlight._core.warn import warn
from rushlight._ops.creation import empty_like
from rushlight._ops.interop import from_numpy, lacks_values
from rushlight._ops.sampling import rand_like
from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad

__all__ = [
    "calculate_gain",
    "constant",
    "constant_",
    "dirac",
    "dirac_",
    "eye",
    "eye_",
    "kaiming_normal",
    "kaiming_normal_",
    "kaiming_uniform",
    "kaiming_uniform_",
    "normal",
    "normal_",
    "ones_",
    "orthogonal",
    "orthogonal_",
    "sparse",
    "sparse_",
    "trunc_normal_",
    "uniform",
    "uniform_",
    "xavier_normal",
    "xavier_normal_",
    "xavier_uniform",
    "xavier_uniform_",
    "zeros_",
]

_MASS_WORTH_REJECTING = 0.3
_GAINS = {
    "linear": 1,
    "sigmoid": 1,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
    **{f"{kind}{dims}d": 1 for kind in ("conv", "conv_transpose") for dims in (1, 2, 3)},
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on weights that makes up for an activation. `param` is a leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, (int, float)):
            raise ValueError(f"the slope of leaky_relu must be a number, not {slope!r}")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"no gain is known for {nonlinearity!r}; use {', '.join(_GAINS)}")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"a weight has 2 or more dimensions, not shape {tuple(tensor.shape)}")
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    return fan_in if mode.lower() == "fan_in" else fan_out


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    with no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with ones on its diagonal and zeros elsewhere."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ needs a matrix, not shape {tuple(tensor.shape)}")
    with no_grad():
        tensor.zero_().diagonal().fill_(1)
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a convolution's weight so that each group passes on as many channels as it can."""
    if tensor.ndim not in (3, 4, 5):
        raise ValueError(f"dirac_ needs 3, 4 or 5 dimensions, not shape {tuple(tensor.shape)}")
    if groups < 1 or len(tensor) % groups:
        raise ValueError(f"{len(tensor)} output channels cannot form {groups} groups")
    with no_grad():
        centres = tensor.zero_()[(..., *(size // 2 for size in tensor.shape[2:]))]
        centres.unflatten(0, (groups, len(tensor) // groups)).diagonal(0, 1, 2).fill_(1)
    return tensor


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with values drawn evenly from [a, b)."""
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with values drawn from a normal distribution."""
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Fill with values from the part of a normal distribution that lies from `a` to `b`."""
    if not (a <= b and std > 0 and math.isfinite(mean + std)):
        raise RuntimeError(
            f"trunc_normal_ needs a <= b, a finite mean and a finite std > 0, "
            f"not {a=}, {b=}, {mean=} and {std=}"
        )
    if lacks_values(tensor):  # there is nothing to reject
        return normal_(tensor, mean, std, generator)
    scale = std * math.sqrt(2)
    mass = (math.erf((b - mean) / scale) - math.erf((a - mean) / scale)) / 2
    log_peak = -(((min(max(mean, a), b) - mean) / scale) ** 2)

    def propose() -> tuple[Tensor, Tensor]:
        """Candidates, and which of them are rejected."""
        if mass > _MASS_WORTH_REJECTING:
            values = normal_(empty_like(tensor), mean, std, generator)
            return values, (values < a) | (values > b)
        values = uniform_(empty_like(tensor), a, b, generator)
        log_chance = -((values.double() - mean) / scale).square() - log_peak
        return values, rand_like(values, generator=generator).log() > log_chance

    result, pending = propose()
    while pending.any():
        values, rejected = propose()
        result, pending = values.where(pending, result), pending & rejected
    with no_grad():
        return tensor.copy_(result)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Fill with `gain` times a random matrix whose rows, or else columns, are orthonormal.

    The dimensions after the first count as one.
    """
    columns, _ = _calculate_fan_in_and_fan_out(tensor)
    if lacks_values(tensor):
        return normal_(tensor, generator=generator)
    noise = normal_(tensor.new_empty(len(tensor), columns), generator=generator)
    is_wide = len(tensor) < columns
    tall = (noise.t() if is_wide else noise).to(dtypes.for_arithmetic(tensor.dtype))
    q, r = map(from_numpy, np.linalg.qr(tall.numpy(force=True)))
    q = q * r.diagonal().real.sign()  # without this, the draw is not uniform
    with no_grad():
        return tensor.copy_((q.t() if is_wide else q).reshape(tensor.shape) * gain)


def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Fill a matrix with normal values, and set the share `sparsity` of each column to 0."""
    if tensor.ndim != 2:
        raise ValueError(f"sparse_ needs a matrix, not shape {tuple(tensor.shape)}")
    rows, columns = tensor.shape
    normal_(tensor, 0, std, generator)
    with no_grad():
        for column in range(0 if lacks_values(tensor) else columns):
            order = randperm(rows, generator=generator, device=tensor.device)
            tensor[order[: math.ceil(sparsity * rows)], column] = 0
    return tensor


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / (sum(_calculate_fan_in_and_fan_out(tensor)) or 1))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, a) / math.sqrt(_calculate_correct_fan(tensor, mode) or 1)


def _uniform_with_std(tensor: Tensor, std: float, generator: Generator | None) -> Tensor:
    bound = math.sqrt(3) * std
    return uniform_(tensor, -bound, bound, generator)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform values whose standard deviation is `gain * sqrt(2 / (fan_in + fan_out))`."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain), generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal values whose standard deviation is `gain * sqrt(2 / (fan_in + fan_out))`."""
    return normal_(tensor, 0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform values whose standard deviation is `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal values whose standard deviation is `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def _old_spelling(fill: Callable[..., Tensor]) -> Callable[..., Tensor]:
    name = fill.__name__.removesuffix("_")

    @functools.wraps(fill)
    def deprecated(*args: Any, **kwargs: Any) -> Tensor:
        warn(f"nn.init.{name} is deprecated; use nn.init.{name}_", FutureWarning)
        return fill(*args, **kwargs)

    deprecated.__name__ = deprecated.__qualname__ = name
    deprecated.__doc__ = f"The old name of `{name}_`."
    return deprecated


constant = _old_spelling(constant_)
dirac = _old_spelling(dirac_)
eye = _old_spelling(eye_)
kaiming_normal = _old_spelling(kaiming_normal_)
kaiming_uniform = _old_spelling(kaiming_uniform_)
normal = _old_spelling(normal_)
orthogonal = _old_spelling(orthogonal_)
sparse = _old_spelling(sparse_)
uniform = _old_spelling(uniform_)
xavier_normal = _old_spelling(xavier_normal_)
xavier_uniform = _old_spelling(xavier_uniform_)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
