"""The operators of layers and losses, by ATen's names and in its order of arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight._core import marks
from rushlight._subclasses.aten import aten
from rushlight._tensor import Tensor
from rushlight.jit._archive.values import Function
from rushlight.nn import functional as F
from rushlight.nn.modules.rnn import RNNBase
from rushlight.nn.utils import rnn

__tracing__ = marks.Tracing.LIKE_USER_CODE  # as `nn` is, whose code this runs

# Losses

# The names that `nn.functional` has for the arguments that follow the input and the target.
_LOSSES = {
    "binary_cross_entropy": "weight reduction",
    "binary_cross_entropy_with_logits": "weight pos_weight reduction",
    "cosine_embedding_loss": "target margin reduction",
    "cross_entropy": "weight reduction ignore_index label_smoothing",
    "ctc_loss": "input_lengths target_lengths blank reduction zero_infinity",
    "hinge_embedding_loss": "margin reduction",
    "huber_loss": "reduction delta",
    "kl_div": "reduction",
    "l1_loss": "reduction",
    "margin_ranking_loss": "target margin reduction",
    "mse_loss": "reduction",
    "multi_margin_loss": "p margin weight reduction",
    "multilabel_margin_loss": "reduction",
    "nll_loss": "weight reduction ignore_index",
    "poisson_nll_loss": "log_input full eps reduction",
    "smooth_l1_loss": "reduction beta",
    "soft_margin_loss": "reduction",
    "triplet_margin_loss": "negative margin p eps swap reduction",
}


def _loss(name: str) -> Function:
    function, names = getattr(F, name), _LOSSES[name].split()

    def run(input: Tensor, target: Tensor, *args: Any, **options: Any) -> Tensor:
        options.update(zip(names, args, strict=False))
        options["reduction"] = ("none", "mean", "sum")[options.get("reduction", 1)]
        return function(input, target, **options)

    return run


# Convolution, pooling and resampling


def _convolution_mode(input: Tensor, weight: Tensor, *args: Any) -> Tensor:
    return (F.conv1d, F.conv2d, F.conv3d)[weight.ndim - 3](input, weight, *args)


def _pooling(function: Function, **options: bool) -> Function:
    """ATen has an empty list for the default stride."""
    return lambda self, kernel_size, stride=None, *args: function(
        self, kernel_size, stride or None, *args, **options
    )


def _fractional_pooling(function: Function) -> Function:
    return lambda self, kernel, size, samples: function(self, kernel, size, None, True, samples)


def _unpool(self: Tensor, indices: Tensor, size: Sequence[int], *windows: object) -> Tensor:
    spread = self.new_zeros(*self.shape[: -len(size)], *size).flatten(-len(size))
    flat = indices.flatten(-len(size)), self.flatten(-len(size))
    return spread.scatter(-1, *flat).unflatten(-1, size)


def _upsampling(mode: str, antialias: bool = False) -> Function:
    def run(self: Tensor, size: Sequence[int] | None, *args: Any) -> Tensor:
        align_corners, scales = (None, args) if mode.startswith("nearest") else (args[0], args[1:])
        if size is None:
            return F.interpolate(self, None, scales[0], mode, align_corners, None, antialias)
        if not scales or None in scales:
            return F.interpolate(self, size, None, mode, align_corners, None, antialias)
        result = F.interpolate(self, None, scales, mode, align_corners, None, antialias)
        if list(result.shape[2:]) != list(size):
            raise NotImplementedError(f"upsampling to size {size} by other scales, {scales}")
        return result

    return run


def _padding(mode: str) -> Function:
    return lambda self, padding: F.pad(self, padding, mode)


def _in_place(function: Function) -> Function:
    return lambda self, *args: self.copy_(function(self.clone(), *args))


def _elu(self: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return aten.elu(self, alpha, scale, input_scale)


def _renormalize(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    F.embedding(indices, weight, max_norm=max_norm, norm_type=norm_type)
    return weight


def _norm_except_dim(v: Tensor, power: int = 2, dim: int = 0) -> Tensor:
    others = [each for each in range(v.ndim) if each != dim % v.ndim]
    if dim == -1 or not others:
        return v.norm(power) if dim == -1 else v.abs()
    return v.norm(power, others, keepdim=True)


# Recurrent layers


class _Recurrence(RNNBase):
    """A recurrent layer over weights that another module owns."""

    def __init__(self, mode: str, weights: Sequence[Tensor], *settings: Any) -> None:
        bias, layers, dropout, training, bidirectional, batch_first = settings
        count = len(weights) // (layers * (1 + bidirectional))
        vars(self).update(
            mode=mode,
            input_size=weights[0].shape[1],
            hidden_size=weights[count - 1 if count % 2 else 1].shape[1],
            proj_size=weights[1].shape[1] * (count % 2),
            num_layers=layers,
            bias=bias,
            batch_first=batch_first,
            dropout=dropout,
            training=training,
            bidirectional=bidirectional,
            _groups=[list(weights[at : at + count]) for at in range(0, len(weights), count)],
        )

    @property
    def all_weights(self) -> list[list[Tensor]]:
        return self._groups


def _recurrent(mode: str) -> Function:
    def run(input: Any, *args: Any) -> tuple[Tensor, ...]:
        if is_packed := isinstance(args[2], (list, tuple)):
            input, args = rnn.PackedSequence(input, args[0]), (*args[1:], False)
        state = tuple(args[0]) if mode == "LSTM" else (args[0],)
        output, final = _Recurrence(mode, *args[1:])._run(input, state)
        return output.data if is_packed else output, *final

    return run


def _pad_packed(
    data: Tensor, batch_sizes: Tensor, batch_first: bool, value: float, length: int
) -> tuple[Tensor, Tensor]:
    packed = rnn.PackedSequence(data, batch_sizes)
    return rnn.pad_packed_sequence(packed, batch_first, value, length if length > 0 else None)


# The fused attention that a transformer uses for inference


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    weight: Tensor,
    bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    masks: dict[str, Any] = {}
    if mask is not None:  # whatever is not 0 hides its position
        name = "key_padding_mask" if mask_type == 1 else "attn_mask"
        masks[name] = (mask.flatten(0, 1) if mask.ndim == 4 else mask) != 0
    query, key, value = (each.transpose(0, 1) for each in (query, key, value))
    output, weights = F.multi_head_attention_forward(
        query, key, value, width, heads, qkv_weight,
        qkv_bias, None, None, False, 0.0, weight, bias, False, need_weights=need_weights,
        average_attn_weights=average, **masks,
    )  # fmt: skip
    return output.transpose(0, 1), weights


def _encoder_layer(x: Tensor, *args: Any) -> Tensor:
    attention, (use_gelu, norm_first, eps), weights = args[:6], args[6:9], args[9:17]
    mask, mask_type = (*args[17:], None, None)[:2]
    if (padding := _padding_of(x)) is not None:
        mask, mask_type = padding, 1

    def attend(x: Tensor) -> Tensor:
        return _attention(x, x, x, *attention, mask, False, True, mask_type)[0]  # type: ignore[call-arg]

    def feed_forward(x: Tensor) -> Tensor:
        activation: Function = F.gelu if use_gelu else F.relu
        return F.linear(activation(F.linear(x, *weights[4:6])), *weights[6:])

    for block, (gain, bias) in ((attend, weights[:2]), (feed_forward, weights[2:4])):
        if norm_first:
            x = x + block(F.layer_norm(x, x.shape[-1:], gain, bias, eps))
        else:
            x = F.layer_norm(x + block(x), x.shape[-1:], gain, bias, eps)
    return x if padding is None else _nested(x, padding)


def _nested(x: Tensor, padding: Tensor) -> Tensor:
    """Stands for the nested tensor that a `TransformerEncoder` makes of padded sequences."""
    x = x.view_as(x)
    x._padding = padding  # type: ignore[attr-defined]
    return x


def _padding_of(x: Tensor) -> Tensor | None:
    return x._padding if hasattr(x, "_padding") else None


def _nested_from_mask(x: Tensor, is_kept: Tensor, checks: bool = True) -> Tensor:
    positions = rushlight.arange(x.shape[1], device=x.device)
    return _nested(x, positions >= is_kept.sum(1, keepdim=True))


def _to_padded(x: Tensor, value: float, size: Sequence[int] | None = None) -> Tensor:
    if (padding := _padding_of(x)) is None or list(size or ()) != list(x.shape):
        raise NotImplementedError("to_padded_tensor: Rushlight has no nested tensors")
    return x.masked_fill(padding.unsqueeze(-1), value)


_SAME = """
    adaptive_avg_pool2d adaptive_avg_pool3d gelu glu hardsigmoid hardswish hardtanh hardtanh_
    leaky_relu leaky_relu_ linear mish one_hot pad relu6 scaled_dot_product_attention silu softplus
    softshrink
"""

ATEN: dict[str, Function] = {
    **{name: getattr(F, name) for name in _SAME.split()},
    **{name: _loss(name) for name in _LOSSES},
    **{mode.lower(): _recurrent(mode) for mode in ("GRU", "LSTM", "RNN_RELU", "RNN_TANH")},
    **{
        f"{name}_": _in_place(getattr(F, name))
        for name in ("hardsigmoid", "hardswish", "mish", "relu6", "silu")
    },
    **{
        f"{name}_": _in_place(getattr(rushlight, name))
        for name in ("alpha_dropout", "feature_alpha_dropout", "feature_dropout")
    },
    **dict.fromkeys(["nll_loss2d", "nll_loss_nd"], _loss("nll_loss")),
    "__interpolate": F.interpolate,
    "_convolution": lambda *args: rushlight.convolution(*args[:9]),  # the rest is for cuDNN
    "_convolution_mode": _convolution_mode,
    "_native_multi_head_attention": _attention,
    "_nested_tensor_from_mask": _nested_from_mask,
    "_nested_tensor_from_mask_left_aligned": lambda x, kept: bool(
        (kept[:, :-1] >= kept[:, 1:]).all()
    ),
    "_no_grad_embedding_renorm_": _renormalize,
    "_pack_padded_sequence": lambda *args: tuple(rnn.pack_padded_sequence(*args)[:2]),
    "_pad_packed_sequence": _pad_packed,
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "_upsample_bicubic2d_aa": _upsampling("bicubic", antialias=True),
    "_upsample_bilinear2d_aa": _upsampling("bilinear", antialias=True),
    "_weight_norm": lambda v, g, dim=0: v * (g / _norm_except_dim(v, 2, dim)),
    "col2im": F.fold,
    "cross_entropy_loss": _loss("cross_entropy"),
    "elu": _elu,
    "elu_": _in_place(_elu),
    "embedding_renorm_": _renormalize,
    "im2col": F.unfold,
    "log_sigmoid": F.logsigmoid,
    "norm_except_dim": _norm_except_dim,
    "pad_sequence": rnn.pad_sequence,
    "to_padded_tensor": _to_padded,
    "upsample_bicubic2d": _upsampling("bicubic"),
}
for _rank, _linear in {"1d": "linear", "2d": "bilinear", "3d": "trilinear"}.items():
    ATEN |= {
        f"_upsample_nearest_exact{_rank}": _upsampling("nearest-exact"),
        f"adaptive_max_pool{_rank}": getattr(F, f"adaptive_max_pool{_rank}_with_indices"),
        f"avg_pool{_rank}": _pooling(getattr(F, f"avg_pool{_rank}")),
        f"max_pool{_rank}": _pooling(getattr(F, f"max_pool{_rank}")),
        f"max_pool{_rank}_with_indices": _pooling(
            getattr(F, f"max_pool{_rank}"), return_indices=True
        ),
        f"reflection_pad{_rank}": _padding("reflect"),
        f"replication_pad{_rank}": _padding("replicate"),
        f"upsample_{_linear}{_rank}": _upsampling(_linear),
        f"upsample_nearest{_rank}": _upsampling("nearest"),
    }
for _rank in ("2d", "3d"):
    ATEN |= {
        f"fractional_max_pool{_rank}": _fractional_pooling(
            getattr(F, f"fractional_max_pool{_rank}")
        ),
        f"max_unpool{_rank}": _unpool,
    }

PRIM: dict[str, Function] = {"is_nested": lambda x: _padding_of(x) is not None}
