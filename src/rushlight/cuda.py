"""What a script asks before it chooses a device. No GPU can be used, so there are none."""

from typing import TYPE_CHECKING

from rushlight._missing import missing_name
from rushlight.core import simulation

__all__ = ["device_count", "is_available", "manual_seed", "manual_seed_all"]


def device_count() -> int:
    """How many GPUs can be used."""
    return len(simulation.gpus)


def is_available() -> bool:
    """Whether any GPU can be used."""
    return device_count() > 0


def manual_seed_all(seed: int) -> None:
    """Seed the generator of each GPU. With none, as in PyTorch, there is nothing to do."""


manual_seed = manual_seed_all

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
