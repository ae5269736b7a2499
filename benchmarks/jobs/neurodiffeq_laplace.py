"""neurodiffeq: Laplace's equation on a square, with fresh points on every step."""

import numpy as np
import torch
from common import lap, report, seed, steps
from neurodiffeq import diff
from neurodiffeq.conditions import DirichletBVP2D
from neurodiffeq.solvers import Solver2D


def laplacian(u, x, y):
    return [diff(u, x, order=2) + diff(u, y, order=2)]


lap("import")
seed()
boundary = DirichletBVP2D(
    0, lambda y: torch.sin(np.pi * y), 1, lambda y: 0, 0, lambda x: 0, 1, lambda x: 0
)
solver = Solver2D(laplacian, [boundary], xy_min=(0, 0), xy_max=(1, 1))
solver.fit(steps(200), tqdm_file=None)
lap("train")
history = solver.metrics_history
report(loss=[history["train_loss"][0], history["train_loss"][-1], history["valid_loss"][-1]])
