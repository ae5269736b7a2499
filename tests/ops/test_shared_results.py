"""A result shares memory with its input, or with another result, where PyTorch's does."""

import itertools

import pytest
import torch

import rushlight


def arrangements(x):
    for order in itertools.permutations(range(x.ndim)):
        yield (y := x.permute(order))
        if x.ndim:
            yield from (y[..., ::2], y[:1], y[..., :1].expand(y.shape))


@pytest.mark.parametrize(
    "name", ["contiguous_format", "channels_last", "channels_last_3d", "preserve_format"]
)
@pytest.mark.parametrize(
    "shape",
    [(), (2, 3), (2, 3, 4, 5), (2, 1, 3, 1), (2, 1, 1, 1), (2, 0, 3, 2), (2, 3, 1, 2, 3)],
    ids=str,
)
def test_to_a_memory_format_copies_only_where_pytorch_does(shape, name):
    def outcomes(lib):
        for model in arrangements(torch.empty(shape)):
            x = lib.empty_strided(model.shape, model.stride())
            try:
                y = x.to(memory_format=getattr(lib, name))
            except RuntimeError:
                yield "refused"
            else:
                yield y is x, y.stride() if y.numel() else None

    assert list(outcomes(rushlight)) == list(outcomes(torch))


@pytest.mark.parametrize("shape", [(2, 3, 2), (12,), ()], ids=str)
@pytest.mark.parametrize("positions", [7, [[1, 5], [11, 0]]], ids=str)
def test_unravelled_coordinates_are_views_of_one_new_tensor(positions, shape):
    def outcome(lib):
        parts = lib.unravel_index(indices := lib.tensor(positions), shape)
        indices.zero_()
        return [(x.tolist(), x.stride(), x.storage_offset(), x._base.tolist()) for x in parts]

    assert outcome(rushlight) == outcome(torch)
