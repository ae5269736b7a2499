"""Comparing Rushlight's results with PyTorch's."""

import numpy as np
import torch

import rushlight
from tests.samples import leaves

LIBRARIES = (torch, rushlight)
TOLERANCES = {
    "torch.float16": 4e-3,
    "torch.bfloat16": 3e-2,
    "torch.float32": 1e-5,
    "torch.complex64": 1e-5,
    "torch.float64": 1e-9,
    "torch.complex128": 1e-9,
}


def is_tensor(value):
    return isinstance(value, (torch.Tensor, rushlight.Tensor))


def used_strides(tensor):
    """A stride means nothing where there is no second element to reach."""
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    return [stride for size, stride in pairs if size > 1 and tensor.numel()]


def assert_same(actual, expected, *, values=True, strides=True, tolerance=0.0):
    for ours, theirs in zip(leaves(actual), leaves(expected), strict=True):
        assert is_tensor(ours) == is_tensor(theirs), "one result is not a tensor"
        if not is_tensor(theirs):
            assert repr(ours) == repr(theirs), f"{ours!r} is not {theirs!r}"
            continue
        specs = [f"{each.dtype}{list(each.shape)}" for each in (ours, theirs)]
        assert specs[0] == specs[1], " is not ".join(specs)
        if strides:
            assert used_strides(ours) == used_strides(theirs), (
                f"strides {ours.stride()} are not {theirs.stride()}"
            )
        if values:
            _assert_same_values(ours, theirs, max(tolerance, TOLERANCES.get(str(ours.dtype), 0)))


def _assert_same_values(ours, theirs, tolerance):
    ours, theirs = np.array(ours.tolist()), np.array(theirs.tolist())
    if tolerance:
        is_same = np.allclose(ours, theirs, tolerance, tolerance, equal_nan=True)
    else:
        is_same = np.array_equal(ours, theirs)
    assert is_same, f"values {ours.tolist()} are not {theirs.tolist()}"
