"""Products of vectors and matrices: PyTorch's BLAS functions, `einsum` and `tensordot`."""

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

from rushlight._core import dtypes, geometry, marks, symbolic
from rushlight._core.dispatch import call
from rushlight._core.geometry import integers, wrap_dim
from rushlight._core.kinds import Subclass, kind_of
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Tensor
from rushlight._ops._support import (
    Operand,
    cast,
    into,
    require_differentiable,
    require_one_device,
    rounded_once,
    scaled,
    spec_of,
    with_dense_gradient,
)
from rushlight._primitives.contraction import (
    Equation,
    contracted,
    equation_of,
    is_one_call,
    sizes_agree,
    spread_over,
)
from rushlight._primitives.copies import HALVES
from rushlight._primitives.matmul import cross as cross_product
from rushlight._primitives.matmul import dot as inner_product
from rushlight._primitives.matmul import half_affine
from rushlight._primitives.matmul import matmul as product
from rushlight.autograd._folding import folded

__operators__ = marks.Operators.FOLDED

__all__ = [
    "addbmm", "addmm", "addmv", "addr", "baddbmm", "bmm", "chain_matmul", "cross", "dot", "einsum",
    "ger", "inner", "kron", "matmul", "mm", "mv", "outer", "tensordot", "vdot",
]  # fmt: skip


# Products of two tensors


def _require_ranks(name: str, first: Tensor, second: Tensor, ranks: tuple[int, int]) -> None:
    if (spec_of(first).ndim, spec_of(second).ndim) != ranks:
        raise RuntimeError(
            f"{name} needs tensors with {ranks[0]} and {ranks[1]} dimensions, "
            f"not shapes {tuple(first.shape)} and {tuple(second.shape)}"
        )


def _mm(x: Tensor, y: Tensor) -> Tensor:
    """A wrapper subclass may stand for a matrix of another shape or dtype than its own."""
    if x._array_ is None or y._array_ is None:
        fits = x._spec_.dtype is y._spec_.dtype and x._spec_.shape[1] == y._spec_.shape[0]
        for kind in () if fits else map(kind_of, (x, y)):
            if isinstance(kind, Subclass) and (result := kind.overrule("mm", (x, y))) is not None:
                return result
    return call(product, x, y)


def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix product. Vectors act as a row or a column, and leading dimensions broadcast."""
    if out is None and isinstance(input, Tensor) and isinstance(other, Tensor):
        ndim = input._spec_.ndim
        if 0 < ndim <= 2 and ndim == other._spec_.ndim:
            return _mm(input, other) if ndim == 2 else call(inner_product, input, other)
    left, right = spec_of(input).shape, spec_of(other).shape
    if not left or not right:
        raise RuntimeError(
            f"matmul needs at least one dimension each, not shapes {left} and {right}"
        )
    if len(right) == 1:
        result = _times_vector(input, other)
    elif len(right) == 2 and left[-1] == right[0] and is_one_call(input, other):
        rows = tuple(range(len(left) - 1))
        result = contracted(input, other, equation_of((*rows, -1), (-1, -2), (*rows, -2)))
    elif len(right) == 2:
        matrix = input.reshape(math.prod(left[:-1]), left[-1])
        result = call(product, matrix, other).view(*left[:-1], right[1])
    elif len(left) == 1:
        result = matmul(input.unsqueeze(0), other).squeeze(-2)
    elif geometry.same_shape(left[:-2], right[:-2]):
        result = call(product, input, other)
    else:
        batch = geometry.broadcast(left[:-2], right[:-2])
        result = call(product, input.expand(batch + left[-2:]), other.expand(batch + right[-2:]))
    return result if out is None else into(out, result)


@folded
def _times_vector(input: Tensor, vector: Tensor) -> Tensor:
    return matmul(input, vector.unsqueeze(1)).squeeze(-1)


def mm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of two matrices."""
    _require_ranks("mm", input, mat2, (2, 2))
    return into(out, _mm(input, mat2))


def bmm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The products of two equally long batches of matrices."""
    _require_ranks("bmm", input, mat2, (3, 3))
    return into(out, call(product, input, mat2))


def mv(input: Tensor, vec: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of a matrix and a vector."""
    _require_ranks("mv", input, vec, (2, 1))
    return matmul(input, vec, out=out)


def dot(input: Tensor, tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inner product of two vectors."""
    _require_ranks("dot", input, tensor, (1, 1))
    return into(out, call(inner_product, input, tensor))


def outer(input: Tensor, vec2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix of all products of an element of each vector."""
    _require_ranks("outer", input, vec2, (1, 1))
    return into(out, input.unsqueeze(1) * vec2)


ger = outer


def vdot(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `dot`, with the first vector conjugated."""
    _require_ranks("vdot", input, other, (1, 1))
    return dot(input.conj(), other, out=out)


@rounded_once
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """`vdot` of the vectors along `dim`. The two tensors broadcast."""
    require_differentiable("linalg.vecdot", x)
    if x.dtype is not spec_of(y).dtype:
        raise RuntimeError(f"linalg.vecdot needs one dtype, not {x.dtype} and {y.dtype}")
    if x.ndim == y.ndim == 1 and dim in (0, -1):
        return vdot(x, y, out=out)
    return into(out, (x.conj() * y).sum(dim))


def inner(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sums of products along the last dimension of each. A 0-dim tensor just multiplies."""
    left, right = spec_of(input).shape, spec_of(other).shape
    if not left or not right:
        require_one_device("inner", input=input, other=other)
        return into(out, input * other)
    if left[-1] != right[-1]:
        raise RuntimeError(f"inner needs last dimensions of one size, not shapes {left}, {right}")
    rows = other.reshape(math.prod(right[:-1]), right[-1])
    return into(out, matmul(input, rows.mT).view(left[:-1] + right[:-1]))


def kron(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The Kronecker product: a block `x * other` for each element `x` of `input`."""
    ndim = max(spec_of(input).ndim, spec_of(other).ndim)
    left, right = ((1,) * (ndim - each.ndim) + each._spec_.shape for each in (input, other))
    blocks = input.reshape([size for length in left for size in (length, 1)])
    blocks = blocks * other.reshape([size for length in right for size in (1, length)])
    return into(out, blocks.contiguous().view([a * b for a, b in zip(left, right, strict=True)]))


@rounded_once
def linalg_cross(
    input: Tensor, other: Tensor, *, dim: int = -1, out: Tensor | None = None
) -> Tensor:
    """The cross products of the vectors of length 3 along `dim`. Other dimensions broadcast."""
    x, y = spec_of(input), spec_of(other)
    if x.dtype is not y.dtype or x.ndim != y.ndim:
        raise RuntimeError(f"cross needs one dtype and one number of dimensions, not {x} and {y}")
    dim = geometry.wrap_dim(dim, x.ndim)
    if input.size(dim) != 3 or other.size(dim) != 3:
        raise RuntimeError(f"cross needs length 3 in dimension {dim}, not {x} and {y}")
    if not geometry.same_shape(x.shape, y.shape):
        shape = geometry.broadcast(x.shape, y.shape)
        input, other = input.expand(shape), other.expand(shape)
    return into(out, call(cross_product, input, other, dim))


def cross(
    input: Tensor, other: Tensor, dim: int | None = None, *, out: Tensor | None = None
) -> Tensor:
    """As `linalg.cross`, but by default along the first dimension of length 3."""
    if dim is None:
        if 3 not in spec_of(input).shape:
            raise RuntimeError(f"cross needs a dimension of length 3, which {input._spec_} lacks")
        dim = input.shape.index(3)
    return linalg_cross(input, other, dim=dim, out=out)


# A weighted product plus a weighted tensor


def _weighted(term: Tensor, factor: Operand, ignores_at_zero: bool = True) -> Tensor:
    """`factor * term`, where a factor of 0 also removes NaN and infinity."""
    if not term.dtype._differentiable and isinstance(factor, (float, Tensor)):
        factor = (
            cast(factor, term.dtype) if isinstance(factor, Tensor) else symbolic.truncated(factor)
        )
    if ignores_at_zero and isinstance(factor, Tensor):
        term = term.masked_fill(factor.to(term.device) == 0, 0)
    elif ignores_at_zero and factor == 0:
        term = term.masked_fill(term.new_ones((), dtype=dtypes.bool_), 0)
    return scaled(term, factor)


def _added(name: str, input: Tensor, result: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    spec = spec_of(input)
    require_one_device(name, input=input, product=result)
    if spec.dtype is not result.dtype or not geometry.expands_to(spec.shape, result._spec_.shape):
        raise RuntimeError(f"{name} cannot add {spec} to a product of {result._spec_}")
    return _weighted(result, alpha, ignores_at_zero=name != "addr") + _weighted(input, beta)


def _with_positional_weights(
    function: Callable[..., Tensor], *args: Any, out: Tensor | None
) -> Tensor:
    """Call with the deprecated signature, in which `beta` and perhaps `alpha` are positional."""
    *leading, first, second = args
    input = leading.pop(0 if isinstance(leading[0], Tensor) and leading[0].ndim else 1)
    if len(leading) > 2 or any(isinstance(each, Tensor) and each.ndim for each in leading):
        raise TypeError(f"{function.__name__} takes three tensors, and beta and alpha by keyword")
    weights = dict(zip(("beta", "alpha"), leading, strict=False))
    return function(input, first, second, **weights, out=out)


def addmm(
    input: Tensor,
    mat1: Tensor,
    mat2: Tensor,
    *old: Any,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`. With `beta=0`, a NaN in `input` does not spread."""
    if old:
        return _with_positional_weights(addmm, input, mat1, mat2, *old, out=out)
    if spec_of(mat1).dtype not in HALVES:
        return into(out, _added("addmm", input, mm(mat1, mat2), beta, alpha))
    is_plain = all(type(each) is int and each == 1 for each in (beta, alpha))
    if is_plain and fits_half_affine(mat1, mat2, input):
        return into(out, half_affine(mat1, mat2, input))
    return into(out, _scaled_addmm(input, mat1, mat2, beta, alpha))


@rounded_once
def _scaled_addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, beta: Operand, alpha: Operand
) -> Tensor:
    return _added("addmm", input, mm(mat1, mat2), beta, alpha)


def fits_half_affine(x: Tensor, y: Tensor, bias: Tensor) -> bool:
    left, right, added = spec_of(x), spec_of(y), spec_of(bias)
    if not (left.ndim == right.ndim == 2 and left.dtype is right.dtype is added.dtype):
        return False
    return geometry.expands_to(added.shape, (left.shape[0], right.shape[1]))


@rounded_once
def addmv(
    input: Tensor,
    mat: Tensor,
    vec: Tensor,
    *old: Any,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """As `addmm`, for the product of a matrix and a vector."""
    if old:
        return _with_positional_weights(addmv, input, mat, vec, *old, out=out)
    return into(out, _added("addmv", input, mv(mat, vec), beta, alpha))


@rounded_once
def baddbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    *old: Any,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """As `addmm`, for the batch of products that `bmm` gives."""
    if old:
        return _with_positional_weights(baddbmm, input, batch1, batch2, *old, out=out)
    return into(out, _added("baddbmm", input, bmm(batch1, batch2), beta, alpha))


@rounded_once
def addbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    *old: Any,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """As `addmm`, for the sum of the products that `bmm` gives."""
    if old:
        return _with_positional_weights(addbmm, input, batch1, batch2, *old, out=out)
    _require_ranks("addbmm", batch1, batch2, (3, 3))
    if (batch1.shape[0], batch1.shape[2]) != batch2.shape[:2]:
        raise RuntimeError(f"addbmm cannot multiply {batch1._spec_} by {batch2._spec_}")
    total = mm(with_dense_gradient(batch1).transpose(0, 1).flatten(1), batch2.flatten(0, 1))
    return into(out, _added("addbmm", input, total, beta, alpha))


@rounded_once
def addr(
    input: Tensor,
    vec1: Tensor,
    vec2: Tensor,
    *old: Any,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """As `addmm`, for the outer product of two vectors. The dtypes may differ."""
    if old:
        return _with_positional_weights(addr, input, vec1, vec2, *old, out=out)
    result = outer(vec1, vec2)
    dtype = dtypes.promote_types(spec_of(input).dtype, result.dtype)
    if not dtype._differentiable and any(isinstance(x, (float, complex)) for x in (beta, alpha)):
        raise RuntimeError(f"addr needs whole numbers for beta and alpha with tensors of {dtype}")
    return into(out, _added("addr", cast(input, dtype), cast(result, dtype), beta, alpha))


# `einsum`, `tensordot` and chains of matrices, as views, sums and matrix products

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


def _contract_pair(
    left: Term, right: Term, needed: list[Label], sizes: dict[Label, int], narrow: Cast | None
) -> Term:
    """The result's labels keep the order of `needed`."""
    left = _summed_down_to(left, needed + right[1])
    right = _summed_down_to(right, needed + left[1])
    labels = [label for label in dict.fromkeys(needed) if label in left[1] or label in right[1]]
    inner = [label for label in left[1] if label not in needed]
    if inner and narrow is not None:
        if all(sizes[label] == 1 for label in inner):  # which sums nothing either
            product, order = _contract_pair(left, right, needed + inner, sizes, None)
            return _summed_down_to((product, order), labels)
        left, right = (narrow(left[0]), left[1]), (narrow(right[0]), right[1])
    equation = equation_of(tuple(left[1]), tuple(right[1]), tuple(labels))
    return contracted(left[0], right[0], equation), labels


@functools.lru_cache(maxsize=1024)
def _as_one_contraction(equation: str, left: int, right: int) -> Equation | None:
    """For operands of these ranks, unless there is a diagonal, a plain sum or an error."""
    inputs, _, output = equation.replace(" ", "").partition("->")
    terms = [*inputs.split(","), output]
    if len(terms) != 3 or "->" not in equation or not all(map(_SUBSCRIPTS.fullmatch, terms)):
        return None
    hidden = [
        rank - len(x.replace("...", "")) for x, rank in zip(terms, (left, right), strict=False)
    ]
    labels = [tuple(each) for each in map(_labels, terms, [*hidden, max(hidden)])]
    is_plain = all(len(set(each)) == len(each) for each in labels)
    is_plain = is_plain and (len(labels[0]), len(labels[1])) == (left, right)
    return equation_of(*labels) if is_plain and 1 not in Counter(sum(labels, ())).values() else None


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
    """The order of contraction. Each step replaces the terms at some positions by their product."""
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
    if len(operands) == 2 and narrow is None:
        x, y = operands
        if isinstance(x, Tensor) and isinstance(y, Tensor) and is_one_call(x, y):
            pair = _as_one_contraction(equation, x._spec_.ndim, y._spec_.ndim)
            if pair is not None and sizes_agree(x, y, pair):
                return contracted(x, y, pair)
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
            needed = wanted + [label for _, labels in others + terms for label in labels]
            result = _contract_pair(result, other, needed, sizes, narrow)
        terms.append(result)
    return spread_over(*_summed_down_to(terms[0], wanted), wanted)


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
    equation = equation_of(tuple(a_labels), tuple(b_labels), tuple(kept))
    if is_one_call(a, b) and sizes_agree(a, b, equation):
        return into(out, contracted(a, b, equation))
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
