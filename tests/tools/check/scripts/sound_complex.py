"""Real to complex, and complex to real.

expect: nothing
"""

import torch


class Phasor(torch.autograd.Function):
    @staticmethod
    def forward(ctx, angle, z):
        ctx.save_for_backward(angle, z)
        return z * torch.exp(1j * angle), z.abs() ** 2

    @staticmethod
    def backward(ctx, grad, by_power):
        angle, z = ctx.saved_tensors
        turn = torch.exp(1j * angle)
        return (grad.conj() * 1j * z * turn).real, grad * turn.conj() + 2 * by_power * z


z = torch.randn(3, dtype=torch.complex64, requires_grad=True)
Phasor.apply(torch.randn(3, requires_grad=True), z)[0].real.sum().backward()
