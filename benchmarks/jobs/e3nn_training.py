"""e3nn: two gated tensor-product convolutions, on energies and forces, in ragged batches."""

import random

import numpy as np
import torch
from common import lap, molecules, report, seed, steps
from e3nn import o3
from e3nn.math import soft_one_hot_linspace
from e3nn.nn import FullyConnectedNet, Gate
from torch.nn.functional import silu

HARMONICS = o3.Irreps.spherical_harmonics(2)


class Convolution(torch.nn.Module):
    def __init__(self, irreps):
        super().__init__()
        self.gate = Gate("8x0e", [silu], "8x0e", [torch.sigmoid], "4x1o+4x2e")
        self.product = o3.FullyConnectedTensorProduct(
            irreps, HARMONICS, self.gate.irreps_in, shared_weights=False
        )
        self.radial = FullyConnectedNet([8, 16, self.product.weight_numel], silu)

    def forward(self, features, edges, harmonics, basis):
        messages = self.product(features[edges[1]], harmonics, self.radial(basis))
        sums = messages.new_zeros(len(features), messages.shape[1]).index_add(0, edges[0], messages)
        return self.gate(sums / 3)


def neighbours(positions):
    distances = np.linalg.norm(positions[:, None] - positions[None], axis=-1)
    return np.stack(np.nonzero((distances < 4) & (distances > 0)))


def collated(chosen):
    starts = np.cumsum([0] + [len(atoms) for atoms in chosen])
    edges = [neighbours(atoms.positions) + at for atoms, at in zip(chosen, starts, strict=False)]
    arrays = (
        np.concatenate([atoms.numbers for atoms in chosen]),
        np.concatenate([atoms.positions for atoms in chosen]),
        np.repeat(np.arange(len(chosen)), np.diff(starts)),
        np.concatenate(edges, 1),
        np.array([atoms.info["REF_energy"] for atoms in chosen]),
        np.concatenate([atoms.arrays["REF_forces"] for atoms in chosen]),
    )
    return [torch.tensor(x, dtype=torch.float32 if x.dtype.kind == "f" else None) for x in arrays]


seed()
data = molecules(64)
embedding = torch.nn.Embedding(10, 8)
first = Convolution("8x0e")
second = Convolution(first.gate.irreps_out)
readout = o3.Linear(second.gate.irreps_out, "0e")
model = torch.nn.ModuleList([embedding, first, second, readout])
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
losses = []
lap("build")
for _ in range(steps(30)):
    numbers, positions, owners, edges, energies, forces = collated(random.sample(data, 8))
    positions.requires_grad_()
    vectors = positions[edges[1]] - positions[edges[0]]
    harmonics = o3.spherical_harmonics(HARMONICS, vectors, True, normalization="component")
    basis = soft_one_hot_linspace(vectors.norm(dim=1), 0, 4, 8, basis="smooth_finite", cutoff=True)
    features = second(first(embedding(numbers), edges, harmonics, basis), edges, harmonics, basis)
    predicted = torch.zeros(8).index_add(0, owners, readout(features)[:, 0])
    (slopes,) = torch.autograd.grad(predicted.sum(), positions, create_graph=True)
    loss = (predicted - energies).square().mean() + (slopes + forces).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
lap("train")
report(loss=[losses[0], losses[9], losses[-1]])
