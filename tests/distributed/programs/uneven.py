"""Ranks train on shares of a batch that differ in size, and compare with one process.

`meet URL` gives the `init_method`. With `N URL`, each of a launcher's tasks spawns N ranks.
"""

import copy
import os
import sys

import torch
import torch.distributed as dist
from torch import nn

STEPS, ROWS = 4, 41


def squares(net, x):
    return (net(x) - x.prod(1, keepdim=True)).square().sum()


def train(*arguments, **options):
    dist.init_process_group("gloo", *arguments, **options)
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    alone = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.BatchNorm1d(8), nn.Linear(8, 1))
    own = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone))
    net = nn.parallel.DistributedDataParallel(own)
    optimizer = torch.optim.SGD([*alone.parameters(), *own.parameters()], lr=0.05, momentum=0.9)
    for step, batch in enumerate(torch.randn(STEPS, ROWS, 2)):
        share = batch.tensor_split([step + 1 + 3 * each**2 for each in range(size - 1)])[rank]
        optimizer.zero_grad()
        loss, expected = squares(net, share) * size / ROWS, squares(alone, batch) / ROWS
        (loss + expected).backward()
        optimizer.step()
        dist.all_reduce(loss := loss.detach(), dist.ReduceOp.AVG)
        torch.testing.assert_close(loss, expected.detach(), rtol=1e-5, atol=0)
    torch.testing.assert_close(own.state_dict(), alone.state_dict(), rtol=1e-5, atol=1e-6)
    print(f"{rank}/{size}")
    dist.destroy_process_group()


def spawned(index, first, size, init_method):
    train(init_method, rank=first + index, world_size=size)


if __name__ == "__main__" and sys.argv[1:2] == ["meet"]:
    train(sys.argv[2])
elif __name__ == "__main__" and sys.argv[1:]:
    count, init_method = int(sys.argv[1]), sys.argv[2]
    task, tasks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    torch.multiprocessing.spawn(spawned, (task * count, tasks * count, init_method), count)
elif __name__ == "__main__":
    train()
