"""Derivatives by the elements that a sparse tensor does not store.

`x.to_sparse() @ y` depends on the zeros of `x` too. So a sparse tensor that comes from a dense one,
or from a sparse leaf, is its entries plus `_unstored_`: zeros of its shape, which have a history
and no memory. A linear operator follows them with its dense form, which runs only if a gradient
comes back that way. Any other operator leaves them out.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from rushlight._core import pytree
from rushlight._core.spec import Spec
from rushlight._core.state import state
from rushlight._ops.creation import zeros
from rushlight._primitives.zero_gradients import _is_taped
from rushlight._tensor import Tensor
from rushlight.autograd._function_levels import _has_a_tangent
from rushlight.autograd._pullback import Body, Pullback, pulled_back
from rushlight.autograd.function import Function
from rushlight.sparse import _entries as entries
from rushlight.sparse._tensor import Origin, SparseTensor, is_sparse, over

F = TypeVar("F", bound=Callable[..., Tensor])
Dense = Callable[..., Tensor]


def _zeros(spec: Spec) -> Tensor:
    return zeros((), dtype=spec.dtype, device=spec.device).expand(spec.shape)


class Unstored(Function):
    """Zeros with the derivatives of `body`, whose value is known to be zero."""

    generate_vmap_rule = True

    @staticmethod
    def forward(body: Body, spec: Spec, *operands: Tensor) -> Tensor:
        return _zeros(spec)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.body, ctx.spec, *operands = inputs
        ctx.save_for_backward(*operands)
        ctx.save_for_forward(*operands)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        wanted, arguments = ctx.needs_input_grad[2:], (*ctx.saved_tensors, gradient)
        return None, None, *pulled_back(ctx.body, wanted, lambda pullback: pullback(*arguments))

    @staticmethod
    def jvp(ctx: Any, *given: Any) -> Tensor:
        operands, tangents = ctx.saved_tensors, given[2:]
        varied = tuple(at for at, x in enumerate(operands) if x.dtype._differentiable)
        pullback = Pullback(ctx.body, len(operands), varied)
        transposed = Pullback(pullback, len(operands) + 1, (len(operands),))
        return transposed(*operands, _zeros(ctx.spec), *(tangents[at] for at in varied))[0]


def _vanishing(spec: Spec, dense: Dense, *args: Any, **kwargs: Any) -> Tensor:
    """Zeros with the derivatives of `dense(*args, **kwargs)`."""
    leaves, structure = pytree.tree_flatten((args, kwargs))
    places = [at for at, each in enumerate(leaves) if isinstance(each, Tensor)]
    constants = [None if isinstance(each, Tensor) else each for each in leaves]

    def body(*operands: Tensor) -> list[Tensor]:
        given = dict(zip(places, operands, strict=True))
        filled = [given.get(at, each) for at, each in enumerate(constants)]
        args, kwargs = pytree.tree_unflatten(filled, structure)
        return [dense(*args, **kwargs).to(spec.device, spec.dtype)]

    return Unstored.apply(body, spec, *(leaves[at] for at in places))


def _varies(x: Tensor) -> bool:
    return _is_taped(x) or _has_a_tangent(x)


def has_any(x: object) -> bool:
    """Whether it is a sparse tensor whose unstored elements are being differentiated."""
    return is_sparse(x) and x._unstored_ is not None and _varies(x._unstored_)


def stored(x: Any) -> Any:
    """A tensor whose derivatives are those of its entries alone."""
    return over(x, x._values_) if has_any(x) else x


def _cleared(dense: Tensor, indices: Tensor) -> Tensor:
    return dense.index_put(indices.unbind(), dense.new_zeros(())) if len(indices) else dense * 0


def outside(x: SparseTensor, dense: Tensor) -> Tensor:
    """A dense tensor with zeros where `x` has entries."""
    return _cleared(dense, entries.as_coo(x)._indices_)


def _vanishing_outside(x: SparseTensor, dense: Tensor) -> Tensor:
    return _vanishing(x._spec_, _cleared, dense, entries.as_coo(x)._indices_)


def of(x: Any) -> Tensor | None:
    """The zeros that stand for the unstored elements of any tensor, if they are differentiated."""
    if not has_any(x):
        return None
    return _vanishing_outside(x, x._unstored_) if x._origin_ is Origin.SELF else x._unstored_


def from_dense(x: SparseTensor, source: Tensor) -> SparseTensor:
    """Make the elements that `x` left out of `source` those of `source`."""
    if _varies(source):  # what is saved must not be `source`, which may be written later
        x._unstored_, x._origin_ = _vanishing_outside(x, _unsaved(source)), Origin.DENSE
    return x


class _Unsaved(Function):
    """Zeros whose derivative is that of the operand."""

    generate_vmap_rule = True
    forward = staticmethod(lambda x: _zeros(x._spec_))
    setup_context = staticmethod(lambda ctx, inputs, output: None)
    backward = jvp = staticmethod(lambda ctx, derivative: derivative)


_unsaved = _Unsaved.apply


def reset(x: SparseTensor) -> SparseTensor:
    """Give a leaf that requires grad a leaf for its other elements, and any other tensor none."""
    spec, x._origin_ = x._spec_, Origin.SELF
    is_leaf = x._values_.requires_grad and x._values_.is_leaf and not state.stack.levels
    can_be_dense = spec.numel * spec.dtype.itemsize <= sys.maxsize
    x._unstored_ = _zeros(spec).detach().requires_grad_() if is_leaf and can_be_dense else None
    return x


def joined(result: Tensor, sources: Sequence[object], dense: Dense, *args: Any, **kw: Any) -> Any:
    """`result`, plus what `dense` makes of the unstored elements of the `sources`."""
    if not result.dtype._differentiable:
        return result
    rest = _vanishing(result._spec_, dense, *args, **kw)
    if not is_sparse(result):
        return result + rest
    is_dense = any(has_any(x) and cast(SparseTensor, x)._origin_ is Origin.DENSE for x in sources)
    result._unstored_, result._origin_ = rest, Origin.DENSE if is_dense else Origin.LEAF
    return result


def settled(x: Any) -> Any:
    """Move to the entries of `x` the derivatives of the elements that it has come to store.

    That takes a dense gradient, so it is not done for a sparse leaf, whose shape may be huge.
    """
    if not has_any(x) or x._origin_ is not Origin.DENSE:
        return x
    found = entries.sampled(x._unstored_, x)
    if not x._is_coalesced_:
        found = found.where(entries.spread(entries.is_first(x), found), 0)
    x._values_, x._unstored_ = x._values_ + found, _vanishing_outside(x, x._unstored_)
    return x


def linear(dense: Dense | None = None) -> Callable[[F], F]:
    """For an operator that is linear in its first argument. `dense` is its form for dense tensors.

    Without one, the operator changes only how or where the elements are kept.
    """

    def decorate(operator: F) -> F:
        @functools.wraps(operator)
        def followed(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            if not has_any(input):
                return operator(input, *args, **kwargs)
            result = operator(bare := stored(input), *args, **kwargs)
            if result is bare:
                return input
            if dense is None:
                return joined(result, [input], lambda rest: rest, of(input))
            return joined(result, [input], dense, of(input), *args, **kwargs)

        return cast(F, followed)

    return decorate


def jointly_linear(result: Tensor, dense: Dense, tensors: Sequence[Tensor], *args: Any) -> Any:
    """For an operator that is linear in all these tensors together."""
    if not any(map(has_any, tensors)):
        return result
    rests = [of(x) if has_any(x) else _zeros(x._spec_) for x in tensors]
    return joined(result, tensors, dense, rests, *args)


def bilinear(result: Tensor, dense: Dense, x: Any, y: Any) -> Any:
    """For an operator that is linear in each of two operands."""
    if not (has_any(x) or has_any(y)):
        return result

    def parts(operand: Any) -> Any:
        if not is_sparse(operand):
            return operand
        listed = entries.as_coo(operand)
        return _zeros(operand._spec_), listed._indices_, listed._values_

    def whole(operand: Any) -> Any:
        return entries.placed(*operand) if isinstance(operand, tuple) else operand

    def terms(x: Any, y: Any, x_rest: Tensor | None, y_rest: Tensor | None) -> Tensor:
        if y_rest is None:
            return dense(x_rest, whole(y))
        if x_rest is None:
            return dense(whole(x), y_rest)
        return dense(x_rest, whole(y) + y_rest) + dense(whole(x), y_rest)

    needed = parts(x) if has_any(y) else None, parts(y) if has_any(x) else None
    return joined(result, [x, y], terms, *needed, of(x), of(y))
