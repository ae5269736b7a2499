"""`autograd.profiler`, under its newer name."""

import enum
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rushlight._core.missing import missing_name
from rushlight.autograd import profiler
from rushlight.autograd.profiler import record_function

__all__ = ["ProfilerActivity", "profile", "record_function"]


class ProfilerActivity(enum.Enum):
    """Whose work to time. A simulated GPU's is the CPU's."""

    CPU = 0
    CUDA = 2


class profile(profiler.profile):
    """Within the block, or from `start()` to `stop()`, this thread's primitives are timed."""

    def __init__(
        self, *, activities: Iterable[ProfilerActivity] | None = None, **options: Any
    ) -> None:
        super().__init__(activities is None or bool(list(activities)), **options)
        self.step_num = 0

    def start(self) -> None:
        """Begin timing."""
        self.__enter__()

    def stop(self) -> None:
        """End timing."""
        self.__exit__()

    def step(self) -> None:
        """Count a training step."""
        self.step_num += 1


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
