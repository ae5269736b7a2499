"""Which operators autocast runs in the low precision, and which in float32, by name."""

_PRODUCTS = """
    addbmm addmm baddbmm bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d
    linear matmul __rmatmul__ mm multi_dot chain_matmul multi_head_attention_forward prelu
    scaled_dot_product_attention vecdot"""
_LOSSES = """
    binary_cross_entropy_with_logits cdist cosine_embedding_loss cross_entropy hinge_embedding_loss
    huber_loss kl_div l1_loss linear_cross_entropy margin_ranking_loss mse_loss multi_margin_loss
    multilabel_margin_loss nll_loss poisson_nll_loss prod smooth_l1_loss soft_margin_loss
    triplet_margin_loss"""
_WIDE_ON_THE_CPU = """
    adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d binary_cross_entropy cholesky cholesky_ex
    cholesky_inverse cholesky_solve cond ctc_loss eig eigh eigvals eigvalsh fft fft2 fftn
    fractional_max_pool2d fractional_max_pool3d geqrf grid_sample hfft householder_product ifft
    ifft2 ifftn ihfft inv inv_ex inverse irfft irfft2 irfftn lstsq lu_solve matrix_rank
    max_unpool2d max_unpool3d nanquantile ormqr pinverse polar qr quantile rfft rfft2 rfftn solve
    stft svd svdvals tensorinv tensorsolve trace triangular_solve view_as_complex"""
_WIDE_ON_A_GPU = """
    acos asin cosh cosine_similarity cumprod cumsum dist erfinv exp expm1 group_norm interpolate
    layer_norm log log10 log1p log2 log_softmax logsumexp norm normalize pdist pow __rpow__
    reciprocal renorm rsqrt sinh softmax softmin softplus sum tan vector_norm"""

LOW = {
    "cpu": frozenset(f"{_PRODUCTS} einsum".split()),
    "cuda": frozenset(f"{_PRODUCTS} addmv addr einsum mv".split()),
}
WIDE = {
    "cpu": frozenset(f"{_LOSSES} {_WIDE_ON_THE_CPU}".split()),
    "cuda": frozenset(f"{_LOSSES} {_WIDE_ON_A_GPU}".split()),
}
# These refuse operands of different dtypes, so they get the widest.
WIDEST = {
    "cpu": frozenset({"index_copy"}),
    "cuda": frozenset(
        {"bilinear", "cross", "dot", "grid_sample", "scatter_add", "tensordot", "vdot"}
    ),
}
