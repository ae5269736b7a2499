"""What a recorded call left behind besides values: its results, stores, versions and history.

They are written out as a small Python function, which each replay calls with the objects that the
guard found and the arrays that the built code made.
"""

from __future__ import annotations

import collections
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from rushlight.autograd.function_node import FunctionNode
from rushlight.autograd.graph import Leaf, Node, Port
from rushlight.autograd.paths import path_of
from rushlight.autograd.tape import PrimitiveNode, WriteThroughView, history
from rushlight.compiler import rebuild
from rushlight.compiler.guards.cells import MISSING, Cell, Read, Test, fetch
from rushlight.compiler.guards.tracing import Origin, origin_of
from rushlight.compiler.guards.walk import VALUES, Walk
from rushlight.compiler.recorder import Buffer, Recorder
from rushlight.compiler.refusal import Refusal
from rushlight.core import dtypes
from rushlight.core.devices import CPU
from rushlight.core.geometry import Size
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Storage, Tensor, View, version_of

_CONSTANTS = (*VALUES, float, Size, dtypes.dtype, type(None))
_TENSOR_FIELDS = ("_spec", "_view", "_node", "_leaf", history)
_PLAIN_NEW: Any = object.__new__
_MAX_DEPTH = 32


class Before(NamedTuple):
    """One of the caller's tensors as it was before the call."""

    cell: Cell
    spec: Spec
    storage: Storage | None
    offset: int
    version: int
    node: Node | None
    view: View | None
    buffer: Buffer | None
    start: int  # within the buffer

    @classmethod
    def of(cls, cell: Cell, recorder: Recorder) -> Before:
        t = cell.value
        return cls(
            cell,
            t._spec,
            t._storage,
            t._offset,
            version_of(t),
            t._node,
            t._view,
            *recorder.locate(t),
        )


def _fields(record: Any) -> dict[str, Any]:
    kind = type(record)
    slots = {
        name: fetch(Read.ATTRIBUTE, record, name)
        for cls in kind.__mro__
        for name, member in vars(cls).items()
        if isinstance(member, types.MemberDescriptorType) and name != "__dict__"
    }
    filled = {name: value for name, value in slots.items() if value is not MISSING}
    return filled | (vars(record) if kind.__dictoffset__ else {})


class Effects:
    def __init__(
        self, walk: Walk, recorder: Recorder, before: list[Before], exports: list[Cell]
    ) -> None:
        self.exports = exports
        self.outputs: list[Buffer] = []
        self._walk, self._recorder = walk, recorder
        self._inputs = {id(each.cell.value): each for each in before}
        self._input_nodes = {each.node: each.cell for each in before}
        self._namespace: dict[str, Any] = dict(vars(rebuild))
        self._positions = {cell: at for at, cell in enumerate(exports)}
        self._names: dict[int, str] = {}  # of tensors and containers, by id
        self._owners: dict[Buffer, tuple[str, Any]] = {}  # of new memory, with a version counter
        self._tensors: list[Tensor] = []
        self._visible: dict[int, Tensor] = {}
        self._nodes: dict[Node, str] = {}
        self._lines: list[str] = []
        self._last: list[str] = []
        self.constants: list[Any] = []

    def function(self, result: Any) -> tuple[Callable[[list[Any], list[Any]], Any], str]:
        """The function and its source."""
        self._bump_versions()
        self._repeat_stores()
        self._repeat_changes_to_inputs()
        returned = self._value(result, is_visible=True)
        self._rebuild_history()
        body = [*self._lines, *self._last, f"return {returned}"]
        source = "\n    ".join(["def apply(found, arrays):", *body])
        exec(compile(source, "<effects of a compiled call>", "exec"), self._namespace)
        return self._namespace.pop("apply"), source

    def export(self, cell: Cell) -> int:
        """Where the guard lists this cell's value."""
        if cell not in self._positions:
            self._positions[cell] = len(self.exports)
            self.exports.append(cell)
        return self._positions[cell]

    def _found(self, cell: Cell) -> str:
        return f"found[{self.export(cell)}]"

    def _constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(value)
        self._namespace[name] = value
        return name

    def _define(self, expression: str) -> str:
        name = f"v{len(self._lines)}"
        self._lines.append(f"{name} = {expression}")
        return name

    # Changes to what existed before

    def _bump_versions(self) -> None:
        sharing: dict[tuple[int, int], list[str]] = {}
        for each in self._inputs.values():
            writes = version_of(each.cell.value) - each.version
            is_written = each.buffer is not None and each.buffer.value is not each.buffer.origin
            if writes and (is_written or each.spec is not each.cell.value._spec):
                counters = sharing.setdefault((id(each.cell.value._counter), writes), [])
                counters.append(f"counter_of({self._found(each.cell)})")
        for (_, writes), counters in sharing.items():
            # No guard says that they still share one counter.
            self._lines.append(
                f"{counters[0]}[0] += {writes}"
                if len(counters) == 1
                else f"bump([{', '.join(counters)}], {writes})"
            )

    def _repeat_stores(self) -> None:
        for cell in self._walk.cells:
            owner = cell.owner
            is_field = owner and isinstance(owner.value, Tensor) and cell.key in _TENSOR_FIELDS
            if owner is None or is_field or cell.test is Test.PLACE or cell.is_unchanged():
                continue
            new = cell.current()
            is_slot = (
                cell.read in (Read.ITEM, Read.LIST_ITEM, Read.ATTRIBUTE) and new is not MISSING
            )
            if not is_slot or not self._is_tensor_state(new):
                raise Refusal(f"changes `{cell.name}`, which is Python state", cell.place)
            target, value = self._found(owner), self._value(new, is_visible=True)
            if owner in self._walk.classes:  # Python's cache of a class's attributes must be told
                cls = self._constant(self._walk.classes[owner])
                self._last.append(f"type.__setattr__({cls}, {cell.key!r}, {value})")
            elif cell.read is Read.ATTRIBUTE:
                is_plain = cell.key == "_grad"
                self._last.append(
                    f"{target}._grad = {value}"
                    if is_plain
                    else f"set_attribute({target}, {cell.key!r}, {value})"
                )
            else:
                # The key's own cell has matched it, so the key itself need not be found again.
                kind = "dict" if cell.read is Read.ITEM else "list"
                self._last.append(
                    f"{kind}.__setitem__({target}, {self._constant(cell.key)}, {value})"
                )

    def _is_tensor_state(self, value: Any) -> bool:
        pending, seen = [value], {id(value)}
        while pending and not isinstance(pending[-1], Tensor):
            each = pending.pop()
            each = _fields(each) if self._is_record(type(each)) else each
            items = each.values() if isinstance(each, dict) else each
            if isinstance(each, (dict, tuple, list)):
                pending += [item for item in items if id(item) not in seen]
                seen.update(map(id, items))
        return value is None or bool(pending)

    def _is_record(self, kind: type) -> bool:
        """Whether an instance is no more than its attributes."""
        return kind is types.SimpleNamespace or (
            kind in self._walk.classes.values()
            and kind.__new__ is _PLAIN_NEW
            and origin_of(kind.__module__) is not Origin.TRUSTED
            and not hasattr(kind, "__del__")
        )

    def _repeat_changes_to_inputs(self) -> None:
        for each in self._inputs.values():
            tensor, name = each.cell.value, each.cell.name
            is_rebound = (tensor._storage, tensor._offset, tensor._spec) != (
                each.storage,
                each.offset,
                each.spec,
            )
            node = history(tensor)
            is_toggled = node is not each.node
            has_history = any(n is not None and n.edges for n in (node, each.node))
            if (is_toggled and has_history) or (is_rebound and (has_history or tensor._view)):
                raise Refusal(f"changes the autograd history of `{name}` in place", each.cell.place)
            if is_rebound:
                self._last.append(f"set_data({self._found(each.cell)}, {self._elements(tensor)})")
            if is_toggled:
                self._last.append(f"requires_grad_({self._found(each.cell)}, {node is not None})")

    # Results

    def _value(self, value: Any, is_visible: bool, depth: int = 0) -> str:
        kind = type(value)
        if isinstance(value, Tensor):
            if is_visible:
                self._visible[id(value)] = value
            return self._tensor(value)
        if id(value) in self._walk.cell_of:
            return self._found(self._walk.cell_of[id(value)])
        if kind in _CONSTANTS or isinstance(value, (type, *dtypes.NUMBER_TYPES)):
            return self._constant(value)
        if id(value) not in self._names:
            if depth > _MAX_DEPTH:
                raise Refusal("returns or stores a structure that contains itself")
            self._names[id(value)] = self._define(self._container(value, is_visible, depth + 1))
        return self._names[id(value)]

    def _container(self, value: Any, is_visible: bool, depth: int) -> str:
        def listed(items: Any) -> str:
            return "".join(f"{self._value(item, is_visible, depth)}, " for item in items)

        def table(items: dict[Any, Any]) -> str:
            return f"zip([{listed(items)}], [{listed(items.values())}])"

        kind = type(value)
        if kind in (list, dict, collections.OrderedDict):
            return (
                f"[{listed(value)}]" if kind is list else f"{self._constant(kind)}({table(value)})"
            )
        if isinstance(value, tuple) and not getattr(value, "__dict__", None):
            items = f"({listed(value)})"
            return items if kind is tuple else f"tuple.__new__({self._constant(kind)}, {items})"
        if self._is_record(kind):
            return f"record({self._constant(kind)}, {table(_fields(value))})"
        raise Refusal(f"returns or stores a new {kind.__name__}, which a replay cannot make")

    def _tensor(self, tensor: Tensor) -> str:
        if id(tensor) in self._inputs:
            return self._found(self._inputs[id(tensor)].cell)
        if id(tensor) not in self._names:
            if vars(tensor):
                raise Refusal("sets attributes on a tensor that it returns or stores")
            self._names[id(tensor)] = self._elements(tensor)
            self._tensors.append(tensor)
        return self._names[id(tensor)]

    def _elements(self, tensor: Tensor) -> str:
        """A new tensor without history, over memory that is shared as this one's is."""
        buffer, start = self._recorder.locate(tensor)
        spec, kind = self._constant(tensor._spec), self._constant(type(tensor))
        if buffer is None:
            return self._define(f"wrap(allocate({spec}), {spec}, {kind})")
        if buffer.origin is not None:
            sharing = (
                each
                for each in self._inputs.values()
                if each.buffer is buffer and each.storage is tensor._storage
            )
            source = max(
                sharing, key=lambda each: each.cell.value._counter is tensor._counter, default=None
            )
            if source is None:
                raise Refusal("returns or stores a tensor that none of its variables lead to")
            owner, counter, start = (
                self._found(source.cell),
                source.cell.value._counter,
                start - source.start,
            )
        elif buffer in self._owners:
            owner, counter = self._owners[buffer]
        else:
            is_whole = tensor._spec is buffer.spec
            make = "wrap" if tensor._spec.device is CPU else "placed"
            made = f"{make}(arrays[{len(self.outputs)}], {self._constant(buffer.spec)}, {kind})"
            owner, counter = self._owners[buffer] = self._define(made), tensor._counter
            self.outputs.append(buffer)
            if is_whole:
                return owner
        return self._define(
            f"window({owner}, {spec}, {start}, {kind}, {counter is tensor._counter})"
        )

    # History. The tape is copied node for node, so every derivative is the one that eager gives.

    def _rebuild_history(self) -> None:
        links: list[str] = []
        saved: dict[Node, str] = {}
        pending: list[Node] = []
        bases = collections.Counter(id(t._view.base) for t in self._visible.values() if t._view)
        for tensor in self._visible.values():
            view = tensor._view
            if view is not None and id(tensor) not in self._inputs:
                is_shared = bases[id(view.base)] > 1 or id(view.base) in self._visible
                links += self._view_link(tensor, view, is_shared)
        done = 0
        while done < len(self._tensors) or pending:
            for tensor in self._tensors[done:]:
                done += 1
                if (node := history(tensor)) is not None:
                    pending.append(node)
                if tensor._grad is not None:
                    self._last.append(
                        f"{self._tensor(tensor)}._grad = {self._tensor(tensor._grad)}"
                    )
            while pending:
                node = pending.pop()
                if node not in saved and not self._is_input_node(node):
                    saved[node] = self._saved_by(node)
                    pending += () if node.is_released else filter(None, node.edges)
        for node in sorted(saved, key=lambda node: node.sequence):
            self._nodes[node] = self._define(self._node(node, saved[node]))
        for tensor in self._tensors:
            if tensor._node is not None:
                self._lines.append(f"{self._tensor(tensor)}._node = {self._edge(tensor._node)}")
        self._last += links

    def _view_link(self, tensor: Tensor, view: View, is_shared: bool) -> list[str]:
        """A write through a returned view must reach the history of what else shows its base."""
        history(tensor)
        steps: list[View] = []
        step: View | None = view
        starts = {id(each.view): each.cell.value for each in self._inputs.values() if each.view}
        while step is not None and id(step) not in starts:
            steps.append(step)
            step = step.parent
        origin = view.base if step is None else starts[id(step)]
        if not is_shared and id(origin) not in self._inputs:
            return []
        path = self._constant(path_of(view) if step is None else path_of(view)[-len(steps) :])
        return [
            f"link_view({self._tensor(tensor)}, {self._tensor(origin)}, {path}, {view.tracked})"
        ]

    def _is_input_node(self, node: Node) -> bool:
        tensor = node.variable if isinstance(node, Leaf) else None
        return node in self._input_nodes or id(tensor) in self._inputs

    def _edge(self, node: Node | None) -> str:
        if node is None or node in self._nodes:
            return "None" if node is None else self._nodes[node]
        if isinstance(node, Leaf):
            return f"leaf_of({self._tensor(node.variable)})"  # type: ignore[arg-type]
        return f"{self._found(self._input_nodes[node])}._node"

    def _saved_by(self, node: Node) -> str:
        """An expression for what the node holds, besides its edges."""
        if node.sequence < self._recorder.first_sequence:
            raise Refusal("returns a tensor whose history none of its variables lead to")
        if node.hooks is not None and not node.is_released:
            raise Refusal("leaves a hook, or retain_grad(), on a tensor that it returns")

        def kept(value: Any, version: int | None) -> str:
            name = self._value(value, is_visible=False)
            if version is None or value is None:
                return f"{name}, {version}"
            return f"{name}, version_of({name})" if version == version_of(value) else f"{name}, -1"

        if isinstance(node, Leaf):
            return "" if node.variable is None else self._tensor(node.variable)
        if isinstance(node, PrimitiveNode) and node.saved is not None:
            return (
                "{" + ", ".join(f"{at}: ({kept(*each)})" for at, each in node.saved.items()) + "}"
            )
        if isinstance(node, FunctionNode) and node.saved is not None:
            tensors = "".join(
                f"({kept(value, version)}, {index}), " for value, version, index in node.saved
            )
            fields = {name: value for name, value in vars(node.context).items() if name != "_owner"}
            return f"[{tensors}], {self._container(fields, False, 0)}"
        return ""

    def _node(self, node: Node, saved: str) -> str:
        spec = self._constant(node.spec)
        if node.is_released:
            return f"Released([{self._edges_beyond(node)}], {spec}, {node.name()!r})"
        edges = "[" + ", ".join(map(self._edge, node.edges)) + "]"
        match node:
            case Leaf():
                return f"leaf_of({saved or f'wrap(None, {spec})'})"
            case Port():
                return f"port({edges}[0], {node.index}, {spec})"
            case PrimitiveNode():
                plan, recipe = self._constant(node.plan), self._constant(node.recipe)
                return f"primitive_node({edges}, {spec}, {plan}, {recipe}, {saved})"
            case FunctionNode():
                layout = self._constant((node.function, node.is_tensor, node.outputs))
                return f"function_node({edges}, *{layout}, {saved})"
        assert isinstance(node, WriteThroughView)
        return f"WriteThroughView({edges}, {spec}, {self._constant(node.path)})"

    def _edges_beyond(self, released: Node) -> str:
        """What a freed node leads to, so that differentiating by it says that it was freed."""
        reached: dict[Node, None] = {}
        pending, seen = [released], {released}
        while pending:
            for edge in pending.pop().edges:
                if edge is not None and edge not in seen:
                    seen.add(edge)
                    if edge in self._nodes or self._is_input_node(edge):
                        reached[edge] = None
                    else:
                        pending.append(edge)
        return ", ".join(map(self._edge, reached)) or "None"
