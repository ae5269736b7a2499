"""Attention."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass

from rushlight._core import dtypes, geometry, symbolic
from rushlight._core.state import runs_plainly
from rushlight._ops._support import require_one_device
from rushlight._ops.manipulation import cat
from rushlight._ops.pointwise import where
from rushlight._primitives.copies import widened
from rushlight._tensor import Tensor
from rushlight.autograd._loops import Blocks, Cut, blockwise, can_loop
from rushlight.nn.functional._dropout import dropout, require_probability
from rushlight.nn.functional._layers import linear
from rushlight.nn.functional._redrawn_attention import Redrawn, RedrawnAttention
from rushlight.nn.functional._sequences import positions

__all__ = ["multi_head_attention_forward", "scaled_dot_product_attention"]

# From these sizes on it goes by blocks, which hold about so many scores, of 64 or 128 queries.
_MIN_QUERIES, _BLOCK_SCORES = 256, 2**20
_MIN_REDRAWN = 2**24  # scores, from which those under dropout are not stored either


def _require_attention_operands(query: Tensor, key: Tensor, value: Tensor) -> None:
    if not (query.dtype is key.dtype is value.dtype and query.is_floating_point()):
        raise RuntimeError(
            "attention needs a query, key and value of one floating dtype, "
            f"not {query.dtype}, {key.dtype} and {value.dtype}"
        )
    has_matrices = min(query.ndim, key.ndim, value.ndim) >= 2
    if not has_matrices or (query.shape[-1], value.shape[-2]) != (key.shape[-1], key.shape[-2]):
        raise RuntimeError(
            "attention needs shapes (..., L, E), (..., S, E) and (..., S, V), "
            f"not {tuple(query.shape)}, {tuple(key.shape)} and {tuple(value.shape)}"
        )


def _for_each_head(shared: Tensor, heads: int) -> Tensor:
    groups = shared.size(-3)
    if groups == heads:
        return shared
    if not groups or heads % groups:
        raise RuntimeError(f"{heads} query heads cannot share {groups} heads of keys or values")
    shape = (*shared.shape[:-2], heads // groups, *shared.shape[-2:])
    return shared.unsqueeze(-3).expand(shape).flatten(-4, -3)


def _masked(
    scores: Tensor, mask: Tensor | None, is_past: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """The masked scores, and which queries see no key. Theirs stay finite, to avoid NaN."""
    if is_past is not None:
        if mask is None:
            return where(is_past, scores, -math.inf), None
        mask = mask & is_past if mask.dtype is dtypes.bool_ else where(is_past, mask, -math.inf)
    if mask is None:
        return scores, None
    if mask.dtype is dtypes.bool_:
        is_blind = ~mask.any(-1, keepdim=True)
        return where(mask | is_blind, scores, -math.inf), is_blind
    is_blind = (mask == -math.inf).all(-1, keepdim=True)
    return scores + where(is_blind, 0, mask), is_blind


@dataclass(frozen=True)
class _Attention:
    """Takes scaled queries, keys and values; then any mask; then, if causal, their positions.

    With `is_drawn`, the factors of dropout come last.
    """

    has_mask: bool
    is_causal: bool
    dropout_p: float
    is_drawn: bool = False

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, *rest: Tensor) -> list[Tensor]:
        is_past = rest[self.has_mask + 1] <= rest[self.has_mask] if self.is_causal else None
        scores, is_blind = _masked(query @ key.mT, rest[0] if self.has_mask else None, is_past)
        weights = scores.softmax(-1)
        output = (weights * rest[-1] if self.is_drawn else dropout(weights, self.dropout_p)) @ value
        return [output if is_blind is None else where(is_blind, 0, output)]


def _by_blocks(attention: _Attention, operands: list[Tensor], shape: geometry.Shape) -> Tensor:
    """Attention for a few queries at a time, so that the scores, of this shape, are not stored."""
    query, _, value = operands[:3]
    keys, scores = (-2, -1) if attention.is_causal else (None, None)
    cuts = [Cut(-2), Cut(None, keys), Cut(None, keys), *[Cut(-2, scores)] * (len(operands) - 3)]
    batch = geometry.broadcast(shape[:-2], value.shape[:-2])
    result = value.new_zeros(()).expand(*batch, shape[-2], value.shape[-1])
    most = _BLOCK_SCORES // symbolic.hint(math.prod(shape[:-2]) * shape[-1])
    rows = 2 ** min(max(most.bit_length() - 1, 6), 7)
    widths = frozenset(map(symbolic.hint, (query.shape[-1], value.shape[-1])))
    loop = Blocks(attention, (len(operands),), widths, (*cuts, Cut(-2)), rows)
    aligned = [each[(None,) * (result.ndim - each.ndim)] for each in operands]
    return blockwise(*aligned, result, loop)[0]


def _redrawn(attention: _Attention, operands: list[Tensor], shape: geometry.Shape) -> Tensor:
    query, key, value, *rest = operands
    rows = max(_BLOCK_SCORES // shape[-1], 1)
    how = Redrawn(dataclasses.replace(attention, is_drawn=True), attention.dropout_p, rows)
    heads = [each.expand(*shape[:-2], *each.shape[-2:]) for each in (query, key, value)]
    return RedrawnAttention.apply(how, *heads, *(each.expand(shape) for each in rest))


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale) @ value`, where `scale` is `1 / sqrt(E)` by default.

    A floating mask is added to the scores, and a boolean one is true where attention is allowed.
    With `is_causal`, query `i` sees the keys up to `i`. A query that sees no key gives zeros. With
    `enable_gqa`, consecutive query heads, along dimension -3, share a head of keys and values.
    """
    require_one_device("attention", query=query, key=key, value=value, attn_mask=attn_mask)
    _require_attention_operands(query, key, value)
    require_probability(dropout_p, RuntimeError)
    dtype = query.dtype
    if attn_mask is not None and attn_mask.dtype not in (dtypes.bool_, dtypes.float32, dtype):
        raise RuntimeError(f"attn_mask must be boolean, float32 or {dtype}, not {attn_mask.dtype}")
    query, key, value = widened(query), widened(key), widened(value)
    if enable_gqa:
        key, value = _for_each_head(key, query.size(-3)), _for_each_head(value, query.size(-3))
    if scale is None:
        scale = 1 / symbolic.computed(math.sqrt, query.shape[-1] or 1)
    queries, keys = query.shape[-2], key.shape[-2]
    shape = (*geometry.broadcast(query.shape[:-2], key.shape[:-2]), queries, keys)
    operands = [query * scale, key, value]
    if attn_mask is not None:
        if not geometry.expands_to(attn_mask.shape, shape):
            raise RuntimeError(
                f"attn_mask has shape {tuple(attn_mask.shape)}, "
                f"which does not expand to the scores' {shape}"
            )
        operands.append(attn_mask)
    if is_causal:
        operands += [positions(query, queries).int().unsqueeze(1), positions(query, keys).int()]
    attention = _Attention(attn_mask is not None, bool(is_causal), dropout_p)
    is_long = not dropout_p and queries >= _MIN_QUERIES and math.prod(shape) >= _BLOCK_SCORES
    if is_long and can_loop(*operands):
        return _by_blocks(attention, operands, shape).to(dtype)
    is_huge = runs_plainly() and 0 < dropout_p < 1 and math.prod(shape) >= _MIN_REDRAWN
    is_fixed = attn_mask is None or not attn_mask.requires_grad
    if (
        is_huge
        and is_fixed
        and geometry.expands_to(value.shape[:-2], shape[:-2])
        and can_loop(*operands)
    ):
        return _redrawn(attention, operands, shape).to(dtype)
    return attention(*operands)[0].to(dtype)


def _require_shape(name: str, tensor: Tensor, *shapes: tuple[int, ...]) -> None:
    if tensor.shape not in shapes:  # of the type that PyTorch raises
        accepted = " or ".join(map(str, shapes))
        raise AssertionError(f"{name} needs shape {accepted}, not {tuple(tensor.shape)}")


def _require_sequences(query: Tensor, key: Tensor, value: Tensor, width: int, heads: int) -> None:
    fits = query.ndim in (2, 3) and key.ndim == query.ndim and key.shape[:-1] == value.shape[:-1]
    if not fits or query.shape[-1] != width:
        raise AssertionError(
            f"attention needs shapes (L, N, {width}), (S, N, K) and (S, N, V), with or without N, "
            f"not {tuple(query.shape)}, {tuple(key.shape)} and {tuple(value.shape)}"
        )
    if query.shape[1:-1] != key.shape[1:-1]:
        raise RuntimeError(f"there are {query.shape[1]} queries, but {key.shape[1]} keys, a step")
    if heads <= 0 or width % heads:
        raise AssertionError(f"{width} features cannot be divided among {heads} heads")


def _additive(name: str, mask: Tensor, query: Tensor) -> Tensor:
    require_one_device("attention", query=query, **{name: mask})
    if mask.dtype is dtypes.bool_:
        return where(mask, -math.inf, query.new_zeros(()))
    if not mask.is_floating_point():
        raise AssertionError(f"{name} must be boolean or floating, not {mask.dtype}")
    return mask.to(query.dtype)


def _joint_mask(
    attn_mask: Tensor | None, padding: Tensor | None, query: Tensor, heads: int, keys: int
) -> Tensor | None:
    """What to add to scores of shape `(N, heads, L, S)`."""
    queries, samples = len(query), math.prod(query.shape[1:-1])
    if attn_mask is not None:
        shapes = (queries, keys), (samples * heads, queries, keys)
        if attn_mask.shape not in shapes:
            error = RuntimeError if attn_mask.ndim in (2, 3) else AssertionError
            raise error(
                f"attn_mask needs shape {shapes[0]} or {shapes[1]}, not {tuple(attn_mask.shape)}"
            )
        attn_mask = _additive("attn_mask", attn_mask, query)
        if attn_mask.ndim == 3:
            attn_mask = attn_mask.reshape(samples, heads, queries, keys)
    if padding is None:
        return attn_mask
    _require_shape("key_padding_mask", padding, (*query.shape[1:-1], keys))
    padding = _additive("key_padding_mask", padding, query).reshape(samples, 1, 1, keys)
    return padding if attn_mask is None else attn_mask + padding


def _by_head(sequence: Tensor, heads: int) -> Tensor:
    """`(L, N, E)` or `(L, E)` as `(N, heads, L, E / heads)`."""
    shape = len(sequence), math.prod(sequence.shape[1:-1]), heads, sequence.shape[-1] // heads
    return sequence.reshape(shape).permute(1, 2, 0, 3)


def _memory(
    name: str,
    projected: Tensor,
    static: Tensor | None,
    learned: Tensor | None,
    adds_zeros: bool,
    heads: int,
) -> Tensor:
    """The keys or the values by head, with the extra positions that every query sees."""
    memory = _by_head(projected, heads)
    samples, depth = len(memory), memory.shape[-1]
    if static is not None:
        if learned is not None:
            raise AssertionError(f"bias_{name} cannot be added to static_{name}")
        _require_shape(f"static_{name}", static, (samples * heads, static.size(1), depth))
        memory = static.reshape(samples, heads, static.size(1), depth)
    extra = (samples, heads, 1, depth)
    if learned is not None:
        memory = cat([memory, learned.reshape(1, heads, 1, depth).expand(extra)], 2)
    return cat([memory, memory.new_zeros(extra)], 2) if adds_zeros else memory


def _projection_weights(
    packed: Tensor | None, separate: list[Tensor | None] | None, width: int
) -> list[Tensor]:
    if separate is None:
        if packed is None:
            raise AssertionError("in_proj_weight is needed unless use_separate_proj_weight is set")
        _require_shape("in_proj_weight", packed, (3 * width, width))
        return list(packed.chunk(3))
    weights = [weight for weight in separate if weight is not None]
    if len(weights) != 3:
        raise AssertionError("use_separate_proj_weight needs q_, k_ and v_proj_weight")
    return weights


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes, for sequences along dimension 0.

    Here a boolean mask is true where attention is *not* allowed, and `is_causal` is only a promise
    about `attn_mask`. `static_k` and `static_v` replace the projected keys and values.
    """
    _require_sequences(query, key, value, embed_dim_to_check, num_heads)
    if is_causal and attn_mask is None:
        raise RuntimeError(
            "is_causal only describes attn_mask, so pass one as well, such as "
            "Transformer.generate_square_subsequent_mask(length)"
        )
    if (bias_k is None) != (bias_v is None):
        raise AssertionError("bias_k and bias_v must be given together")
    separate = [q_proj_weight, k_proj_weight, v_proj_weight] if use_separate_proj_weight else None
    weights = _projection_weights(in_proj_weight, separate, embed_dim_to_check)
    biases = (None,) * 3 if in_proj_bias is None else in_proj_bias.chunk(3)
    q = _by_head(linear(query, weights[0], biases[0]), num_heads)
    k, v = linear(key, weights[1], biases[1]), linear(value, weights[2], biases[2])
    k = _memory("k", k, static_k, bias_k, add_zero_attn, num_heads)
    v = _memory("v", v, static_v, bias_v, add_zero_attn, num_heads)

    is_causal = is_causal and key_padding_mask is None and not need_weights
    extra = (bias_k is not None) + bool(add_zero_attn)
    mask = None
    if not is_causal:
        mask = _joint_mask(attn_mask, key_padding_mask, query, num_heads, k.shape[2] - extra)
    if mask is not None and extra:
        mask = cat([mask, mask.new_zeros(*mask.shape[:-1], extra)], -1)
    mask = None if mask is None else mask.to(q.dtype)

    dropout_p, attention = dropout_p if training else 0.0, None
    if need_weights:
        scores = (q * q.shape[-1] ** -0.5) @ k.mT
        attention = dropout((scores if mask is None else scores + mask).softmax(-1), dropout_p)
        mixed = attention @ v
        attention = attention.mean(1) if average_attn_weights else attention
        attention = attention if query.ndim == 3 else attention.squeeze(0)
    else:
        mixed = scaled_dot_product_attention(q, k, v, mask, dropout_p, is_causal)
    joined = mixed.permute(2, 0, 1, 3).reshape(query.shape)
    return linear(joined, out_proj_weight, out_proj_bias), attention
