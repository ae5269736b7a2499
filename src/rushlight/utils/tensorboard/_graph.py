"""A model's graph for TensorBoard: a node for each operator, in the scope of its module."""

import contextlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from tensorboard.compat.proto.graph_pb2 import GraphDef

from rushlight._core.pytree import tree_leaves
from rushlight._tensor import Tensor
from rushlight.autograd import no_grad
from rushlight.nn import Module
from rushlight.overrides import TorchFunctionMode

_GRAPH_VERSION = 22


def _tensors_in(tree: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class _Drawing(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.graph = GraphDef(versions={"producer": _GRAPH_VERSION})
        self.scopes: list[str] = []
        self._uses: Counter[str] = Counter()
        # Tensors are kept, so that no other gets the same id.
        self._sources: dict[int, tuple[str, Tensor]] = {}

    def add(self, name: str, op: str, operands: list[Tensor], results: list[Tensor]) -> None:
        inputs = [self._sources[id(x)][0] for x in operands if id(x) in self._sources]
        self._uses[name] += 1
        unique = name if self._uses[name] == 1 else f"{name}.{self._uses[name]}"
        node = self.graph.node.add(name=unique, op=op, input=inputs)
        for index, result in enumerate(results):
            shape = node.attr["_output_shapes"].list.shape
            shape.add(dim=[{"size": size} for size in result.shape])
            self._sources[id(result)] = f"{unique}:{index}" if index else unique, result

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        result = func(*args, **(kwargs or {}))
        if results := _tensors_in(result):
            op = func.__name__.strip("_")
            self.add(f"{self.scopes[-1]}/{op}", op, _tensors_in((args, kwargs)), results)
        return result


def graph(model: Module, inputs: object) -> GraphDef:
    """Run the model once, in evaluation mode so that its statistics stay as they are."""
    arguments = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    drawing = _Drawing()
    for each in _tensors_in(arguments):
        drawing.add("input/x", "input", [], [each])
    scopes: dict[str, str] = {}

    def leave(*_: object) -> None:
        drawing.scopes.pop()

    with contextlib.ExitStack() as undo:
        for path, module in model.named_modules():
            (parent, _, name), kind = path.rpartition("."), type(module).__name__
            scope = scopes[path] = f"{scopes[parent]}/{kind}[{name}]" if path else kind
            for name, parameter in module.named_parameters(recurse=False):
                drawing.add(f"{scope}/{name}", "parameter", [], [parameter])
            entering = module.register_forward_pre_hook(
                lambda *_, s=scope: drawing.scopes.append(s)
            )
            undo.callback(entering.remove)
            undo.callback(module.register_forward_hook(leave).remove)
            undo.callback(setattr, module, "training", module.training)
        model.eval()
        drawing.scopes.append(scopes[""])
        with no_grad(), drawing:
            outputs = model(*arguments)
    for each in _tensors_in(outputs):
        drawing.add("output/y", "output", [each], [each])
    return drawing.graph
