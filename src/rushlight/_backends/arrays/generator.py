"""The stream of random words, which is PyTorch's on the CPU: MT19937 with the classic seeding."""

from __future__ import annotations

import functools
import math
import operator
import os
from typing import Any

import numpy as np

from rushlight._backends.arrays import box_muller, twister
from rushlight._backends.tuning import MIN_GENERATED_DRAWS
from rushlight._core import devices, dtypes, generated, gpus, placement
from rushlight._core.kinds import values_of
from rushlight._core.spec import make_spec
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Array, Tensor, wrap

_DEFAULT_SEED = 67280421310721
_WORDS = twister.WORDS
_STATE = np.dtype([
    ("seed", "u8"), ("left", "i4"), ("is_seeded", "i4"), ("next", "u8"), ("words", "u8", _WORDS),
    ("", "V8"), ("spare_normal", "f8"), ("", "V8"), ("has_spare_normal", "i4"), ("", "V12"),
])  # fmt: skip
# NumPy would convert a Python number anew on every call.
_HALF_WORD, _SIGNED = np.array(32, np.uint64), np.dtype(np.int64)
_MASKS = {digits: np.array(2**digits - 1, np.uint64) for digits in (24, 53)}
_UNITS = {24: np.array(2.0**-24, np.float32), 53: np.array(2.0**-53)}
Snapshot = tuple[int, Any, float | None]  # the seed, NumPy's state or None, and a spare normal


@functools.cache
def _blank_seeds() -> Any:
    """Zeros for a state that is then replaced. NumPy's own seeding costs fifty times more."""

    class Blank(np.random.bit_generator.ISeedSequence):
        def generate_state(self, n_words: int, dtype: object = None) -> Any:
            return [0] * n_words

    return Blank()


def _joined(words: Array) -> Array:
    joined: Array = words[::2] << _HALF_WORD | words[1::2]
    return joined


class Generator:
    """A source of random numbers. The same seed gives PyTorch's CPU numbers."""

    def __init__(self, device: devices.DeviceLike = "cpu") -> None:
        self.device = placement.resolve(device, devices.CPU)
        if self.device is devices.META:
            raise RuntimeError("the meta device has no values, and so no generator")
        self._bits: np.random.MT19937 | None = None  # made at the first draw: its import is slow
        self._spare_normal: float | None = None
        self.manual_seed(_DEFAULT_SEED)

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from `seed`."""
        seed = int(seed)
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"seed {seed} does not fit in 64 bits")
        not_replayable("makes or seeds a random generator")
        self._seed, self._bits, self._spare_normal = seed % 2**64, None, None
        return self

    def seed(self) -> int:
        """Restart the stream from a seed that the operating system picks, and return it."""
        return self.manual_seed(int.from_bytes(os.urandom(8)))._seed

    def initial_seed(self) -> int:
        """The seed that the stream last started from."""
        not_replayable("reads a random generator's seed")
        return self._seed

    def get_state(self) -> Tensor:
        """The state as a vector of bytes, laid out as PyTorch's is."""
        not_replayable("reads a random generator's state")
        state, record = self._stream().state["state"], np.zeros(1, _STATE)
        record["seed"], record["is_seeded"], record["words"] = self._seed, 1, state["key"]
        record["next"], record["left"] = state["pos"], _WORDS + 1 - state["pos"]
        if self._spare_normal is not None:
            record["spare_normal"], record["has_spare_normal"] = self._spare_normal, 1
        return wrap(record.view(np.uint8), make_spec((_STATE.itemsize,), dtypes.uint8, devices.CPU))

    def set_state(self, new_state: Tensor) -> Generator:
        """Return to a state that `get_state` gave."""
        if not isinstance(new_state, Tensor) or new_state.dtype is not dtypes.uint8:
            raise TypeError("a generator's state is a tensor of uint8, as get_state() gives")
        if not new_state.is_cpu:
            raise TypeError(f"a generator's state must be on the CPU, not on {new_state.device}")
        not_replayable("sets a random generator's state")
        size = new_state._spec_.numel
        if size != _STATE.itemsize:
            raise RuntimeError(f"a generator's state has {_STATE.itemsize} bytes, not {size}")
        record = np.frombuffer(values_of(new_state, "set_state()").tobytes(), _STATE)[0]
        if not record["is_seeded"] or not 1 <= record["left"] <= _WORDS:
            raise RuntimeError("these bytes are not a generator's state")
        state = {
            "key": record["words"].astype(np.uint32),
            "pos": _WORDS + 1 - int(record["left"]),
        }
        spare = float(record["spare_normal"]) if record["has_spare_normal"] else None
        self._restore((int(record["seed"]), {"bit_generator": "MT19937", "state": state}, spare))
        return self

    def clone_state(self) -> Generator:
        """A new generator that continues from the same point."""
        return Generator(self.device).set_state(self.get_state())

    def __getstate__(self) -> tuple[devices.device, Snapshot]:
        return self.device, self._snapshot()

    def __setstate__(self, state: tuple[devices.device, Snapshot]) -> None:
        self.device, self._bits = state[0], None
        self._restore(state[1])

    def _snapshot(self) -> Snapshot:
        return self._seed, self._bits and self._bits.state, self._spare_normal

    def _restore(self, snapshot: Snapshot) -> None:
        self._seed, position, self._spare_normal = snapshot
        if position is None:
            self._bits = None
        else:
            self._stream().state = position

    def _stream(self) -> np.random.MT19937:
        if self._bits is None:
            bits = np.random.MT19937(_blank_seeds())
            np.random.RandomState(bits).seed(self._seed % 2**32)
            self._state, self._source = twister.state_of(bits), twister.source_of(bits)
            self._bits = bits
        return self._bits

    def _drawn(
        self, routine: generated.Routine, count: int, is_short: bool = False
    ) -> Array | None:
        """None until the routine is built."""
        if (fill := routine.built(count, is_short)) is None:
            return None
        result, bits = np.empty(count, routine.dtypes[1]._numpy), self._bits or self._stream()
        with bits.lock:
            fill(0, count, self._state, result)
        return result

    def _words(self, count: int, wide: bool = False) -> Array:
        """32-bit words, or pairs of them with the first one high, as uint64."""
        count, bits = operator.index(count) * (2 if wide else 1), self._bits or self._stream()
        drawn = self._drawn(twister.INTEGERS, count) if count >= MIN_GENERATED_DRAWS else None
        words: Array = bits.random_raw(count) if drawn is None else drawn.view(np.uint64)
        return _joined(words) if wide else words

    def _uniform(self, count: int, digits: int) -> Array:
        """Multiples of 2 ** -digits in [0, 1): float64 for 53 digits, else float32."""
        count, bits, wide = operator.index(count), self._bits or self._stream(), digits > 32
        routine, is_long = (
            twister.DOUBLES if wide else twister.SINGLES,
            count << wide >= MIN_GENERATED_DRAWS,
        )
        if (is_long or routine.is_built) and (drawn := self._drawn(routine, count)) is not None:
            return drawn
        words = _joined(bits.random_raw(2 * count)) if wide else bits.random_raw(count)
        words &= _MASKS[digits]
        values: Array = words.view(_SIGNED).astype(routine.dtypes[1]._numpy)  # as vectors
        values *= _UNITS[digits]
        return values

    def _normal_blocks(self, count: int, digits: int) -> Array:
        """Box-Muller on blocks of 16. A ragged end is covered by one more, overlapping, block."""
        count = operator.index(count)
        whole, is_short = count - count % box_muller.BLOCK, count < MIN_GENERATED_DRAWS
        values = None if digits > 32 else self._drawn(twister.NORMALS, whole, is_short)
        if values is None:
            box_muller.transform(values := self._uniform(whole, digits))
        if whole == count:
            return values
        self._words((count - whole) << (digits > 32))
        last = self._normal_blocks(box_muller.BLOCK, digits)
        return np.concatenate([values[: count - box_muller.BLOCK], last])

    def _normal_pairs(self, count: int) -> Array:
        """Box-Muller in float64, two values at a time; an unused one waits for the next call."""
        spare = [] if self._spare_normal is None else [self._spare_normal]
        uniform = self._uniform((count - len(spare) + 1) // 2 * 2, 53)
        radius, angle = np.sqrt(-2 * np.log1p(-uniform[1::2])), 2 * math.pi * uniform[::2]
        pairs = np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1)
        values = np.concatenate([spare, pairs.reshape(-1)])
        self._spare_normal = float(values[-1]) if len(values) > count else None
        return values[:count]


default_generator = Generator()
_gpu_generators: dict[devices.device, Generator] = {}
_seed_for_gpus = [_DEFAULT_SEED]  # for those that have not drawn yet


def default_for(device: devices.device) -> Generator:
    """The default generator of a device. Each GPU has its own."""
    if device.type != "cuda":
        return default_generator
    if device not in _gpu_generators:
        generator = Generator.__new__(Generator)  # quietly, since a recorded call may be the first
        generator.device = device
        generator._restore((_seed_for_gpus[0], None, None))
        _gpu_generators[device] = generator
    return _gpu_generators[device]


def seed_every_gpu(seed: int) -> None:
    _seed_for_gpus[0] = Generator().manual_seed(seed)._seed
    for generator in _gpu_generators.values():
        generator.manual_seed(seed)


def snapshot_defaults() -> dict[Generator, Snapshot]:
    homes = [devices.CPU, *map(placement.cuda, range(len(gpus.registered)))]
    return {each: each._snapshot() for each in map(default_for, homes)}


def restore_defaults(snapshots: dict[Generator, Snapshot]) -> None:
    for generator, snapshot in snapshots.items():
        generator._restore(snapshot)
