"""Operations among the processes of a group. With one process, each leaves or copies its own."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from rushlight.autograd.grad_mode import no_grad
from rushlight.core.tensor_base import Tensor
from rushlight.distributed._groups import ProcessGroup, resolved

__all__ = ["ReduceOp", "all_gather", "all_reduce", "all_to_all", "barrier", "broadcast"]

Group = ProcessGroup | None


class ReduceOp(enum.Enum):
    """How the processes' tensors are combined."""

    SUM = 0
    AVG = 1
    PRODUCT = 2
    MIN = 3
    MAX = 4


class Work:
    """An operation that was started with `async_op=True`."""

    def is_completed(self) -> bool:
        """Whether it has ended."""
        return True

    def wait(self) -> bool:
        """Wait for its end."""
        return True


def barrier(group: Group = None, async_op: bool = False) -> Work | None:
    """Wait for every process of the group."""
    resolved(group)
    return Work() if async_op else None


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Work | None:
    """Replace each process's tensor by the combination of them all."""
    return barrier(group, async_op)


def broadcast(tensor: Tensor, src: int, group: Group = None, async_op: bool = False) -> Work | None:
    """Replace each process's tensor by that of rank `src`."""
    return barrier(resolved(group, src), async_op)


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """Send one tensor to each process, and receive one from each."""
    size = resolved(group).size()
    shapes = [[each.shape for each in side] for side in (output_tensor_list, input_tensor_list)]
    if shapes[0] != shapes[1] or len(shapes[0]) != size:
        raise RuntimeError(f"a group of {size} cannot receive {shapes[1]} into {shapes[0]}")
    with no_grad():
        output_tensor_list[0].copy_(input_tensor_list[0])
    return barrier(group, async_op)


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Fill the list with every process's tensor."""
    return all_to_all(tensor_list, [tensor] * resolved(group).size(), group, async_op)
