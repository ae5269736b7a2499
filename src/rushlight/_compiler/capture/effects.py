"""What a recorded call left behind besides values: its results, stores, versions and history.

They are written out as a small Python function, which each replay calls with the objects that the
guard found and the arrays that the built code made.
"""

from __future__ import annotations

import collections
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rushlight._compiler.capture import rebuild
from rushlight._compiler.capture.guards.cells import MISSING, Cell, Read, Test, fetch
from rushlight._compiler.capture.guards.tracing import Origin, origin_of
from rushlight._compiler.capture.guards.walk import VALUES, Walk
from rushlight._compiler.capture.history import History
from rushlight._compiler.capture.recorder import Buffer, Recorder
from rushlight._compiler.capture.refusal import Refusal
from rushlight._core import conjugation, dtypes
from rushlight._core.devices import CPU
from rushlight._core.geometry import Size
from rushlight._core.kinds import Composite, is_composite, kind_of
from rushlight._core.patterns import Substitution, has_symbols
from rushlight._core.spec import Spec
from rushlight._core.tensor import Storage, Tensor, View, version_of
from rushlight.autograd._nodes import Node
from rushlight.autograd._tape import history

Apply = Callable[[Sequence[object], Sequence[object], Substitution], object]
_CONSTANTS = (*VALUES, float, Size, dtypes.dtype, type(None))
_TENSOR_FIELDS = ("_offset_", "_spec_", "_view_", "_node_", "_leaf_", history)
_PLAIN_NEW: object = object.__new__
_MAX_DEPTH = 32


class InputState(NamedTuple):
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
    def of(cls, cell: Cell, recorder: Recorder) -> InputState:
        t = cell.value
        return cls(
            cell,
            t._spec_,
            t._storage_,
            t._offset_,
            version_of(t),
            t._node_,
            t._view_,
            *recorder.locate(t),
        )


def _fields(record: object) -> dict[str, object]:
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
    def __init__(self, walk: Walk, recorder: Recorder, before: list[InputState]) -> None:
        self.exports: list[Cell] = []
        self.outputs: list[Buffer] = []
        self._walk, self._recorder = walk, recorder
        self.inputs = {id(each.cell.value): each for each in before}
        self._namespace: dict[str, Any] = dict(vars(rebuild))
        self._positions: dict[Cell, int] = {}
        self._bound: list[str] = []  # lines that put the sizes into constants
        self._names: dict[int, str] = {}  # of tensors and containers, by id
        self._owners: dict[Buffer, tuple[str, object]] = {}  # of new memory, with a version counter
        self.tensors: list[Tensor] = []
        self.visible: dict[int, Tensor] = {}
        self.lines: list[str] = []
        self.last: list[str] = []  # lines that must follow all others
        self.constants: list[object] = []

    def function(self, result: object) -> tuple[Apply, str]:
        """The function, and its source but for the sizes."""
        self._bump_versions()
        self._repeat_stores()
        self._repeat_changes_to_inputs()
        returned = self.value(result, is_visible=True)
        self._history().rebuild()
        body = "\n    ".join([*self.lines, *self.last, f"return {returned}"])
        source = "\n    ".join(["def apply(found, arrays, sizes):", *self._bound, body])
        exec(compile(source, "<effects of a compiled call>", "exec"), self._namespace)
        return self._namespace.pop("apply"), body

    def _history(self) -> History:
        return History(self, self._recorder.first_sequence)

    def export(self, cell: Cell) -> int:
        """Where the guard lists this cell's value."""
        if cell not in self._positions:
            self._positions[cell] = len(self.exports)
            self.exports.append(cell)
        return self._positions[cell]

    def found(self, cell: Cell) -> str:
        return f"found[{self.export(cell)}]"

    def constant(self, value: object) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(value)
        if is_symbolic := has_symbols(value):
            self._bound.append(f"{name} = sizes.of(symbolic_{name})")
        self._namespace["symbolic_" * is_symbolic + name] = value
        return name

    def define(self, expression: str) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    # Changes to what existed before

    def _bump_versions(self) -> None:
        sharing: dict[tuple[int, int], list[str]] = {}
        for each in self.inputs.values():
            writes = version_of(each.cell.value) - each.version
            is_written = each.buffer is not None and each.buffer.value is not each.buffer.origin
            if writes and (is_written or each.spec is not each.cell.value._spec_):
                counters = sharing.setdefault((id(each.cell.value._counter_), writes), [])
                tensor = self.found(each.cell)
                counters.append(f"({tensor}._counter_ or counter_of({tensor}))")
        for (_, writes), counters in sharing.items():
            # No guard says that they still share one counter.
            self.lines.append(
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
            target, value = self.found(owner), self.value(new, is_visible=True)
            if owner in self._walk.classes:  # Python's cache of a class's attributes must be told
                cls = self.constant(self._walk.classes[owner])
                self.last.append(f"type.__setattr__({cls}, {cell.key!r}, {value})")
            elif cell.read is Read.ATTRIBUTE:
                is_plain = cell.key == "_grad"
                self.last.append(
                    f"{target}._grad = {value}"
                    if is_plain
                    else f"set_attribute({target}, {cell.key!r}, {value})"
                )
            else:
                # The key's own cell has matched it, so the key itself need not be found again.
                kind = "dict" if cell.read is Read.ITEM else "list"
                self.last.append(
                    f"{kind}.__setitem__({target}, {self.constant(cell.key)}, {value})"
                )

    def _is_tensor_state(self, value: object) -> bool:
        pending, seen = list[Any]([value]), {id(value)}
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
        for each in self.inputs.values():
            tensor, name = each.cell.value, each.cell.name
            is_rebound = (tensor._storage_, tensor._offset_, tensor._spec_) != (
                each.storage,
                each.offset,
                each.spec,
            )
            node = history(tensor)
            is_toggled = node is not each.node
            has_history = any(n is not None and n.edges for n in (node, each.node))
            if (is_toggled and has_history) or (is_rebound and (has_history or tensor._view_)):
                raise Refusal(f"changes the autograd history of `{name}` in place", each.cell.place)
            if is_rebound:
                self.last.append(f"set_data({self.found(each.cell)}, {self.elements(tensor)})")
            if is_toggled:
                self.last.append(f"requires_grad_({self.found(each.cell)}, {node is not None})")

    # Results

    def value(self, value: object, is_visible: bool, depth: int = 0) -> str:
        kind = type(value)
        if isinstance(value, Tensor):
            if is_visible:
                self.visible[id(value)] = value
            return self.tensor(value)
        if id(value) in self._walk.cell_of:
            return self.found(self._walk.cell_of[id(value)])
        if kind in _CONSTANTS or isinstance(value, (type, *dtypes.NUMBER_TYPES)):
            return self.constant(value)
        if id(value) not in self._names:
            if depth > _MAX_DEPTH:
                raise Refusal("returns or stores a structure that contains itself")
            self._names[id(value)] = self.define(self.container(value, is_visible, depth + 1))
        return self._names[id(value)]

    def container(self, value: Any, is_visible: bool, depth: int) -> str:
        def listed(items: Iterable[object]) -> str:
            return "".join(f"{self.value(item, is_visible, depth)}, " for item in items)

        def table(items: Mapping[Any, object]) -> str:
            return f"zip([{listed(items)}], [{listed(items.values())}])"

        kind = type(value)
        if kind in (list, dict, collections.OrderedDict):
            return (
                f"[{listed(value)}]" if kind is list else f"{self.constant(kind)}({table(value)})"
            )
        if isinstance(value, tuple) and not getattr(value, "__dict__", None):
            items = f"({listed(value)})"
            return items if kind is tuple else f"tuple.__new__({self.constant(kind)}, {items})"
        if self._is_record(kind):
            return f"record({self.constant(kind)}, {table(_fields(value))})"
        raise Refusal(f"returns or stores a new {kind.__name__}, which a replay cannot make")

    def tensor(self, tensor: Tensor) -> str:
        if id(tensor) in self.inputs:
            return self.found(self.inputs[id(tensor)].cell)
        if is_composite(tensor) and id(tensor) in self._walk.cell_of:
            return self.found(self._walk.cell_of[id(tensor)])
        if id(tensor) not in self._names:
            if vars(tensor):
                raise Refusal("sets attributes on a tensor that it returns or stores")
            if isinstance(record := kind_of(tensor), Composite):
                parts = [self.value(getattr(tensor, name), True) for name in record.fields]
                fields = ", ".join([self.constant(tensor._spec_), *parts])
                self._names[id(tensor)] = self.define(
                    f"{self.constant(record)}.assembled({fields})"
                )
                return self._names[id(tensor)]
            if (dtype := conjugation.stored_dtype(tensor)) is None:
                self._names[id(tensor)] = self.elements(tensor)
            else:
                stored = self.elements(conjugation.toggled(tensor))
                view, kind = f"toggled({stored}, {self.constant(dtype)})", type(tensor)
                self._names[id(tensor)] = self.define(f"alias({view}, {self.constant(kind)})")
            self.tensors.append(tensor)
        return self._names[id(tensor)]

    def elements(self, tensor: Tensor) -> str:
        """A new tensor without history, over memory that is shared as this one's is."""
        spec, kind = self.constant(tensor._spec_), self.constant(type(tensor))
        if (buffer := self._recorder.locate(tensor)[0]) is None:
            return self.define(f"wrap(allocate({spec}), {spec}, {kind})")
        is_new = buffer.origin is None and buffer not in self._owners
        owner, start, shares = self.owner_of(tensor)
        if is_new and tensor._spec_ is buffer.spec:
            return owner
        return self.define(f"window({owner}, {spec}, {self.constant(start)}, {kind}, {shares})")

    def owner_of(self, tensor: Tensor) -> tuple[str, int, bool]:
        """A tensor on the same memory, how far into that it starts, and if they share a version."""
        buffer, start = self._recorder.locate(tensor)
        assert buffer is not None
        if buffer.origin is None:
            if buffer not in self._owners:
                made = self._output(f"arrays[{len(self.outputs)}]", buffer, tensor)
                self._owners[buffer] = self.define(made), tensor._counter_
                self.outputs.append(buffer)
            owner, counter = self._owners[buffer]
            return owner, start, counter is tensor._counter_
        sharing = [
            x for x in self.inputs.values() if x.buffer is buffer and x.storage is tensor._storage_
        ]
        if not sharing:
            raise Refusal("returns or stores a tensor that none of its variables lead to")
        source = max(sharing, key=lambda each: each.cell.value._counter_ is tensor._counter_)
        shares = source.cell.value._counter_ is tensor._counter_
        return self.found(source.cell), start - source.start, shares

    def _output(self, given: str, buffer: Buffer, tensor: Tensor) -> str:
        make = "wrap" if tensor._spec_.device is CPU else "placed"
        return f"{make}({given}, {self.constant(buffer.spec)}, {self.constant(type(tensor))})"
