"""PyTorch's fastest route to a step with nested derivatives, which force-field codes take.

`torch.compile` refuses double backward, but accepts the flat graph that `make_fx` traces from it.
"""

import inspect
from collections.abc import Callable

import torch
from torch.fx.experimental.proxy_tensor import make_fx

Step = Callable[[], torch.Tensor]


def traced(step: Step) -> Step:
    """A workload's step, with its loss and gradients as one compiled graph."""
    known = inspect.getclosurevars(step).nonlocals
    if "loss_fn" not in known:
        raise NotImplementedError("this step makes its own gradients, and compiles as it is")
    loss_fn, optimizer = known["loss_fn"], known["optimizer"]
    parameters = [each for group in optimizer.param_groups for each in group["params"]]

    def gradients(*weights: torch.Tensor) -> tuple[torch.Tensor, ...]:
        loss = loss_fn()
        return loss, *torch.autograd.grad(loss, weights, materialize_grads=True)

    graph, update = torch.compile(make_fx(gradients)(*parameters)), torch.compile(optimizer.step)

    @torch.no_grad()
    def fast() -> torch.Tensor:
        loss, *found = graph(*parameters)
        for parameter, gradient in zip(parameters, found, strict=True):
            parameter.grad = gradient
        update()
        return loss

    return fast
