"""Learn the vector field of a damped spiral, through an adaptive solver and its adjoint.

pip install --no-deps torchdiffeq
rushlight run examples/neural_ode.py
"""

import argparse

import torch
from torch import nn
from torchdiffeq import odeint, odeint_adjoint


class Field(nn.Module):
    def __init__(self):
        super().__init__()
        self.network = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2))

    def forward(self, t, y):
        return self.network(y)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    torch.manual_seed(0)
    spiral, times = torch.tensor([[-0.1, 2.0], [-2.0, -0.1]]), torch.linspace(0, 1, 10)
    field = Field()
    optimizer = torch.optim.RMSprop(field.parameters(), lr=3e-3)
    for number in range(options.steps):
        starts = torch.randn(32, 2)
        paths = odeint(lambda t, y: y @ spiral, starts, times, method="rk4")
        optimizer.zero_grad()
        loss = (odeint_adjoint(field, starts, times, rtol=1e-5, atol=1e-6) - paths).square().mean()
        loss.backward()
        optimizer.step()
        if number < 10 or number % 20 == 19:
            print(f"step {number + 1}: loss {loss.item():.6g}")


if __name__ == "__main__":
    main()
