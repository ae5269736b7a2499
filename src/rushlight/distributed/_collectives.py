"""Operations that every rank of a group calls, on tensors."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from rushlight import zeros
from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.spec import Spec
from rushlight._core.tensor import Tensor
from rushlight._primitives import collectives
from rushlight.distributed._exchange import Exchange, Pattern
from rushlight.distributed._groups import (
    Group,
    ProcessGroup,
    channel_of,
    group_rank_of,
    member_group,
    resolved,
    timeout_seconds,
)
from rushlight.distributed._work import Work, packed, require_tensor, transferred

__all__ = [
    "ReduceOp",
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_single",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "gather",
    "monitored_barrier",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_single",
    "reduce_scatter_tensor",
    "scatter",
]

Tensors = Sequence[Tensor]


class ReduceOp(enum.Enum):
    """How the ranks' tensors are combined."""

    SUM = 0
    AVG = 1
    PRODUCT = 2
    MIN = 3
    MAX = 4
    BAND = 5
    BOR = 6
    BXOR = 7


ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]  # PyTorch's name for the members' type


def exchange(
    group: ProcessGroup, pattern: Pattern, name: str, length: int, **details: Any
) -> Exchange | None:
    if (channel := channel_of(group)) is None:
        return None
    # A result without elements would give the compiler nothing to keep.
    return Exchange(channel, pattern, name, max(length, 1), **details)


def _collective(
    group: ProcessGroup,
    pattern: Pattern,
    name: str,
    sources: Tensors,
    targets: Tensors,
    async_op: bool,
    **details: Any,
) -> Work | None:
    row = packed(sources or [targets[0].new_empty(0)])
    transfer = exchange(group, pattern, name, sum(_counts(targets)), **details)
    return transferred(transfer, row, targets, async_op)


def _counts(tensors: Tensors) -> tuple[int, ...]:
    return tuple(each.numel() for each in tensors)


def _only(group: ProcessGroup, position: int, count: int) -> tuple[int, ...]:
    return tuple(count * (each == position) for each in range(group.size()))


def _described(spec: Spec) -> str:
    return f"{spec.numel} {_dtype_name(spec)} element{'s' * (spec.numel != 1)}"


def _dtype_name(spec: Spec) -> str:
    return str(spec.dtype).rpartition(".")[2]


def _op_name(caller: str, op: ReduceOp, dtype: dtypes.dtype) -> str:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"{caller} needs a ReduceOp, such as ReduceOp.SUM, not {op!r}")
    if dtype.is_complex and op not in (ReduceOp.SUM, ReduceOp.AVG):
        raise ValueError(f"{caller} can only sum or average complex tensors, not take their {op}")
    is_bitwise = op in (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)
    if is_bitwise if dtype._differentiable else op is ReduceOp.AVG:
        raise RuntimeError(f"{caller} cannot apply {op} to tensors of {dtype}")
    return op.name


def _require_one_dtype(caller: str, *specs: Spec) -> None:
    if len(found := {str(each.dtype) for each in specs}) > 1:
        raise ValueError(f"{caller} needs tensors of one dtype, not {' and '.join(sorted(found))}")


def _require_list(
    caller: str, tensors: Any, group: ProcessGroup, like: Spec | None, is_written: bool
) -> list[Spec]:
    """A tensor for each rank. This rank's has the shape of `like`, and the others may differ."""
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{caller} expects a list of tensors, not {type(tensors).__name__}")
    specs = [require_tensor(caller, each, is_written) for each in tensors]
    if len(specs) != group.size():
        raise RuntimeError(
            f"{caller} needs a tensor for each of the {group.size()} ranks, not {len(specs)}"
        )
    if like is not None:
        _require_one_dtype(caller, like, *specs)
        if (own := specs[group.rank()]).shape != like.shape:
            raise RuntimeError(f"{caller} has {own} in its list, where this rank's is {like}")
    return specs


def _require_whole(caller: str, whole: Spec, part: Spec, group: ProcessGroup) -> None:
    _require_one_dtype(caller, whole, part)
    if whole.numel != group.size() * part.numel:
        raise RuntimeError(f"{caller}: {group.size()} tensors of {part} do not make up {whole}")


def barrier(
    group: Group = None,
    async_op: bool = False,
    device_ids: Sequence[int] | None = None,
    timeout: timedelta | None = None,
) -> Work | None:
    """Wait for every rank of the group."""
    if (group := member_group(group, "barrier")) is None:
        return None
    token = [zeros(1, dtype=dtypes.uint8, device="cpu")]
    seconds = timeout_seconds(timeout)
    return _collective(group, Pattern.BARRIER, "barrier", token, [], async_op, seconds=seconds)


def monitored_barrier(group: Group = None, timeout: timedelta | None = None) -> None:
    """A barrier with a timeout of its own."""
    barrier(group, timeout=timeout)


def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Replace each rank's tensor by that of rank `src`."""
    if (group := member_group(group, "broadcast")) is None:
        return None
    root = group_rank_of(group, "src", src, group_src)
    spec = require_tensor("broadcast", tensor, is_written=root != group.rank())
    name = f"broadcast of {_described(spec)} from rank {group._ranks[root]}"
    targets = [] if spec.repeats_elements else [tensor]
    return _collective(group, Pattern.BROADCAST, name, [tensor], targets, async_op, root=root)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Work | None:
    """Replace each rank's tensor by the combination of them all."""
    if (group := member_group(group, "all_reduce")) is None:
        return None
    spec = require_tensor("all_reduce", tensor, is_written=True)
    how = _op_name("all_reduce", op, spec.dtype)
    name = f"all_reduce ({how}) of {_described(spec)}"
    return _collective(group, Pattern.ALL_REDUCE, name, [tensor], [tensor], async_op, op=how)


def summed_over_ranks(tensor: Tensor, group: Group, caller: str) -> Tensor:
    """A new tensor, which can be differentiated to any order."""
    name = f"{caller}'s sum of {_described(tensor._spec_)}"
    transfer = exchange(resolved(group), Pattern.ALL_REDUCE, name, tensor.numel(), op="SUM")
    if transfer is None or not tensor.numel():
        return tensor
    return call(collectives.sum_over_ranks, tensor.cpu(), transfer).to(tensor.device)


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Replace the tensor of rank `dst` by the combination of them all. The others stay."""
    if (group := member_group(group, "reduce")) is None:
        return None
    root = group_rank_of(group, "dst", dst, group_dst)
    targets = [tensor] if root == group.rank() else []
    spec = require_tensor("reduce", tensor, is_written=bool(targets))
    how, sent = _op_name("reduce", op, spec.dtype), _only(group, root, spec.numel)
    name = f"reduce ({how}) of {_described(spec)} to rank {group._ranks[root]}"
    pattern = Pattern.REDUCE_SCATTER
    return _collective(group, pattern, name, [tensor], targets, async_op, op=how, sent=sent)


def _reduce_scatter(
    group: ProcessGroup, output: Tensor, inputs: Tensors, sent: Any, op: ReduceOp, async_op: bool
) -> Work | None:
    how = _op_name("reduce_scatter", op, output.dtype)
    name, pattern = (
        f"reduce_scatter ({how}) of {_dtype_name(output._spec_)}",
        Pattern.REDUCE_SCATTER,
    )
    return _collective(group, pattern, name, inputs, [output], async_op, op=how, sent=sent)


def reduce_scatter(
    output: Tensor,
    input_list: Tensors,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """Give rank `i` the combination of every rank's `input_list[i]`."""
    if (group := member_group(group, "reduce_scatter")) is None:
        return None
    spec = require_tensor("reduce_scatter", output, is_written=True)
    _require_list("reduce_scatter", input_list, group, spec, is_written=False)
    return _reduce_scatter(group, output, input_list, _counts(input_list), op, async_op)


def reduce_scatter_single(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """As `reduce_scatter`, of inputs that are stacked or concatenated along dimension 0."""
    if (group := member_group(group, "reduce_scatter")) is None:
        return None
    spec = require_tensor("reduce_scatter", output, is_written=True)
    _require_whole("reduce_scatter", require_tensor("reduce_scatter", input), spec, group)
    return _reduce_scatter(group, output, [input], (spec.numel,) * group.size(), op, async_op)


def _all_gather(
    group: ProcessGroup, outputs: Tensors, input: Tensor, received: Any, async_op: bool
) -> Work | None:
    name, pattern = f"all_gather of {_dtype_name(input._spec_)}", Pattern.ALL_GATHER
    return _collective(group, pattern, name, [input], outputs, async_op, received=received)


def all_gather(
    tensor_list: Tensors, tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Fill the list with every rank's tensor. Their sizes may differ."""
    if (group := member_group(group, "all_gather")) is None:
        return None
    spec = require_tensor("all_gather", tensor)
    _require_list("all_gather", tensor_list, group, spec, is_written=True)
    return _all_gather(group, tensor_list, tensor, _counts(tensor_list), async_op)


def all_gather_single(
    output_tensor: Tensor, input_tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Fill one tensor with every rank's, stacked or concatenated along dimension 0."""
    if (group := member_group(group, "all_gather")) is None:
        return None
    spec = require_tensor("all_gather", input_tensor)
    _require_whole("all_gather", require_tensor("all_gather", output_tensor, True), spec, group)
    return _all_gather(group, [output_tensor], input_tensor, (spec.numel,) * group.size(), async_op)


all_gather_into_tensor, reduce_scatter_tensor = all_gather_single, reduce_scatter_single


def _root_s_counts(
    caller: str, tensors: Tensors | None, group: ProcessGroup, root: int, like: Spec
) -> tuple[int, ...]:
    """How many elements `gather_list` or `scatter_list` has for each rank."""
    if bool(tensors) != (root == group.rank()):
        raise ValueError(f"rank {group._ranks[root]}, and no other, must give {caller}_list")
    if not tensors:
        return (0,) * group.size()
    _require_list(caller, tensors, group, like, is_written=caller == "gather")
    return _counts(tensors)


def root_in(group: ProcessGroup, role: str, rank: int | None, position: int | None) -> int:
    """Rank 0, unless another is named."""
    return group_rank_of(group, role, 0 if rank is None and position is None else rank, position)


def gather(
    tensor: Tensor,
    gather_list: Tensors | None = None,
    dst: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Fill the list of rank `dst` with every rank's tensor."""
    if (group := member_group(group, "gather")) is None:
        return None
    root, spec = root_in(group, "dst", dst, group_dst), require_tensor("gather", tensor)
    counts = {
        "sent": _only(group, root, spec.numel),
        "received": _root_s_counts("gather", gather_list, group, root, spec),
    }
    name, targets = f"gather of {_dtype_name(spec)} to rank {group._ranks[root]}", gather_list or []
    return _collective(group, Pattern.ALL_TO_ALL, name, [tensor], targets, async_op, **counts)


def scatter(
    tensor: Tensor,
    scatter_list: Tensors | None = None,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Replace each rank's tensor by its own in the list of rank `src`."""
    if (group := member_group(group, "scatter")) is None:
        return None
    root, spec = root_in(group, "src", src, group_src), require_tensor("scatter", tensor, True)
    counts = {
        "sent": _root_s_counts("scatter", scatter_list, group, root, spec),
        "received": _only(group, root, spec.numel),
    }
    name = f"scatter of {_dtype_name(spec)} from rank {group._ranks[root]}"
    sources = scatter_list or []
    return _collective(group, Pattern.ALL_TO_ALL, name, sources, [tensor], async_op, **counts)


def all_to_all(
    output_tensor_list: Tensors,
    input_tensor_list: Tensors,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """Send one tensor to each rank, and receive one from each."""
    if (group := member_group(group, "all_to_all")) is None:
        return None
    inputs, outputs = input_tensor_list, output_tensor_list
    specs = _require_list("all_to_all", inputs, group, None, is_written=False)
    _require_one_dtype("all_to_all", *specs)
    _require_list("all_to_all", outputs, group, specs[group.rank()], is_written=True)
    name = f"all_to_all of {_dtype_name(specs[0])}"
    counts = {"sent": _counts(inputs), "received": _counts(outputs)}
    return _collective(group, Pattern.ALL_TO_ALL, name, inputs, outputs, async_op, **counts)


def _split(spec: Spec, sizes: Sequence[int] | None, group: ProcessGroup) -> tuple[int, ...]:
    """How many elements each rank's rows have."""
    rows, ranks = spec.shape[0] if spec.ndim else 1, group.size()
    shares = [rows // ranks] * ranks if sizes is None or not len(sizes) else list(map(int, sizes))
    if len(shares) != ranks or sum(shares) != rows or min(shares) < 0:
        raise RuntimeError(f"the rows of {spec} cannot be split among {ranks} ranks as {shares}")
    return tuple(share * math.prod(spec.shape[1:]) for share in shares)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """As `all_to_all`, with the rows of one tensor split among the ranks, by default evenly."""
    if (group := member_group(group, "all_to_all")) is None:
        return None
    source, target = require_tensor("all_to_all", input), require_tensor("all_to_all", output, True)
    _require_one_dtype("all_to_all", source, target)
    sent, received = (
        _split(source, input_split_sizes, group),
        _split(target, output_split_sizes, group),
    )
    if group.size() == 1 and sent != received:
        raise RuntimeError(f"all_to_all cannot receive {source} into {target}")
    name, counts = f"all_to_all of {_dtype_name(source)}", {"sent": sent, "received": received}
    return _collective(group, Pattern.ALL_TO_ALL, name, [input], [output], async_op, **counts)
