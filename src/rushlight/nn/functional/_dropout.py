"""Dropout of elements and of whole channels. Outside training each returns its input."""

from __future__ import annotations

from rushlight._core import geometry
from rushlight._core.warn import warn
from rushlight._ops.sampling import bernoulli
from rushlight._tensor import Tensor

__all__ = [
    "alpha_dropout",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
]

_SELU_DEPTH = 1.7580993408473766  # `selu` tends to minus this


def require_probability(p: float, error: type[Exception] = ValueError) -> None:
    if not 0 <= p <= 1:
        raise error(f"the dropout probability must be from 0 to 1, not {p}")


def _keep_mask(input: Tensor, p: float) -> Tensor:
    """Which elements to keep, drawn in their order in memory, as PyTorch draws them."""
    if input.is_contiguous():
        return bernoulli(input, p)
    order = geometry.memory_order(input.shape, input._spec_.like().strides)
    return bernoulli(input.permute(order), p).movedim(input._spec_.dims, order)


def _channel_keep_mask(input: Tensor, p: float) -> Tensor:
    if input.ndim < 2:
        raise RuntimeError(
            f"dropout of channels needs samples and channels, not shape {tuple(input.shape)}"
        )
    return bernoulli(input[:, :, *[slice(1)] * (input.ndim - 2)], p)


def dropped(
    input: Tensor,
    p: float,
    training: bool,
    inplace: bool,
    *,
    by_channel: bool = False,
    keeps_moments: bool = False,
) -> Tensor:
    """Every kind of dropout. Channels lie along dimension 1."""
    require_probability(p)
    if not training or not p or not input.numel():
        return input
    if not input.is_floating_point():
        raise RuntimeError(f"dropout works on floating tensors, not on {input.dtype}")
    if p == 1:
        return input.mul_(0) if inplace else input * 0
    kept = (_channel_keep_mask if by_channel else _keep_mask)(input.detach(), 1 - p)
    if not keeps_moments:
        return input.mul_(kept / (1 - p)) if inplace else input * (kept / (1 - p))
    gain = ((_SELU_DEPTH**2 * p + 1) * (1 - p)) ** -0.5
    shift = (kept - 1) * (_SELU_DEPTH * gain) + _SELU_DEPTH * gain * p
    return input.mul_(kept * gain).add_(shift) if inplace else input * (kept * gain) + shift


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, set each element to 0 with probability `p`, and divide the rest by `1 - p`."""
    return dropped(input, p, training, inplace)


def _of_one_sample(input: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    result = dropped(input.unsqueeze(0), p, training, inplace, by_channel=True)
    return input if inplace else result.squeeze(0)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of an `(N, C, L)` or `(C, L)` input."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d needs shape (N, C, L) or (C, L), not {tuple(input.shape)}")
    if input.ndim == 2:
        return _of_one_sample(input, p, training, inplace)
    return dropped(input, p, training, inplace, by_channel=True)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of an `(N, C, H, W)` input."""
    if input.ndim != 4:
        warn(
            f"dropout2d expects 4 dimensions, not {input.ndim}, and takes dimension 1 for the "
            "channels; dropout or dropout1d may be what you mean"
        )
    return dropped(input, p, training, inplace, by_channel=True)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of an `(N, C, D, H, W)` or `(C, D, H, W)` input."""
    if input.ndim == 5:
        return dropped(input, p, training, inplace, by_channel=True)
    if input.ndim != 4:
        warn(
            f"dropout3d expects 4 or 5 dimensions, not {input.ndim}, and takes dimension 0 for "
            "the channels"
        )
    return _of_one_sample(input, p, training, inplace)


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Dropout for `selu` networks, which keeps a mean of 0 and a variance of 1."""
    return dropped(input, p, training, inplace, keeps_moments=True)


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels, which lie along dimension 1."""
    return dropped(input, p, training, inplace, by_channel=True, keeps_moments=True)
