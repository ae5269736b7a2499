"""Turns a sample into a plain function of its tensors, and runs a check on many."""

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight.testing import assert_close
from tests.samples import BY_NAME, SPOT_SAMPLES, leaves

REFUSALS = (RuntimeError, TypeError, ValueError, IndexError)
every_operator = pytest.mark.parametrize("name", BY_NAME)
GROUP = 400
_SPOT_IDS = set(map(id, SPOT_SAMPLES))


def is_spot(sample):
    return id(sample) in _SPOT_IDS


def in_groups(samples, *settings):
    """Parameters for tests that take many samples at once, after the given settings."""
    return [
        pytest.param(*settings, samples[at : at + GROUP], id="-".join(map(str, (*settings, at))))
        for at in range(0, len(samples), GROUP)
    ]


def is_varying(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def as_function(sample):
    """The sample's tensor results. It leaves its arguments alone, and draws the same numbers."""

    def function(*tensors):
        if sample.is_random:
            rl.manual_seed(0)
        if sample.mutates:
            tensors = [tensors[0].clone(), *tensors[1:]]
        results = [x for x in leaves(sample.call(rl, *tensors)) if isinstance(x, rl.Tensor)]
        return results if sample.has_values else [rl.zeros_like(x) for x in results]

    return function


def of_varying(function, tensors):
    """The function of the floating and complex tensors alone, with such results, and those."""
    places = [at for at, each in enumerate(tensors) if is_varying(each)]

    def partial(*values):
        given = dict(zip(places, values, strict=True))
        results = function(*(given.get(at, each) for at, each in enumerate(tensors)))
        return [each for each in results if is_varying(each)]

    return partial, tuple(tensors[at] for at in places)


def noise(like, seed, *leading):
    values = np.random.default_rng(seed).uniform(0.5, 1.5, (2, *leading, *like.shape))
    values = values[0] + 1j * values[1] if like.is_complex() else values[0]
    return rl.tensor(np.array(values), dtype=like.dtype, device=like.device)


def noises(tensors, seed, *leading):
    return tuple(noise(each, (seed, at), *leading) for at, each in enumerate(tensors))


def inner(first, second):
    """The real inner product of two lists of tensors."""
    return sum((x.conj() * y).real.sum().cpu().double() for x, y in zip(first, second, strict=True))


def loss_of(function):
    """A real scalar that depends on every result and argument in its own way, and not linearly."""

    def loss(*values):
        everything = [*function(*values), *values]
        scaled = [x * w for x, w in zip(everything, noises(everything, 7), strict=True)]
        return sum((x + x * x / 8).real.sum().cpu().double() for x in scaled)

    return loss


def two_gradients(function, values):
    """The first and second gradients of a loss, by the tape."""
    values = [each.detach().requires_grad_() for each in values]
    first = rl.autograd.grad(loss_of(function)(*values), values, create_graph=True)
    second = rl.autograd.grad(inner(first, noises(values, 8)), values, materialize_grads=True)
    return [each.detach() for each in (*first, *second)]


def with_gradients(results, tensors):
    """The results and two orders of gradients, in a way that can be compiled."""
    values = [each.detach() for each in results]
    inputs = [each for each in tensors if each.requires_grad]
    for _ in range(2):
        loss = sum(each.abs().square().sum() for each in results if each.requires_grad)
        if not inputs or not isinstance(loss, rl.Tensor):
            break
        results = rl.autograd.grad(loss, inputs, create_graph=True, materialize_grads=True)
        values += [each.detach() for each in results]
    return values


def assert_agree(actual, expected):
    """Results are compared where the expected ones are finite: either mode may lose an infinity."""
    for ours, theirs in zip(leaves(actual), leaves(expected), strict=True):
        if is_varying(theirs) and ours.shape == theirs.shape and ours.device == theirs.device:
            ours = ours.where(theirs.isfinite(), theirs)
        tolerance = {8: 1e-7, 4: 1e-3, 2: 1e-1}.get(theirs.real.element_size()) or 0
        tolerance *= is_varying(theirs)
        assert_close(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)


def refusal(sample, dtype, layout="contiguous"):
    """The type of the error that the eager call raises, or None.

    It fails unless the call should raise: PyTorch must refuse it too, except where that skips its
    check of the dtype because an operand is empty.
    """
    try:
        sample.call(rl, *sample.tensors(rl, dtype, layout))
    except REFUSALS as error:
        if "float" in dtype or not any(0 in each.shape for each in sample.inputs):
            try:
                sample.call(torch, *sample.tensors(torch, dtype, layout))
            except REFUSALS:
                return type(error)
            raise AssertionError(
                f"{sample} refuses {layout} {dtype}, but not in PyTorch"
            ) from error
        return type(error)
    return None


def assert_refuses(kind, function, tensors, sample):
    try:
        function(*tensors)
    except REFUSALS as error:
        assert type(error) is kind, f"{sample} must raise {kind.__name__}"
    else:
        raise AssertionError(f"{sample} must raise {kind.__name__}")


def narrows(sample):
    """Whether it passes through single or half precision, where derivatives agree only roughly."""
    results = as_function(sample)(*sample.tensors(rl, "float64"))
    tensors = [*results, *sample.tensors(rl, "float64")]
    return any(is_varying(x) and x.real.dtype is not rl.float64 for x in tensors)


def check_samples(check, name, dtypes=("float64", "complex128"), where=lambda sample: True):
    """Call `check(sample, dtype)`, unless it has a `refusal`, and report every case that fails."""
    failures = []
    for sample in filter(where, BY_NAME[name]):
        for dtype in dtypes:
            if dtype == "complex128" and not is_spot(sample):
                continue
            if dtype in sample.differing_dtypes and not refusal(sample, dtype):
                try:
                    check(sample, dtype)
                except Exception as error:
                    failures.append(error)
                    error.add_note(f"in {sample}, {dtype}")
    if failures:
        raise ExceptionGroup(f"{len(failures)} samples fail", failures)


def needs_the_cpu(sample):
    """The split points of `tensor_split` may be on no other device."""
    return sample.name == "tensor_split" and len(sample.inputs) > 1
