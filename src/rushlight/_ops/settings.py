"""Top-level settings that are remembered. Only on a real GPU does one change anything."""

from typing import Any

from rushlight._core import hardware
from rushlight._core.primitive import forget_plans
from rushlight._core.state import note_a_new_setting

__all__ = [
    "are_deterministic_algorithms_enabled", "get_float32_matmul_precision",
    "is_deterministic_algorithms_warn_only_enabled", "set_float32_matmul_precision",
    "use_deterministic_algorithms",
]  # fmt: skip

_settings: dict[str, Any] = {"deterministic": False, "warn_only": False, "precision": "highest"}


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask for the same results on every run. Only scatters on a real GPU would not give them."""
    note_a_new_setting()
    _settings["deterministic"], _settings["warn_only"] = bool(mode), bool(warn_only)
    if hardware.is_deterministic != bool(mode):
        hardware.is_deterministic = bool(mode)
        if hardware.devices:
            forget_plans()


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was last given."""
    return _settings["deterministic"]


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """What `use_deterministic_algorithms` was last given as `warn_only`."""
    return _settings["warn_only"]


def set_float32_matmul_precision(precision: str) -> None:
    """Allow float32 products to be less precise. They are always computed in full."""
    if precision not in ("highest", "high", "medium"):
        raise RuntimeError(f"precision is 'highest', 'high' or 'medium', not {precision!r}")
    note_a_new_setting()
    _settings["precision"] = precision


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was last given."""
    return _settings["precision"]
