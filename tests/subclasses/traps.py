"""A subclass whose every method, operator and property fails the test that reaches it."""

import inspect
from types import FunctionType

import pytest

import rushlight as rl
from rushlight.utils._pytree import tree_map_only


def _trap(name, member):
    def spring(*args, **kwargs):
        pytest.fail(f"the subclass's own {name} was used")

    return property(spring, spring) if isinstance(member, property) else spring


def _is_overridable(name, member):
    is_own = name not in ("__class__", "__hash__", "__reduce__", "__repr__")
    return is_own and isinstance(member, (FunctionType, property))


Trap = type(
    "Trap",
    (rl.Tensor,),
    {
        name: _trap(name, member)
        for name in dir(rl.Tensor)
        if _is_overridable(name, member := inspect.getattr_static(rl.Tensor, name))
    }
    | {"__hash__": object.__hash__, "__repr__": object.__repr__},
)


def trapped(value):
    return tree_map_only(rl.Tensor, lambda x: rl.Tensor.as_subclass(x, Trap), value)


def released(value):
    return tree_map_only(Trap, lambda x: rl.Tensor.as_subclass(x, rl.Tensor), value)
