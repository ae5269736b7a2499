"""`make_fx`: run a function on tensors, and keep its primitives as a graph of ATen operators.

It records beneath autograd and the transforms, so a backward pass is part of the graph.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import rushlight
from rushlight._compiler.capture.dynamic import symbolic_len
from rushlight._core import pytree
from rushlight._core.dispatch import call
from rushlight._core.kinds import ZERO, innermost, is_composite, kind_of, unwrap_closed
from rushlight._core.missing import missing_name
from rushlight._core.primitive import PRIMITIVES, Plan, Primitive
from rushlight._core.spec import Spec, make_spec
from rushlight._core.stack import Handler, Interpreter, Rank
from rushlight._core.state import pop, push, using
from rushlight._core.symbolic import Binding, Symbolic, Symbols
from rushlight._core.tensor import Tensor, storage_of
from rushlight._primitives import copies
from rushlight._subclasses import dispatching, handlers
from rushlight._subclasses.aten import OpOverload, aten
from rushlight._subclasses.fake import FakeTensorMode, is_fake
from rushlight._subclasses.overriding import FunctionMode
from rushlight.fx import _sparse
from rushlight.fx._pytree import leaf_nodes
from rushlight.fx._symbolic_trace import Tracer
from rushlight.fx.experimental import _config
from rushlight.fx.graph import Graph
from rushlight.fx.graph_module import GraphModule
from rushlight.fx.node import Argument, Node, rebuild
from rushlight.fx.proxy import Proxy
from rushlight.nn import Module, Parameter

Function = Callable[..., Any]

_MODES = "real", "fake", "symbolic"
_READS = {"item", "tolist", "numpy", "__bool__", "__int__", "__index__", "__float__", "__complex__"}
_GET_DATA = vars(rushlight.Tensor)["data"].__get__


def make_fx(
    f: Function,
    decomposition_table: Mapping[Any, Function] | None = None,
    tracing_mode: str = "real",
    _allow_non_fake_inputs: bool = False,
    *,
    _error_on_data_dependent_ops: bool = True,
) -> Callable[..., GraphModule]:
    """A function that traces `f` on the arguments that it is given, and returns the graph.

    "real" runs `f`. "fake" computes no values, and "symbolic" also leaves the sizes open. An
    operator in `decomposition_table` is replaced by what its entry does.
    """
    if tracing_mode not in _MODES:
        raise ValueError(f"tracing_mode is one of {', '.join(_MODES)}, not {tracing_mode!r}")

    def trace(*args: object) -> GraphModule:
        fakes = FakeTensorMode(allow_non_fake_inputs=_allow_non_fake_inputs)
        recorder = _Recorder(
            decomposition_table or {},
            None if tracing_mode == "real" else fakes,
            Symbols() if tracing_mode == "symbolic" else None,
            may_read_values=not _error_on_data_dependent_ops,
        )
        inputs = list(map(recorder.add_input, _parameter_names(f, len(args)), args))
        with recorder.recording():
            result = f(*inputs)
        recorder.add_output(result)
        name = getattr(f, "__name__", type(f).__name__)
        return GraphModule(recorder.tracer.root, recorder.tracer.graph, name)

    return trace


def _parameter_names(function: Function, count: int) -> list[str]:
    signature = inspect.signature(function.forward if isinstance(function, Module) else function)
    names = [x.name for x in signature.parameters.values() if x.kind <= x.POSITIONAL_OR_KEYWORD]
    return [names[at] if at < len(names) else f"arg{at}" for at in range(count)]


class _Sizes(Binding):
    """Turns a symbolic size into nodes that compute it from the sizes of the inputs."""

    def __init__(self, tracer: Tracer) -> None:
        self.sources: list[Callable[[], Proxy]] = []  # for each symbol, to be called when needed
        super().__init__(self.sources)
        self._tracer = tracer

    def _atom(self, symbols: Symbols, number: int) -> Any:
        found = super()._atom(symbols, number)
        return found if isinstance(found, Proxy) else found()

    def _applied(self, function: Any, arguments: tuple[object, ...]) -> Proxy:
        return self._tracer.create_proxy(
            "call_function", function, [*map(self.number, arguments)], {}
        )


class _Recorder:
    """A mode that adds a node for each operator."""

    def __init__(
        self,
        decompositions: Mapping[Any, Function],
        fakes: FakeTensorMode | None,
        symbols: Symbols | None,
        may_read_values: bool,
    ) -> None:
        self._decompositions, self._fakes, self._symbols = decompositions, fakes, symbols
        self._may_read_values = may_read_values
        self.tracer = Tracer()
        self.tracer.root, self.tracer.graph = Module(), Graph()
        self._graph, self._sizes = self.tracer.graph, _Sizes(self.tracer)
        self._descriptions = fakes or FakeTensorMode()
        self._size_nodes: dict[int, Node] = {}
        self._shared_sizes: dict[int, int] = {}
        # Tensors are known by identity, or else by memory, as the tape saves aliases. Holding each
        # tensor keeps both taken.
        self._nodes: dict[object, tuple[Node, Tensor]] = {}

    def add_input(self, name: str, value: object) -> object:
        """Add a placeholder, and return what the function gets for it."""
        leaves, spec = pytree.tree_flatten(value)
        for at, node in enumerate(leaf_nodes(self._graph.placeholder(name), spec)):
            if isinstance(leaves[at], Tensor):
                leaves[at] = self._stand_in(leaves[at], self.tracer.proxy(node))
                if not is_composite(leaves[at]):
                    self.bind(leaves[at], node)
        return spec.unflatten(leaves)

    def _stand_in(self, tensor: Any, proxy: Proxy) -> Tensor:
        if is_composite(tensor):
            return self._sparse_stand_in(tensor, proxy)
        result = self._fakes.from_tensor(tensor) if self._fakes else tensor
        if self._symbols is None:
            return result.view_as(result) if id(result) in self._nodes else result
        shape = [self._symbol(x, proxy.size, dim) for dim, x in enumerate(tensor.shape)]
        spec = tensor._spec_.fresh(tuple(shape))
        if not tensor.is_contiguous():
            strides = [self._symbol(x, proxy.stride, dim) for dim, x in enumerate(tensor.stride())]
            spec = make_spec(shape, spec.dtype, spec.device, strides)
        return result._kind_.new(spec).requires_grad_(tensor.requires_grad)

    def _sparse_stand_in(self, tensor: Any, proxy: Proxy) -> Tensor:
        """The graph takes a sparse tensor apart, and works on its dense parts."""
        form, parts = _sparse.taken_apart(tensor)
        whole = self._graph.call_function(_sparse.parts_of, (proxy.node, *form))
        for at, part in enumerate(parts):
            node = self._graph.call_function(operator.getitem, (whole, at))
            parts[at] = self._stand_in(part, self.tracer.proxy(node))
            self.bind(parts[at], node)
        return _sparse.assembled(*form, *parts)

    def _symbol(self, size: int, read: Callable[[int], Proxy], dim: int) -> int:
        assert self._symbols is not None
        if size < 2:  # these broadcast, or make a tensor empty
            return size
        if not (_config.use_duck_shape and size in self._shared_sizes):
            self._shared_sizes[size] = self._symbols.symbol(size, lowest=2)
            self._sizes.sources.append(functools.cache(lambda: read(dim)))
        return self._shared_sizes[size]

    def add_output(self, result: object) -> None:
        leaves, spec = pytree.tree_flatten(result)
        nodes = list(map(self._argument, leaves))
        if _is_built_in(spec):
            self._graph.output(spec.unflatten(nodes))
        else:
            self._graph.output(self._graph.call_function(pytree.tree_unflatten, (nodes, spec)))

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._fakes is not None:
                stack.enter_context(self._fakes)
            if self._symbols is not None:
                self._symbols.is_exposed = True
                stack.enter_context(symbolic_len())
            stack.enter_context(_pushed(FunctionMode(self)))
            stack.enter_context(_pushed(_Recording(self)))
            yield

    def __torch_function__(
        self, func: Function, types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """Deals with what is no primitive: reading values, and dropping history."""
        source = innermost(args[0]) if args and isinstance(args[0], Tensor) else None
        known = source is not None and self._known(source)
        name = getattr(func, "__name__", "")
        if known and name in _READS and known[0].op != "get_attr" and not self._may_read_values:
            raise RuntimeError(
                f"make_fx met a read of a traced tensor's values, by {name}, which the graph "
                "could not repeat for other inputs"
            )
        result = func(*args, **kwargs)
        is_dense = not is_composite(source)
        if source is not None and is_dense and (name == "detach" or func == _GET_DATA):
            self._detach(innermost(result), self._node_of(source))
        return result

    def __torch_dispatch__(
        self, func: OpOverload, types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if func is aten.lift_fresh.default:
            return args[0]
        if func in self._decompositions:
            with _pushed(_Recording(self)):
                result = self._decompositions[func](*args, **kwargs)
            if result is not NotImplemented:
                self.latest = self._argument(result)
                return result
        self.latest = self._graph.call_function(
            func,
            rebuild(args, self._argument),
            rebuild(kwargs, self._argument),
            name=func.__name__.partition(".")[0],
        )
        result = func(*args, **kwargs)
        if func.namespace not in ("aten", "rushlight"):  # a user's, which has any number of results
            leaves, spec = pytree.tree_flatten(result)
            for leaf, node in zip(leaves, leaf_nodes(self.latest, spec), strict=True):
                if isinstance(leaf, Tensor):
                    self.bind(leaf, node)
        return result

    def constant(self, value: Tensor) -> Node:
        """A node for a tensor made from Python data: a copy, since the function may write to it."""
        return self._graph.call_function(aten.clone.default, (self._node_of(value),), name="clone")

    def bind(self, tensor: Tensor, node: Node) -> None:
        known = self._nodes.get(memory := _memory_of(tensor))
        if known is None or known[1] is tensor:
            self._nodes[memory] = node, tensor
        self._nodes[id(tensor)] = node, tensor
        node.meta["val"] = self._descriptions._kind.new(tensor._spec_)

    def _detach(self, alias: Tensor, source: Node) -> Node:
        node = self._graph.call_function(aten.detach.default, (source,), name="detach")
        self.bind(alias, node)
        return node

    def _known(self, tensor: Tensor) -> tuple[Node, Tensor] | None:
        return self._nodes.get(id(tensor)) or self._nodes.get(_memory_of(tensor))

    def _node_of(self, tensor: Tensor) -> Node:
        if is_composite(tensor):
            form, parts = _sparse.taken_apart(tensor)
            arguments = rebuild((*form, *parts), self._argument)
            return self._graph.call_function(_sparse.assembled, arguments)
        if known := self._known(tensor := unwrap_closed(tensor)):
            node, original = known
            if tensor is not original and original.requires_grad and tensor.grad_fn is None:
                return self._detach(tensor, node)
            return node
        if kind_of(tensor) is ZERO:
            spec = tensor._spec_
            shape, options = list(spec.shape), {"dtype": spec.dtype, "device": spec.device}
            return self._graph.call_function(
                aten.zeros.default, (rebuild(shape, self._argument),), options, name="zeros"
            )
        if is_fake(tensor):
            raise RuntimeError("make_fx met a fake tensor that is no input and no traced result")
        kind = "param" if isinstance(tensor, Parameter) else "tensor"
        setattr(
            self.tracer.root, name := self.tracer.get_fresh_qualname(f"_{kind}_constant"), tensor
        )
        self._nodes[id(tensor)] = self._graph.get_attr(name), tensor
        return self._nodes[id(tensor)][0]

    def _argument(self, value: Any) -> Argument:
        if isinstance(value, Tensor):
            return self._node_of(value)
        if isinstance(value, Symbolic):
            if id(value) not in self._size_nodes:  # there is one object for each expression
                self._size_nodes[id(value)] = self._sizes.number(value).node
            return self._size_nodes[id(value)]
        if isinstance(value, Spec) and value.hinted is not None:
            fields = value.shape, value.dtype, value.device, value.strides
            return self._graph.call_function(make_spec, rebuild(fields, self._argument))
        if isinstance(value, Primitive):  # as the parameter of another
            return self._graph.call_function(_primitive, (value.name,))
        return value


class _Recording(dispatching.DispatchMode):
    """The recorder's place in the stack. It binds the very tensor that the caller will get."""

    def process(
        self, below: Handler, plan: Plan, operands: Sequence[Any], into: Tensor | None
    ) -> Tensor:
        result = handlers.handle(plan, operands, into)
        if plan.primitive is copies.constant:
            with dispatching.no_dispatch(), using(Rank.DISPATCH_MODE, ()):
                self.mode.latest = self.mode.constant(call(plan.primitive, *operands, *plan.params))
        self.mode.bind(result, self.mode.latest)
        return result


@contextlib.contextmanager
def _pushed(interpreter: Interpreter) -> Iterator[None]:
    push(interpreter)
    try:
        yield
    finally:
        pop(interpreter.rank)


def _primitive(name: str) -> Primitive:
    """Saved graphs name this function."""
    return PRIMITIVES[name]


def _memory_of(tensor: Tensor) -> tuple[object, ...]:
    return id(storage_of(tensor)), tensor._offset_, tensor._spec_, kind_of(tensor)


def _is_built_in(spec: pytree.TreeSpec) -> bool:
    return spec.is_leaf() or (
        spec.type in (tuple, list, dict) and all(map(_is_built_in, spec.children()))
    )


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
