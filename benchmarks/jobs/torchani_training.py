"""TorchANI: a fresh model, trained on energies and forces in padded batches, and then dynamics."""

import random

import numpy as np
import torch
from common import lap, molecules, report, seed, steps, water_dynamics
from torchani.arch import simple_ani

HARTREE = 27.2  # in eV


def padded(chosen):
    shape = len(chosen), max(map(len, chosen))
    numbers = np.full(shape, -1)
    positions, forces = np.zeros((*shape, 3), "f"), np.zeros((*shape, 3), "f")
    for row, atoms in enumerate(chosen):
        numbers[row, : len(atoms)] = atoms.numbers
        positions[row, : len(atoms)] = atoms.positions
        forces[row, : len(atoms)] = atoms.arrays["REF_forces"]
    return numbers, positions, forces


seed()
data = molecules(64)
model = simple_ani(lot="wb97x-631gd", symbols=("H", "C", "N", "O"), repulsion=False)
model.energy_shifter._enabled = False
model.requires_grad_(True)
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
losses = []
lap("build")
for _ in range(steps(40)):
    chosen = random.sample(data, 16)
    numbers, positions, forces = padded(chosen)
    positions = torch.tensor(positions, requires_grad=True)
    predicted = model((torch.tensor(numbers), positions)).energies
    (slopes,) = torch.autograd.grad(predicted.sum(), positions, create_graph=True)
    energies = torch.tensor([atoms.info["REF_energy"] for atoms in chosen]).float() / HARTREE
    energy_loss = (predicted - energies).square().mean()
    loss = energy_loss + (slopes + torch.tensor(forces) / HARTREE).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
lap("train")
state = water_dynamics(model.ase(), steps(50))
lap("md")
report(loss=[losses[0], losses[9], losses[-1]], md=state)
