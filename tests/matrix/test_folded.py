"""Every operator, repeated from a record in eager execution, against its plain call."""

import warnings

import pytest

import rushlight as rl
from rushlight.testing import assert_close
from tests.autograd.folding import folding
from tests.matrix.harness import REFUSALS, in_groups
from tests.samples import SAMPLES, SPOT_SAMPLES, leaves

CHECKS = [
    *in_groups(SAMPLES, "float32", "contiguous", False),
    *in_groups(SAMPLES, "float64", "gapped", True),
    *in_groups(SPOT_SAMPLES, "complex64", "permuted", False),
]


def outcome(sample, dtype, layout, is_second_order):
    rl.manual_seed(0)
    tensors = sample.tensors(rl, dtype, layout)
    inputs = [x.requires_grad_() for x in tensors if x.is_floating_point() or x.is_complex()]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [x for x in leaves(sample.call(rl, *tensors)) if isinstance(x, rl.Tensor)]
    told = [len(caught), *[x.requires_grad for x in results], *results]
    for creates_graph in [True, False][not is_second_order :]:
        if results := [x for x in results if x is not None and x.requires_grad]:
            seeds = [rl.randn(x.shape, dtype=x.dtype) for x in results]
            results = rl.autograd.grad(
                results, inputs, seeds, create_graph=creates_graph, allow_unused=True
            )
            told += results
    return told


@pytest.mark.parametrize(("dtype", "layout", "is_second_order", "group"), CHECKS)
def test_no_bit_changes(dtype, layout, is_second_order, group):
    for sample in group:
        try:
            with folding(False):
                expected = outcome(sample, dtype, layout, is_second_order)
        except REFUSALS:
            continue
        with folding(True):
            outcome(sample, dtype, layout, False)
            found = outcome(sample, dtype, layout, is_second_order)
        options = {"rtol": 0, "atol": 0, "equal_nan": True, "check_stride": True}
        assert_close(found, expected, msg=lambda text, s=sample: f"{s}: {text}", **options)
