"""Two ranks make mistakes that they can recover from, and do what gloo cannot."""

import os
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("mpi")
rank = dist.get_rank()
x = torch.ones(2)


def raises(words, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except RuntimeError as error:
        assert all(each in str(error) for each in words), error
    else:
        raise AssertionError(f"nothing said {words}")


raises(["rank 0", "2 float32", "rank 1", "3 float32"], dist.all_reduce, torch.ones(2 + rank))
raises(["float32", "int32"], dist.all_reduce, x.int() if rank else x)
raises(["from rank 0", "from rank 1"], dist.broadcast, x, rank)
raises(["barrier", "all_reduce"], dist.barrier if rank else lambda: dist.all_reduce(x))
raises(["expects [2, 3]"], dist.all_gather, [x, torch.ones(2 + rank)], torch.ones(2 + rank))
raises(["sends [2, 0]"], dist.all_to_all_single, x.clone(), x, None, [2, 0])
raises(["vmap"], torch.vmap(dist.all_reduce), x)
assert x.tolist() == [1, 1]

if rank:
    dist.send(torch.ones(3), 0)
else:
    raises(["rank 1 sent 3", "tensor of 2"], dist.recv, x, 1)

raises(["weight", "[1, 2]", "[2, 2]"], DistributedDataParallel, nn.Linear(2, 1 + rank))
model = DistributedDataParallel(nn.Linear(2, 2))
loss = model(x).sum() if rank else model(x).detach().sum() + model.module.bias.sum()
raises(["find_unused_parameters=True", "none for weight"], loss.backward)

hasty = dist.new_group()
if rank == 0:
    work = dist.irecv(x, 1)
    raises(["recv from rank 1 timed out"], work.wait, timedelta(seconds=0.02))
    assert not work.is_completed()
    raises(["barrier timed out"], dist.monitored_barrier, hasty, timedelta(seconds=0.02))
dist.barrier()
if rank:
    dist.send(x * 7, 0)
    dist.barrier(hasty)
else:
    while not work.is_completed():
        pass
    assert x.tolist() == [7, 7]
dist.barrier(hasty)

uneven = [torch.empty(1), torch.empty(2)]
dist.all_gather(uneven, torch.full((1 + rank,), 5.0 + rank))
assert [each.tolist() for each in uneven] == [[5], [6, 6]]
grid = torch.ones(2, 3)
dist.all_reduce(grid[:, 1])
assert grid.tolist() == [[1, 2, 1]] * 2

norm, rows = nn.SyncBatchNorm(1), torch.tensor([[1.0], [2], [6]])
normalized = norm(rows[: 3 * rank])  # one rank has no rows
torch.testing.assert_close(normalized, nn.BatchNorm1d(1)(rows)[: 3 * rank])
torch.testing.assert_close(norm.running_mean, torch.tensor([0.3]))

dist.destroy_process_group()
dist.init_process_group("gloo")
dist.all_reduce(total := torch.tensor(rank + 1))
names = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
print(*[os.environ[name] for name in names], torch.get_num_threads(), total.item())
