"""The kinds of node that only a GPU has, beside those of `codegen.ir`."""

from __future__ import annotations

from dataclasses import dataclass

from rushlight.core.dtypes import dtype as DType


@dataclass(frozen=True, slots=True)
class Generate:
    """An expression of the position `i` and of single numbers, the inputs, cast to `dtype`.

    In a draw the first input is the key, and `noise` is what Philox makes of it and `i`.
    """

    expression: str
    dtype: DType
    is_draw: bool = False


@dataclass(frozen=True, slots=True)
class Fold:
    """Combine the product of the inputs along all but their first `kept` dimensions.

    One thread takes every `chunks`-th term of one result, and leaves a partial result. So threads
    never wait for each other, and every run adds in the same order.
    """

    kind: str
    kept: int
    chunks: int
    has_chunks_last: bool  # or else first, among the dimensions of the node
