import torch
from torch.utils.flop_counter import FlopCounterMode

import rushlight as rl


def test_flops_are_counted_as_pytorch_does():
    def count(library, counter):
        x, w = (library.ones(shape, requires_grad=True) for shape in [(2, 3, 6, 6), (5, 3, 3, 3)])
        with counter(display=False) as flops:
            y = library.nn.functional.conv2d(x, w).flatten(1)
            (y @ y.t()).sum().backward()
        return flops.get_total_flops()

    assert count(rl, rl.utils.flop_counter.FlopCounterMode) == count(torch, FlopCounterMode)
