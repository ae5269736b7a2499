"""Every reduction of every dtype, and every transfer in several pieces, against NumPy.

`transfers.py huge NAME...` moves over 2 GiB a message instead. Two ranks need 16 GB for that.
"""

import functools
import itertools
import sys

import numpy as np
import torch
import torch.distributed as dist

from rushlight.distributed import _operation

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
last = size - 1

ARITHMETIC = {"SUM": np.add, "PRODUCT": np.multiply, "MIN": np.minimum, "MAX": np.maximum}
BITWISE = {"BAND": np.bitwise_and, "BOR": np.bitwise_or, "BXOR": np.bitwise_xor}
INTEGERS = ["bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
OPS = dict.fromkeys(INTEGERS, ARITHMETIC | BITWISE)
OPS |= dict.fromkeys(["float16", "bfloat16", "float32", "float64"], ARITHMETIC | {"AVG": np.add})
OPS |= {name: {"SUM": np.add, "AVG": np.add} for name in ("complex64", "complex128")}


def operands(name, count):
    """Integers that overflow, and floats whose sums and products are exact in any order."""
    random, shape = np.random.default_rng(0), (size, count)
    if name == "bool":
        return random.random(shape) < 0.5
    if "int" in name:
        return random.integers(np.iinfo(name).min, np.iinfo(name).max, shape, name, endpoint=True)
    if "complex" in name:
        return random.integers(-4, 4, shape) + 1j * random.integers(-4, 4, shape)
    return random.choice([-4, -1, -0.5, 0, 0.5, 2, 3, np.inf, -np.inf, np.nan, -np.nan], shape)


def reductions():
    counts = [67 * each for each in range(size)]  # longer than a vector, and with a remainder
    for name, ops in OPS.items():
        every, dtype = operands(name, sum(counts)), getattr(torch, name)
        for op_name, function in ops.items():
            with np.errstate(invalid="ignore"):
                result = functools.reduce(function, every)
                expected = torch.tensor(result / size if op_name == "AVG" else result).to(dtype)
            op = getattr(dist.ReduceOp, op_name)
            own, everywhere, at_root = (torch.tensor(every[rank]).to(dtype) for _ in range(3))
            share = torch.empty(counts[rank], dtype=dtype)
            dist.all_reduce(everywhere, op)
            dist.reduce(at_root, last, op)
            dist.reduce_scatter(share, own.split(counts), op)
            torch.testing.assert_close(
                [everywhere, at_root, share],
                [expected, expected if rank == last else own, expected.split(counts)[rank]],
                equal_nan=True,
                msg=lambda text: f"{op_name} of {name}: {text}",  # noqa: B023
            )


PERIOD = 251  # divides no piece, so one in the wrong place shows


def filled(count, first):
    return torch.from_numpy(np.tile(np.arange(PERIOD, dtype=np.uint8) + first % 256, count))


def empty(count):
    return torch.empty(count * PERIOD, dtype=torch.uint8)


def check(values, count, *firsts):
    expected = sum(filled(1, first).numpy() for first in firsts)
    rows = values.numpy().reshape(count, PERIOD)
    assert all((part == expected).all() for part in np.array_split(rows, 64))


def broadcast(count):
    dist.broadcast(values := filled(count, rank), last)
    check(values, count, last)


def all_reduce(count):
    dist.all_reduce(values := filled(count, rank))
    check(values, count, *range(size))


def reduce(count):
    dist.reduce(values := filled(count, rank), last)
    check(values, count, *(range(size) if rank == last else [rank]))


def uneven(count):
    """The first part is long, so the others also start beyond what one call can address."""
    return [count, *range(1, size)]


def reduce_scatter(count):
    counts = uneven(count)
    dist.reduce_scatter(share := empty(counts[rank]), [filled(each, rank) for each in counts])
    check(share, counts[rank], *range(size))


def all_gather(count):
    counts = uneven(count)
    dist.all_gather(parts := list(map(empty, counts)), filled(counts[rank], rank))
    for peer, part in enumerate(parts):
        check(part, counts[peer], peer)


def gather(count):
    counts = uneven(count)
    parts = list(map(empty, counts)) if rank == last else []
    dist.gather(filled(counts[rank], rank), parts, last)
    for peer, part in enumerate(parts):
        check(part, counts[peer], peer)


def scatter(count):
    counts = uneven(count)
    parts = list(map(filled, counts, range(size))) if rank == last else None
    dist.scatter(share := empty(counts[rank]), parts, last)
    check(share, counts[rank], rank)


def all_to_all(count):
    """Only one pair has much to exchange, which the other ranks cannot know."""
    counts = np.ones((size, size), int)
    counts[last, 0] = count
    parts = list(map(empty, counts[:, rank].tolist()))
    dist.all_to_all(parts, [filled(counts[rank, peer], 9 * rank + peer) for peer in range(size)])
    for peer, part in enumerate(parts):
        check(part, counts[peer, rank], 9 * peer + rank)


def send(count):
    if rank == 0:
        for work in [dist.isend(filled(each, 7), last) for each in (count, 1)]:
            work.wait()
    for each in (count, 1) if rank == last else ():
        dist.recv(values := empty(each), 0)
        check(values, each, 7)


def objects(count):
    items = [None if rank else filled(count, 5).numpy()]
    dist.broadcast_object_list(items, 0)
    check(torch.from_numpy(items.pop()), count, 5)


TRANSFERS = [broadcast, all_reduce, reduce, reduce_scatter, all_gather, gather, scatter]
TRANSFERS += [all_to_all, send, objects]

if sys.argv[1:2] == ["huge"]:
    for name in sys.argv[2:]:
        globals()[name](2**31 // PERIOD + 9)
else:
    for limit in (_operation.PIECE_BYTES, PERIOD - 11):
        _operation.PIECE_BYTES = limit
        reductions()
        for transfer, count in itertools.product(TRANSFERS, (0, 1, 20)):
            transfer(count)
print("done")
