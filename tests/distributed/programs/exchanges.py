"""Three ranks use all that gloo also has. Each saves what it saw, as `<prefix><rank>.json`."""

import json
import sys
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, DistributedSampler

prefix, init_method = sys.argv[1:]
warnings.simplefilter("ignore")
dist.init_process_group("gloo", init_method)
rank, size = dist.get_rank(), dist.get_world_size()
Op = dist.ReduceOp


def own(*shape, dtype=torch.float32):
    count = torch.Size(shape).numel()
    return ((torch.arange(count) * (rank + 2) + rank) % 7).reshape(shape).to(dtype)


def blanks(*shape):
    return [torch.zeros(shape) for _ in range(size)]


def reductions():
    exact = (torch.int64, torch.int32, torch.uint8, torch.int8)
    floating = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
    usual = (Op.SUM, Op.PRODUCT, Op.MIN, Op.MAX)
    for dtypes, ops in (
        ((*exact, *floating, torch.bool), usual),
        (exact, (Op.BAND, Op.BOR, Op.BXOR)),
        (floating[:2], (Op.AVG,)),
    ):
        for dtype in dtypes:
            for op in ops:
                dist.all_reduce(x := own(5, dtype=dtype), op)
                yield x
    dist.all_reduce(z := own(2) * (1 + 2j))
    yield torch.view_as_real(z)
    for x in (own(), own(0), own(2, 3).t(), own(2).requires_grad_()):
        dist.all_reduce(x)
        yield x, x.requires_grad
    dist.reduce(x := own(4), 1, Op.MAX)
    yield x if rank == 1 else None
    dist.reduce_scatter(x := own(2), list(own(3, 2)))
    yield x
    dist.reduce_scatter_tensor(x := own(2), own(6), Op.MAX)
    yield x


def movements():
    dist.broadcast(x := own(2, 2, dtype=torch.bfloat16), 2)
    yield x
    dist.all_gather(xs := blanks(2), own(2))
    yield xs
    dist.all_gather_into_tensor(x := torch.zeros(6, 2), own(2, 2))
    yield x
    dist.gather(own(2), xs := blanks(2) if rank == 1 else None, 1)
    yield xs
    dist.scatter(x := torch.zeros(2), list(own(3, 2)) if rank == 2 else None, 2)
    yield x
    dist.all_to_all(xs := blanks(2), list(own(3, 2)))
    yield xs
    dist.all_to_all_single(x := torch.zeros(3, 2), own(3, 2))
    yield x
    dist.all_to_all_single(x := torch.zeros(3 * rank, 2), own(3, 2), [rank] * 3, [0, 1, 2])
    yield x


def objects():
    dist.all_gather_object(xs := [None] * size, {"rank": "r" * rank, "tensor": own(2)})
    yield xs
    dist.gather_object([rank], xs := [None] * size if rank == 2 else None, 2)
    yield xs
    dist.broadcast_object_list(xs := [rank, own(rank)], 1)
    yield xs
    dist.scatter_object_list(xs := [None], ["a", None, 3] if rank == 0 else None)
    yield xs
    if rank == 0:
        dist.send_object_list(["a", own(2)], 2)
    elif rank == 2:
        yield dist.recv_object_list(xs := [None, None], 0), xs


def groups():
    outer, only = dist.new_group([2, 0]), dist.new_group([1])
    for group in (outer, only):
        dist.all_reduce(x := own(2), group=group)
        yield x, dist.get_rank(group), dist.get_world_size(group)
    if rank != 1:
        dist.broadcast(x := own(2), 2, outer)
        dist.broadcast(y := own(2), group=outer, group_src=0)
        yield x, y, dist.get_global_rank(outer, 1), dist.get_group_rank(outer, 2)
        yield dist.get_process_group_ranks(outer), dist.get_backend(outer)
    yield dist.get_world_size(dist.new_subgroups(1)[0])


def handles():
    xs, pair = [own(2), own(3)], dist.new_group([0, 1])
    works = [dist.all_reduce(xs[0], async_op=True), dist.broadcast(xs[1], 1, async_op=True)]
    yield [work.wait() and work.is_completed() for work in reversed(works)], xs
    x, y = own(2), own(2)
    if rank == 0:  # neither rank could go on if starting one meant waiting for it
        work = dist.all_reduce(x, group=pair, async_op=True)
        dist.send(y, 1)
        work.wait()
    elif rank == 1:
        dist.recv(y, 0)
        dist.all_reduce(x, group=pair)
    yield x, y
    dist.all_reduce(x := own(2), async_op=True)
    dist.barrier()
    yield x


def messages():
    after, before = (rank + 1) % size, (rank - 1) % size
    large = torch.zeros(300_000)
    work = dist.irecv(large, before)
    dist.send(own(300_000), after)
    work.wait()
    yield large.sum()
    xs = blanks(2)
    sends = [dist.isend(own(2) + n, after, tag=tag) for n, tag in enumerate((5, 9, 5))]
    receives = [dist.irecv(x, before, tag=tag) for x, tag in zip(xs, (9, 5, 5), strict=True)]
    for work in sends + receives:
        work.wait()
    yield xs
    calls = [dist.P2POp(dist.isend, own(2), before), dist.P2POp(dist.irecv, x := own(2), after)]
    for work in dist.batch_isend_irecv(calls):
        work.wait()
    yield x
    if rank:
        dist.send(own(2), 0, tag=3)
    else:
        yield sorted((dist.recv(x, tag=3), x.tolist()) for x in blanks(2)[1:])


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(2, 2) for _ in range(4))
        self.norm = nn.BatchNorm1d(2)

    def forward(self, x, used=range(4)):
        return self.norm(sum(self.layers[at](x).tanh() for at in used)) * x


class Recomputed(Branches):
    def forward(self, x):
        first, *others = self.layers
        x = self.norm(first(x))
        for layer in others:
            x = checkpoint(layer, x, use_reentrant=True)
        return x


def gradients(model):
    return [each.grad for each in model.parameters()]


def replicas():
    torch.manual_seed(rank)
    model = DistributedDataParallel(Branches(), bucket_cap_mb=30 / 2**20)
    yield list(model.parameters())
    with model.no_sync():
        model(own(4, 2)).sum().backward()
    yield gradients(model), list(model.buffers())
    for shift in range(2):
        model(own(4, 2) - shift).square().sum().backward()
        yield gradients(model), list(model.buffers())
    with torch.no_grad():
        yield model.eval()(own(4, 2))
    model.zero_grad()
    if rank == 0:  # the module itself is this rank's own business
        model.module(own(4, 2)).sum().backward()
    yield gradients(model)
    model = DistributedDataParallel(Branches(), find_unused_parameters=True)
    for used in ([rank], [0]):
        model.zero_grad()
        model(own(4, 2), used).sum().backward()
        yield gradients(model)
    model = DistributedDataParallel(Recomputed(), broadcast_buffers=False)
    for _ in range(2):
        model(own(4, 2)).sum().backward()
    yield gradients(model), list(model.buffers())


def samples():
    for options in ({}, {"shuffle": False}, {"drop_last": True, "seed": 3}):
        sampler = DistributedSampler(range(10), **options)
        sampler.set_epoch(2)
        yield list(DataLoader(range(10), batch_size=2, sampler=sampler))


seen = {
    part.__name__: [json.loads(json.dumps(each, default=lambda x: x.tolist())) for each in part()]
    for part in (reductions, movements, objects, groups, handles, messages, replicas, samples)
}
Path(f"{prefix}{rank}.json").write_text(json.dumps(seen))
dist.barrier()
dist.destroy_process_group()
