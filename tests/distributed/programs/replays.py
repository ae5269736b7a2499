"""Two ranks put every kind of transfer into compiled functions."""

import contextlib

import torch
import torch.distributed as dist

from rushlight._compiler.capture.function import compiled_behind

dist.init_process_group()
rank = dist.get_rank()
other, pair = 1 - rank, dist.new_group([0, 1])


def everything(x):
    parts, whole, piece = [torch.empty(2), torch.empty(2)], torch.empty(4), torch.empty(1)
    dist.all_gather(parts, x)
    dist.all_gather_into_tensor(whole, x * 2, pair)
    dist.reduce_scatter_tensor(piece, x, dist.ReduceOp.MAX)
    dist.all_reduce(x + 1)  # unused, but the other rank waits for it
    dist.all_reduce(x + 1)
    dist.barrier()
    dist.broadcast(constant := torch.full((2,), 3.0 + rank), 1)
    dist.reduce(total := x.clone(), 0)
    dist.gather(x, gathered := None if rank else [torch.empty(2), torch.empty(2)], 0)
    dist.scatter(dealt := torch.empty(()), list(x) if rank else None, 1)
    dist.all_to_all_single(swapped := torch.empty(2), x)
    work = dist.all_reduce(later := x.sin(), async_op=True)
    first, second, large = torch.empty(2), torch.empty(2), torch.empty(100_000)
    receives = [dist.irecv(each, other) for each in (first, second, large)]
    dist.isend(x, other).wait()
    dist.send(-x, other)
    dist.send(x.repeat(50_000), other)
    for each in [*reversed(receives), work]:
        each.wait()
    dist.all_reduce(x)
    results = parts, whole, piece, constant, total, gathered, dealt, swapped, later
    return *results, first, second, large.sum()


def looks_up(x, index):
    dist.all_reduce(x := x.clone())
    return x[index]


torch.manual_seed(rank)
fast = torch.compile(everything, fullgraph=True)
for number in range(7):
    x = torch.randint(9, (2,)).float()
    y = x.clone()
    current = everything if number == 5 and rank else fast
    torch.testing.assert_close((current(x), x), (everything(y), y))
assert compiled_behind(fast).replays >= 3

# A replay that fails a check is run again eagerly, and must not send a second time.
fast = torch.compile(looks_up, fullgraph=True)
for number in range(7):
    is_bad, result = number == 4 and rank == 1, None
    with contextlib.suppress(IndexError):
        result = fast(torch.full((2,), number + 0.0), torch.tensor([5 * is_bad])).item()
    assert result == (None if is_bad else 2 * number)
assert compiled_behind(fast).replays >= 3
print("done")
