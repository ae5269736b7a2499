"""Ranks train an embedding with sparse gradients, and compare it with one process's."""

import copy

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
torch.manual_seed(0)
alone = nn.Sequential(nn.Embedding(20, 3, sparse=True), nn.Linear(3, 1), nn.ReLU())
shared = DistributedDataParallel(copy.deepcopy(alone))
batches = torch.randint(20, (6, dist.get_world_size(), 4))

for net, inputs in [(alone, batches), (shared, batches[:, dist.get_rank()])]:
    table, *others = net.parameters()
    optimizers = torch.optim.SparseAdam([table], 0.1), torch.optim.SGD(others, 0.01)
    for rows in inputs:
        net.zero_grad()
        net(rows).mean().backward()
        assert table.grad.is_sparse
        for optimizer in optimizers:
            optimizer.step()

torch.testing.assert_close(shared.module.state_dict(), alone.state_dict())
dist.destroy_process_group()
