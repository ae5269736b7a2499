"""Harmless detaches, a straight-through sum, a device argument, and lengths on the CPU.

expect: nothing
"""

import torch


class Softmax(torch.nn.Module):
    def forward(self, x):
        weights = (x - x.max().detach()).exp()
        self.largest = weights.max().item()
        return weights / weights.sum()


class Rounded(torch.nn.Module):
    def forward(self, x):
        return x.sin() + x + (x.round() - x).detach()


class Placed(torch.nn.Module):
    def __init__(self, device):
        super().__init__()
        self.device, self.matrix = device, torch.eye(3, device=device)

    def forward(self, x):
        return x @ self.matrix.to(x.dtype) + torch.ones(3, device=self.device)


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = torch.nn.GRU(1, 2)

    def forward(self, x, lengths):
        return self.gru(torch.nn.utils.rnn.pack_padded_sequence(x[..., None], lengths))[1]


class Teacher(torch.nn.Module):
    def forward(self, x, target):
        return (x - target.detach()).square().mean()


x = torch.randn(4, 3, requires_grad=True)
Softmax()(x), Rounded()(x), Placed(x.device)(x), Encoder()(x, torch.tensor([4, 2, 1]))
Teacher()(x, torch.randn(4, 3))
