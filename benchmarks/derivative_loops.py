"""More loops, most of them on derivatives. Run `compare_loops.py --file` with this file."""

import torch
import torch.nn.functional as F
from loops import mlp, slope, trainer
from torch import nn


def navier_stokes():
    """From a stream function, so the residual has third derivatives."""
    net = mlp(3, 32, 32, 32, 32, 2)

    def loss_of(points):
        psi, p = net(points.requires_grad_()).unbind(1)
        of_psi, of_p = slope(psi, points), slope(p, points)
        u, v, total = of_psi[:, 1], -of_psi[:, 0], 0
        for axis, speed in enumerate((u, v)):
            first = slope(speed, points)
            viscous = slope(first[:, 0], points)[:, 0] + slope(first[:, 1], points)[:, 1]
            moved = first[:, 2] + u * first[:, 0] + v * first[:, 1]
            total = total + (moved + of_p[:, axis] - 0.01 * viscous).square().mean()
        return total + (u - 1).square().mean()

    return trainer(net, loss_of, lambda: (torch.rand(1500, 3),))


def hyperelastic():
    """The energy of a neo-Hookean solid, with the determinant and inverse of each deformation."""
    net = mlp(3, 48, 48, 3, activation=nn.SiLU)

    def loss_of(x):
        u = 0.1 * net(x.requires_grad_())
        deformation = torch.eye(3) + torch.stack([slope(u[:, i], x) for i in range(3)], 1)
        volume, stretch = torch.linalg.det(deformation), deformation.mT @ deformation
        energy = stretch.diagonal(0, 1, 2).sum(1) - 2 * volume.log() + (volume - 1) ** 2
        return (energy + 0.1 * torch.linalg.inv(stretch).square().sum((1, 2)) - u[:, 2]).mean()

    return trainer(net, loss_of, lambda: (torch.rand(4000, 3),))


def hamiltonian():
    """Eight leapfrog steps through a learned energy."""
    net = mlp(4, 64, 64, 1, activation=nn.Softplus)

    def loss_of(state):
        q, p = state.requires_grad_().chunk(2, 1)
        for _ in range(8):
            p = p - 0.1 * slope(net(torch.cat([q, p], 1)), q)
            q = q + 0.1 * slope(net(torch.cat([q, p], 1)), p)
        return F.mse_loss(torch.cat([q, p], 1), state.detach().roll(2, 1))

    return trainer(net, loss_of, lambda: (torch.randn(256, 4),))


def lagrangian():
    """Accelerations from a Hessian for each sample, by `torch.func`."""
    net = mlp(4, 64, 64, 1, activation=nn.Softplus)

    def energy(state):
        return net(state)[0] + state[2:].square().sum()

    def acceleration(state):
        second, first = torch.func.hessian(energy)(state), torch.func.grad(energy)(state)
        return torch.linalg.solve(second[2:, 2:], first[:2] - second[2:, :2] @ state[2:])

    def loss_of(states):
        return F.mse_loss(torch.func.vmap(acceleration)(states), -states[:, :2].sin())

    return trainer(net, loss_of, lambda: (torch.randn(512, 4),))


def score_matching():
    net = mlp(16, 128, 128, 1, activation=nn.GELU)

    def loss_of(x):
        score, probe = slope(net(x.requires_grad_()), x), torch.randn_like(x)
        return (0.5 * score.square() + slope(score * probe, x) * probe).sum(1).mean() + 1

    return trainer(net, loss_of, lambda: (torch.randn(1024, 16),))


def eikonal():
    """A signed distance, by a network of sines."""
    layers = nn.ModuleList(
        [nn.Linear(3, 96), nn.Linear(96, 96), nn.Linear(96, 96), nn.Linear(96, 1)]
    )

    def loss_of(x):
        h = x.requires_grad_()
        for layer in layers[:-1]:
            h = torch.sin(3 * layer(h))
        distance = layers[-1](h)[:, 0]
        normal, near = slope(distance, x), (x.norm(dim=1) - 0.5).abs() < 0.1
        aligned = 1 - F.cosine_similarity(normal[near], x[near])
        return (normal.norm(dim=1) - 1).abs().mean() + distance[near].abs().mean() + aligned.mean()

    return trainer(layers, loss_of, lambda: (2 * torch.rand(4096, 3) - 1,), 1e-4)


def poisson_in_ten():
    net = mlp(10, 64, 64, 64, 1)

    def loss_of(x):
        first = slope(net(x.requires_grad_()), x)
        return (sum(slope(first[:, i], x)[:, i] for i in range(10)) + 1).square().mean()

    return trainer(net, loss_of, lambda: (torch.rand(1000, 10),))


def vector_messages():
    """Forces from scalar and vector features, on a graph whose size changes."""
    width = 32
    model = nn.ModuleList([mlp(8, width, 3 * width, activation=nn.SiLU) for _ in range(2)])
    model.append(mlp(2 * width, width, 1, activation=nn.SiLU))

    def draw():
        count = int(torch.randint(150, 250, ()))
        src = torch.randint(count, (12 * count,))
        return torch.randn(count, 3), src, (src + torch.randint(1, 20, src.shape)) % count

    def loss_of(x, src, dst):
        gap = x.requires_grad_()[src] - x[dst]
        distance = gap.norm(dim=1, keepdim=True)
        basis = torch.sin(distance * torch.arange(1, 9)) / distance
        s, v = torch.ones(len(x), width), torch.zeros(len(x), 3, width)
        for make_filter in model[:2]:
            a, b, c = (make_filter(basis) * s[src].repeat(1, 3)).chunk(3, 1)
            sent = v[src] * b[:, None] + (gap / distance)[..., None] * c[:, None]
            s, v = s.index_add(0, dst, 0.1 * a), v.index_add(0, dst, 0.1 * sent)
        energy = model[2](torch.cat([s, v.square().sum(1)], 1))
        return F.mse_loss(-slope(energy, x), x.detach().sin())

    return trainer(model, loss_of, draw)


def neural_ode():
    """Twelve steps of Runge and Kutta's method."""
    net = mlp(4, 50, 4)

    def loss_of(start):
        y, path = start, []
        for _ in range(12):
            a = net(y)
            b = net(y + 0.05 * a)
            c = net(y + 0.05 * b)
            y = y + (a + 2 * b + 2 * c + net(y + 0.1 * c)) / 60
            path.append(y)
        return (torch.stack(path) - start.flip(1)).abs().mean()

    return trainer(net, loss_of, lambda: (torch.randn(64, 4),))


def tagger():
    """A bidirectional GRU, on sentences whose length changes."""
    model = nn.ModuleList(
        [nn.Embedding(500, 32), nn.GRU(32, 48, bidirectional=True), nn.Linear(96, 9)]
    )

    def loss_of(words):
        logits = model[2](model[1](model[0](words))[0])
        return F.cross_entropy(logits.flatten(0, 1), words.flatten() % 9)

    return trainer(
        model, loss_of, lambda: (torch.randint(500, (int(torch.randint(10, 60, ())), 8)),)
    )


LOOPS = [
    navier_stokes,
    hyperelastic,
    hamiltonian,
    lagrangian,
    score_matching,
    eikonal,
    poisson_in_ten,
    vector_messages,
    neural_ode,
    tagger,
]
