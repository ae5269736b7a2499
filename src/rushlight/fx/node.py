"""One step of a graph, and the walks over its arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import rushlight
from rushlight.fx._names import member, name_of, qualified_name
from rushlight.fx.immutable_collections import immutable_dict, immutable_list

if TYPE_CHECKING:
    from rushlight.fx.graph import Graph

F = TypeVar("F", bound=Callable[..., object])
# A node, a constant, or tuples, lists, dicts and slices of them.
Argument: TypeAlias = Any
Target: TypeAlias = Callable[..., Any] | str

OPS = ("placeholder", "get_attr", "call_function", "call_method", "call_module", "output")

_get_qualified_name = qualified_name
_side_effectful_functions: set[object] = {
    rushlight._assert, setattr, operator.setitem, operator.delitem, operator.iadd, operator.isub,
    operator.imul, operator.itruediv, operator.ifloordiv, operator.imod, operator.ipow,
    operator.imatmul, operator.iand, operator.ior, operator.ixor, operator.ilshift,
    operator.irshift,
}  # fmt: skip
_EFFECTS = {"backward", "check", "register_hook", "retain_grad", "setitem"}
_DRAWS = {
    "bernoulli", "multinomial", "normal", "poisson", "rand", "rand_like", "randint", "randint_like",
    "randn", "randn_like", "randperm",
}  # fmt: skip


def has_side_effect(fn: F) -> F:
    """Keep the calls of this function when dead code is eliminated."""
    _side_effectful_functions.add(fn)
    return fn


def map_aggregate(a: Argument, fn: Callable[[Argument], Argument]) -> Argument:
    """Apply `fn` to whatever is inside the tuples, lists, dicts and slices of `a`."""
    return rebuild(a, fn, immutable_list, immutable_dict)


def map_arg(a: Argument, fn: Callable[[Node], Argument]) -> Argument:
    """Apply `fn` to every node in `a`."""
    return map_aggregate(a, lambda x: fn(x) if isinstance(x, Node) else x)


def rebuild(
    a: Argument, fn: Callable[[Argument], Argument], as_list: type = list, as_dict: type = dict
) -> Argument:
    """`map_aggregate`, with lists and dicts of the given classes."""

    def walk(x: Argument) -> Argument:
        if isinstance(x, tuple):
            return type(x)(*map(walk, x)) if hasattr(x, "_fields") else tuple(map(walk, x))
        if isinstance(x, list):
            return as_list(map(walk, x))
        if isinstance(x, dict):
            return as_dict({key: walk(value) for key, value in x.items()})
        if isinstance(x, slice):
            return slice(walk(x.start), walk(x.stop), walk(x.step))
        return fn(x)

    return walk(a)


def leaves_of(a: Argument) -> list[Argument]:
    found: list[Argument] = []
    rebuild(a, found.append)
    return found


class Link:
    """A place in a graph's ring of nodes. The graph has one that is no node, as both its ends."""

    _prev: Link
    _next: Link
    _erased = False

    def _unlink(self) -> None:
        """It keeps its own links, so that a loop that is at it can go on."""
        self._prev._next, self._next._prev = self._next, self._prev

    def _link_before(self, successor: Link) -> None:
        self._prev, self._next = successor._prev, successor
        self._prev._next = successor._prev = self


class Node(Link):
    """An input, a read of an attribute, a call, or the output. `op` says which.

    `users` are the nodes that have it among their arguments, and are kept up to date.
    """

    def __init__(
        self,
        graph: Graph,
        name: str,
        op: str,
        target: Target,
        args: Iterable[Argument],
        kwargs: Mapping[str, Argument],
        return_type: object = None,
    ) -> None:
        if op not in OPS:
            raise ValueError(f"a node's op is one of {', '.join(OPS)}, not {op!r}")
        if not (callable(target) if op == "call_function" else isinstance(target, str)):
            wanted = "a callable" if op == "call_function" else "a string"
            raise ValueError(f"the target of a {op} node must be {wanted}, not {target!r}")
        self.graph, self.name, self.op, self.type = graph, name, op, return_type
        self.target: Any = target
        self.users: dict[Node, None] = {}
        self.meta: dict[str, Any] = {}
        self._input_nodes: dict[Node, None] = {}
        self._prev = self._next = self
        self._set_arguments(args, kwargs)

    def __getstate__(self) -> dict[str, Any]:
        """Without its neighbours, which would make `pickle` recurse along the whole graph."""
        names = "name", "op", "target", "args", "kwargs"
        return {name: getattr(self, name) for name in names} | {"return_type": self.type}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Node.__init__(self, None, **state)  # type: ignore[arg-type]  # its graph takes it in

    # Arguments

    def _set_arguments(self, args: Iterable[Argument], kwargs: Mapping[str, Argument]) -> None:
        inputs: dict[Node, None] = {}

        def note(node: Node) -> Node:
            inputs[node] = None
            return node

        self._args, self._kwargs = map_arg((tuple(args), dict(kwargs)), note)
        for node in self._input_nodes:
            del node.users[self]
        for node in inputs:
            node.users[self] = None
        self._input_nodes = inputs

    @property
    def args(self) -> tuple[Argument, ...]:
        return self._args

    @args.setter
    def args(self, args: Iterable[Argument]) -> None:
        self._set_arguments(args, self._kwargs)

    @property
    def kwargs(self) -> dict[str, Argument]:
        return self._kwargs

    @kwargs.setter
    def kwargs(self, kwargs: Mapping[str, Argument]) -> None:
        self._set_arguments(self._args, kwargs)

    @property
    def all_input_nodes(self) -> list[Node]:
        return list(self._input_nodes)

    def update_arg(self, idx: int, arg: Argument) -> None:
        args = list(self.args)
        args[idx] = arg
        self.args = args

    def insert_arg(self, idx: int, arg: Argument) -> None:
        self.args = (*self.args[:idx], arg, *self.args[idx:])

    def update_kwarg(self, key: str, arg: Argument) -> None:
        self.kwargs = {**self.kwargs, key: arg}

    def replace_input_with(self, old_input: Node, new_input: Argument) -> None:
        both = self._args, self._kwargs
        self._set_arguments(*map_arg(both, lambda x: new_input if x is old_input else x))

    def replace_all_uses_with(
        self,
        replace_with: Argument,
        delete_user_cb: Callable[[Node], bool] | None = None,
        *,
        propagate_meta: bool = False,
    ) -> list[Node]:
        """Make its users, or those that `delete_user_cb` accepts, use another. Returns them."""
        if propagate_meta:
            replace_with.meta.update(self.meta)
        changed = list(filter(delete_user_cb, self.users))
        for user in changed:
            user.replace_input_with(self, replace_with)
        return changed

    # Order

    @property
    def next(self) -> Node:
        return self._next  # type: ignore[return-value]

    @property
    def prev(self) -> Node:
        return self._prev  # type: ignore[return-value]

    def prepend(self, x: Node) -> None:
        """Move `x` to just before this node."""
        self._move(x, self)

    def append(self, x: Node) -> None:
        """Move `x` to just after this node."""
        self._move(x, self._next)

    def _move(self, x: Node, successor: Link) -> None:
        if x.graph is not self.graph or x._erased or self._erased:
            raise RuntimeError(f"{x} cannot move next to {self}: they are not in one graph")
        if x is not successor and x is not self:
            x._unlink()
            x._link_before(successor)

    # Description

    @property
    def stack_trace(self) -> str | None:
        return self.meta.get("stack_trace")

    @stack_trace.setter
    def stack_trace(self, trace: str | None) -> None:
        self.meta["stack_trace"] = trace

    def is_impure(self, impure_random: bool = True) -> bool:
        """Whether it must run even if nothing uses it, as a write in place must."""
        if self.op == "call_module":
            module = member(self.graph.owning_module, self.target)
            return bool(getattr(module, "_is_impure", False) or getattr(module, "inplace", False))
        if self.op not in ("call_function", "call_method"):
            return self.op != "get_attr"
        name = name_of(self.target).partition(".")[0]
        is_python = getattr(self.target, "__module__", None) == "_operator"  # as `and_` is
        return (
            self.target in _side_effectful_functions
            or (name.endswith("_") and not is_python)
            or name in _EFFECTS
            or (impure_random and name in _DRAWS)
            or self.kwargs.get("out") is not None
            or bool(self.kwargs.get("inplace"))
            or getattr(getattr(self.target, "_schema", None), "is_mutable", False)
        )

    def format_node(self) -> str:
        """Its line in the text of a graph."""
        if self.op == "output":
            return f"return {self.args[0]}"
        target = self.target if isinstance(self.target, str) else qualified_name(self.target)
        kind = "" if self.type is None else f"{_type_name(self.type)} "
        line = f"%{self.name} : {kind}[num_users={len(self.users)}] = {self.op}[target={target}]"
        if self.op.startswith("call_"):
            return f"{line}(args = {_shown(self.args)}, kwargs = {_shown(self.kwargs)})"
        return line + (f"(default={self.args[0]})" if self.args else "")

    def __repr__(self) -> str:
        return self.name


def _type_name(kind: object) -> str:
    return qualified_name(kind).removeprefix("builtins.") if isinstance(kind, type) else str(kind)


def _shown(a: Argument) -> str:
    if isinstance(a, dict):
        return "{" + ", ".join(f"{key}: {_shown(value)}" for key, value in a.items()) + "}"
    if isinstance(a, (tuple, list)):
        items = ", ".join(map(_shown, a))
        return f"[{items}]" if isinstance(a, list) else f"({items}{',' * (len(a) == 1)})"
    return f"%{a}" if isinstance(a, Node) else str(a)
