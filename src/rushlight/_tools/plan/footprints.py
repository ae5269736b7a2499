"""What PyTorch's operators save and allocate on a GPU, where Rushlight's own parts would differ.

The figures are from traces of the CUDA allocator. Temporaries are tensors between two of PyTorch's
kernels, and a workspace is inside one. Other operators count as Rushlight computes them.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rushlight._core import dtypes, geometry, marks, pytree
from rushlight._core.spec import Spec, make_spec
from rushlight._core.tensor import Tensor
from rushlight._primitives.copies import HALVES
from rushlight.amp.autocast_mode import is_autocast_enabled
from rushlight.backends import cuda

__calls__ = marks.Calls.INTERNAL


@dataclass(frozen=True)
class Footprint:
    """Besides the results and the gradients. Sizes are in bytes, and pairs forward and backward."""

    kept: Sequence[Tensor] = ()  # the operands that it saves
    keeps_result: bool = False
    saved: float = 0  # new tensors, such as a mask
    temporaries: tuple[float, float] = (0, 0)
    workspaces: tuple[float, float] = (0, 0)
    saved_per_result: float = 0  # more of each, for every element of the result
    workspace_per_result: float = 0
    layout: Spec | None = None  # of the result


Rule = Callable[..., Footprint | None]


def tensors_in(tree: object) -> list[Tensor]:
    return [each for each in pytree.tree_leaves(tree) if isinstance(each, Tensor)]


def _each(rule: Rule, names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


def _keeping(
    what: str = "", temporaries: tuple[float, float] = (0, 0), inside: tuple[float, float] = (0, 0)
) -> Rule:
    """It keeps its "operands" or its "result", and needs so many times its input for a moment."""

    def rule(*args: object, **kwargs: object) -> Footprint:
        operands = tensors_in((args, kwargs))
        outer, inner = (
            (a * operands[0].nbytes, b * operands[0].nbytes) for a, b in (temporaries, inside)
        )
        return Footprint(operands if "operands" in what else (), "result" in what, 0, outer, inner)

    return rule


def _invertible(input: Tensor, *args: object, inplace: bool = False, **_: object) -> Footprint:
    """In place, its slope is found from its result."""
    is_in_place = inplace or any(each is True for each in args)
    return Footprint(() if is_in_place else (input,), is_in_place)


def _softmax(is_log: bool, input: Tensor, *args: object, **kwargs: object) -> Footprint:
    dtype = next((x for x in (*args, *kwargs.values()) if isinstance(x, dtypes.dtype)), input.dtype)
    size = input.numel() * dtype.itemsize
    cast = size * (dtype is not input.dtype)
    return Footprint((), True, 0, (cast, cast / 2), (0, 0 if is_log else size))


def _layer_norm(
    input: Tensor, normalized_shape: Sequence[int], *_: object, **__: object
) -> Footprint:
    statistics = 8 * input.numel() // max(math.prod(geometry.integers((normalized_shape,))), 1)
    copy = 0 if input.is_contiguous() else input.nbytes
    return Footprint(
        (input,), False, statistics, workspaces=(copy, copy), layout=input._spec_.fresh()
    )


def _rms_norm(input: Tensor, *args: object, **kwargs: object) -> Footprint:
    """Only the GPU has a kernel for it."""
    wide = 0 if input.is_cuda else 4 * input.numel()
    return Footprint((input,), False, wide, (wide, 3 * wide))


def _dropout(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Footprint:
    """Only the GPU's kernel, which is not in place, has a boolean mask."""
    return Footprint(saved=input.numel() if input.is_cuda and not inplace else input.nbytes)


def _max_pool(input: Tensor, *args: object, **kwargs: object) -> Footprint:
    return Footprint((input,), saved_per_result=dtypes.int64.itemsize)


def _cross_entropy(input: Tensor, target: Tensor, *args: object, **kwargs: object) -> Footprint:
    """Autocast leaves the log-softmax in half precision, and then keeps a wider copy too."""
    is_widened = input.dtype in HALVES and is_autocast_enabled(input.device.type)
    copies = target.is_floating_point() + (not input.is_contiguous())
    saved = input.nbytes * (3 if is_widened else 1)
    return Footprint((target,), False, saved, (input.nbytes * copies, input.nbytes))


def _product(*factors: tuple[Tensor, Tensor, int]) -> Footprint:
    """Each is a factor, the other one, and the size of any copy that it needs to be a matrix."""
    needed = [(factor, copy) for factor, other, copy in factors if other.requires_grad]
    saved = sum(copy for _, copy in needed)
    unsaved = sum(copy for *_, copy in factors) - saved
    return Footprint([factor for factor, copy in needed if not copy], False, saved, (unsaved, 0))


def _merges(tensor: Tensor, stop: int) -> bool:
    """Whether the dimensions before `stop` can be viewed as one."""
    dims = [x for x in zip(tensor.shape[:stop], tensor.stride(), strict=False) if x[0] != 1]
    return all(a[1] == b[0] * b[1] for a, b in itertools.pairwise(dims))


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Footprint:
    return _product((input, weight, 0 if _merges(input, -1) else input.nbytes), (weight, input, 0))


def _matmul(input: Tensor, other: Tensor) -> Footprint | None:
    """Two batches are expanded to one shape, and each is made a single dimension."""
    if min(input.ndim, other.ndim) < 3:
        return None
    batch = geometry.broadcast(input.shape[:-2], other.shape[:-2])
    a, b = (x.detach().expand(*batch, *x.shape[-2:]) for x in (input, other))
    copies = [0 if _merges(x, -2) else x.nbytes for x in (a, b)]
    return _product((input, other, copies[0]), (other, input, copies[1]))


def _convolution(input: Tensor, weight: Tensor, *args: object, **kwargs: object) -> Footprint:
    """cuDNN moves the channels of both sides last, unless they are."""
    is_moved = input.stride(1) != 1 and weight.shape[1] > 1
    workspace = is_moved * input.nbytes + weight.nbytes
    per_result = is_moved * input.element_size()
    return Footprint((input, weight), workspaces=(workspace,) * 2, workspace_per_result=per_result)


def _recurrent(
    vectors: int, rows: Tensor, runs: object, hx: Sequence[Tensor], weights: Sequence[object]
) -> Footprint:
    """cuDNN keeps so many vectors for each time, layer and direction, besides the outputs."""
    one = len(weights) * len(rows) * hx[-1].shape[-1] * rows.element_size()
    kept = tensors_in((rows, hx, weights))
    workspace = max(vectors, 5) * one + sum(each.nbytes for each in kept)
    return Footprint(
        kept, True, (vectors + 1) * one, (0, 0), (workspace,) * 2, -rows.element_size()
    )


def _cell(
    vectors: int, _: object, input: Tensor, hx: Sequence[Tensor], *weights: Tensor
) -> Footprint:
    size = hx[0].nbytes
    return Footprint(tensors_in((input, hx, weights)), False, vectors * size, (0, 8 * size))


def _is_fused(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, has_dropout: bool
) -> bool:
    """Whether PyTorch has a kernel for this attention, and may use it."""
    if any(x.ndim != 4 or x.stride(-1) != 1 or len(x) != len(query) for x in (query, key, value)):
        return False
    width, is_learned = query.shape[-1], mask is not None and mask.requires_grad
    is_flash = cuda.flash_sdp_enabled() and width == value.shape[-1] and not is_learned
    if not query.is_cuda:
        return bool(is_flash and not has_dropout)
    if mask is not None and mask.stride(-1) != 1:
        return False
    alignment = 16 // query.element_size()
    is_aligned = not (width % alignment or value.shape[-1] % alignment)
    is_cudnn = cuda.cudnn_sdp_enabled() and is_aligned and not is_learned
    if query.dtype in HALVES and width <= 256 and (is_cudnn or (is_flash and mask is None)):
        return True
    is_supported = query.dtype is not dtypes.float64 and query.shape[1] == key.shape[1]
    return bool(cuda.mem_efficient_sdp_enabled() and is_aligned and is_supported)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Footprint:
    mask, size = attn_mask, query.element_size()
    heads, queries, keys = math.prod(query.shape[:-2]), query.shape[-2], key.shape[-2]
    additive = mask.numel() * size if mask is not None and mask.dtype is dtypes.bool_ else 0
    if not _is_fused(query, key, value, mask, dropout_p > 0):
        wide = max(size, 4)
        scores = heads * queries * keys * wide
        scaled = heads * (queries + keys) * query.shape[-1] * wide
        values = heads * keys * value.shape[-1] * wide
        is_kept = values == value.nbytes and _merges(value, -2)
        saved = scores + scaled + (0 if is_kept else values)
        kept = [value] * is_kept
        if not dropout_p:
            temporaries = 1.25 * scores + additive, max(2 * scores - scaled, 0)
            return Footprint(kept, False, saved, temporaries, (0, scores))
        saved += scores + (scores // wide if query.is_cuda else scores)
        return Footprint(kept, False, saved, (scores, max(scores - scaled, 0)), (0, 0.75 * scores))
    shape = (*query.shape[:-1], value.shape[-1])
    is_by_token = query.is_cuda and query.dtype not in HALVES
    order = (0, 2, 1, 3) if is_by_token else geometry.memory_order(query.shape, query.stride())
    learned = heads * queries * keys * size if mask is not None and mask.requires_grad else 0
    # The queries' gradient is summed in float32, and those of shared heads are taken apart.
    workspace = 4 * query.numel() + query.nbytes * (1 if key.shape[1] == query.shape[1] else 3)
    return Footprint(
        [query, key, value, *([] if mask is None or additive else [mask])],
        keeps_result=True,
        saved=4 * heads * queries + additive,
        temporaries=(0, learned),
        workspaces=(0, workspace),
        layout=make_spec(
            shape, query.dtype, query._spec_.device, geometry.dense_strides(shape, order)
        ),
    )


FOOTPRINTS: dict[str, Rule] = {
    **_each(_keeping(), """
        dropout1d dropout2d dropout3d interpolate mean pixel_shuffle pixel_unshuffle sum"""),
    **_each(_keeping("result"), "elu_ leaky_relu_ relu relu_ selu_ sigmoid tanh"),
    **_each(_keeping("operands"), """
        adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d avg_pool1d avg_pool2d avg_pool3d
        batch_norm gelu glu grid_sample group_norm hardsigmoid hardswish hardtanh instance_norm
        logsigmoid mish nll_loss relu6 silu softplus"""),
    **_each(_keeping("operands", inside=(2, 1)), """
        binary_cross_entropy binary_cross_entropy_with_logits huber_loss mse_loss
        smooth_l1_loss"""),
    **_each(_keeping("operands", (0, 0.5)), "clamp clamp_max clamp_min clip"),
    **_each(_keeping("operands", (0, 1)), "norm prelu std var vector_norm"),
    **_each(_keeping("operands", (0, 3)), "normalize"),
    **_each(_keeping("operands", (0, 2), (1, 0)), "logsumexp"),
    **_each(_invertible, "celu elu leaky_relu selu"),
    **_each(_max_pool, "max_pool1d max_pool2d max_pool3d"),
    **_each(_convolution, """
        conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d"""),
    **_each(functools.partial(_recurrent, 5), "lstm lstm_packed"),
    **_each(functools.partial(_recurrent, 1), "rnn_relu rnn_tanh"),
    "gru": functools.partial(_recurrent, 6),
    "gru_cell": functools.partial(_cell, 11),
    "lstm_cell": functools.partial(_cell, 12),
    "cross_entropy": _cross_entropy,
    "dropout": _dropout,
    "layer_norm": _layer_norm,
    "linear": _linear,
    "log_softmax": functools.partial(_softmax, True),
    "matmul": _matmul,
    "rms_norm": _rms_norm,
    "scaled_dot_product_attention": _attention,
    "softmax": functools.partial(_softmax, False),
}  # fmt: skip
# For these, autocast makes no copy of the input.
CAST_INSIDE = "cross_entropy", "sum"
# The primitives whose derivative is several of PyTorch's kernels, and how many gradients' worth of
# temporaries it makes. That of any other pointwise or linear primitive is taken as one kernel.
RULE_TEMPORARIES = {
    "abs": 1, "cos": 1, "cube": 2, "cumsum": 2, "erf": 4, "maximum": 1.5, "minimum": 1.5, "pow": 2,
    "reciprocal": 2, "rsqrt": 2, "sin": 1, "sqrt": 1, "square": 2,
}  # fmt: skip
