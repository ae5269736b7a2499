"""Objects that are no tensors, but have a `__torch_function__`."""

import pytest
import torch as oracle

import rushlight


class StandIn:
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return function.__name__, [type(each).__name__ for each in args]


@pytest.mark.parametrize(
    "call",
    [
        lambda torch, x: torch._assert(x, "message"),
        lambda torch, x: torch.einsum("i,i", (x, x)),
        lambda torch, x: torch.tensordot(x, x, 1),
        lambda torch, x: torch.zeros((x, 2)),
        lambda torch, x: torch.arange(x),
        lambda torch, x: torch.tensor([1.0], device=x),
    ],
)
def test_it_is_offered_what_pytorch_offers(call):
    assert call(rushlight, StandIn()) == call(oracle, StandIn())
