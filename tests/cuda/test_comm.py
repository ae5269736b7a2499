"""Copies between the GPUs of one process."""

import pytest

import rushlight as torch
from rushlight.cuda import comm
from rushlight.nn.parallel._functions import Broadcast, Gather, ReduceAddCoalesced, Scatter


def placed(tensors):
    return [(each.device.index, each.tolist()) for each in tensors]


def test_scatter_and_gather_are_inverses():
    x = torch.arange(3.0)
    parts = comm.scatter(x, [0, 1], chunk_sizes=[1, 2])
    assert placed(parts) == [(0, [0]), (1, [1, 2])]
    assert placed([comm.gather(parts, destination=1)]) == [(1, [0, 1, 2])]
    assert comm.gather(comm.scatter(2 * x, out=parts), out=x).tolist() == [0, 2, 4]


def test_broadcast_and_reduce():
    copies = comm.broadcast(torch.ones(1, device=0), [0, 1])
    assert placed(copies) == [(0, [1]), (1, [1])]
    assert placed([comm.reduce_add(copies, 1)]) == [(1, [2])]
    assert placed(ReduceAddCoalesced.apply(0, 1, *copies)) == [(0, [2])]


def test_gradients_flow_back_through_the_copies():
    weight, x = torch.ones(1, device=0, requires_grad=True), torch.arange(4.0, requires_grad=True)
    pairs = zip(Broadcast.apply([0, 1], weight), Scatter.apply([0, 1], None, 0, x), strict=True)
    Gather.apply(0, 0, *(w * part for w, part in pairs)).sum().backward()
    assert (weight.grad.tolist(), x.grad.tolist()) == ([6], [1] * 4)


def test_bad_arguments():
    with pytest.raises(RuntimeError, match="either devices or out"):
        comm.broadcast(torch.ones(1))
    with pytest.raises(ValueError, match="one shape"):
        comm.reduce_add([torch.ones(1, device=0), torch.ones(2, device=1)])
    with pytest.raises(RuntimeError, match="2 devices for 1 chunk_sizes"):
        comm.scatter(torch.ones(2), [0, 1], [2])
