"""What forward computed has no history in backward.

expect: second-order
"""

import torch


class Softplus(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        gate = torch.sigmoid(x)
        ctx.save_for_backward(gate)  # fault
        return torch.nn.functional.softplus(x)

    @staticmethod
    def backward(ctx, grad):
        (gate,) = ctx.saved_tensors
        return grad * gate


Softplus.apply(torch.randn(5, requires_grad=True)).sum().backward()
