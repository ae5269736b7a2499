"""Which of a compiled function's sizes change, and how its Python comes to see them as symbols."""

from __future__ import annotations

import builtins
import collections
import contextlib
import threading
import types
import weakref
from collections.abc import Collection, Iterator, Sized
from typing import Any, NamedTuple

from rushlight._backends.native import runtime
from rushlight._compiler import tuning
from rushlight._compiler.capture.generalization import Template
from rushlight._compiler.capture.guards.cells import Cell, Read, Test
from rushlight._compiler.capture.guards.walk import Walk
from rushlight._compiler.capture.refusal import Refusal
from rushlight._compiler.capture.snapshot import Slot, is_slot
from rushlight._core import geometry
from rushlight._core.dtypes import int64
from rushlight._core.patterns import erase, map_sizes, packed
from rushlight._core.spec import Spec
from rushlight._core.symbolic import SymInt, index
from rushlight._core.tensor import Tensor, is_plain_class

Key = tuple[str, int, object]  # a cell's name, how many had it before, and its kind of value
Sizes = tuple[int, ...]

# For each marked tensor, by its id: whether each marked dimension is dynamic.
_marks: dict[int, dict[int, bool]] = {}


def mark(tensor: Tensor, dims: Sizes, is_dynamic: bool) -> None:
    """Mark dimensions, in a table apart from the tensor, whose attributes are guarded and saved."""
    if id(tensor) not in _marks:
        weakref.finalize(tensor, _marks.pop, id(tensor))
    _marks.setdefault(id(tensor), {}).update(dict.fromkeys(dims, is_dynamic))


class Leaf(NamedTuple):
    """A tensor's spec, or an integer among the arguments."""

    key: Key
    cell: Cell
    sizes: Sizes
    tensor: Tensor | None
    is_argument: bool


def _leaves(walk: Walk) -> Iterator[Leaf]:
    counts, arguments = collections.Counter[str](), {walk.cells[1], walk.cells[2]}
    for cell in walk.cells:
        if is_argument := cell.owner in arguments:
            arguments.add(cell)
        value: Any = cell.value
        if cell in walk.specs and not hasattr(type(value), "_has_fixed_sizes"):
            spec, name = walk.specs[cell].value, cell.name
            key = name, counts[name], (spec.dtype, spec.device, spec.ndim)
            yield Leaf(key, walk.specs[cell], spec.shape + spec.strides, value, is_argument)
        elif is_argument and type(value) is int and cell.test is Test.EQUAL and abs(value) < 2**53:
            if not (is_slot(cell) or cell.owner is walk.cells[1]):
                continue
            yield Leaf((name := cell.name, counts[name], int), cell, (value,), None, True)
        else:
            continue
        counts[name] += 1


class DynamicSizes(NamedTuple):
    """The leaves that a recording takes as symbolic."""

    leaves: list[Leaf]
    template: Template

    @contextlib.contextmanager
    def exposed(self, walk: Walk, args: tuple[object, ...]) -> Iterator[tuple[object, ...]]:
        """Puts the symbols in the leaves' places, and gives the arguments. It runs inside
        `Snapshot.rewound`, which takes them out again.
        """
        sizes, listed = iter(self.template.sizes), list(args)
        plain = [leaf.cell.value for leaf in self.leaves]
        with contextlib.ExitStack() as stack:
            for leaf, value in zip(self.leaves, plain, strict=True):
                symbolic = map_sizes(value, lambda _: next(sizes))
                stack.callback(setattr, leaf.cell, "value", value)
                if is_slot(leaf.cell):
                    Slot.of(walk, leaf.cell).set(symbolic)
                    leaf.cell.value = symbolic
                else:
                    listed[leaf.cell.key] = symbolic
                for node in {getattr(leaf.tensor, name, None) for name in ("_node_", "_leaf_")}:
                    if node is not None and node.spec is not None and node.spec.is_alike(value):
                        node.spec = symbolic
            stack.callback(setattr, self.template.symbols, "is_exposed", False)
            self.template.symbols.is_exposed = True
            yield tuple(listed)

    def names(self) -> list[str]:
        """What the user would call each symbol."""
        names = []
        for leaf in self.leaves:
            name, dims = leaf.key[0], range(len(leaf.sizes) // 2)
            sizes = [f"{name}.{each}({dim})" for each in ("size", "stride") for dim in dims]
            names += sizes or [name]
        return [
            f"`{names[at]}`" + f" / {factor}" * (factor > 1) for at, factor in self.template.sources
        ]

    def loosen(self, walk: Walk) -> list[Cell]:
        """Leave these leaves' sizes out of the guard. Gives their cells, for `sizes_of`."""
        for leaf in self.leaves:
            leaf.cell.require(Test.TYPE_IS, type(leaf.cell.value))
            for name in ("dtype", "device", "ndim") if leaf.tensor is not None else ():
                part = walk.add(Read.ATTRIBUTE, leaf.cell, name)
                part.require(Test.EQUAL if name == "ndim" else Test.IS, part.value)
        return [leaf.cell for leaf in self.leaves]


def sizes_of(values: list[Any]) -> bytes:
    """What a template reads of specs and integers. Too large an integer fits none."""
    for value in values:
        if type(value) is Spec:
            value.pattern or erase(value)
        elif abs(value) >= 2**53:
            return b""
    return b"".join([x.sizes if type(x) is Spec else packed(x) for x in values])


@contextlib.contextmanager
def symbolic_len() -> Iterator[None]:
    """Shadow `len`, since CPython makes a plain `int` of what `__len__` returns, which pins it."""
    plain = builtins.len

    def length(value: Sized, /) -> int:
        method = getattr(type(value), "__len__", None)
        size = method(value) if type(method) is types.FunctionType else plain(value)
        return index(size)

    builtins.len = length
    try:
        yield
    finally:
        builtins.len = plain


class _ActsAsInt(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, int)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        value = args[0] if len(args) == 1 and not kwargs else None
        if is_plain_class(type(value)) and value._spec_.dtype is int64 and value._spec_.numel == 1:  # type: ignore[union-attr]
            return value.item()  # type: ignore[union-attr]
        return value if type(value) is SymInt else int(*args, **kwargs)


class _Int(int, metaclass=_ActsAsInt):
    pass


@contextlib.contextmanager
def symbolic_int(namespaces: Collection[dict[str, object]]) -> Iterator[None]:
    """Shadow `int` likewise, in these modules. It is a type too, so no other thread may see it."""
    is_alone = sum(each.name != runtime.BUILDER for each in threading.enumerate()) == 1
    shadowed = namespaces if is_alone else ()
    for each in shadowed:
        each["int"] = _Int
    try:
        yield
    finally:
        for each in shadowed:
            del each["int"]


class SizeHistory:
    """The sizes of the calls that were observed. One that has differed is dynamic from then on."""

    def __init__(self, dynamic: bool | None) -> None:
        self._dynamic = dynamic
        self._examples: list[dict[Key, Sizes]] = []
        self._fixed: set[tuple[Key, int]] = set()  # those that Python needs as numbers
        self._failures = 0
        self.obstacle: Refusal | None = None  # why sizes that change have stayed numbers

    def note(self, walk: Walk) -> list[Leaf]:
        leaves = [] if self._dynamic is False else list(_leaves(walk))
        example = {leaf.key: leaf.sizes for leaf in leaves}
        self._examples = [*(each for each in self._examples if each != example), example]
        del self._examples[1 : -tuning.MAX_EXAMPLES]
        return leaves

    def guess(self, leaves: list[Leaf], fixed: set[tuple[Key, int]]) -> DynamicSizes | None:
        """The sizes to take as symbolic, or None if symbolic recordings have failed too often."""
        if self._failures >= tuning.MAX_SYMBOLIC_FAILURES:
            return None
        examples = [self._imagined(leaves), *self._examples]
        changed = [x for x in leaves if any(e.get(x.key, x.sizes) != x.sizes for e in examples)]
        fixed = fixed | self._fixed
        fixed |= {
            (x.key, dim) for x in changed for dim, is_dynamic in _marks_of(x) if not is_dynamic
        }
        rows = [[n for x in changed for n in each.get(x.key, x.sizes)] for each in examples]
        places = [at for at, place in enumerate(_places(changed)) if place in fixed]
        return DynamicSizes(changed, Template(rows, places))

    def _imagined(self, leaves: list[Leaf]) -> dict[Key, Sizes]:
        """An example in which the sizes that are declared dynamic, and their equals, differ."""
        tensors = [leaf for leaf in leaves if leaf.tensor is not None]
        declared = {x.sizes[dim] for x in tensors for dim, is_dynamic in _marks_of(x) if is_dynamic}
        if self._dynamic:
            declared |= {n for x in tensors if x.is_argument for n in x.cell.value.shape}
        example = {}
        for leaf in tensors:
            spec = leaf.cell.value
            if leaf.is_argument or id(leaf.tensor) in _marks:
                shape = tuple(n * n + 1009 if n in declared and n > 1 else n for n in spec.shape)
                order = (
                    None if spec.is_contiguous else geometry.memory_order(spec.shape, spec.strides)
                )
                is_new = spec.is_dense and shape != spec.shape
                strides = geometry.dense_strides(shape, order) if is_new else spec.strides
                example[leaf.key] = (
                    shape + strides if max(strides, default=0) < 2**62 else leaf.sizes
                )
        return example

    def learn(self, sizes: DynamicSizes) -> set[tuple[Key, int]]:
        """The places whose sizes a recording has pinned. Those that Python pinned stay so."""
        places = _places(sizes.leaves)
        pinned = {places[at] for at in sizes.template.pinned()}
        if pins := sizes.template.symbols.pins:
            self._fixed |= pinned
            self.obstacle = Refusal("needs a size that changes as a plain number", pins[0][1])
        return pinned

    def note_failure(self, refusal: Refusal) -> None:
        self._failures, self.obstacle = self._failures + 1, refusal


def _marks_of(leaf: Leaf) -> list[tuple[int, bool]]:
    marks = _marks.get(id(leaf.tensor), {})
    return [(dim, marks[dim]) for dim in marks if 2 * dim < len(leaf.sizes)]


def _places(leaves: list[Leaf]) -> list[tuple[Key, int]]:
    return [(leaf.key, at) for leaf in leaves for at in range(len(leaf.sizes))]
