"""`make_tensor` gives PyTorch's tensors from the same seed, and its errors."""

import math

import pytest
import torch

import rushlight as rl

OPTIONS = [
    {}, {"low": 0.5, "high": 2.5}, {"low": -math.inf, "high": math.inf}, {"noncontiguous": True},
    {"low": 0, "high": 1, "exclude_zero": True}, {"requires_grad": True}, {"low": 3, "high": 1},
    {"low": math.nan}, {"low": 300, "high": 400},
]  # fmt: skip


def outcome(lib, shape, dtype, options):
    lib.manual_seed(0)
    try:
        x = lib.testing.make_tensor(shape, dtype=getattr(lib, dtype), device="cpu", **options)
    except ValueError:
        return None
    return x.numpy(force=True), x.stride(), x.requires_grad


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int64", "float16", "float32", "float64", "complex64"]
)
def test_it_agrees_with_pytorch(dtype):
    for shape in (), (1,), (2, 3):
        for options in OPTIONS:
            rl.testing.assert_close(*(outcome(lib, shape, dtype, options) for lib in (rl, torch)))


def test_sizes_a_memory_format_and_a_device(gpus):
    options = {"dtype": rl.bfloat16, "device": "cuda:1", "memory_format": rl.channels_last}
    x = rl.testing.make_tensor(2, 3, 4, 5, **options)
    assert (x.stride(), x.device.index, x.dtype) == ((60, 1, 15, 3), 1, rl.bfloat16)
    with pytest.raises(ValueError, match="not both"):
        rl.testing.make_tensor(2, 3, 4, 5, noncontiguous=True, **options)
