"""What the transforms share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from rushlight._core import marks, pytree
from rushlight._core.kinds import ZERO, innermost, is_composite, kind_of, unwrap_closed
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight.autograd._differentiate import Differentiate
from rushlight.autograd._replayable import replayable
from rushlight.func._constants import Constants

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]
Flat = tuple[list[Tensor], pytree.TreeSpec]


def transformed(function: Function) -> Callable[[Function], Function]:
    """Make a transform's result of `function`, whose name it takes."""
    if not callable(function):
        raise TypeError(f"a transform takes a function, not {type(function).__name__}")
    named = functools.wraps(function, updated=())
    return lambda result: named(replayable(marks.made_for_each_use(result), function))


def _flattened(tree: Any, subject: str, error: type[Exception]) -> Flat:
    leaves, structure = pytree.tree_flatten(tree)
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            raise error(f"{subject} must hold only tensors, not {type(leaf).__name__}")
        if is_composite(leaf):
            raise NotImplementedError(f"{subject} cannot hold a sparse tensor; use its values()")
    return list(map(unwrap_closed, leaves)), structure


def tensors_in(tree: Any, subject: str) -> Flat:
    tensors, structure = _flattened(tree, subject, RuntimeError)
    if not tensors:
        raise RuntimeError(f"{subject} must hold at least one tensor")
    return tensors, structure


def variables_in(tree: Any) -> Flat:
    """The inputs of reverse mode. There may be none, as in a module without parameters."""
    return _flattened(tree, "the inputs to differentiate by", ValueError)


def without_aux(returned: Any, has_aux: bool) -> tuple[Any, Any]:
    if not has_aux:
        return returned, None
    if not isinstance(returned, tuple) or len(returned) != 2:
        raise RuntimeError("with has_aux=True the function must return a pair, (output, aux)")
    return returned


def released(tree: Any) -> Any:
    """A result, without the wrappers of the level that has just closed."""
    return pytree.tree_map(_dense, tree)


def _dense(value: Any) -> Any:
    value = unwrap_closed(value)
    return value.clone() if kind_of(innermost(value)) is ZERO else value


def ordinary(tensor: Tensor) -> Tensor:
    """A derivative as one that the user may write to."""
    tensor = unwrap_closed(tensor)
    inner = innermost(tensor)
    return tensor.clone() if kind_of(inner) is ZERO or inner._spec_.repeats_elements else tensor


def of_chosen(
    function: Function, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Function, tuple[Any, ...]]:
    """The function of only the arguments that `argnums` names, and those arguments.

    It must be called directly inside the level that differentiates it.
    """
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers or not all(isinstance(each, int) for each in numbers):
        raise RuntimeError(f"argnums must be an integer or a tuple of them, not {argnums!r}")
    if not all(-len(args) <= each < len(args) for each in numbers):
        raise RuntimeError(f"argnums is {argnums}, but there are {len(args)} positional arguments")
    positions = [each % len(args) for each in numbers]
    if len(set(positions)) < len(positions):
        raise RuntimeError(f"argnums names an argument twice: {argnums}")

    def partial(*chosen: Any) -> Any:
        replaced = dict(zip(positions, chosen, strict=True))
        with Constants(cast(Differentiate, state.stack.levels[-1])) as others:
            given = [
                replaced[at] if at in replaced else others.lift(x) for at, x in enumerate(args)
            ]
            return function(*given, **{name: others.lift(x) for name, x in kwargs.items()})

    return partial, tuple(args[at] for at in positions)
