"""Autocast: the blocks in which some public operators cast their arguments."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self

from rushlight._core import dtypes, gpus
from rushlight._core.state import state, using
from rushlight._core.warn import warn
from rushlight._subclasses.overriding import Autocast
from rushlight.amp._casting import HALVES, cast
from rushlight.amp._policies import POLICIES, call_by_policy

__all__ = [
    "autocast",
    "clear_autocast_cache",
    "get_autocast_cpu_dtype",
    "get_autocast_dtype",
    "get_autocast_gpu_dtype",
    "is_autocast_cpu_enabled",
    "is_autocast_enabled",
]

Function = Callable[..., Any]

_ABSENT_DEVICES = ("hpu", "mps", "mtia", "xla", "xpu")  # portable code asks about them too


class _Settings(threading.local):
    """For each type of device, whether it is on and the low dtype. Never changed in place."""

    by_device = {"cpu": (False, dtypes.bfloat16), "cuda": (False, dtypes.float16)}  # noqa: RUF012


_settings = _Settings()


def is_autocast_available(device_type: str) -> bool:
    """Whether autocast knows this type of device."""
    return device_type in POLICIES


def _setting(device_type: str) -> tuple[bool, dtypes.dtype]:
    if device_type in _ABSENT_DEVICES:
        return False, dtypes.float16
    if not is_autocast_available(device_type):
        raise RuntimeError(f"autocast works for 'cpu' and 'cuda', not for {device_type!r}")
    return _settings.by_device[device_type]


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether autocast is on for this type of device."""
    return _setting(device_type)[0]


def get_autocast_dtype(device_type: str) -> dtypes.dtype:
    """The low dtype for this type of device."""
    return _setting(device_type)[1]


def is_autocast_cpu_enabled() -> bool:
    """Whether autocast is on for the CPU."""
    return is_autocast_enabled("cpu")


def get_autocast_cpu_dtype() -> dtypes.dtype:
    """The low dtype on the CPU."""
    return get_autocast_dtype("cpu")


def get_autocast_gpu_dtype() -> dtypes.dtype:
    """The low dtype on a GPU."""
    return get_autocast_dtype("cuda")


def clear_autocast_cache() -> None:
    """Casts are never cached, so there is nothing to clear."""


@contextlib.contextmanager
def _with_settings(by_device: dict[str, tuple[bool, dtypes.dtype]]) -> Iterator[None]:
    low_dtypes = {device_type: low for device_type, (is_on, low) in by_device.items() if is_on}
    casts = (Autocast(functools.partial(call_by_policy, low_dtypes)),) if low_dtypes else ()
    outer, _settings.by_device = _settings.by_device, by_device
    try:
        with using(Autocast.rank, casts):
            yield
    finally:
        _settings.by_device = outer


def as_now() -> Callable[[], contextlib.AbstractContextManager[None]]:
    """For running a block later, with the settings of now."""
    return functools.partial(_with_settings, _settings.by_device)


class autocast:
    """Within the block, products run in `dtype`, and what needs the range runs in float32.

    It is also a decorator. float64 tensors and calls with `out=` are left alone.
    """

    def __init__(
        self,
        device_type: str,
        dtype: dtypes.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"device_type must be a string, not {type(device_type).__name__}")
        self.device, self.fast_dtype = device_type, dtype or get_autocast_dtype(device_type)
        _setting(device_type)
        if enabled and device_type == "cuda" and not (state.stack.fake_kind or gpus.available()):
            warn("autocast for 'cuda' is off, because there is no GPU")
            enabled = False
        if enabled and device_type in _ABSENT_DEVICES:
            warn(f"autocast for {device_type!r} is off, because there is no such device")
            enabled = False
        if enabled and device_type == "cpu" and self.fast_dtype not in HALVES:
            warn(f"autocast on the CPU is off: it needs bfloat16 or float16, not {self.fast_dtype}")
            enabled = False
        self._enabled = bool(enabled)
        self._blocks: list[contextlib.AbstractContextManager[None]] = []

    def _block(self) -> contextlib.AbstractContextManager[None]:
        return _with_settings(_settings.by_device | {self.device: (self._enabled, self.fast_dtype)})

    def __enter__(self) -> Self:
        self._blocks.append(block := self._block())
        block.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._blocks.pop().__exit__(None, None, None)

    def __call__(self, function: Function) -> Function:
        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            with self._block():
                return function(*args, **kwargs)

        return run


def custom_fwd(
    fwd: Function | None = None, *, device_type: str, cast_inputs: dtypes.dtype | None = None
) -> Any:
    """For a `Function`'s forward: under autocast, cast its inputs and run it with autocast off."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        is_on, ctx._dtype = _setting(device_type)
        ctx._fwd_used_autocast = is_on and cast_inputs is None
        if cast_inputs is None or not is_on:
            return fwd(ctx, *args, **kwargs)
        args, kwargs = cast((args, kwargs), device_type, cast_inputs)
        with autocast(device_type, enabled=False):
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Function | None = None, *, device_type: str) -> Any:
    """For a `Function`'s backward: run it under the autocast that its `custom_fwd` forward had."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *gradients: Any) -> Any:
        with autocast(device_type, ctx._dtype, ctx._fwd_used_autocast):
            return bwd(ctx, *gradients)

    return backward
