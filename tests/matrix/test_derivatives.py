"""Forward mode and its nestings against reverse mode, which is itself checked against PyTorch."""

import pytest

import rushlight as rl
from rushlight.autograd import forward_ad
from rushlight.func import grad, jvp, vjp
from rushlight.testing import assert_close
from tests.matrix.harness import (
    as_function,
    assert_agree,
    check_samples,
    every_operator,
    inner,
    loss_of,
    narrows,
    needs_the_cpu,
    noises,
    of_varying,
    two_gradients,
)


def check_differentiable(check, name):
    """Call `check(function, values)` for the samples that have a derivative."""

    def run(sample, dtype):
        tensors = sample.tensors(rl, dtype, "permuted" if "complex" in dtype else "contiguous")
        function, values = of_varying(as_function(sample), tensors)
        if values and function(*values):
            check(function, values, 1e-1 if narrows(sample) else 1e-7)

    check_samples(run, name)


def assert_near(actual, expected, tolerance):
    for ours, theirs in zip(actual, expected, strict=True):
        if theirs.isfinite().all():
            assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


@every_operator
def test_forward_mode_is_the_transpose_of_reverse_mode(name):
    def check(function, values, tolerance):
        tangents = noises(values, 1)
        results, pushed = jvp(function, values, tangents)
        assert_agree(results, function(*values))
        for result, tangent in zip(results, pushed, strict=True):
            assert result._spec_.is_alike(tangent._spec_)
        cotangents = list(noises(results, 2))
        pulled = vjp(function, *values)[1](cotangents)
        if all(each.isfinite().all() for each in results):  # the mean of nothing has no slope
            assert_near([inner(pushed, cotangents)], [inner(pulled, tangents)], tolerance)

    check_differentiable(check, name)


@every_operator
def test_every_nesting_gives_the_same_second_derivative(name):
    def check(function, values, tolerance):
        loss, tangents, count = loss_of(function), noises(values, 8), len(values)
        everything = tuple(range(count))
        expected = two_gradients(function, values)
        if not all(each.isfinite().all() for each in expected):
            return
        first, forward_over_reverse = jvp(grad(loss, everything), values, tangents)
        assert_near([*first, *forward_over_reverse], expected, tolerance)
        reverse_over_forward = grad(lambda *x: jvp(loss, x, tangents)[1], everything)(*values)
        assert_near(reverse_over_forward, expected[count:], tolerance)
        with forward_ad.dual_level():
            leaves = [each.detach().requires_grad_() for each in values]
            duals = list(map(forward_ad.make_dual, leaves, tangents))
            gradients = rl.autograd.grad(loss(*duals), leaves)
            on_the_tape = [forward_ad.unpack_dual(each).tangent for each in gradients]
        assert_near(on_the_tape, expected[count:], tolerance)

    check_differentiable(check, name)


@every_operator
@pytest.mark.usefixtures("gpus")
def test_a_missing_or_lazy_tangent_counts_as_zeros_on_any_device(name):
    def run(sample, dtype):
        tensors = [each.cuda(1) for each in sample.tensors(rl, dtype)]
        function, values = of_varying(as_function(sample), tensors)
        if not values or not function(*values):
            return
        gradient = grad(loss_of(function), tuple(range(len(values))))
        for at, value in enumerate(values):
            tangents = list(noises(values, 1))
            tangents[at] = rl.zeros_like(value)
            expected = jvp(gradient, values, tuple(tangents))[1]
            tangents[at] = rl._efficientzerotensor(value.shape, dtype=value.dtype, device="cuda:1")
            assert_agree(jvp(gradient, values, tuple(tangents))[1], expected)

            def of_the_others(*others, at=at, value=value):
                return gradient(*others[:at], value, *others[at:])

            if len(values) > 1:
                others = [(*each[:at], *each[at + 1 :]) for each in (values, tangents)]
                assert_agree(jvp(of_the_others, *others)[1], expected)

    check_samples(run, name, ["float64"], where=lambda sample: not needs_the_cpu(sample))
