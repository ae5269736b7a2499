"""`einsum`, `tensordot` and chains of matrices, as views, sums and matrix products."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
import string
import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.geometry import integers, wrap_dim
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Tensor
from rushlight._ops._support import cast, into, require_one_device, spec_of

__all__ = ["chain_matmul", "einsum", "tensordot"]

# A dimension's label is a letter or, under an ellipsis, its position counted from the end.
Label = str | int
Term = tuple[Tensor, list[Label]]
Cast = Callable[[Tensor], Tensor]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_SETTINGS = "rushlight.backends.opt_einsum"
_SUBSCRIPTS = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


def _labels(subscripts: str, hidden: int) -> list[Label]:
    """`hidden` is how many dimensions an ellipsis stands for."""
    match = _SUBSCRIPTS.fullmatch(subscripts)
    if match is None:
        raise RuntimeError(f"einsum subscripts are letters and one '...', not {subscripts!r}")
    before, ellipsis, after = match.groups()
    return [*before, *range(-hidden if ellipsis else 0, 0), *after]


def _term(subscripts: str, tensor: Tensor) -> Term:
    """Label a tensor's dimensions, taking the diagonal of those that share a label."""
    labels = _labels(subscripts, spec_of(tensor).ndim - len(subscripts.replace("...", "")))
    if len(labels) != tensor.ndim:
        raise RuntimeError(f"einsum subscripts {subscripts!r} do not fit {tensor._spec_}")
    while repeated := [label for label, count in Counter(labels).items() if count > 1]:
        first = labels.index(repeated[0])
        second = labels.index(repeated[0], first + 1)
        if tensor.shape[first] != tensor.shape[second]:
            raise RuntimeError(f"einsum subscripts {subscripts!r} repeat over unequal sizes")
        tensor = tensor.diagonal(0, first, second)
        del labels[second], labels[first]
        labels.append(repeated[0])
    return tensor, labels


def _output_labels(subscripts: str | None, inputs: str, terms: list[Term]) -> list[Label]:
    known = {label for _, labels in terms for label in labels}
    if subscripts is None:
        once = [letter for letter in _LETTERS if inputs.count(letter) == 1]
        subscripts = "..." + "".join(once)
    labels = _labels(subscripts, sum(isinstance(label, int) for label in known))
    if len(set(labels)) < len(labels) or not known.issuperset(labels):
        raise RuntimeError(f"einsum output {subscripts!r} must use the inputs' letters, once each")
    return labels


def _sizes(terms: list[Term]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for tensor, labels in terms:
        for label, size in zip(labels, tensor.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                name = label if isinstance(label, str) else "..."
                raise RuntimeError(f"einsum has sizes {sizes[label]} and {size} for {name!r}")
    return sizes


def _without_broadcast_dims(term: Term, sizes: dict[Label, int]) -> Term:
    tensor, labels = term
    dims = [dim for dim, label in enumerate(labels) if tensor.shape[dim] != sizes[label]]
    kept = [label for dim, label in enumerate(labels) if dim not in dims]
    return (tensor.squeeze(dims), kept) if dims else term


def _summed_down_to(term: Term, needed: Collection[Label]) -> Term:
    tensor, labels = term
    dims = [dim for dim, label in enumerate(labels) if label not in needed]
    kept = [label for label in labels if label in needed]
    return (tensor.sum(dims), kept) if dims else term


def _grouped(term: Term, groups: Sequence[list[Label]], sizes: dict[Label, int]) -> Tensor:
    """The tensor with one dimension for each group of labels."""
    tensor, labels = term
    order = [labels.index(label) for group in groups for label in group]
    return tensor.permute(order).reshape([math.prod(map(sizes.__getitem__, g)) for g in groups])


def _spread_over(term: Term, order: list[Label]) -> Tensor:
    """A view with its dimensions in this order, and of size 1 for the labels that it lacks."""
    tensor, labels = term
    tensor = tensor.permute([labels.index(label) for label in order if label in labels])
    for dim, label in enumerate(order):
        if label not in labels:
            tensor = tensor.unsqueeze(dim)
    return tensor


def _product(
    left: Term, right: Term, needed: set[Label], sizes: dict[Label, int], narrow: Cast | None
) -> Term:
    left = _summed_down_to(left, needed.union(right[1]))
    right = _summed_down_to(right, needed.union(left[1]))
    batch = [label for label in left[1] if label in right[1] and label in needed]
    inner = [label for label in left[1] if label not in needed]
    rows = [label for label in left[1] if label not in right[1]]
    columns = [label for label in right[1] if label not in left[1]]
    labels = batch + rows + columns
    if not inner:
        return _spread_over(left, labels) * _spread_over(right, labels), labels
    if narrow is not None:
        if all(sizes[label] == 1 for label in inner):  # which sums nothing either
            product, order = _product(left, right, needed.union(inner), sizes, None)
            return _summed_down_to((product, order), labels)
        left, right = (narrow(left[0]), left[1]), (narrow(right[0]), right[1])
    if not rows and not columns and left[0].dtype is right[0].dtype:
        # A batch of inner products is slow as matrices of one row and one column.
        dtype, order = left[0].dtype, batch + inner
        wide = cast(_spread_over(left, order), dtypes.for_arithmetic(dtype))
        total, _ = _summed_down_to((wide * _spread_over(right, order), order), batch)
        return cast(total, dtype), batch
    leading = [batch] if batch else []
    matrices = _grouped(left, [*leading, rows, inner], sizes)
    matrices = matrices @ _grouped(right, [*leading, inner, columns], sizes)
    return matrices.view([sizes[label] for label in labels]), labels


@functools.lru_cache(maxsize=1024)
def _cheapest_path(
    inputs: tuple[tuple[Label, ...], ...],
    output: tuple[Label, ...],
    sizes: tuple[tuple[Label, int], ...],
    strategy: str,
) -> Sequence[Sequence[int]]:
    import opt_einsum

    size_of = dict(sizes)
    symbols = {label: opt_einsum.get_symbol(at) for at, label in enumerate(size_of)}
    *words, result = ("".join(symbols[label] for label in each) for each in (*inputs, output))
    shapes = [tuple(size_of[label] for label in labels) for labels in inputs]
    equation = f"{','.join(words)}->{result}"
    return opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=strategy)[0]


def _path(
    terms: list[Term], wanted: list[Label], sizes: dict[Label, int]
) -> Sequence[Sequence[int]]:
    """Each step takes the terms at some positions out of the list, and appends their product."""
    settings = sys.modules.get(_SETTINGS)  # nobody has changed them unless it is loaded
    if len(terms) < 3 or not getattr(settings, "enabled", True) or 0 in sizes.values():
        return [range(len(terms))]
    inputs, strategy = (
        tuple(tuple(each) for _, each in terms),
        getattr(settings, "strategy", "auto"),
    )
    typical = tuple(zip(sizes, map(hint, sizes.values()), strict=True))
    return _cheapest_path(inputs, tuple(wanted), typical, strategy)


def _from_sublists(arguments: Sequence[Any]) -> tuple[str, Sequence[Tensor]]:
    def letters(sublist: Sequence[Any]) -> str:
        if any(entry is not ... and not 0 <= entry < len(_LETTERS) for entry in sublist):
            raise ValueError(f"einsum subscripts must be from 0 to 51, not {sublist}")
        return "".join("..." if entry is ... else _LETTERS[entry] for entry in sublist)

    equation = ",".join(map(letters, arguments[1::2]))
    if len(arguments) % 2:
        return f"{equation}->{letters(arguments[-1])}", arguments[:-1:2]
    return equation, arguments[::2]


def einsum(*args: Any) -> Tensor:
    """`einsum(equation, *operands)`: sums of products, in the order that costs least."""
    return contract(args)


def contract(args: Sequence[Any], narrow: Cast | None = None) -> Tensor:
    """`einsum`. Autocast gives `narrow`, for the factors of each product that is summed over."""
    if len(args) < 2:
        raise ValueError("einsum needs an equation and at least one operand")
    equation, operands = (args[0], args[1:]) if isinstance(args[0], str) else _from_sublists(args)
    if len(operands) == 1 and isinstance(operands[0], (tuple, list)):
        operands = operands[0]
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if inputs.count(",") + 1 != len(operands):
        raise RuntimeError(f"einsum equation {equation!r} does not have {len(operands)} operands")
    require_one_device("einsum", **{f"operand {at}": each for at, each in enumerate(operands)})
    terms = list(map(_term, inputs.split(","), operands))
    wanted, sizes = _output_labels(output if arrow else None, inputs, terms), _sizes(terms)
    terms = [_without_broadcast_dims(term, sizes) for term in terms]
    for step in _path(terms, wanted, sizes):
        result, *others = (terms[at] for at in step)
        terms = [term for at, term in enumerate(terms) if at not in step]
        while others:
            other = others.pop(0)
            needed = set(wanted).union(*(labels for _, labels in others + terms))
            result = _product(result, other, needed, sizes, narrow)
        terms.append(result)
    return _spread_over(_summed_down_to(terms[0], wanted), wanted)


def contracted_dims(a: Tensor, b: Tensor, dims: Any) -> tuple[list[int], list[int]]:
    """The dimensions of each operand that `tensordot` sums over."""
    first, second = spec_of(a), spec_of(b)
    if not isinstance(dims, (tuple, list)):
        count = operator.index(dims)
        if not 0 <= count <= min(first.ndim, second.ndim):
            raise RuntimeError(f"tensordot cannot contract {count} dimensions of {first}, {second}")
        dims = range(-count, 0), range(count)
    left, right = (
        [wrap_dim(dim, spec.ndim) for dim in integers((listed,))]
        for listed, spec in zip(dims, (first, second), strict=True)
    )
    return left, right


def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Tensor:
    """Contract the last `dims` dimensions of `a` with the first of `b`, or two lists of them."""
    left, right = contracted_dims(a, b, dims)
    first, second = a._spec_, b._spec_
    if first.dtype is not second.dtype or not len(set(left)) == len(set(right)) == len(left):
        raise RuntimeError(f"tensordot cannot contract {left} of {first} with {right} of {second}")
    a_labels, b_labels = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for own, other in zip(left, right, strict=True):
        b_labels[other] = own
    kept = [label for label in a_labels + b_labels if label not in left]
    return into(out, cast(einsum(a, a_labels, b, b_labels, kept), first.dtype))


@functools.lru_cache(maxsize=256)
def _cheapest_splits(sizes: tuple[int, ...]) -> dict[tuple[int, int], int]:
    """Where to cut each stretch of a chain, whose matrix `i` is `sizes[i]` by `sizes[i + 1]`."""
    costs, splits = dict.fromkeys(itertools.pairwise(range(len(sizes))), 0), {}
    for length in range(2, len(sizes)):
        for start, stop in enumerate(range(length, len(sizes))):
            area = sizes[start] * sizes[stop]
            costs[start, stop], splits[start, stop] = min(
                (costs[start, cut] + costs[cut, stop] + area * sizes[cut], cut)
                for cut in range(start + 1, stop)
            )
    return splits


def _chained(matrices: Sequence[Tensor], splits: Any, start: int, stop: int) -> Tensor:
    if stop == start + 1:
        return matrices[start]
    cut = splits[start, stop]
    return _chained(matrices, splits, start, cut) @ _chained(matrices, splits, cut, stop)


def _chain_product(name: str, matrices: Sequence[Tensor]) -> Tensor:
    shapes = [spec_of(each).shape for each in matrices]
    if any(len(shape) != 2 for shape in shapes):
        raise RuntimeError(f"{name} needs matrices, not shapes {shapes}")
    if any(left[1] != right[0] for left, right in itertools.pairwise(shapes)):
        raise RuntimeError(f"{name} cannot multiply shapes {shapes} in turn")
    splits = _cheapest_splits((shapes[0][0], *(shape[1] for shape in shapes)))
    return _chained(matrices, splits, 0, len(matrices))


def multi_dot(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """The product of a chain of matrices, in the order that costs least. An end may be a vector."""
    if len(tensors) < 2:
        raise RuntimeError(f"linalg.multi_dot needs at least two tensors, not {len(tensors)}")
    first, *middle, last = tensors
    shape = spec_of(first).shape[:-1] + spec_of(last).shape[1:]
    first = first.unsqueeze(0) if first.ndim == 1 else first
    last = last.unsqueeze(1) if last.ndim == 1 else last
    return into(out, _chain_product("linalg.multi_dot", [first, *middle, last]).view(shape))


def chain_matmul(*matrices: Tensor, out: Tensor | None = None) -> Tensor:
    """As `linalg.multi_dot`, for one or more matrices."""
    if not matrices:
        raise RuntimeError("chain_matmul needs at least one matrix")
    result = _chain_product("chain_matmul", matrices)
    return into(out, result.clone() if len(matrices) == 1 else result)
