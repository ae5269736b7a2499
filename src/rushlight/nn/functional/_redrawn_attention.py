"""Attention with dropout that stores neither its scores nor its mask.

It goes through the scores in the order of the draws, a block at a time, and keeps the generator's
state before each. The backward pass draws each block's mask again.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rushlight._backends.arrays.generator import Generator, default_generator
from rushlight._core.state import clean_state
from rushlight._ops.creation import empty
from rushlight._ops.manipulation import cat
from rushlight._ops.sampling import bernoulli
from rushlight._tensor import Tensor
from rushlight.autograd._pullback import Pullback
from rushlight.autograd.function import Function


class Redrawn(NamedTuple):
    """`attend` takes a block's operands, and the factors that dropout gives its weights."""

    attend: Callable[..., list[Tensor]]
    p: float
    rows: int  # in a block

    def blocks(self, operands: tuple[Tensor, ...]) -> Iterator[list[list[Tensor]]]:
        """For each head in turn, the operands of its blocks. Keys and values are not cut."""
        *batch, queries, _ = operands[0].shape
        for head in itertools.product(*map(range, batch)):
            query, key, value, *rest = (each[head] for each in operands)
            cuts = [slice(start, start + self.rows) for start in range(0, queries, self.rows)]
            yield [[query[cut], key, value, *(each[cut] for each in rest)] for cut in cuts]

    def factors(self, block: list[Tensor], generator: Generator) -> Tensor:
        with clean_state():  # a backward pass may run under `vmap`, whose samples share the mask
            scores = empty(len(block[0]), len(block[1]), dtype=block[0].dtype)
            return bernoulli(scores, 1 - self.p, generator=generator) / (1 - self.p)


class RedrawnAttention(Function):
    """Its operands have the same batch dimensions, and those after the values get no gradient."""

    @staticmethod
    def forward(ctx: Any, how: Redrawn, *operands: Tensor) -> Tensor:
        ctx.how, ctx.states, outputs = how, [], []
        ctx.save_for_backward(*operands)
        for block in itertools.chain.from_iterable(how.blocks(operands)):
            ctx.states.append(default_generator._snapshot())
            outputs += how.attend(*block, how.factors(block, default_generator))
        return cat(outputs).view(*operands[0].shape[:-1], -1).clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> list[Tensor | None]:
        how, operands, generator = ctx.how, ctx.saved_tensors, Generator()
        pullback, states = Pullback(how.attend, len(operands) + 1, (0, 1, 2)), iter(ctx.states)
        parts: tuple[list[Tensor], ...] = [], [], []
        heads = gradient.reshape(-1, *gradient.shape[-2:])
        for blocks, of_head in zip(how.blocks(operands), heads, strict=True):
            totals: list[Tensor] = []
            for block, seed in zip(blocks, of_head.split(how.rows), strict=True):
                generator._restore(next(states))
                query, *shared = pullback(*block, how.factors(block, generator), seed)
                parts[0].append(query)
                totals = list(map(Tensor.add, totals, shared)) if totals else shared
            for own, total in zip(parts[1:], totals, strict=True):
                own.append(total)
        found = [cat(own).view(x.shape) for own, x in zip(parts, operands, strict=False)]
        return [None, *found, *[None] * (len(operands) - 3)]
