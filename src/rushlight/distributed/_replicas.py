"""Keeps the ranks' copies of a model alike: its tensors at the start, and its gradients."""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Iterable, Iterator, Sequence

from rushlight import tensor, zeros
from rushlight._core import dtypes
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Tensor
from rushlight.autograd._engine import after_backward
from rushlight.distributed._collectives import exchange
from rushlight.distributed._exchange import Pattern, digest
from rushlight.distributed._groups import ProcessGroup, resolved
from rushlight.distributed._objects import all_gather_object
from rushlight.distributed._work import packed, transferred

Named = Sequence[tuple[str, Tensor]]

_NAMES_SHOWN = 4
_ADVICE = (
    "Every rank must run the same backward passes, and give gradients to the same parameters "
    "unless DistributedDataParallel has find_unused_parameters=True"
)


def buckets(tensors: Iterable[Tensor], capacity: float) -> Iterator[list[Tensor]]:
    """Runs of one dtype, each of at most `capacity` bytes unless it is one tensor."""
    filling: dict[dtypes.dtype, tuple[list[Tensor], int]] = {}
    for each in tensors:
        members, taken = filling.get(each.dtype, ([], 0))
        size = each.numel() * each.element_size()
        if members and taken + size > capacity:
            yield members
            members, taken = [], 0
        members.append(each)
        filling[each.dtype] = members, taken + size
    yield from (members for members, _ in filling.values())


def require_same_model(named: Named, group: ProcessGroup) -> None:
    own = [
        (name, f"{each.dtype} {list(each.shape)}{' with a gradient' * each.requires_grad}")
        for name, each in named
    ]
    everyone: list[list[tuple[str, str]]] = [[]] * group.size()
    all_gather_object(everyone, own, group)
    first = everyone[0]
    for rank, other in zip(group._ranks, everyone, strict=True):
        start = f"the ranks' models differ: rank {group._ranks[0]} has"
        for (name, kind), (other_name, other_kind) in zip(first, other, strict=False):
            if kind != other_kind:
                raise RuntimeError(
                    f"{start} {name} of {kind}, where rank {rank} has {other_name} of {other_kind}"
                )
        if len(first) != len(other):
            raise RuntimeError(f"{start} {len(first)} tensors, and rank {rank} has {len(other)}")


def broadcast_from_first(tensors: Iterable[Tensor], group: ProcessGroup, capacity: float) -> None:
    for bucket in buckets(tensors, capacity) if resolved(group).size() > 1 else ():
        row = packed(bucket)
        name = f"DistributedDataParallel's broadcast of {len(row)} elements of {row.dtype}"
        transfer = exchange(group, Pattern.BROADCAST, name, len(row))
        transferred(transfer, row, bucket if group.rank() else [], is_async=False)


class GradientReducer:
    """Averages gradients at the end of the first backward pass that follows `expect(True)`.

    A compiled step can repeat a store of a tensor or None, but not of a flag. So `_is_due` and
    `_last_was_shared` are one of those two.
    """

    def __init__(
        self,
        named: Named,
        group: ProcessGroup,
        capacity: float,
        finds_unused: bool,
        sparse: Collection[Tensor],
    ) -> None:
        """The gradients of the `sparse` parameters are gathered, so that they stay sparse."""
        self._sparse = [name for name, each in named if each in sparse]
        self._named, self._group = list(reversed(named)), group
        self._capacity, self._finds_unused = capacity, finds_unused
        self._yes = zeros((), dtype=dtypes.bool_, device="cpu")
        self._is_due: Tensor | None = None
        self._last_was_shared: Tensor | None = self._yes

    @property
    def last_was_shared(self) -> bool:
        """Whether the last forward pass was one whose gradients are averaged."""
        return self._last_was_shared is not None

    def expect(self, is_shared: bool) -> None:
        """Note a forward pass. One without gradients leaves an earlier one's average due."""
        self._last_was_shared = self._yes if is_shared else None
        if is_shared:
            self._is_due = self._yes

    def on_gradient(self, parameter: Tensor) -> None:
        if self._is_due is not None:
            after_backward(self._average)

    def _average(self) -> None:
        self._is_due = None
        named = [(name, each) for name, each in self._named if each.requires_grad]
        if resolved(self._group).size() == 1:
            return
        for each in (each for name, each in named if name in self._sparse):
            self._average_sparse(each)
        named = [(name, each) for name, each in named if name not in self._sparse]
        for _, each in named:
            if each.grad is not None and each.grad.is_sparse:  # as other ranks' may not be
                each.grad = each.grad.to_dense()
        if self._finds_unused:
            self._zero_locally_unused([each for _, each in named])
        lacking = [at for at, (_, each) in enumerate(named) if each.grad is None]
        detail = ""
        if lacking:  # the names are only for the message, but ranks must agree on the positions
            shown = ", ".join(named[at][0] for at in lacking[:_NAMES_SHOWN])
            more = f" and others ({digest(lacking):x})" * (len(lacking) > _NAMES_SHOWN)
            detail = f", with none for {shown}{more}"
        gradients = (each.grad for _, each in named if each.grad is not None)
        for bucket in buckets(gradients, self._capacity):
            row = packed(bucket)
            name = f"averaging {len(row)} elements of {row.dtype} gradients{detail}"
            pattern = Pattern.ALL_REDUCE
            transfer = exchange(self._group, pattern, name, len(row), op="AVG", advice=_ADVICE)
            transferred(transfer, row, bucket, is_async=False)

    def _average_sparse(self, parameter: Tensor) -> None:
        own, count = parameter.grad, resolved(self._group).size()
        if own is not None:
            own = (own.coalesce() if own.is_sparse else own).detach().cpu()
        everyone: list[Tensor | None] = [None] * count
        all_gather_object(everyone, own, self._group)
        if parts := [each.to(parameter.device) for each in everyone if each is not None]:
            parameter.grad = functools.reduce(operator.add, parts) / count

    def _zero_locally_unused(self, parameters: list[Tensor]) -> None:
        """Give zeros where only other ranks have a gradient. What none has used keeps None."""
        is_used = tensor([each.grad is not None for each in parameters], device="cpu")
        name = f"finding which of {len(parameters)} parameters are unused"
        transfer = exchange(self._group, Pattern.ALL_REDUCE, name, len(parameters), op="BOR")
        transferred(transfer, is_used, [is_used], is_async=False)
        if any(each.grad is None for each in parameters):
            not_replayable("asks whether other ranks have used a parameter that this one has not")
            for each, is_used_somewhere in zip(parameters, is_used.tolist(), strict=True):
                if is_used_somewhere and each.grad is None:
                    each.grad = each.new_zeros(each.shape)
