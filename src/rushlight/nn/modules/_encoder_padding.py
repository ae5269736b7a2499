"""When a `TransformerEncoder` leaves padding out, as the fast path of PyTorch's inference does.

Nothing is faster for it here. But the results at padding are then zeros, and programs pool them.
"""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core import devices, marks
from rushlight._core.kinds import Level, kind_of
from rushlight._core.state import note_a_new_setting, state
from rushlight._subclasses.overrides import has_torch_function
from rushlight._tensor import Tensor
from rushlight.amp.autocast_mode import is_autocast_enabled
from rushlight.nn.functional._sequences import positions

__tracing__ = marks.Tracing.TRUSTED  # a replay is guarded by all the settings that are read here


class _fast_path:
    is_enabled = True


def get_fastpath_enabled() -> bool:
    """Whether a `TransformerEncoder` may give zeros at padding."""
    return _fast_path.is_enabled


def set_fastpath_enabled(value: bool) -> None:
    """With False, every `TransformerEncoder` computes its padded positions in inference too."""
    note_a_new_setting()
    _fast_path.is_enabled = bool(value)


def _has_history(tensor: Tensor) -> bool:
    """Whether it requires grad at any level, so that a batch is treated as its samples are."""
    while not tensor.requires_grad and isinstance(kind_of(tensor), Level):
        tensor = tensor._inner_  # type: ignore[assignment]
    return tensor.requires_grad


def is_plain_inference(tensors: Sequence[Tensor]) -> bool:
    """Whether nothing watches a call on these. In PyTorch, a default device is a function mode."""
    return _fast_path.is_enabled and not (
        (state.grad_enabled and any(map(_has_history, tensors)))
        or is_autocast_enabled("cuda")
        or has_torch_function(tensors)
        or state.outer_devices
        or state.default_device is not devices.CPU
    )


def left_out(padding: Tensor, checks: bool) -> tuple[Tensor, Tensor]:
    """The positions that are left out, and those that attention must ignore.

    Each sequence keeps as many leading positions as its mask has zeros. If `checks`, and some
    sequence has padding elsewhere, none is left out. No value is read, so a replay follows both.
    """
    is_padding = padding != 0
    is_beyond = positions(padding, padding.shape[1]) >= (~is_padding).sum(1, keepdim=True)
    if not checks:
        return is_beyond, is_beyond
    return is_beyond & (is_beyond == is_padding).all(), is_padding
