"""PyG: its SchNet on ragged batches, with neighbours found without torch_cluster."""

import torch
from common import lap, molecules, report, seed, steps
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn.models import SchNet


def neighbours(positions, owners):
    is_near = torch.cdist(positions.detach(), positions.detach()) < 4
    is_edge = is_near & (owners[:, None] == owners[None])
    edges = (is_edge & ~torch.eye(len(positions), dtype=torch.bool)).nonzero().t()
    return edges, (positions[edges[0]] - positions[edges[1]]).norm(dim=-1)


seed()
dataset = [
    Data(
        z=torch.tensor(atoms.numbers),
        pos=torch.tensor(atoms.positions).float(),
        y=torch.tensor([atoms.info["REF_energy"]]).float(),
        forces=torch.tensor(atoms.arrays["REF_forces"]).float(),
    )
    for atoms in molecules(128)
]
net = SchNet(64, 64, 3, 25, cutoff=4.0, interaction_graph=neighbours)
optimizer = torch.optim.Adam(net.parameters(), 1e-3)
losses = []
lap("build")
while len(losses) < steps(160):
    for batch in DataLoader(dataset, batch_size=16, shuffle=True):
        batch.pos.requires_grad_()
        predicted = net(batch.z, batch.pos, batch.batch)[:, 0]
        (slopes,) = torch.autograd.grad(predicted.sum(), batch.pos, create_graph=True)
        loss = (predicted - batch.y).square().mean() + (slopes + batch.forces).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
lap("train")
report(loss=[losses[0], losses[9], losses[-1]])
