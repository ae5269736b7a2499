"""Draws from the Mersenne Twister, and the shuffle that uses them, as generated kernels.

NumPy makes one word at a time. But a word depends only on those 227 or more places back, so a loop
over them is a loop over vectors. The numbers are the same either way.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from rushlight._backends.arrays import box_muller
from rushlight._backends.tuning import MIN_GENERATED_DRAWS, MIN_SHUFFLE
from rushlight._core import dtypes, generated
from rushlight._core.scalars import INDEX, Expression, cast, minimum, shift_right
from rushlight._core.tensor import Array

if TYPE_CHECKING:
    from rushlight._compiler.ir.kernel import Kernel

WORDS, _MIDDLE = 624, 397
_Value = Callable[[Expression], Expression]


def _signed(word: int) -> int:
    return word - (word >> 31 << 32)


def _down(word: Expression, bits: int) -> Expression:
    """A shift that brings in zeros, of a word that is kept with a sign."""
    return shift_right(word, bits) & ((1 << 32 - bits) - 1)


def _twist(kernel: Kernel, words: Expression) -> None:
    """Replace the words by the next ones."""
    ahead = WORDS - _MIDDLE
    for start, stop, middle in (
        (0, ahead, _MIDDLE),
        (ahead, WORDS - 1, -ahead),
        (WORDS - 1, WORDS, -ahead),
    ):
        with kernel.vector_loop(stop - start) as step:
            at = step + start
            second = kernel.let(words[at + (1 if stop < WORDS else 1 - WORDS)])
            joined = kernel.let((words[at] & -(2**31)) | (second & (2**31 - 1)))
            mixed = _down(joined, 1) ^ (-(second & 1) & _signed(0x9908B0DF))
            kernel.assign(words[at], words[at + middle] ^ mixed)


def _tempered(kernel: Kernel, word: Expression) -> Expression:
    word = kernel.let(word)
    word = kernel.let(word ^ _down(word, 11))
    word = kernel.let(word ^ (word * 2**7 & _signed(0x9D2C5680)))
    word = kernel.let(word ^ (word * 2**15 & _signed(0xEFC60000)))
    return kernel.let(word ^ _down(word, 18))


def _fill(
    kernel: Kernel, count: Expression, state: Expression, result: Expression, value: _Value
) -> None:
    """One element from each word. NumPy's state is its words and then its position."""
    done, position = kernel.let(0), kernel.let(state[WORDS], INDEX)
    with kernel.loop(goes_on := kernel.let(count > 0, INDEX), step=0):
        with kernel.when(position == WORDS):
            _twist(kernel, state)
            kernel.assign(position, 0)
        with kernel.vector_loop(
            length := kernel.let(minimum(count - done, WORDS - position))
        ) as at:
            kernel.assign(result[done + at], value(_tempered(kernel, state[position + at])))
        kernel.assign(position, position + length)
        kernel.assign(done, done + length)
        kernel.assign(goes_on, done < count)
    kernel.assign(state[WORDS], position)


def _words(kernel: Kernel, _: Expression, count: Expression, *pointers: Expression) -> None:
    state, result = pointers
    _fill(kernel, count, state, result, lambda word: cast(word, dtypes.int64) & (2**32 - 1))


def _singles(kernel: Kernel, _: Expression, count: Expression, *pointers: Expression) -> None:
    state, result = pointers
    _fill(kernel, count, state, result, lambda x: cast(x & (2**24 - 1), dtypes.float32) * 2.0**-24)


def _normals(kernel: Kernel, _: Expression, count: Expression, *pointers: Expression) -> None:
    _singles(kernel, _, count, *pointers)
    box_muller.write(kernel, count, pointers[1])


def _doubles(kernel: Kernel, _: Expression, count: Expression, *pointers: Expression) -> None:
    """The low 53 bits of two words, in parts that every CPU converts as vectors."""
    (state, result), words = pointers, kernel.array(dtypes.int32, 2 * WORDS)
    with kernel.loop(count, step=WORDS) as start:
        length = kernel.let(minimum(count - start, WORDS))
        _fill(kernel, 2 * length, state, words, lambda word: word)
        with kernel.vector_loop(length) as at:
            parts = words[2 * at] & (2**21 - 1), words[2 * at + 1] ^ -(2**31)
            high, low = (cast(part, dtypes.float64) for part in parts)
            kernel.assign(result[start + at], high * 2.0**-21 + (low + 2.0**31) * 2.0**-53)


INTEGERS = generated.Routine(_words, (dtypes.int32, dtypes.int64))
SINGLES = generated.Routine(_singles, (dtypes.int32, dtypes.float32))
DOUBLES = generated.Routine(_doubles, (dtypes.int32, dtypes.float64))
NORMALS = generated.Routine(_normals, (dtypes.int32, dtypes.float32))


def state_of(bits: np.random.MT19937) -> Array:
    """Its own memory, which the `state` attribute would take far longer to copy."""
    memory = (ctypes.c_int32 * (WORDS + 1)).from_address(bits.ctypes.state_address)
    return np.ctypeslib.as_array(memory)


def source_of(bits: np.random.MT19937) -> Array:
    """The addresses of its function for the next word, and of what that takes."""
    function = ctypes.cast(bits.ctypes.next_uint32, ctypes.c_void_p).value
    return np.array([function, bits.ctypes.state_address], np.int64)


def _swap(kernel: Kernel, start: Expression, stop: Expression, *pointers: Expression) -> None:
    order, jumps = pointers
    with kernel.loop(stop, start) as at:
        other, held = kernel.let(at + cast(jumps[at], at.type)), kernel.let(order[at])
        kernel.assign(order[at], order[other])
        kernel.assign(order[other], held)


_SHUFFLE = generated.Routine(_swap, (dtypes.int64, dtypes.int64))


def shuffled(count: int, jumps: Array) -> Array:
    """The integers below `count`, each swapped in turn with the one so many places on."""
    is_short = count < MIN_GENERATED_DRAWS // 16
    if count >= MIN_SHUFFLE and (shuffle := _SHUFFLE.built(64 * count, is_short)):
        shuffle(0, len(jumps), result := np.arange(count, dtype=np.int64), jumps)
        return result
    order = list(range(count))
    for position, jump in enumerate(jumps.tolist()):
        order[position], order[position + jump] = order[position + jump], order[position]
    return np.array(order, np.int64)
