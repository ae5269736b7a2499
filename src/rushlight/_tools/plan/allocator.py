"""Replays allocations in a model of PyTorch's caching allocator, to find what fragmentation costs.

The allocator takes segments from the driver, cuts each request from the free block that fits it
best, and joins free neighbours. It gives empty segments back only when the GPU is full.
"""

from __future__ import annotations

import bisect
from collections.abc import Sequence

import numpy as np

from rushlight._core.gpus import rounded_up
from rushlight._core.tensor import Array

Life = tuple[int, int, int]  # when it is allocated, when it is freed, and its size
_MIB = 2**20


def _in_order(lives: Sequence[Life]) -> tuple[Array, Array]:
    """For each event in time, its allocation, and the size that it adds or takes away."""
    starts, ends, sizes = np.array(lives).T
    order = np.argsort(np.append(starts, ends), kind="stable")
    return order % len(lives), np.append(sizes, -sizes)[order]


def peak_of(lives: Sequence[Life]) -> int:
    return int(_in_order(lives)[1].cumsum().max())


class _Pool:
    """The segments for small requests, or those for large ones."""

    def __init__(self, least_rest: int) -> None:
        self._least_rest = least_rest  # that is worth a block of its own
        self._free: list[tuple[int, int]] = []  # sizes and addresses, sorted
        self._size_at: dict[int, int] = {}
        self._ending_at: dict[int, int] = {}
        self._segments: dict[int, int] = {}
        self._end = 0

    def _remove(self, address: int) -> int:
        size = self._size_at.pop(address)
        del (
            self._ending_at[address + size],
            self._free[bisect.bisect_left(self._free, (size, address))],
        )
        return size

    def take(self, size: int) -> tuple[int, int] | None:
        if (at := bisect.bisect_left(self._free, (size, 0))) == len(self._free):
            return None
        address = self._free[at][1]
        if (rest := self._remove(address) - size) < self._least_rest:
            return address, size + rest
        self.give(address + size, rest)
        return address, size

    def give(self, address: int, size: int) -> None:
        if address + size in self._size_at:
            size += self._remove(address + size)
        if address in self._ending_at:
            address = self._ending_at[address]
            size += self._remove(address)
        bisect.insort(self._free, (size, address))
        self._size_at[address], self._ending_at[address + size] = size, address

    def grow(self, size: int) -> None:
        self._segments[self._end] = size
        self.give(self._end, size)
        self._end += size + 1  # a gap, since blocks of two segments are never joined

    def release(self) -> int:
        empty = [at for at, size in self._size_at.items() if self._segments.get(at) == size]
        for address in empty:
            del self._segments[address]
        return sum(map(self._remove, empty))


def _segment_for(size: int) -> int:
    if size < 10 * _MIB:
        return (2 if size <= _MIB else 20) * _MIB
    return -(-size // (2 * _MIB)) * 2 * _MIB


def reserved(lives: Sequence[Life], capacity: float) -> int:
    """The most that the allocator takes from the driver. It passes `capacity` only if it must."""
    small, large = _Pool(1), _Pool(_MIB + 1)
    blocks: dict[int, tuple[int, int]] = {}
    taken = most = 0
    for index, change in zip(*(each.tolist() for each in _in_order(lives)), strict=True):
        size = rounded_up(abs(change))
        pool = small if size <= _MIB else large
        if change < 0:
            pool.give(*blocks.pop(index))
        while change > 0 and index not in blocks:
            if (block := pool.take(size)) is not None:
                blocks[index] = block
                continue
            segment = _segment_for(size)
            if taken + segment > max(capacity, most):
                taken -= small.release() + large.release()
            pool.grow(segment)
            taken += segment
            most = max(most, taken)
    return most
