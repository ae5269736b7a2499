"""What a backward pass gives and keeps, against PyTorch: dense gradients, and a second pass."""

import pytest
import torch

import rushlight as rl
from tests.samples import BY_NAME, leaves


def backward(library, sample, is_expanded):
    """Which gradients are contiguous, and whether the pass can run again."""
    tensors = sample.tensors(library, "float64", requires_grad=True)
    given = [tensors[0].clone(), *tensors[1:]] if sample.mutates else tensors
    results = [x for x in leaves(sample.call(library, *given)) if getattr(x, "requires_grad", 0)]
    inputs = [x for x in tensors if x.requires_grad]
    seeds = [x.new_ones(() if is_expanded else x.shape).expand(x.shape) for x in results]
    if not (results and inputs):
        return [], False
    gradients = library.autograd.grad(results, inputs, seeds, allow_unused=True)
    are_dense = [each is None or each.is_contiguous() for each in gradients]
    try:
        library.autograd.grad(results, inputs, seeds, allow_unused=True)
    except RuntimeError:
        return are_dense, False
    return are_dense, True


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_expanded", [False, True])
def test_gradients_are_dense_and_passes_repeat_wherever_pytorchs_do(is_expanded):
    faults, compared = [], 0
    for sample in (each for samples in BY_NAME.values() for each in samples):
        if sample.is_random or not sample.has_values or not sample.inputs:
            continue
        try:
            their_layouts, they_repeat = backward(torch, sample, is_expanded)
        except (RuntimeError, IndexError):  # it has no derivative there
            continue
        layouts, repeats = backward(rl, sample, is_expanded)
        compared += bool(their_layouts)
        pairs = zip(layouts, their_layouts, strict=False)
        if any(theirs > ours for ours, theirs in pairs):
            faults.append(f"a gradient of {sample} is not contiguous")
        if they_repeat > repeats:
            faults.append(f"{sample} has only one backward pass")
    assert not faults, "\n".join(faults)
    assert compared > 1500
