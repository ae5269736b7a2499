"""A sampler that gives each of several processes its own share."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Iterator, Sized

from rushlight._backends.arrays.generator import Generator

from .sampler import Sampler, permutation

__all__ = ["DistributedSampler"]


def _ask_group(question: str) -> int:
    distributed = importlib.import_module("rushlight.distributed")
    if not distributed.is_initialized():
        raise RuntimeError(
            "without a process group, DistributedSampler needs num_replicas and rank"
        )
    return getattr(distributed, question)()


class DistributedSampler(Sampler[int]):
    """Every `num_replicas`-th index from `rank` on, of an order that `seed` and the epoch fix.

    So that the shares are equal, the first indices are repeated or, with `drop_last`, the last
    are left out. Call `set_epoch` before each epoch, or all have the same order.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = _ask_group("get_world_size") if num_replicas is None else num_replicas
        self.rank = _ask_group("get_rank") if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"{self.num_replicas} replicas have no rank {self.rank}")
        self.dataset, self.shuffle, self.seed, self.drop_last = dataset, shuffle, seed, drop_last
        self.epoch = 0
        whole, rest = divmod(len(dataset), self.num_replicas)
        self.num_samples = whole + bool(rest and not drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def __iter__(self) -> Iterator[int]:
        length, generator = len(self.dataset), Generator().manual_seed(self.seed + self.epoch)
        order = permutation(length, generator) if self.shuffle else range(length)
        return itertools.islice(
            itertools.cycle(order), self.rank, self.total_size, self.num_replicas
        )

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next epochs."""
        self.epoch = epoch
