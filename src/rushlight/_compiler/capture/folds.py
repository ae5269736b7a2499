"""Records one small call of an operator, for `autograd._folding` to repeat."""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from rushlight._compiler import tuning
from rushlight._compiler.capture import rebuild
from rushlight._compiler.capture.kernel_rows import KernelRow
from rushlight._compiler.capture.recorder import SymbolicRecorder
from rushlight._compiler.capture.tape_record import NotRepeatable, Saved, Slot, TapeRecord
from rushlight._compiler.ir.graph import Call, Constant, Input, Value, Window
from rushlight._core import deferral
from rushlight._core import tensor as tensor_base
from rushlight._core.interpreters import Execution
from rushlight._core.kinds import ZERO, kind_of
from rushlight._core.patterns import Substitution
from rushlight._core.primitive import Rule, quiet
from rushlight._core.spec import Spec
from rushlight._core.state import clean_state, push, state
from rushlight._core.tensor import Tensor, counter_of, storage_of, wrap
from rushlight.autograd import _engine as engine
from rushlight.autograd._nodes import Gradients, Leaf, Node, next_sequence, released_error
from rushlight.autograd._pieces import SLICINGS, piece_of
from rushlight.autograd._tape import PrimitiveNode, history

_NO_SIZES, _new = Substitution(()), object.__new__
_node_of, _spec_of, _version = attrgetter("_node_"), attrgetter("_spec_"), itemgetter(0)


class _Tracer(SymbolicRecorder):
    """Raises `NotRepeatable` for whatever a row of kernels could not do."""

    def __init__(self) -> None:
        super().__init__([], None)

    def refuse(self, reason: str) -> None:
        raise NotRepeatable(reason)

    def depends_on_offset(self, tensor: Tensor) -> None:
        raise NotRepeatable

    def backward(self, *arguments: object) -> None:
        pass

    def _outcome(self, read: Callable[[], Any]) -> Any:
        raise NotRepeatable

    def indexes_as_view(self, source: Tensor, dim: int) -> bool:
        raise NotRepeatable

    @contextlib.contextmanager
    def tracing(self, is_taped: bool) -> Iterator[None]:
        with clean_state():
            push(Execution(self))
            state.grad_enabled, state.records_plainly = is_taped, True
            yield
        for value in self.builder.graph.values:
            if isinstance(value, Call):
                plan = value.plan
                specs = [x for x in (plan.spec, *plan.operands) if isinstance(x, Spec)]
                least = not plan.primitive.is_random  # a sampler takes an empty draw
                is_small = all(least <= x.numel <= tuning.MAX_FOLDED_ELEMENTS for x in specs)
                is_here = plan.is_plain or (plan.primitive.is_advisory and not plan.is_on_gpu)
                if not (is_small and is_here) or plan.generated_work or plan.primitive.communicates:
                    raise NotRepeatable
            elif not isinstance(value, (Input, Constant)):
                raise NotRepeatable

    def window(self, tensor: Tensor) -> Window:
        if (window := self._window(tensor)).value is None:
            raise NotRepeatable
        return window

    def giving(
        self, gradients: Gradients, inputs: Sequence[Spec], is_array: Sequence[bool]
    ) -> Rule:
        """The row of kernels that makes these."""
        row = KernelRow(self.builder.graph, inputs, is_array)
        results = [
            "None"
            if each is None
            else f"{row.constant(ZERO.new)}({row.constant(each._spec_)})"
            if kind_of(each) is ZERO
            else row.tensor(self.window(each))
            for each in gradients
        ]
        return row.function(f"[{', '.join(results)}]")


class _Holder(NamedTuple):
    """Memory that the nodes save: an argument's, or that of a call's result."""

    spec: Spec
    is_argument: bool
    is_seen: bool  # whether the program has a tensor on it, and so may write it


class Fold:
    """Raises an error of any kind if the call cannot be repeated."""

    is_useful = True

    def __init__(self, operator: Rule, args: Sequence[object], kwargs: dict[str, object]) -> None:
        tracer, inputs, own = _Tracer(), list[Tensor](), dict[int, Tensor]()

        def stand_in(value: object) -> object:
            if not isinstance(value, Tensor):
                return value
            inputs.append(tensor := tracer.new_input(value._spec_))
            node = history(value)
            tensor._node_ = node and (Leaf(tensor) if type(node) is Leaf else _End(value._spec_))
            return own.setdefault(id(value), tensor)

        with tracer.tracing(state.grad_enabled):
            given = [*map(stand_in, args)], {key: stand_in(x) for key, x in kwargs.items()}
            returned = operator(*given[0], **given[1])
            results = list(returned) if isinstance(returned, tuple) else [returned]
            roots = list(map(history, results))
        windows, graph = list(map(tracer.window, results)), tracer.builder.graph
        values = {window.value for window in windows if not isinstance(window.value, Input)}
        if len(values) < len(results) or len(list(filter(None, roots))) > 1:
            raise NotRepeatable
        row = KernelRow(graph, [x._spec_ for x in inputs], [False] * len(inputs))
        outputs = list(map(row.tensor, windows))
        self._pack = type(returned) if isinstance(returned, tuple) else None
        self.calls, self._position = len(graph.calls()), None
        held: list[Value | None] = []

        def slot_of(tensor: Tensor) -> Slot:
            value, offset, spec = tracer.window(tensor)
            held.extend([value] * (value not in held))
            return Slot(held.index(value), None, offset, spec)

        if root := next(filter(None, roots), None):
            self._position = roots.index(root)
            ends = {x._node_: (at, None) for at, x in enumerate(inputs) if x._node_}
            self._record = TapeRecord([root], ends, slot_of)
            self._holders = [
                _Holder(
                    row.whole(x).spec, isinstance(x, Input), x in values or isinstance(x, Input)
                )
                for x in held
            ]
            self._are_arguments = [holder.is_argument for holder in self._holders]
            self._describe(root, inputs)
        # A node cannot hold its own result, so it holds the array and the version counter.
        kept = [
            row.tensor(row.whole(x)) if isinstance(x, Input) else row.array(row.whole(x))
            for x in held
        ]
        seen = [row.tensor(row.whole(x)) for x in held if x in values or isinstance(x, Input)]
        self._forward = row.function(", ".join(f"[{', '.join(x)}]" for x in (outputs, kept, seen)))
        self._backward: dict[tuple[object, ...], Rule | None] = {}
        if root is not None and root.spec is not None:
            self._row_for(root.spec, [True] * len(self._sources))  # which counts its calls

    def _describe(self, root: Node, inputs: list[Tensor]) -> None:
        """Its edges lead to the arguments as the nodes' do, in the order of the engine."""
        positions = {x._node_: at for at, x in enumerate(inputs) if x._node_}
        nodes = [x for x in engine.reachable([root], -1)[::-1] if isinstance(x, PrimitiveNode)]
        uses = [(x, positions[edge]) for x in nodes for edge in x.edges if edge in positions]
        joined = {at for x, at in uses if x.plan.primitive in SLICINGS and piece_of(x.plan)}
        for at in joined:  # the engine adds up slices once they fill it, or else much later
            own = [x.plan for x, source in uses if source == at]
            is_sliced = all(x.primitive in SLICINGS and piece_of(x) for x in own)
            if not is_sliced or sum(x.spec.numel for x in own) != inputs[at]._spec_.numel:
                raise NotRepeatable
        keys = [(at, None if at in joined else number) for number, (_, at) in enumerate(uses)]
        edges = list(dict.fromkeys(keys))
        self._sources, self._edge_of_use = [at for at, _ in edges], list(map(edges.index, keys))
        self._specs = [inputs[at]._spec_ for at in self._sources]
        self.name, self.calls = root.name(), self.calls + len(nodes)
        self.saves_tensors = any(node.recipe.saves_tensors for node in nodes)

    def run(self, tensors: list[Tensor]) -> object:
        outputs, kept, seen = quiet().run(self._forward, *tensors)
        if self._position is not None:
            result, node = outputs[self._position], _new(FoldedNode)
            node.edges = list(map(_node_of, map(tensors.__getitem__, self._sources)))
            node.spec, node.sequence, node.plan = result._spec_, next_sequence(), self
            node.hooks = node.origin = None
            node.recipe = counters = list(map(counter_of, seen))
            node.saved = kept, list(map(_version, counters))
            result._node_ = node
        if self._pack is None:
            return outputs[0]
        return tuple(outputs) if self._pack is tuple else self._pack(*outputs)

    def _nodes(self, ends: Sequence[Node | None], saved: Sequence[Saved] | None) -> list[Any]:
        """The call's own, from old to young, with these at the edges that `_describe` lists."""
        record, remaining = self._record, map(ends.__getitem__, self._edge_of_use)

        def slot(number: int) -> Saved:
            assert saved is not None
            at, _, offset, spec, _ = record.slots[number]
            owner, version = saved[at]
            storage_of(owner)
            return rebuild.window(owner, spec, offset, tensor_base._concrete, True), version

        outside = _End(None)
        released = record.holders if saved is None else ()
        nodes = record.nodes([outside] * len(record.neighbours), _NO_SIZES, slot, released)
        for node in (own := nodes[record.first_step :])[::-1]:
            node.edges = [next(remaining) if edge is outside else edge for edge in node.edges]
        return own

    def _pulled(self, gradient: Tensor, wanted: Sequence[Any], saved: list[Saved]) -> Gradients:
        ends = [_End(spec) for spec in self._specs]
        targets = list(itertools.compress(ends, wanted))
        found = engine.gradients_within(targets, self._nodes(ends, saved)[-1], gradient)
        return [found.get(end) for end in ends]

    def _saved_by(self, node: FoldedNode) -> list[Saved]:
        kept, versions = node.saved
        pairs, saved = iter(zip(node.recipe, versions, strict=True)), list[Saved]()
        for holder, value in zip(self._holders, kept, strict=True):
            tensor = value if holder.is_argument else wrap(value, holder.spec)
            tensor._counter_, version = next(pairs) if holder.is_seen else ([0], 0)
            saved.append((tensor, version))
        return saved

    def _row_for(self, spec: Spec, wanted: Sequence[Any]) -> Rule | None:
        tracer, specs = _Tracer(), [spec, *(holder.spec for holder in self._holders)]
        try:
            with tracer.tracing(False):
                gradient, *held = map(tracer.new_input, specs)
                found = self._pulled(gradient, wanted, [(each, 0) for each in held])
            is_array = [False, *(not holder.is_argument for holder in self._holders)]
            self.calls += len(tracer.builder.graph.calls())
            return tracer.giving(found, specs, is_array)
        except Exception:  # the engine will meet it too, if it is an error
            return None

    def pull(self, node: FoldedNode, gradient: Tensor, wanted: Sequence[Any]) -> Gradients:
        kept, versions = node.saved
        is_plain = gradient._array_ is not None and state.stack.is_empty and deferral.queue is None
        if is_plain and versions == list(map(_version, node.recipe)):
            specs = list(map(_spec_of, itertools.compress(kept, self._are_arguments)))
            key = gradient._spec_, *map(bool, wanted), *specs
            if key not in self._backward:
                is_same = specs == [x.spec for x in self._holders if x.is_argument]
                self._backward[key] = self._row_for(gradient._spec_, wanted) if is_same else None
            if (row := self._backward[key]) is not None:
                gradients: Gradients = quiet().run(row, gradient, *kept)
                return gradients
        return self._pulled(gradient, wanted, self._saved_by(node))

    def unfold(self, node: Any) -> None:
        self.is_useful = False
        saved = None if node.saved is None else self._saved_by(node)
        *inner, root = self._nodes(node.edges, saved)
        for at, each in enumerate(inner):  # as old as they would have been
            each.sequence = node.sequence - 1 + (at + 1) / (len(inner) + 1)
        node.__class__ = PrimitiveNode
        node.edges, node.plan, node.recipe, node.saved = (
            root.edges,
            root.plan,
            root.recipe,
            root.saved,
        )


class _End(Node):
    """Stands for the history of an argument."""

    __slots__ = ()
    takes_lazy_zeros = True

    def __init__(self, spec: Spec | None) -> None:
        super().__init__((), spec)


class FoldedNode(Node):
    """All the nodes of one call. It has the fields of a `PrimitiveNode`, so it can become one."""

    __slots__ = PrimitiveNode.__slots__
    takes_lazy_zeros = True
    plan: Fold
    recipe: list[list[int]]  # the version counters of what is saved and can be written
    saved: Any  # the tensors and arrays, and those versions; or None

    def apply(self, gradient: Tensor, wanted: Sequence[Any]) -> Gradients:
        if self.saved is None:
            raise released_error(self.name())
        return self.plan.pull(self, gradient, wanted)

    def unfold(self) -> bool:
        self.plan.unfold(self)
        return True

    def release(self) -> None:
        if self.plan.saves_tensors:
            self.saved = None

    @property
    def is_released(self) -> bool:
        return self.saved is None

    def name(self) -> str:
        return self.plan.name


def row_of_rules(node: PrimitiveNode, spec: Spec, wanted: Sequence[Any]) -> Rule | None:
    """A function of a gradient and the saved tensors. None if it cannot be made, or cannot gain."""
    tracer, twin, specs = _Tracer(), copy.copy(node), [spec]
    assert node.saved is not None
    if not node.plan.is_plain or node.plan.generated_work:
        return None
    try:
        with tracer.tracing(False):
            gradient, twin.saved = tracer.new_input(spec), dict(node.saved)
            for at, (value, _) in node.saved.items():
                if isinstance(value, Tensor):
                    specs.append(value._spec_)
                    twin.saved[at] = tracer.new_input(value._spec_), 0
            pairs = zip(twin.apply(gradient, wanted), node.plan.operands, strict=True)
            found = [None if x is None else x.sum_to_size(operand.shape) for x, operand in pairs]
        if all(each is None or each is gradient for each in found):
            return None
        return tracer.giving(found, specs, [False] * len(specs))
    except Exception:  # the engine will meet it too, if it is an error
        return None


def fold_of(operator: Rule, args: Sequence[object], kwargs: dict[str, object]) -> Fold | None:
    """None if the call cannot be repeated, or has too few parts to gain."""
    try:
        fold = Fold(operator, args, kwargs)
    except Exception:  # the plain call will meet it too, if it is an error
        return None
    return fold if fold.calls >= tuning.MIN_FOLDED_CALLS else None
