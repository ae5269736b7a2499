"""The precision in which autocast runs each operator, by its public name.

PyTorch casts inside an operator that is made of others. Here such an operator has an entry of its
own, which gives its results the same dtypes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from rushlight._core import dtypes, marks
from rushlight._core.geometry import integers
from rushlight._core.tensor import Tensor
from rushlight._ops.products import contracted_dims
from rushlight.amp import _casting
from rushlight.amp._casting import Call, Policy, low, rounded, single, when, widest

__calls__ = marks.Calls.INTERNAL
__role__ = marks.Role.GO_BETWEEN


def _each(policy: Policy, names: str) -> dict[str, Policy]:
    return dict.fromkeys(names.split(), policy)


def _refuse_probabilities(call: Call) -> NoReturn:
    raise RuntimeError(
        "binary_cross_entropy and BCELoss are unsafe to autocast, since their gradients overflow "
        "float16; use binary_cross_entropy_with_logits or BCEWithLogitsLoss, or turn autocast off"
    )


def _leaves_a_dimension(a: Tensor, b: Tensor, dims: object, **_: object) -> bool:
    return a.ndim + b.ndim > 2 * len(contracted_dims(a, b, dims)[0])


def _is_matrix_product(input: Tensor, other: Tensor, **_: object) -> bool:
    return min(input.ndim, other.ndim) > 0 and max(input.ndim, other.ndim) > 1


def _pads_in_single(pad: Sequence[int], mode: str, **_: object) -> bool:
    return mode == "replicate" or (mode == "reflect" and len(pad) < 6)


_EVERYWHERE = {
    **_each(low, """
        addbmm addmm baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc conv_transpose1d
        conv_transpose2d conv_transpose3d convolution _convolution linear matmul __rmatmul__ mm
        multi_dot prelu rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell scaled_dot_product_attention
        vecdot"""),
    **_each(single, """
        binary_cross_entropy_with_logits cdist cosine_embedding_loss cross_entropy
        hinge_embedding_loss huber_loss kl_div linear_cross_entropy margin_ranking_loss
        multi_margin_loss multilabel_margin_loss nll_loss pca_lowrank poisson_nll_loss prod
        smooth_l1_loss soft_margin_loss svd_lowrank triplet_margin_loss"""),
    **_each(rounded, "corrcoef cov"),
    "matrix_power": when(lambda n, **_: abs(n) > 1, rounded, when(lambda n, **_: n < 0, single)),
}  # fmt: skip
_ON_THE_CPU = {
    **_each(low, "multi_head_attention_forward"),
    **_each(single, """
        adaptive_avg_pool3d adaptive_max_pool3d adaptive_max_pool3d_with_indices avg_pool3d
        binary_cross_entropy cholesky cholesky_ex cholesky_inverse cholesky_solve cond ctc_loss eig
        eigh eigvals eigvalsh fft fft2 fftn fractional_max_pool2d fractional_max_pool2d_with_indices
        fractional_max_pool3d fractional_max_pool3d_with_indices geqrf grid_sample grid_sampler
        grid_sampler_2d grid_sampler_3d hfft householder_product ifft ifft2 ifftn ihfft inv inv_ex
        inverse irfft irfft2 irfftn lp_pool3d lstsq lu lu_solve matrix_rank max_unpool1d
        max_unpool2d max_unpool3d nanquantile orgqr ormqr pinverse polar qr quantile rfft rfft2
        rfftn solve stft svd svdvals tensorinv tensorsolve trace triangular_solve
        view_as_complex"""),
    **_each(widest, "index_copy"),
    **_each(rounded, "affine_grid lstm pinv"),
    **_each(_casting.like_state, "gru gru_cell lstm_cell lstm_packed"),
    **_each(when(lambda weight=None, **_: weight is None, single), "l1_loss mse_loss"),
    "einsum": _casting.low_matrix_products,
    "inner": when(_is_matrix_product, low),
    "interpolate": when(lambda input, mode, **_: mode == "area" and input.ndim == 5, single),
    "max_pool3d": when(lambda return_indices=False, **_: not return_indices, single),
    "pad": when(_pads_in_single, single),
    "tensordot": when(_leaves_a_dimension, low),
}  # fmt: skip
_ON_A_GPU = {
    **_each(low, "addmv addr einsum gru gru_cell lstm lstm_cell lstm_packed mv"),
    **_each(single, """
        acos arccos arcsin asin cosh cosine_similarity cumprod cumsum cumulative_trapezoid dist
        erfinv exp expm1 frobenius_norm gaussian_nll_loss group_norm gumbel_softmax l1_loss
        layer_norm local_response_norm log log10 log1p log2 log_softmax logsumexp lp_pool1d
        lp_pool2d lp_pool3d matrix_norm mse_loss multilabel_soft_margin_loss native_layer_norm norm
        normalize nuclear_norm pairwise_distance pdist pow __rpow__ reciprocal renorm rms_norm rsqrt
        sinh softmax softmin softplus square sum tan trapezoid trapz upsample_bilinear
        upsample_nearest vector_norm"""),
    **_each(widest, """
        addcdiv addcmul arctan2 atan2 bilinear cross dot grid_sample grid_sampler index_put
        scatter_add tensordot vdot"""),
    **_each(_casting.single_divisor, "__rdiv__ __rtruediv__"),
    **_each(when(lambda mode, **_: mode != "area", single), "interpolate upsample"),
    "binary_cross_entropy": _refuse_probabilities,
    "inner": when(lambda input, other, **_: input.ndim and other.ndim, widest),
    "multi_head_attention_forward": _casting.low_with_single_weights,
    "sum_to_size": when(lambda self, size, **_: self.shape != integers(size), single),
    "triplet_margin_with_distance_loss": when(
        lambda distance_function, **_: distance_function is None, single
    ),
}  # fmt: skip

POLICIES = {"cpu": _EVERYWHERE | _ON_THE_CPU, "cuda": _EVERYWHERE | _ON_A_GPU}


def call_by_policy(
    low_dtypes: Mapping[str, dtypes.dtype],
    name: str,
    operator: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    """Make a public call, with autocast on for each type of device that has a low dtype here."""
    for device_type, low_dtype in low_dtypes.items():
        policy = POLICIES[device_type].get(name)
        if policy is not None and kwargs.get("out") is None and kwargs.get("dtype") is None:
            call = Call(operator, args, kwargs, device_type, low_dtype)
            if call.dtypes_in((args, kwargs)):
                return policy(call)
    return operator(*args, **kwargs)
