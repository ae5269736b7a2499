"""A result from NumPy is not moved back.

expect: device
"""

import numpy as np
import torch


class Sin(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        values = np.sin(x.detach().cpu().numpy())
        result = torch.from_numpy(values)  # fault
        return result.to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].cos()


Sin.apply(torch.randn(4, requires_grad=True)).sum().backward()
