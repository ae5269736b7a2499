"""Learn the energy of a cluster of atoms from the forces on them.

The forces are the energy's gradient, so the loss has a derivative inside it.

    rushlight run examples/force_field.py
"""

import argparse

import torch
from torch import nn

ATOMS, CUTOFF = 8, 3.0
FIRST, SECOND = torch.triu_indices(ATOMS, ATOMS, 1)


def distances(positions):
    return (positions[:, FIRST] - positions[:, SECOND]).norm(dim=-1)


def morse_energy(positions):
    return (1 - torch.exp(1.2 - distances(positions))).square().sum(-1)


def forces(energy, positions):
    positions = positions.detach().requires_grad_()
    return -torch.autograd.grad(energy(positions).sum(), positions, create_graph=True)[0]


class PairEnergy(nn.Module):
    def __init__(self, basis=16, width=32):
        super().__init__()
        self.register_buffer("centres", torch.linspace(0, CUTOFF, basis))
        self.network = nn.Sequential(nn.Linear(basis, width), nn.SiLU(), nn.Linear(width, 1))

    def forward(self, positions):
        offsets = distances(positions).unsqueeze(-1) - self.centres
        return self.network(torch.exp(-8 * offsets.square())).sum((1, 2))


def clusters(count):
    """Cubes of atoms, shaken."""
    corners = torch.cartesian_prod(*[torch.tensor([0.0, 1.2])] * 3)
    return corners + 0.15 * torch.randn(count, ATOMS, 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--eager", action="store_true", help="do not compile the step")
    options = parser.parse_args()
    torch.manual_seed(0)
    model = PairEnergy()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)

    @torch.compile(disable=options.eager)
    def step(positions, targets):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(forces(model, positions), targets)
        loss.backward()
        optimizer.step()
        return loss.detach()

    for number in range(options.steps):
        positions = clusters(64)
        loss = step(positions, forces(morse_energy, positions).detach())
        if number < 10 or number % 100 == 99:
            print(f"step {number + 1}: loss {loss.item():.6g}")


if __name__ == "__main__":
    main()
