"""Learn the forces in metal clusters, then run molecular dynamics with them.

A message-passing network like SchNet is fitted to the energies and forces of ASE's effective medium
theory (EMT). The forces are the energy's gradient, so the loss has a derivative inside it, and the
numbers of atoms and edges change from step to step. Units are eV and Å. This is plain PyTorch code.

    rushlight run examples/cluster_forces.py      # Rushlight, compiled
    python examples/cluster_forces.py --eager     # PyTorch
"""

import argparse
import itertools
import math
import time
from typing import NamedTuple

import numpy as np
import torch
from ase import Atoms, units
from ase.calculators.calculator import Calculator, all_changes
from ase.calculators.emt import EMT
from ase.md.velocitydistribution import thermalize_momenta
from ase.md.verlet import VelocityVerlet
from matplotlib.figure import Figure
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from scipy.spatial.distance import cdist
from torch import nn
from torch.utils.data import DataLoader

METALS = np.array([29, 47, 79])  # copper, silver and gold, by atomic number
SPACINGS = np.array([2.50, 2.83, 2.82])  # between neighbours in a cluster of each
CUTOFF, BASIS, WIDTH, INTERACTIONS = 5.0, 20, 64, 3
ENERGY_WEIGHT = 2e-3  # in the loss, beside 1 for the forces
SMALLEST, LARGEST, SIMULATED = 10, 64, 120  # atoms in a cluster
BATCH = 8  # clusters
TEMPERATURE, TIME_STEP = 600, 4  # in K and fs

# A face-centred cubic lattice whose nearest neighbours are 1 apart.
SITES = np.array([p for p in itertools.product(range(-6, 7), repeat=3) if sum(p) % 2 == 0]) / 2**0.5


class Graph(NamedTuple):
    """A labelled cluster."""

    species: np.ndarray
    positions: np.ndarray
    edges: np.ndarray
    energy: float
    forces: np.ndarray


def make_cluster(size, shares, rattle, rng):
    """A roughly round piece of a random alloy, with each atom moved by about `rattle`."""
    sites = SITES[np.linalg.norm(SITES - rng.uniform(-0.5, 0.5, 3), axis=1).argsort()[:size]]
    species = rng.choice(len(METALS), size, p=shares)
    positions = sites * SPACINGS[species].mean() + rng.normal(0, rattle, (size, 3))
    return Atoms(METALS[species], positions)


def describe(atoms):
    """Species, positions and edges. For so few atoms, trying all pairs is the quickest search."""
    near = cdist(atoms.positions, atoms.positions) < CUTOFF
    np.fill_diagonal(near, False)
    positions = atoms.positions.astype(np.float32)
    return METALS.searchsorted(atoms.numbers), positions, np.array(near.nonzero())


def make_graph(rng):
    size, shares = rng.integers(SMALLEST, LARGEST + 1), rng.dirichlet(np.ones(len(METALS)))
    atoms = make_cluster(size, shares, rng.uniform(0.03, 0.18), rng)
    atoms.positions *= rng.uniform(0.97, 1.04)
    atoms.calc = EMT()
    return Graph(*describe(atoms), atoms.get_potential_energy(), atoms.get_forces())


def collate(graphs):
    """Join graphs into one. `owner` says which cluster each atom came from."""
    species, positions, edges, energies, forces = zip(*graphs, strict=True)
    sizes = [len(each) for each in species]
    starts = np.cumsum([0, *sizes[:-1]])
    edges = np.hstack([each + start for each, start in zip(edges, starts, strict=True)])
    return (
        torch.tensor(np.concatenate(species)),
        torch.tensor(np.concatenate(positions)),
        torch.tensor(edges[0]),
        torch.tensor(edges[1]),
        torch.tensor(np.repeat(np.arange(len(graphs)), sizes)),
        torch.tensor(energies, dtype=torch.float32),
        torch.tensor(np.concatenate(forces), dtype=torch.float32),
    )


def mlp(inputs, hidden, outputs):
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class Potential(nn.Module):
    """Each atom's energy. Messages fade to nothing at the cutoff, so the forces have no jumps."""

    def __init__(self):
        super().__init__()
        self.register_buffer("centres", torch.linspace(1.5, CUTOFF, BASIS))
        self.embedding = nn.Embedding(len(METALS), WIDTH)
        self.filters = nn.ModuleList(mlp(BASIS, WIDTH, WIDTH) for _ in range(INTERACTIONS))
        self.updates = nn.ModuleList(mlp(WIDTH, WIDTH, WIDTH) for _ in range(INTERACTIONS))
        self.readout = mlp(WIDTH, WIDTH // 2, 1)

    def forward(self, species, positions, receivers, senders):
        distances = (positions[senders] - positions[receivers]).norm(dim=1, keepdim=True)
        basis = torch.exp(-8 * (distances - self.centres).square())
        fade = 0.5 * (torch.cos(distances * (math.pi / CUTOFF)) + 1)
        features = self.embedding(species)
        for make_filter, update in zip(self.filters, self.updates, strict=True):
            messages = features[senders] * make_filter(basis) * fade
            received = torch.zeros_like(features).index_add(0, receivers, messages)
            features = features + update(received)
        return self.readout(features)[:, 0]


def predict(model, species, positions, receivers, senders, create_graph=False):
    """Each atom's energy, and the force on it."""
    positions = positions.detach().requires_grad_()
    energies = model(species, positions, receivers, senders)
    (gradient,) = torch.autograd.grad(energies.sum(), positions, create_graph=create_graph)
    return energies, -gradient


def train(model, graphs, steps, wrap, progress):
    loader = DataLoader(graphs, BATCH, shuffle=True, drop_last=True, collate_fn=collate)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    @wrap
    def step(species, positions, receivers, senders, owner, true_energies, true_forces):
        optimizer.zero_grad()
        atomic, forces = predict(model, species, positions, receivers, senders, create_graph=True)
        energies = torch.zeros_like(true_energies).index_add(0, owner, atomic)
        energy_loss = nn.functional.mse_loss(energies, true_energies)
        loss = nn.functional.mse_loss(forces, true_forces) + ENERGY_WEIGHT * energy_loss
        loss.backward()
        optimizer.step()
        return loss.detach()

    task = progress.add_task("training", total=steps, note="")
    for number, batch in enumerate(itertools.islice(batches, steps), 1):
        loss = step(*batch).item()
        scheduler.step()
        if number <= 10:
            print(f"step {number}: loss {loss:.6e}")
        progress.update(task, advance=1, note=f"loss {loss:.2e}")


class LearnedCalculator(Calculator):
    """Gives ASE the network's energy and forces, from a fresh neighbour list each time."""

    implemented_properties = ("energy", "forces")

    def __init__(self, model, wrap):
        super().__init__()

        @wrap
        def energy_and_forces(species, positions, receivers, senders):
            energies, forces = predict(model, species, positions, receivers, senders)
            return energies.detach().sum(), forces

        self.energy_and_forces = energy_and_forces

    def calculate(self, atoms=None, properties=None, system_changes=all_changes):
        super().calculate(atoms, properties, system_changes)
        species, positions, edges = describe(self.atoms)
        energy, forces = self.energy_and_forces(*map(torch.tensor, (species, positions, *edges)))
        self.results = {"energy": energy.item(), "forces": forces.numpy().astype(np.float64)}


def simulate(calculator, steps, rng, progress):
    """Potential and kinetic energy at each step, for a cluster larger than any in the data."""
    atoms = make_cluster(SIMULATED, shares=None, rattle=0, rng=rng)
    atoms.calc = calculator
    thermalize_momenta(atoms, temperature_K=TEMPERATURE, rng=rng)
    dynamics = VelocityVerlet(atoms, TIME_STEP * units.fs)
    task = progress.add_task("dynamics", total=steps, note="")
    history = []
    for _ in range(steps):
        dynamics.step()
        history.append((atoms.get_potential_energy(), atoms.get_kinetic_energy()))
        progress.update(task, advance=1, note=f"energy {sum(history[-1]):.3f} eV")
    return np.transpose(history)


def plot(true, predicted, potential, kinetic, path):
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2, 3])
    left.axline((0, 0), slope=1, color="silver", linewidth=1, zorder=0)
    left.scatter(true, predicted, s=5, color="firebrick", alpha=0.4, linewidths=0)
    left.set(xlabel="EMT (eV/Å)", ylabel="network (eV/Å)", title="Forces in held-out clusters")
    picoseconds = np.arange(1, len(potential) + 1) * TIME_STEP / 1000
    for name, energy, color in (
        ("kinetic", kinetic, "firebrick"),
        ("potential", potential, "steelblue"),
        ("total", potential + kinetic, "black"),
    ):
        right.plot(picoseconds, energy - energy[0], color=color, linewidth=1, label=name)
    title = f"Dynamics of {SIMULATED} atoms of copper, silver and gold"
    right.set(xlabel="time (ps)", ylabel="change in energy (eV)", title=title)
    right.margins(x=0, y=0.15)
    right.legend(loc="upper right", ncols=3, frameon=False, fontsize="small")
    figure.savefig(path, dpi=110)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--eager", action="store_true", help="leave torch.compile out")
    parser.add_argument("--clusters", type=int, default=400, metavar="N", help="to train on")
    parser.add_argument("--train-steps", type=int, default=2500, metavar="N")
    parser.add_argument("--md-steps", type=int, default=2000, metavar="N")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", default="forces.png", help="where to save the picture")
    arguments = parser.parse_args()
    if arguments.clusters < BATCH:
        parser.error(f"--clusters must be at least {BATCH}, to fill a batch")
    if min(arguments.train_steps, arguments.md_steps) < 1:
        parser.error("--train-steps and --md-steps must be at least 1")
    return arguments


def main():
    arguments = parse_arguments()
    torch.manual_seed(arguments.seed)
    rng = np.random.default_rng(arguments.seed)
    graphs = [make_graph(rng) for _ in range(arguments.clusters)]
    held_out = [make_graph(rng) for _ in range(math.ceil(arguments.clusters / 10))]
    model = Potential()
    wrap = (lambda function: function) if arguments.eager else torch.compile

    extra_columns = MofNCompleteColumn(), TextColumn("{task.fields[note]}")
    with Progress(*Progress.get_default_columns(), *extra_columns) as progress:
        start = time.perf_counter()
        train(model, graphs, arguments.train_steps, wrap, progress)
        trained = time.perf_counter()
        calculator = LearnedCalculator(model.requires_grad_(False), wrap)
        potential, kinetic = simulate(calculator, arguments.md_steps, rng, progress)
        simulated = time.perf_counter()
    print(f"training took {trained - start:.1f} s")
    print(f"simulation took {simulated - trained:.1f} s")

    *inputs, _, _, true = collate(held_out)
    true, predicted = true.numpy(), predict(model, *inputs)[1].numpy()
    plot(true, predicted, potential, kinetic, arguments.output)
    print(f"saved {arguments.output}")
    print(f"total energy stayed within {np.ptp(potential + kinetic):.1e} eV")
    error, typical = np.abs(predicted - true).mean(), np.abs(true).mean()
    print(f"mean force error: {error:.3e} eV/Å, on forces of {typical:.3e} eV/Å")


if __name__ == "__main__":
    main()
