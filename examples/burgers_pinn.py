"""Solve Burgers' equation with a physics-informed network (Raissi et al., arXiv 1711.10561).

    u_t + u u_x = (0.01 / pi) u_xx    for x in [-1, 1] and t in [0, 1]
    u(0, x) = -sin(pi x),  u(t, -1) = u(t, 1) = 0

The network sees no solution data: only these three conditions. This is plain PyTorch code.

    rushlight run examples/burgers_pinn.py      # Rushlight, compiled
    python examples/burgers_pinn.py --eager     # PyTorch
"""

import argparse
import itertools
import math
import time

import numpy as np
import torch
from matplotlib.figure import Figure
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from torch import nn

VISCOSITY = 0.01 / math.pi
WIDTHS = [2, *[20] * 8, 1]
COLLOCATION_POINTS = 10_000
LBFGS_ROUND = 50  # iterations in one call of step()
# L-BFGS learns nothing from a step whose curvature is below 1e-10, whatever the size of the loss.
# This loss ends below 1e-5, so it is scaled up to stay clear of that limit.
LBFGS_SCALE = 1e4


class Solution(nn.Module):
    """A network for u(t, x)."""

    def __init__(self):
        super().__init__()
        layers = []
        for inputs, outputs in itertools.pairwise(WIDTHS):
            linear = nn.Linear(inputs, outputs)
            nn.init.xavier_normal_(linear.weight)
            nn.init.zeros_(linear.bias)
            layers += [linear, nn.Tanh()]
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, t, x):
        return self.layers(torch.cat([2 * t - 1, x], dim=1))


def column(values):
    return torch.tensor(np.reshape(values, (-1, 1)), dtype=torch.float32)


def collocation_points():
    """A golden-ratio lattice. Random points would leave gaps in which the shock could hide."""
    index = np.arange(COLLOCATION_POINTS) + 0.5
    t, x = index / COLLOCATION_POINTS, 2 * (index * (1 + math.sqrt(5)) / 2 % 1) - 1
    return column(t).requires_grad_(), column(x).requires_grad_()


def boundary_points():
    """t, x and u at 100 points of the initial state and 50 of each wall."""
    start, wall = np.linspace(-1, 1, 100), np.linspace(0, 1, 50)
    t = np.concatenate([np.zeros(100), wall, wall])
    x = np.concatenate([start, np.full(50, -1), np.full(50, 1)])
    return column(t), column(x), column(-np.sin(np.pi * x))


def make_loss(model):
    t, x = collocation_points()
    t_edge, x_edge, u_edge = boundary_points()

    def loss():
        u = model(t, x)
        u_t, u_x = torch.autograd.grad(u.sum(), (t, x), create_graph=True)
        (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
        residual = u_t + u * u_x - VISCOSITY * u_xx
        return residual.square().mean() + (model(t_edge, x_edge) - u_edge).square().mean()

    return loss


def train_with_adam(parameters, compute_loss, steps, wrap, progress):
    optimizer = torch.optim.Adam(parameters, lr=1e-3)

    @wrap
    def step():
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward(inputs=parameters)
        optimizer.step()
        return loss.detach()

    task = progress.add_task("Adam", total=steps, loss=math.nan)
    for _ in range(steps):
        progress.update(task, advance=1, loss=step().item())


def train_with_lbfgs(parameters, compute_loss, steps, wrap, progress):
    optimizer = torch.optim.LBFGS(
        parameters, tolerance_grad=0, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    @wrap
    def closure():
        optimizer.zero_grad()
        loss = compute_loss() * LBFGS_SCALE
        loss.backward(inputs=parameters)
        return loss

    task = progress.add_task("L-BFGS", total=steps, loss=math.nan)
    previous = math.inf
    for done in range(0, steps, LBFGS_ROUND):
        iterations = min(LBFGS_ROUND, steps - done)
        optimizer.param_groups[0].update(max_iter=iterations, max_eval=iterations + 25)
        loss = optimizer.step(closure).item() / LBFGS_SCALE
        if loss >= previous:  # rounding has spoilt the history, so start a new one
            optimizer.state.clear()
        previous = loss
        progress.update(task, advance=iterations, loss=loss)


def exact_solution(t, x):
    """The Cole-Hopf solution: a ratio of two integrals, by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite.hermgauss(100)
    y = x[..., None] - np.sqrt(4 * VISCOSITY * t)[..., None] * nodes
    density = weights * np.exp(-np.cos(np.pi * y) / (2 * np.pi * VISCOSITY))
    return -(np.sin(np.pi * y) * density).sum(-1) / density.sum(-1)


def plot(t, x, predicted, exact, path):
    figure = Figure(figsize=(9, 6), layout="constrained")
    panels = figure.subplot_mosaic("uuu;abc")
    whole = panels["u"]
    mesh = whole.pcolormesh(t, x, predicted, cmap="RdBu_r", vmin=-1, vmax=1, shading="gouraud")
    whole.set(xlabel="t", ylabel="x", title="Burgers' equation, solved by the network")
    figure.colorbar(mesh, ax=whole, label="u(t, x)", pad=0.01)
    for name, moment in zip("abc", (0.25, 0.5, 0.75), strict=True):
        row, panel = np.abs(t[:, 0] - moment).argmin(), panels[name]
        whole.axvline(moment, color="black", linewidth=0.7, linestyle=":")
        panel.plot(x[row], exact[row], color="silver", linewidth=4, label="exact")
        panel.plot(x[row], predicted[row], color="firebrick", linewidth=1.2, label="network")
        panel.set(xlabel="x", title=f"t = {moment}", ylim=(-1.1, 1.1))
    panels["a"].set_ylabel("u")
    panels["c"].legend(loc="upper right", frameon=False, fontsize="small")
    figure.savefig(path, dpi=110)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--eager", action="store_true", help="leave torch.compile out")
    parser.add_argument("--adam-steps", type=int, default=1000, metavar="N")
    parser.add_argument("--lbfgs-steps", type=int, default=3500, metavar="N")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", default="burgers.png", help="where to save the picture")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    torch.manual_seed(arguments.seed)
    model = Solution()
    parameters, loss = list(model.parameters()), make_loss(model)
    wrap = (lambda function: function) if arguments.eager else torch.compile

    start = time.perf_counter()
    extra_columns = MofNCompleteColumn(), TextColumn("loss {task.fields[loss]:.2e}")
    with Progress(*Progress.get_default_columns(), *extra_columns) as progress:
        train_with_adam(parameters, loss, arguments.adam_steps, wrap, progress)
        train_with_lbfgs(parameters, loss, arguments.lbfgs_steps, wrap, progress)
    print(f"training time: {time.perf_counter() - start:.1f} s")

    t, x = np.meshgrid(np.linspace(0, 1, 101), np.linspace(-1, 1, 256), indexing="ij")
    with torch.no_grad():
        predicted = model(column(t), column(x)).numpy().reshape(t.shape)
    exact = exact_solution(t, x)
    plot(t, x, predicted, exact, arguments.output)
    print(f"saved {arguments.output}")
    print(f"relative L2 error: {np.linalg.norm(predicted - exact) / np.linalg.norm(exact):.3e}")


if __name__ == "__main__":
    main()
