"""Top-level settings that are remembered. Only on a real GPU does one change anything."""

from typing import Any

from rushlight._core import hardware
from rushlight._core.primitive import forget_plans
from rushlight._core.state import note_a_new_setting

__all__ = [
    "are_deterministic_algorithms_enabled", "get_deterministic_debug_mode",
    "get_float32_matmul_precision", "get_num_interop_threads",
    "is_deterministic_algorithms_warn_only_enabled", "set_deterministic_debug_mode",
    "set_float32_matmul_precision", "set_flush_denormal", "set_num_interop_threads",
    "use_deterministic_algorithms",
]  # fmt: skip

_settings: dict[str, Any] = {"deterministic": False, "warn_only": False, "precision": "highest"}
_DEBUG_MODES = ("default", "warn", "error")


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


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms`, as "default" or 0, "warn" or 1, or "error" or 2."""
    level = _DEBUG_MODES.index(debug_mode) if debug_mode in _DEBUG_MODES else debug_mode
    if level not in (0, 1, 2):
        raise RuntimeError(f"debug_mode is 0, 1, 2 or one of {_DEBUG_MODES}, not {debug_mode!r}")
    use_deterministic_algorithms(level != 0, warn_only=level == 1)


def get_deterministic_debug_mode() -> int:
    """What `use_deterministic_algorithms` was last given, as 0, 1 or 2."""
    return (1 if _settings["warn_only"] else 2) if _settings["deterministic"] else 0


def set_num_interop_threads(count: int, /) -> None:
    """A hint. Independent operators share the threads of `set_num_threads`."""
    if count < 1:
        raise RuntimeError(f"the number of threads must be positive, not {count}")
    _settings["interop_threads"] = count


def get_num_interop_threads() -> int:
    """What `set_num_interop_threads` was last given, or 1."""
    return int(_settings.get("interop_threads", 1))


def set_flush_denormal(mode: bool) -> bool:
    """False, which says that subnormal numbers cannot be flushed to zero."""
    return False
