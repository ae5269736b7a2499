"""The graph of a backward pass: its nodes and edges, hooks on them, and what they save."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rushlight._core.missing import missing_name
from rushlight._core.naming import publish
from rushlight._core.state import not_replayable, state
from rushlight._core.tensor import Tensor, counter_of
from rushlight.autograd import _engine as engine
from rushlight.autograd._nodes import (
    RemovableHandle,
    register,
)
from rushlight.autograd._public_nodes import GradientEdge, Node, edge_of
from rushlight.autograd._saving import save_on_cpu, saved_tensors_hooks

__all__ = [
    "GradientEdge",
    "Node",
    "RemovableHandle",
    "allow_mutation_on_saved_tensors",
    "get_gradient_edge",
    "increment_version",
    "register_multi_grad_hook",
    "save_on_cpu",
    "saved_tensors_hooks",
]


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    """Where this tensor's gradient arrives. It does not keep the tensor's memory."""
    own = engine.node_of(tensor, "argument", 0)
    node, output_nr = edge_of(own)
    assert node is not None
    return GradientEdge(node, output_nr, own)


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tell autograd of a write that it could not see, such as one through `data_ptr`."""
    for each in [tensor] if isinstance(tensor, Tensor) else tensor:
        counter_of(each)[0] += 1


class allow_mutation_on_saved_tensors(saved_tensors_hooks):
    """Within the block the tape saves copies, so that the originals may be written."""

    def __init__(self) -> None:
        super().__init__(lambda tensor: tensor.clone(), lambda copy: copy)


class _Handles(RemovableHandle):
    def __init__(self, handles: Sequence[RemovableHandle]) -> None:
        super().__init__({})
        self.handles = handles

    def remove(self) -> None:
        """Remove the hook. Removing it again does nothing."""
        for each in self.handles:
            each.remove()


def register_multi_grad_hook(
    tensors: Sequence[Tensor], fn: Callable[[Any], None], *, mode: str = "all"
) -> RemovableHandle:
    """Call `fn` once in each backward pass, with the gradients of all these that it reaches.

    The others' are None. With `mode="any"`, it is called with the first gradient that is known.
    """
    if mode not in ("all", "any"):
        raise ValueError(f"mode must be 'all' or 'any', not {mode!r}")
    not_replayable("calls `register_multi_grad_hook`")
    if mode == "any":
        tensors = [each for each in tensors if each.requires_grad]
    nodes = [engine.node_of(each, "tensor", at) for at, each in enumerate(tensors)]
    # Their hooks must not refer to the nodes, or no graph would be freed without a collection.
    ages = [node.sequence for node in nodes]

    def note(position: int, gradient: Tensor | None) -> None:
        running = state.running
        assert running is not None
        if (own := running.notes.get(key)) is None:
            reached = {node.sequence for node in running.nodes}
            own = running.notes[key] = {}, sum(age in reached for age in ages)
        found: dict[int, Tensor | None] = own[0]
        found[position] = gradient
        if mode == "any" and len(found) == 1:
            fn(gradient)
        elif mode == "all" and len(found) == own[1]:
            fn([found.get(at) for at in range(len(ages))])

    key = object()
    tables = [node.ensure_hooks().on_gradient for node in nodes]
    return _Handles([register(x, functools.partial(note, at)) for at, x in enumerate(tables)])


publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
