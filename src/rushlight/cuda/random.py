"""The default generator of each GPU. As in PyTorch, seeding does nothing where there is none."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rushlight._backends.arrays.generator import Generator, default_for, seed_every_gpu
from rushlight._core.devices import DeviceLike
from rushlight._core.missing import missing_name
from rushlight._core.tensor import Tensor
from rushlight.cuda._devices import device_count, is_available, resolved

__all__ = [
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]


def _generator(device: DeviceLike = None) -> Generator:
    return default_for(resolved(device))


def _every_generator() -> tuple[Generator, ...]:
    return tuple(map(_generator, range(device_count())))


def manual_seed(seed: int) -> None:
    """Seed the current GPU's generator."""
    if is_available():
        _generator().manual_seed(seed)


def manual_seed_all(seed: int) -> None:
    """Seed the generator of every GPU."""
    seed_every_gpu(seed)


def seed() -> None:
    """Seed the current GPU's generator from the operating system."""
    manual_seed(Generator().seed())


def seed_all() -> None:
    """Give the generator of every GPU one seed from the operating system."""
    manual_seed_all(Generator().seed())


def initial_seed() -> int:
    """The seed of the current GPU's generator."""
    return _generator().initial_seed()


def get_rng_state(device: DeviceLike = "cuda") -> Tensor:
    """The state of a GPU's generator, as bytes on the CPU."""
    return _generator(device).get_state()


def get_rng_state_all() -> list[Tensor]:
    """The state of every GPU's generator."""
    return [generator.get_state() for generator in _every_generator()]


def set_rng_state(new_state: Tensor, device: DeviceLike = "cuda") -> None:
    """Return a GPU's generator to a state that `get_rng_state` gave."""
    _generator(device).set_state(new_state)


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Return the generators to the states that `get_rng_state_all` gave."""
    for index, new_state in enumerate(new_states):
        set_rng_state(new_state, index)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
