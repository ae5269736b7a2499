"""Every operator on a GPU, against the CPU."""

import pytest

import rushlight as rl
from rushlight.testing import assert_close
from tests.matrix.harness import (
    as_function,
    assert_refuses,
    in_groups,
    is_varying,
    needs_the_cpu,
    of_varying,
    refusal,
    two_gradients,
)
from tests.samples import SAMPLES, SPOT_SAMPLES, TESTS_ALL

TOLERANCES = {rl.float16: 1e-2, rl.bfloat16: 6e-2, rl.float32: 2e-4, rl.float64: 1e-7}
CHECKS = [
    *in_groups(SAMPLES, "float32", "gapped", False),
    *in_groups(SPOT_SAMPLES, "int64", "contiguous", False),
]
if TESTS_ALL:
    CHECKS += [
        *in_groups(SAMPLES, "float64", "permuted", True),
        *in_groups(SAMPLES, "complex64", "contiguous", False),
        *in_groups(SAMPLES, "bfloat16", "contiguous", False),
        *in_groups(SAMPLES, "float16", "permuted", False),
        *in_groups(SAMPLES, "uint8", "contiguous", False),
        *in_groups(SAMPLES, "bool", "permuted", False),
    ]


def moved(tensor):
    """With the same strides, gaps included."""
    return rl.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=0).copy_(
        tensor
    )


def outcome(sample, tensors, differentiates):
    function = as_function(sample)
    results = function(*tensors)
    if differentiates and any(map(is_varying, tensors)):
        results += two_gradients(*of_varying(function, tensors))
    return results


def check(sample, dtype, layout, differentiates):
    layout = "contiguous" if "as_strided" in sample.name else layout  # it would read the gaps
    tensors = sample.tensors(rl, dtype, layout)

    def on_the_gpu(*tensors):
        with rl.device("cpu" if tensors else "cuda"):
            return outcome(sample, list(map(moved, tensors)), differentiates)

    if error := refusal(sample, dtype, layout):
        assert_refuses(error, on_the_gpu, tensors, sample)
        return
    expected, results = outcome(sample, tensors, differentiates), on_the_gpu(*tensors)
    least = max((TOLERANCES.get(each.real.dtype, 0) for each in (*tensors, *expected)), default=0)
    for ours, theirs in zip(results, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        tolerance = least * is_varying(theirs)
        if not sample.is_random:
            assert_close(ours.cpu(), theirs, rtol=tolerance, atol=tolerance, equal_nan=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("dtype", "layout", "differentiates", "group"), CHECKS)
def test_results_are_the_cpus(dtype, layout, differentiates, group):
    failures = []
    for sample in group:
        if dtype in sample.dtypes and not needs_the_cpu(sample):
            try:
                check(sample, dtype, layout, differentiates)
            except Exception as error:
                failures.append(f"{sample}: {error!r}"[:400])
    assert not failures, "\n".join(failures)
