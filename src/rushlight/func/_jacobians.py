"""Whole Jacobians: one of the two modes, mapped over a basis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core import pytree
from rushlight._core.kinds import innermost
from rushlight._core.tensor import Tensor
from rushlight.func._derivatives import jvp, vjp
from rushlight.func._support import (
    Argnums,
    Function,
    of_chosen,
    ordinary,
    tensors_in,
    transformed,
    variables_in,
)
from rushlight.func._vmap import vmap


def _real_tensors_in(tree: Any, subject: str) -> tuple[list[Tensor], pytree.TreeSpec]:
    tensors, structure = tensors_in(tree, subject)
    if any(each.is_complex() for each in tensors):
        raise RuntimeError(f"a Jacobian needs {subject} to be real; use view_as_real()")
    return tensors, structure


def _basis(tensors: Sequence[Tensor]) -> list[Tensor]:
    """For each tensor, its share of every unit vector over the elements of them all."""
    total, start, shares = sum(each.numel() for each in tensors), 0, []
    for tensor in tensors:
        share = innermost(tensor).new_zeros(total, tensor.numel())
        share.diagonal(-start).fill_(1)
        shares.append(share.view(total, *tensor.shape))
        start += tensor.numel()
    return shares


def _nested(
    blocks: Sequence[Sequence[Tensor]],
    outputs: pytree.TreeSpec,
    inputs: pytree.TreeSpec,
    argnums: Argnums,
) -> Any:
    """The outputs' structure, with the inputs' structure in place of each output."""
    rows = (pytree.tree_unflatten(list(map(ordinary, row)), inputs) for row in blocks)
    return pytree.tree_unflatten([x if isinstance(argnums, tuple) else x[0] for x in rows], outputs)


def jacrev(
    func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """The Jacobian of `func` by reverse mode, which suits few outputs.

    `chunk_size` bounds how many rows are computed at once.
    """
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"chunk_size must be None or positive, not {chunk_size}")

    @transformed(func)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        partial, primals = of_chosen(func, argnums, args, kwargs)
        variables_in(primals)
        _, input_structure = _real_tensors_in(primals, "the inputs")
        output, pull_back, *aux = vjp(partial, *primals, has_aux=has_aux)
        outputs, structure = _real_tensors_in(output, "the outputs")
        basis = pytree.tree_unflatten(_basis(outputs), structure)
        rows = pytree.tree_leaves(vmap(pull_back, chunk_size=chunk_size)(basis))
        parts = zip(*(each.split([y.numel() for y in outputs]) for each in rows), strict=True)
        blocks = [
            [block.reshape((*y.shape, *block.shape[1:])) for block in row]
            for y, row in zip(outputs, parts, strict=True)
        ]
        result = _nested(blocks, structure, input_structure, argnums)
        return (result, *aux) if has_aux else result

    return jacobian


def jacfwd(
    func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Function:
    """The Jacobian of `func` by forward mode, which suits few inputs."""

    @transformed(func)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        partial, primals = of_chosen(func, argnums, args, kwargs)
        inputs, input_structure = _real_tensors_in(primals, "the inputs")

        def column(tangents: Any) -> Any:
            _, pushed, *aux = jvp(partial, primals, tangents, has_aux=has_aux)
            return pushed, aux

        basis = pytree.tree_unflatten(_basis(inputs), input_structure)
        is_shared = randomness != "different"
        columns, aux = vmap(column, 0, (-1, None if is_shared else 0), randomness)(basis)
        outputs, structure = _real_tensors_in(columns, "the outputs")
        blocks = [
            [
                block.reshape((*block.shape[:-1], *x.shape))
                for x, block in zip(inputs, y.split([x.numel() for x in inputs], -1), strict=True)
            ]
            for y in outputs
        ]
        result = _nested(blocks, structure, input_structure, argnums)
        aux = aux if is_shared else pytree.tree_map(lambda batch: batch[0], aux)
        return (result, *aux) if has_aux else result

    return jacobian


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """The second derivatives of `func`, by forward mode over reverse mode."""
    return jacfwd(jacrev(func, argnums), argnums)
