"""The backward relies on its input being symmetric.

expect: nothing
"""

import torch


class LogDet(torch.autograd.Function):
    @staticmethod
    def forward(ctx, matrix):
        ctx.save_for_backward(matrix)
        return 2 * torch.linalg.cholesky(matrix).diagonal().log().sum()

    @staticmethod
    def backward(ctx, grad):
        return grad * torch.linalg.inv(ctx.saved_tensors[0])


root = torch.randn(3, 3, requires_grad=True)
LogDet.apply(root @ root.T + torch.eye(3)).backward()
