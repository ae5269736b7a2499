"""Primitives that fill, copy and join, and the one that tests values."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from rushlight._backends.arrays import host
from rushlight._core import dtypes, geometry
from rushlight._core.batching import with_sample_rank
from rushlight._core.dispatch import call
from rushlight._core.placement import anywhere
from rushlight._core.primitive import Kernel, Plan
from rushlight._core.spec import Spec, make_spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.batching import all_batched, along, once, shaped_by, vectorized
from rushlight._primitives.families import General
from rushlight._primitives.pointwise_helpers import flat

if TYPE_CHECKING:
    from rushlight._compiler.ir import Ref
    from rushlight._compiler.ir.builder import Builder

T = TypeVar("T")
HALVES = frozenset((dtypes.float16, dtypes.bfloat16))
_WIDE = dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128
_FEW_PARTS = 4  # of a `cat` that is generated, which takes a kernel for each number of them


def is_half(plan: Plan) -> bool:
    """Whether its first operand is in half precision."""
    return plan.operands[0].dtype in HALVES


def _is_plain_cast(plan: Plan) -> bool:
    """Whether C converts as NumPy does. They differ beyond an integer's range, and in ties."""
    source, target = plan.operands[0].dtype, plan.spec.dtype
    if source is target or target not in HALVES:
        return source is target or target._kind != "i" or source._kind != "f"
    return source is dtypes.float32


def _is_plain_fill(plan: Plan) -> bool:
    """Whether C converts its number as NumPy does."""
    kind, dtype = plan.operands[-1], plan.spec.dtype
    return (kind in (int, float) and dtype in _WIDE) or (kind is int and dtype in HALVES)


def _full_kernel(plan: Plan) -> Kernel:
    spec, is_plain = plan.spec, _is_plain_fill(plan)

    def kernel(value: Any) -> Array:
        if type(value) is int and not value:
            return host.allocate(spec, np.zeros)
        result = host.allocate(spec)
        result.fill(value if is_plain else host.number_array(value, spec.dtype))
        return result

    return kernel


def _full_like_kernel(plan: Plan) -> Kernel:
    fill = _full_kernel(plan)
    return lambda x, value: fill(value)


def _full_spec(value: type, spec: Spec) -> Spec:
    dtypes.of_number(value)
    return spec


def _copy_spec(x: Spec, source: Spec | type) -> Spec:
    if not isinstance(source, Spec):
        dtypes.of_number(source)
    elif not geometry.expands_to(source.shape, x.shape):
        raise RuntimeError(f"cannot copy shape {source.shape} into a tensor of shape {x.shape}")
    return x.like()


def _copy_update(x: Array, source: Any) -> None:
    if not isinstance(source, np.ndarray):
        source = host.number_array(source, dtypes.from_numpy(x.dtype))
    host.assign(x, source)


def _batch_copy(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
    x, source = all_batched(size, operands, is_batched)
    return call(
        copy, x, with_sample_rank(source, x.ndim - 1) if isinstance(source, Tensor) else source
    )


def _converter(plan: Plan) -> Kernel:
    spec = plan.spec
    if spec.is_contiguous and spec.dtype is plan.operands[0].dtype:
        return np.ndarray.copy
    return lambda x: host.copied(x, spec)


def _cat_spec(*arguments: Any) -> Spec:
    *specs, dim = arguments
    first = specs[0]
    for position, spec in enumerate(specs):
        others = geometry.replaced(spec.shape, dim)
        if spec.ndim != first.ndim or others != geometry.replaced(first.shape, dim):
            raise RuntimeError(
                f"cat needs shapes that differ only in dimension {dim}, but tensor 0 has shape "
                f"{first.shape} and tensor {position} has shape {spec.shape}"
            )
    return first.fresh(geometry.replaced(first.shape, dim, sum(spec.shape[dim] for spec in specs)))


def _cat_transpose(
    g: Tensor, parts_spec: tuple[Spec, ...], dim: int, wanted: list[bool]
) -> list[Tensor | None]:
    sizes = [spec.shape[dim] for spec in parts_spec]
    parts = zip(itertools.accumulate(sizes, initial=0), sizes, wanted, strict=False)
    return [g.narrow(dim, start, size) if is_wanted else None for start, size, is_wanted in parts]


def _lower_cat(b: Builder, plan: Plan, *arguments: Any) -> Ref:
    *parts, dim = arguments
    spec, pieces, start = plan.spec, [], 0
    for part in parts:
        target = b.place(start * spec.strides[dim], part.shape, spec.strides, spec.dtype)
        pieces.append((part, target))
        start += part.shape[dim]
    return b.assemble(pieces, spec.numel, has_base=False)


def _stack_spec(*arguments: Any) -> Spec:
    *specs, dim = arguments
    shape = specs[0].shape
    return specs[0].fresh((*shape[:dim], len(specs), *shape[dim:]))


def stack_kernel(plan: Plan) -> Kernel:
    """`np.stack` spends longer on each part than its copy takes."""
    (dim,), conform = plan.params, host.conformer(plan.spec)
    if not dim:
        return lambda *parts: np.array(parts, order="C")
    key = (*[slice(None)] * dim, None)
    return lambda *parts: conform(np.concatenate([part[key] for part in parts], dim))


def _stack_transpose(g: Tensor, dim: int, wanted: list[bool]) -> list[Tensor | None]:
    return list(g.unbind(dim))


def _lower_stack(b: Builder, plan: Plan, *arguments: Any) -> Ref:
    *parts, dim = arguments
    shape = geometry.replaced(plan.spec.shape, dim, 1)
    slabs = (x.laid(shape, (*x.strides[:dim], 0, *x.strides[dim:])) for x in parts)
    return _lower_cat(b, plan, *slabs, dim)


def _flip_kernel(plan: Plan) -> Kernel:
    steps = [slice(None, None, -1 if dim in plan.params[0] else 1) for dim in plan.spec.dims]
    key, spec = (*steps, ...), plan.spec
    return (lambda x: x[key].copy()) if spec.is_contiguous else lambda x: host.copied(x[key], spec)


def _lower_flip(b: Builder, plan: Plan, x: Ref, dims: tuple[int, ...]) -> Ref:
    last = sum((x.shape[dim] - 1) * x.strides[dim] for dim in dims)
    strides = tuple(-stride if dim in dims else stride for dim, stride in enumerate(x.strides))
    return x._replace(offset=x.offset + last, strides=strides).in_order_of(plan.spec)


def _lower_masked(b: Builder, base: Ref, where: Ref, mask: Ref, source: Ref) -> Ref:
    masks = [mask.expanded(where.shape)]
    return b.scatter(base, where, masks, (), source, is_checked=True, is_masked=True)


def _check(condition: Array, error: type[Exception], message: str | tuple[Any, ...]) -> Array:
    if np.count_nonzero(condition) < condition.size:  # quicker than `all` on a few elements
        raise error(message if isinstance(message, str) else str.format(*message))
    return np.array(True)


full = General(
    "full",
    "value; spec",
    spec=_full_spec,
    specialise=_full_kernel,
    derivatives=[None],
    batch=once,
    lower=lambda b, plan, value, spec: b.broadcast(value, spec),
    only_moves=True,
    numbers="value",
)
# As `full`, but the result is a batch, or a subclass, wherever `x` is.
full_like = General(
    "full_like",
    "x, value; spec",
    spec=lambda x, value, spec: _full_spec(value, spec),
    specialise=_full_like_kernel,
    derivatives=[None, None],
    batch=shaped_by("spec"),
    numbers="value",
    decompose=lambda x, value, spec: call(full, value, spec),
    lower=lambda b, plan, x, value, spec: b.broadcast(value, spec),
    is_generated=_is_plain_fill,
    only_moves=True,
)
constant = General(
    "constant",
    "array; spec",
    spec=lambda array, spec: spec,
    compute=host.copied,
    derivatives=[None],
    batch=once,
    numbers="array",
)
arange = General(
    "arange",
    "; count, device",
    spec=lambda count, device: make_spec((count,), dtypes.int64, device),
    compute=lambda count, device: np.arange(count),
    derivatives=[],
    batch=once,
    lower=lambda b, plan, count, device: b.iota(count, plan.spec.dtype),
)
# The engine sums and casts every gradient to its input's spec, which is all these two need.
convert: General = General(
    "_to_copy",
    "x; spec",
    spec=lambda x, spec: spec,
    specialise=_converter,
    derivatives=[lambda g: g],
    batch=shaped_by("spec"),
    lower=lambda b, plan, x, spec: b.broadcast(x, spec),
    is_generated=_is_plain_cast,
    only_moves=True,
    linearity="joint",
)
copy: General = General(
    "copy",
    "x, source",
    spec=_copy_spec,
    update=_copy_update,
    derivatives=[flat, lambda g: g],
    numbers="source",
    linearity="joint",
    elsewhere={"source": anywhere},
    batch=_batch_copy,
    lower=lambda b, plan, x, source: b.broadcast(source, plan.spec),
    only_moves=True,
)
conj = General(
    "conj",
    "x",
    spec=Spec.like,
    compute=np.conj,
    derivatives=[lambda g: g.conj()],
    is_generated=True,
    is_exact=True,
    batch=vectorized,
    linearity="joint",
)
cat = General(
    "cat",
    "*parts; dim",
    spec=_cat_spec,
    compute=lambda *arguments: np.concatenate(arguments[:-1], arguments[-1]),
    derivatives=[_cat_transpose],
    batch=along("dim"),
    lower=_lower_cat,
    is_generated=lambda plan: len(plan.operands) <= _FEW_PARTS,
    only_moves=True,
    linearity="joint",
)
# The caller has checked that the parts have one shape and dtype.
stack = General(
    "stack",
    "*parts; dim",
    spec=_stack_spec,
    specialise=stack_kernel,
    derivatives=[_stack_transpose],
    batch=along("dim"),
    lower=_lower_stack,
    is_generated=cat.is_generated,
    only_moves=True,
    linearity="joint",
)
flip = General(
    "flip",
    "x; dims",
    spec=lambda x, dims: x.like(),
    specialise=_flip_kernel,
    derivatives=[lambda g, dims: g.flip(dims)],
    batch=along("dims"),
    lower=_lower_flip,
    is_generated=True,
    only_moves=True,
    linearity="joint",
)
# Only for tensors without history. It leaves the other elements to whoever else may write them.
copy_where = General(
    "copy_where",
    "x, mask, source",
    spec=lambda x, mask, source: x.like(),
    update=lambda x, mask, source: np.copyto(x, source, where=mask),
    derivatives=[None, None, None],
    batch=vectorized,
    lower=lambda b, plan, x, mask, source: b.select(mask, source, x, plan.spec),
    lower_into=_lower_masked,
)
check_values = General(
    "check",
    "condition; error, message",
    spec=lambda condition, error, message: condition.fresh(()),
    compute=_check,
    derivatives=[None],
    can_fail=True,
    batch=once,
    lower=lambda b, plan, condition, error, message: b.check(condition),
)


def widened(value: T) -> T:
    """A half-precision tensor as float32, so that a formula rounds once. Anything else as it is."""
    if isinstance(value, Tensor) and value._spec_.dtype in HALVES:
        return call(convert, value, value._spec_.like(dtypes.float32))  # type: ignore[return-value]
    return value


def in_double(x: Tensor) -> Tensor:
    """As float64, or as complex128 if it is complex."""
    return x.to(dtypes.promote_types(x.dtype, dtypes.float64))


def check(condition: Tensor, error: type[Exception], message: str, *numbers: int) -> None:
    """Raise unless `condition` holds everywhere. Unlike a branch on its value, this compiles.

    `numbers` go into the message's braces. Sizes are given so, or each would need code of its own.
    """
    call(check_values, condition, error, (message, *numbers) if numbers else message)
