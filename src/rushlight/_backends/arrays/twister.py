"""Long draws from the Mersenne Twister, and the shuffle that uses them, as generated kernels.

NumPy makes one word at a time. But a word depends only on those 227 or more places back, so a loop
over them is a loop over vectors. The numbers are the same either way.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from rushlight._backends.tuning import MIN_GENERATED_DRAWS, MIN_SHUFFLE, SHORT_SHUFFLES
from rushlight._core import dtypes, generated
from rushlight._core.scalars import Expression, cast, shift_right
from rushlight._core.tensor import Array

if TYPE_CHECKING:
    from rushlight._compiler.ir.kernel import Kernel

WORDS, _MIDDLE = 624, 397


def _signed(word: int) -> int:
    return word - (word >> 31 << 32)


def _down(word: Expression, bits: int) -> Expression:
    """A shift that brings in zeros, of a word that is kept with a sign."""
    return shift_right(word, bits) & ((1 << 32 - bits) - 1)


def _twist(kernel: Kernel, count: Expression, words: Expression) -> None:
    """Continue the first `WORDS` by so many."""
    with kernel.vector_loop(count) as at:
        second = kernel.let(words[at + 1])
        joined = kernel.let((words[at] & -(2**31)) | (second & (2**31 - 1)))
        mixed = _down(joined, 1) ^ (-(second & 1) & _signed(0x9908B0DF))
        kernel.assign(words[at + WORDS], words[at + _MIDDLE] ^ mixed)


def _tempered(kernel: Kernel, word: Expression) -> Expression:
    word = kernel.let(word)
    word = kernel.let(word ^ _down(word, 11))
    word = kernel.let(word ^ (word * 2**7 & _signed(0x9D2C5680)))
    word = kernel.let(word ^ (word * 2**15 & _signed(0xEFC60000)))
    return kernel.let(word ^ _down(word, 18))


def _word(kernel: Kernel, words: Expression, at: Expression) -> Expression:
    return cast(_tempered(kernel, words[at]), dtypes.int64) & (2**32 - 1)


def _single(kernel: Kernel, words: Expression, at: Expression) -> Expression:
    return cast(_tempered(kernel, words[at]) & (2**24 - 1), dtypes.float32) * 2.0**-24


def _double(kernel: Kernel, words: Expression, at: Expression) -> Expression:
    """The low 53 bits of two words, in parts that every CPU converts as vectors."""
    high, low = _tempered(kernel, words[2 * at]), _tempered(kernel, words[2 * at + 1])
    first, second = (cast(x, dtypes.float64) for x in (high & (2**21 - 1), low ^ -(2**31)))
    return first * 2.0**-21 + (second + 2.0**31) * 2.0**-53


def _filling(value: Callable[..., Expression], dtype: dtypes.dtype) -> generated.Routine:
    def write(kernel: Kernel, new: Expression, count: Expression, *pointers: Expression) -> None:
        words, first_unused, result = pointers
        _twist(kernel, new, words)
        with kernel.vector_loop(count) as at:
            kernel.assign(result[at], value(kernel, first_unused, at))

    return generated.Routine(write, (dtypes.int32, dtypes.int32, dtype))


_FILLS = {
    dtypes.int64: _filling(_word, dtypes.int64),
    dtypes.float32: _filling(_single, dtypes.float32),
    dtypes.float64: _filling(_double, dtypes.float64),
}


def drawn(bits: np.random.MT19937, count: int, dtype: dtypes.dtype) -> Array | None:
    """Single words as int64, or floats in [0, 1). None if NumPy is to draw them."""
    needed = count * (2 if dtype is dtypes.float64 else 1)
    if needed < MIN_GENERATED_DRAWS or not (fill := _FILLS[dtype].built(needed)):
        return None
    result = np.empty(count, dtype._numpy)
    with bits.lock:
        # NumPy's state is its words and then its position. The `state` attribute is far slower.
        memory = (ctypes.c_int32 * (WORDS + 1)).from_address(bits.ctypes.state_address)
        state = np.ctypeslib.as_array(memory)
        end = int(state[WORDS]) + needed
        new = (end - 1) // WORDS * WORDS
        words = np.empty(WORDS + new, np.int32)
        words[:WORDS] = state[:WORDS]
        fill(new, count, words, words[end - needed :], result)
        state[:WORDS], state[WORDS] = words[new:], end - new
    return result


def _swap(kernel: Kernel, start: Expression, stop: Expression, *pointers: Expression) -> None:
    order, jumps = pointers
    with kernel.loop(stop, start) as at:
        other, held = kernel.let(at + cast(jumps[at], at.type)), kernel.let(order[at])
        kernel.assign(order[at], order[other])
        kernel.assign(order[other], held)


_SHUFFLE = generated.Routine(_swap, (dtypes.int64, dtypes.int64))
_short_calls = itertools.count()


def shuffled(count: int, jumps: Array) -> Array:
    """The integers below `count`, each swapped in turn with the one so many places on."""
    is_due = count >= MIN_GENERATED_DRAWS // 16 or (
        count >= MIN_SHUFFLE and next(_short_calls) >= SHORT_SHUFFLES
    )
    if is_due and (shuffle := _SHUFFLE.built(64 * count)):
        shuffle(0, len(jumps), result := np.arange(count, dtype=np.int64), jumps)
        return result
    order = list(range(count))
    for position, jump in enumerate(jumps.tolist()):
        order[position], order[position + jump] = order[position + jump], order[position]
    return np.array(order, np.int64)
