"""The transforms that open one Differentiate level."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import clone
from rushlight._core import pytree
from rushlight._core.kinds import Beneath, unwrap_closed
from rushlight._core.tensor import Tensor
from rushlight._ops.creation import ones_like, zeros_like
from rushlight._subclasses.overriding import overrides
from rushlight.autograd import _engine as engine
from rushlight.autograd._differentiate import Differentiate, fitted
from rushlight.autograd._replayable import replayable
from rushlight.autograd._tangents import paused
from rushlight.autograd.forward_ad import require_tangent_fits
from rushlight.autograd.grad_mode import inference_mode
from rushlight.func._support import (
    Argnums,
    Function,
    of_chosen,
    ordinary,
    released,
    tensors_in,
    transformed,
    variables_in,
    without_aux,
)


def _require_differentiable(
    tensors: Sequence[Tensor], subject: str, error: type[Exception] = RuntimeError
) -> None:
    for tensor in tensors:
        if not tensor.dtype._differentiable:
            raise error(f"{subject} must be floating or complex, not {tensor.dtype}")


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function from cotangents of that to gradients of the primals."""
    output, pull_back, aux = _vjp(func, primals, has_aux)
    _require_differentiable(pytree.tree_leaves(output), "the function's output")
    return (output, pull_back, aux) if has_aux else (output, pull_back)


def _vjp(func: Function, primals: tuple[Any, ...], has_aux: bool) -> tuple[Any, Function, Any]:
    """What `vjp` does, where an integer among the outputs is a constant."""
    inputs, input_structure = variables_in(primals)
    _require_differentiable(inputs, "an input to differentiate by")
    with Differentiate() as level, inference_mode(False):
        with Beneath():  # even under `no_grad`, for the pullback may be called outside it
            views = [each.view_as(each) for each in inputs]
        variables = [level.lift(each).requires_grad_() for each in views]
        leaves = [each._leaf_ for each in variables]
        output, aux = without_aux(func(*pytree.tree_unflatten(variables, input_structure)), has_aux)
        outputs, output_structure = tensors_in(output, "the function's output")
        roots = list(map(level.node_of, outputs))
    specs = [each._spec_ for each in outputs]

    def pull_back(
        cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None
    ) -> Any:
        given, structure = tensors_in(cotangents, "the cotangents")
        if structure != output_structure:
            raise RuntimeError(
                f"the cotangents, {structure}, need the output's structure, {output_structure}"
            )
        for position, (spec, cotangent) in enumerate(zip(specs, given, strict=True)):
            engine.require_seed_fits(position, spec, cotangent)
        seeds = [(root, seed) for root, seed in zip(roots, given, strict=True) if root is not None]
        found = engine.gradients_at(leaves, seeds, retain_graph, create_graph)
        gradients = [
            ordinary(found[leaf]) if leaf in found else zeros_like(primal)
            for leaf, primal in zip(leaves, inputs, strict=True)
        ]
        return pytree.tree_unflatten(gradients, input_structure)

    return released(output), pull_back, released(aux)


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `grad`, but the new function returns `(gradient, what func returned)`."""

    @transformed(func)
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        partial, primals = of_chosen(func, argnums, args, kwargs)
        value, pull_back, aux = _vjp(partial, primals, has_aux)
        if not isinstance(value, Tensor) or value.ndim or value.is_complex():
            raise RuntimeError(
                "grad needs a function that returns a real 0-dim tensor, not "
                f"{getattr(value, '_spec_', type(value).__name__)}; sum it, or use vjp or jacrev"
            )
        gradients = pull_back(ones_like(value), retain_graph=False)
        chosen = gradients if isinstance(argnums, tuple) else gradients[0]
        return chosen, (value, aux) if has_aux else value

    return differentiated


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of a scalar function by the arguments that `argnums` names.

    With `has_aux`, `func` returns `(scalar, aux)` and the new function `(gradient, aux)`.
    """
    both = grad_and_value(func, argnums, has_aux)

    @transformed(func)
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradient, value = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


@replayable
def jvp(
    func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)` and its derivative along `tangents`, by forward mode.

    With `strict`, an output that does not depend on the primals is an error.
    """
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp needs its primals as a tuple, not {type(primals).__name__}")
    inputs, structure = tensors_in(primals, "the primals")
    directions, given = tensors_in(tangents, "the tangents")
    if given != structure:
        raise RuntimeError(f"the tangents, {given}, need the primals' structure, {structure}")
    _require_differentiable([*inputs, *directions], "a primal or tangent", ValueError)
    for primal, direction in zip(inputs, directions, strict=True):
        require_tangent_fits(primal, direction)
    directions = [fitted(t, x._spec_) for x, t in zip(inputs, directions, strict=True)]
    with Differentiate(is_forward=True) as level:
        assert level.tangents is not None
        duals = list(map(level.admit, inputs))
        with paused(level.tangents):
            for dual, direction in zip(duals, directions, strict=True):
                level.tangents.adopt(dual, direction)
        # As in PyTorch, forward mode alone keeps a primal's `__torch_function__`.
        classes = map(type, inputs)
        duals = [
            x.as_subclass(c) if overrides(c) else x for x, c in zip(duals, classes, strict=True)
        ]
        output, aux = without_aux(func(*pytree.tree_unflatten(duals, structure)), has_aux)
        outputs, structure = tensors_in(output, "the function's output")
        with paused(level.tangents):
            for each in filter(level.owns, outputs):
                level.tangents.hand_out(each, is_last_use=True)
            found = [
                level.tangents.for_user(each) if level.owns(each) else None for each in outputs
            ]
    if strict and any(each is None for each in found):
        raise RuntimeError("an output does not depend on the primals, which strict=True forbids")
    pushed = [
        zeros_like(unwrap_closed(value)) if tangent is None else released(tangent)
        for value, tangent in zip(outputs, found, strict=True)
    ]
    extra = [released(aux)] if has_aux else []
    return (released(output), pytree.tree_unflatten(pushed, structure), *extra)


def linearize(func: Function, *primals: Any) -> tuple[Any, Function]:
    """`func(*primals)`, and a function that gives its `jvp` there without running it again."""
    tensors_in(primals, "the primals")
    copies = pytree.tree_map(clone, primals)  # with that of the output, they allow later writes

    def pushed(*tangents: Any) -> Any:
        return jvp(func, copies, tangents)[::-1]

    # The tape of the tangents is a linear map. Transposed twice, it is itself.
    zeros, transposed, output = _vjp(pushed, pytree.tree_map(zeros_like, primals), has_aux=True)
    leaves, structure = pytree.tree_flatten(zeros)
    varying = {at: each for at, each in enumerate(leaves) if each.dtype._differentiable}

    def whole(part: dict[int, Tensor]) -> Any:
        filled = [part[at] if at in part else zeros_like(x) for at, x in enumerate(leaves)]
        return pytree.tree_unflatten(filled, structure)

    _, again = vjp(lambda part: transposed(whole(part)), varying)
    return pytree.tree_map(clone, output), lambda *tangents: whole(*again(tangents))
