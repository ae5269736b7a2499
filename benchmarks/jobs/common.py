"""What the jobs share: a clock, the line of results, and small molecules with EMT's energies."""

import importlib
import json
import os
import random
import time

import numpy as np
import torch
from ase import units
from ase.build import molecule
from ase.calculators.emt import EMT
from ase.collections import g2
from ase.md.verlet import VelocityVerlet

_seconds = {}
_lap_start = time.perf_counter()


def steps(default):
    """The number of steps, which `compare_jobs.py --longer` multiplies."""
    return default * int(os.environ.get("LONGER", 1))


def lap(name):
    """Note the seconds since the last lap."""
    global _lap_start
    now = time.perf_counter()
    _seconds[name], _lap_start = now - _lap_start, now


def seed():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def report(**results):
    print(json.dumps({**results, "seconds": _seconds}, default=float))


def molecules(count):
    """Rattled molecules of H, C, N and O with 3 to 14 atoms, and their energies and forces."""
    generator = np.random.RandomState(0)
    pool = [atoms for atoms in g2 if set(atoms.numbers) <= {1, 6, 7, 8} and len(atoms) >= 3]
    found = []
    for _ in range(count):
        atoms = pool[generator.randint(len(pool))].copy()
        atoms.set_initial_magnetic_moments(None)
        atoms.rattle(0.05, rng=generator)
        atoms.calc = EMT()
        energy, forces = atoms.get_potential_energy(), atoms.get_forces()
        atoms.calc = None
        atoms.info["REF_energy"], atoms.arrays["REF_forces"] = energy, forces
        found.append(atoms)
    return found


def water_dynamics(calculator, count):
    """The energy and the total force of eight waters in a periodic box, after so many steps."""
    water = molecule("H2O")
    water.set_cell([3.1] * 3)
    water.center()
    water.pbc = True
    atoms = water.repeat(2)
    atoms.rattle(0.05, seed=1)
    atoms.calc = calculator
    atoms.set_velocities(np.random.RandomState(0).randn(len(atoms), 3) * 0.05)
    VelocityVerlet(atoms, 0.5 * units.fs).run(count)
    return [float(atoms.get_potential_energy()), float(np.abs(atoms.get_forces()).sum())]


def import_torchvision():
    """Without its C++ library, which does not match PyTorch's build for CPUs."""

    def refuse(path):
        raise OSError("the jobs run without the C++ library")

    if "rushlight" not in torch.__version__:
        torch.ops.load_library = refuse
        torch.library.register_fake = lambda *args, **kwargs: lambda function: function
    return importlib.import_module("torchvision")
