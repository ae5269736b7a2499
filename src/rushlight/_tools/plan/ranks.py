"""Lets one rank plan alone. Every other rank is taken to hold and send what this one does."""

from __future__ import annotations

import functools
import pickle
import sys
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

import numpy as np

from rushlight import distributed, multiprocessing
from rushlight._core.tensor import Array, Tensor, storage_of
from rushlight._tools.plan.memory import GRADIENTS, OTHER
from rushlight._tools.plan.patching import patch
from rushlight._tools.plan.tensors import PlanKind
from rushlight.distributed import _channel, _groups, _messages, _replicas, _startup
from rushlight.distributed._environment import number_in
from rushlight.distributed._exchange import Exchange
from rushlight.nn import SyncBatchNorm, functional
from rushlight.nn.parallel import DistributedDataParallel

Original = Callable[..., Any]


class World:
    size: ClassVar[int] = 1  # of the last that was started

    def __init__(self, init_method: str, rank: int, size: int, seconds: float) -> None:
        self.rank, World.size = rank, size

    def wait(self, operation: object) -> None:
        """Nothing is ever under way."""


class _Channel:
    def __init__(self, world: World, ranks: tuple[int, ...], seconds: float) -> None:
        self.world, self.ranks, self.seconds = world, ranks, seconds
        self.rank, self.size = ranks.index(world.rank), len(ranks)

    def send(self, *message: object) -> None:
        """Nobody listens."""

    def receive(self, *sender: object) -> NoReturn:
        raise NotImplementedError(
            "`rushlight plan` runs one rank, and cannot tell which rank sends, or what objects"
        )

    def close(self) -> None:
        """It holds nothing."""


def _answer(_: Original, exchange: Exchange, values: Array) -> Array:
    channel, values = exchange.channel, values.reshape(-1)
    if exchange.sent:  # each rank sends here what this one sends itself
        start = sum(exchange.sent[: channel.rank])
        values = values[start : start + exchange.sent[channel.rank]]
    if exchange.op == "SUM" and values.dtype != np.bool_:
        values = (values * channel.size).astype(values.dtype)
    return np.resize(values, exchange.length)


def _from_root(share: Original, objects: list[Any], *args: Any, **kwargs: Any) -> None:
    try:
        share(objects, *args, **kwargs)
    except (EOFError, pickle.UnpicklingError):  # nothing came, since this rank is not the root
        raise NotImplementedError(
            "`rushlight plan` runs one rank, and cannot tell what objects another would send; "
            "plan the rank that sends them"
        ) from None


def _spawn_here(
    _: Original, fn: Original, args: Any = (), nprocs: int = 1, *rest: Any, **more: Any
) -> None:
    """Run the first process in this one. A new interpreter would train for real, unseen."""
    World.size = nprocs
    fn(0, *args)


def _with_buckets(
    kind: PlanKind, init: Original, model: DistributedDataParallel, *args: Any, **kwargs: Any
) -> None:
    """PyTorch keeps a copy of every gradient in buckets, unless the gradients are views of them."""
    init(model, *args, **kwargs)
    are_views = args[10] if len(args) > 10 else kwargs.get("gradient_as_bucket_view")
    buckets: dict[int, Tensor] = {}
    weakref.finalize(model, buckets.clear)

    def move_to_bucket(weight: Tensor) -> None:
        if id(weight) in buckets and weight.grad is not None and kind.is_plain(weight.grad):
            storage_of(weight.grad).allocation = kind.block_of(buckets[id(weight)])

    for _, weight in model._shared(model.module.named_parameters()):
        if weight.requires_grad:
            role = GRADIENTS if are_views else OTHER
            buckets[id(weight)] = kind.buffer(weight._spec_, weight.nbytes, role)
            if are_views:
                weight.register_post_accumulate_grad_hook(move_to_bucket)
            elif not model.find_unused_parameters:  # the first buckets linger when they are remade
                kind.allow_for(weight._spec_, weight.nbytes)


def stand_in_for_others(kind: PlanKind) -> None:
    patch(_startup, "started_world")(lambda _, *args: World(*args))
    patch(_channel, "Channel")(lambda _, *args: _Channel(*args))
    patch(Exchange, "run")(_answer)
    patch(_messages._Receive, "run")(
        lambda _, receive, values: np.zeros(receive.length, receive.dtype._numpy)
    )
    for name in ("broadcast_object_list", "scatter_object_list"):
        patch(distributed, name)(_from_root)
    if (number_in("WORLD_SIZE") or 1) > 1:  # no MPI is needed
        for module in (_groups, distributed):
            patch(module, "is_available")(lambda _: True)
    for module in (multiprocessing, sys.modules["rushlight.multiprocessing.spawn"]):
        patch(module, "start_processes")(_spawn_here)
    # The replicas are equal already.
    patch(_replicas, "broadcast_from_first")(lambda *_: None)
    patch(_replicas.GradientReducer, "_average")(lambda *_: None)
    patch(SyncBatchNorm, "_normalized")(lambda _, norm, *args: functional.batch_norm(*args))
    patch(DistributedDataParallel, "__init__")(functools.partial(_with_buckets, kind))
