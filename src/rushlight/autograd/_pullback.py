"""The pullback of a function of tensors, as a function that can be built as generated code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rushlight._core.tensor import Tensor
from rushlight.autograd import _engine as engine
from rushlight.autograd._differentiate import Differentiate

Body = Callable[..., Sequence[Tensor]]  # it must be hashable, and equal if it does the same


@dataclass(frozen=True)
class Pullback:
    """Takes a body's `count` operands and its results' gradients, and gives some operands' own."""

    body: Body
    count: int
    positions: tuple[int, ...]

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        operands, leaves = list(tensors[: self.count]), []
        with Differentiate() as level:
            for at in self.positions:
                operands[at], leaf = level.variable(operands[at])
                leaves.append(leaf)
            pairs = zip(
                map(level.node_of, self.body(*operands)), tensors[self.count :], strict=True
            )
            seeds = [(node, gradient) for node, gradient in pairs if node is not None]
        found = engine.gradients_at(leaves, seeds)
        return [
            found[leaf] if leaf in found else tensors[at].new_zeros(tensors[at].shape)
            for leaf, at in zip(leaves, self.positions, strict=True)
        ]


def pulled_back(
    body: Body, wanted: Sequence[bool], run: Callable[[Pullback], Sequence[Tensor]]
) -> list[Tensor | None]:
    """A gradient for each operand that is wanted, from what `run` makes of the pullback."""
    positions = tuple(at for at, is_wanted in enumerate(wanted) if is_wanted)
    found = dict(zip(positions, run(Pullback(body, len(wanted), positions)), strict=True))
    return list(map(found.get, range(len(wanted))))
