"""Values, gradients and tangents in half precision, and at extreme magnitudes, against float64."""

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight.func import jvp, vjp
from tests.matrix.harness import as_function, check_samples, every_operator, of_varying


def last_name(sample):
    return sample.name.rpartition(".")[2]


def is_comparable(sample):
    """Both precisions must be given the same values, which `prepare` would round differently."""
    follows_dtype = any(not each.dtype for each in sample.inputs)
    return follows_dtype and sample.has_values and not (sample.is_random or sample.prepare)


def sixteenths(tensors):
    """Weights that every dtype holds exactly."""
    rng = np.random.default_rng(0)
    return [
        rl.tensor(np.array(rng.integers(8, 24, tuple(x.shape)) / 16), dtype=x.dtype)
        for x in tensors
    ]


def outcomes(sample, tensors):
    function, values = of_varying(as_function(sample), tensors)
    if not function(*values):
        return {}
    results, pull_back = vjp(function, *values)
    tangents = jvp(function, values, tuple(sixteenths(values)))[1]
    return {"value": results, "gradient": pull_back(sixteenths(results)), "tangent": tangents}


def against_float64(sample, tensors):
    """For each result and derivative: which it is, its values, and those of float64."""
    pairs = zip(tensors, sample.inputs, strict=True)
    exact = outcomes(sample, [x if given.dtype else x.double() for x, given in pairs])
    for kind, found in outcomes(sample, tensors).items():
        for ours, theirs in zip(found, exact[kind], strict=True):
            if ours.numel() and not ours.is_complex():
                yield kind, ours, theirs.double().numpy()


# The step depends on the dtype.
BY_DTYPE = {"nextafter"}
# As in PyTorch, these are several products or differences.
SEVERAL_OPERATORS = {"einsum", "chain_matmul", "multi_dot", "diff", "gradient"}
# Their rules read the rounded result, as PyTorch's do, or their broadcast sums rounded products.
ROUNDED_INPUT_TO_RULE = set(
    """
    exp exp2 expm1 sigmoid expit tan tanh sqrt rsqrt reciprocal pow __pow__ __rpow__ __ipow__ hypot
    softmax softmin log_softmax logcumsumexp erfinv erfcx ndtri log_ndtr i0e i1e ldexp
    scaled_modified_bessel_k0 scaled_modified_bessel_k1
    mul multiply __mul__ __rmul__ outer ger kron matmul __matmul__ tensordot
    """.split()  # noqa: SIM905
)


@every_operator
def test_half_precision_is_rounded_once(name):
    def check(sample, dtype):
        operator, limits = last_name(sample), rl.finfo(getattr(rl, dtype))
        for kind, ours, exact in against_float64(sample, sample.tensors(rl, dtype)):
            if ours.element_size() != 2 or operator in BY_DTYPE:
                continue
            fits = np.abs(exact) < limits.max
            largest = np.abs(exact).max(where=fits, initial=limits.tiny)
            is_loose = operator in SEVERAL_OPERATORS or kind == "tangent"
            is_loose = is_loose or (kind == "gradient" and operator in ROUNDED_INPUT_TO_RULE)
            slack = limits.eps * largest * (4 if is_loose else 0.01)
            actual = ours.double().numpy()[fits]
            np.testing.assert_allclose(actual, exact[fits], 0.51 * limits.eps, slack, err_msg=kind)

    check_samples(check, name, ("bfloat16", "float16"), is_comparable)


READING_THE_RESULT = {
    **dict.fromkeys(["exp", "exp2", "expm1", "sigmoid", "tan", "tanh"], ()),
    **dict.fromkeys(["sqrt", "rsqrt", "reciprocal", "erfinv"], ()),
    **dict.fromkeys(["softmax", "log_softmax", "logcumsumexp"], (1,)),
}


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", READING_THE_RESULT)
def test_a_rule_that_reads_a_rounded_result_is_as_accurate_as_pytorchs(name, dtype):
    values = np.random.default_rng(0).uniform(0.05, 0.95, (2, 64, 32))

    def derivatives(library, working):
        def function(x):
            return getattr(library, name)(x, *READING_THE_RESULT[name])

        x, weights = library.tensor(values).to(getattr(library, dtype)).to(working)
        (gradient,) = library.func.vjp(function, x)[1](weights)
        tangent = library.func.jvp(function, (x,), (weights,))[1]
        return library.stack([gradient, tangent]).double().numpy()

    exact = derivatives(torch, torch.float64)
    ours, theirs = (
        np.abs(derivatives(library, getattr(library, dtype)) - exact).mean((1, 2))
        for library in (rl, torch)
    )
    np.testing.assert_array_less(ours, 1.02 * theirs)


# These square, multiply or subtract in float32 what then leaves its range or has no digits left.
# PyTorch's do too.
OUT_OF_RANGE = set(
    """
    layer_norm batch_norm group_norm rms_norm local_response_norm native_layer_norm
    native_batch_norm cov softsign sinc grid_sample
    index_reduce mse_loss l1_loss cosine_embedding_loss gaussian_nll_loss linear_cross_entropy
    scaled_dot_product_attention rnn_tanh_cell rnn_relu_cell gru_cell lstm_cell
    """.split()  # noqa: SIM905
)


@every_operator
@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_what_fits_float32_is_right_at_extreme_magnitudes(name, scale):
    def check(sample, dtype):
        pairs = zip(sample.tensors(rl, dtype), sample.inputs, strict=True)
        tensors = [x if given.dtype else x * scale for x, given in pairs]
        try:
            as_function(sample)(*tensors)
        except (RuntimeError, ValueError):  # such as a probability above 1
            return
        for kind, ours, exact in against_float64(sample, tensors):
            if (largest := np.abs(exact).max()) < 1e38:
                actual = ours.double().numpy()
                np.testing.assert_allclose(actual, exact, 0, 1e-3 * largest + 1e-37, err_msg=kind)

    def is_checked(sample):
        return is_comparable(sample) and last_name(sample) not in OUT_OF_RANGE

    check_samples(check, name, ["float32"], is_checked)
