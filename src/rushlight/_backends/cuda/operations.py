"""The kinds of node that only a GPU has, beside those of `ir`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from rushlight._compiler.ir import Op
from rushlight._core.dtypes import dtype as DType
from rushlight._core.scalars import Expression


@dataclass(frozen=True, slots=True)
class Draw(Op):
    """A formula of noise and of settings, which are single numbers and are cast to `dtype`.

    The first input is a key, of which Philox makes each position's noise. The rest are settings.
    """

    formula: Callable[..., Expression]
    dtype: DType


@dataclass(frozen=True, slots=True)
class Fold(Op):
    """Combine the product of the inputs along all but their first `kept` dimensions.

    One thread takes every `chunks`-th term of one result, and leaves a partial result. So threads
    never wait for each other, and every run adds in the same order.
    """

    kind: str
    kept: int
    chunks: int
    has_chunks_last: bool  # or else first, among the dimensions of the node
