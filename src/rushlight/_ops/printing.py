"""A tensor as text, in PyTorch's layout."""

from __future__ import annotations

import dataclasses
import math
import textwrap
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.batching import Batch
from rushlight._core.kinds import Level, Valueless, innermost, kind_of
from rushlight._core.primitive import quiet
from rushlight._core.state import not_replayable, state
from rushlight._core.tensor import Array, Tensor, is_plain_class
from rushlight._ops import interop

__all__ = ["set_printoptions"]


# Values beyond these sizes, or that differ by this ratio, are written with an exponent.
_LARGE, _SMALL, _WIDE_RATIO = 1e8, 1e-4, 1000


@dataclasses.dataclass
class _Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=math.inf),
}
_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors print, starting from the profile "default", "short" or "full" if given.

    Of a tensor with more than `threshold` elements, only `edgeitems` at each end are shown.
    """
    global _options
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"profile must be one of {list(_PROFILES)}, not {profile!r}")
    given: dict[str, Any] = {"precision": precision, "edgeitems": edgeitems}
    given |= {"threshold": threshold, "linewidth": linewidth}
    changes = {name: value for name, value in given.items() if value is not None}
    if any(value < 0 for value in changes.values()):
        raise ValueError(f"print options cannot be negative, but got {changes}")
    not_replayable("sets the print options")
    start = _options if profile is None else _PROFILES[profile]
    _options = dataclasses.replace(start, sci_mode=sci_mode, **changes)


class _NumberFormat:
    """How real values that are printed together are written, so that they line up."""

    def __init__(self, values: Array) -> None:
        self._code, self._point = "", ""
        if values.dtype.kind == "f":
            values = values[np.isfinite(values) & (values != 0)]
            if values.size and _needs_exponent(np.abs(values)):
                self._code = f".{_options.precision}e"
            elif (values == np.ceil(values)).all():
                self._code, self._point = ".0f", "."
            else:
                self._code = f".{_options.precision}f"
        self.width = max((len(self.text(value)) for value in values.ravel().tolist()), default=1)

    def text(self, value: Any) -> str:
        return format(value, self._code) + (self._point if math.isfinite(value) else "")


def _needs_exponent(sizes: Array) -> bool:
    if _options.sci_mode is not None:
        return _options.sci_mode
    low, high = sizes.min(), sizes.max()
    return bool(high > _LARGE or low < _SMALL or high / low > _WIDE_RATIO)


class _Formatter:
    """The elements that are shown, and how they are laid out in lines."""

    def __init__(self, array: Array) -> None:
        edge, is_summary = _options.edgeitems, array.size > _options.threshold
        self._is_cut = [is_summary and size > 2 * edge for size in array.shape]
        if is_summary and array.ndim:
            # One step picks the corners, so that a huge expanded view is never materialised.
            kept = [
                np.r_[:edge, size - edge : size] if is_cut else np.arange(size)
                for size, is_cut in zip(array.shape, self._is_cut, strict=True)
            ]
            array = array[np.ix_(*kept)]
        if dtypes.from_numpy(array.dtype).is_floating_point:
            array = array.astype(np.float64)
        self._shown = array
        self._real = _NumberFormat(
            array.real.astype(np.float64) if array.dtype.kind == "c" else array
        )
        self._imag = (
            _NumberFormat(array.imag.astype(np.float64)) if array.dtype.kind == "c" else None
        )

    def text(self, indent: int) -> str:
        return self._block(self._shown.tolist(), 0, indent)

    def _number(self, value: Any) -> str:
        if self._imag is None:
            return self._real.text(value).rjust(self._real.width)
        real, imag = (
            self._real.text(value.real).rjust(self._real.width),
            self._imag.text(value.imag),
        )
        return f"{real}{'' if imag.startswith('-') else '+'}{imag}j"

    def _block(self, values: Any, dim: int, indent: int) -> str:
        inner = len(self._is_cut) - dim - 1
        if inner < 0:
            return self._number(values)
        parts = [self._block(each, dim + 1, indent + 1) for each in values]
        if self._is_cut[dim]:
            parts.insert(_options.edgeitems, "..." if inner or not parts else " ...")
        if not inner:
            width = self._real.width + len(", ") + (self._imag.width + 1 if self._imag else 0)
            count = max((_options.linewidth - indent) // width, 1)
            parts = [", ".join(parts[at : at + count]) for at in range(0, len(parts), count)]
        separator = "," + "\n" * max(inner, 1) + " " * (indent + 1)
        return f"[{separator.join(parts)}]"


def suffixes_of(tensor: Tensor, has_values: bool) -> list[str]:
    spec = tensor._spec_
    suffixes = [] if spec.device.type == "cpu" else [f"device='{spec.device}'"]
    implied = [dtypes.default.floating]
    if spec.numel and has_values:
        implied += [dtypes.default.floating.to_complex(), dtypes.int64, dtypes.bool_]
    elif spec.ndim != 1 or not has_values:
        suffixes.append(f"size={spec.shape}")
    if spec.dtype not in implied:
        suffixes.append(f"dtype={spec.dtype}")
    if tensor.grad_fn is not None:
        suffixes.append(f"grad_fn=<{tensor.grad_fn.name()}>")
    elif tensor.requires_grad:
        suffixes.append("requires_grad=True")
    if state.dual is not None and (tangent := state.dual.of(tensor)) is not None:
        suffixes.append(f"tangent={tangent!r}")
    return suffixes


def _describe_wrapper(tensor: Tensor, level: Level) -> str:
    """A tensor inside a transform shows what it wraps: under `vmap`, every sample."""
    inner, is_open = repr(tensor._inner_), level in state.stack.levels
    depth = f"lvl={state.stack.levels.index(level) + 1}" if is_open else "escaped"
    if isinstance(level, Batch):
        return f"BatchedTensor({depth}, bdim=0, value=\n{textwrap.indent(inner, '    ')}\n)"
    if is_open:
        return f"GradTrackingTensor({depth}, value=\n{textwrap.indent(inner, '    ')}\n)"
    return inner


def describe(self: Tensor, *, tensor_contents: str | None = None) -> str:
    kind = kind_of(self)
    if isinstance(kind, Level):
        return _describe_wrapper(self, kind)
    text = "tensor(" if is_plain_class(type(self)) else f"{type(self).__name__}("
    indent, has_values = len(text), not isinstance(kind, Valueless)
    text += contents(self, indent) if tensor_contents is None else tensor_contents
    return with_suffixes(text, suffixes_of(self, has_values), indent)


def contents(tensor: Tensor, indent: int) -> str:
    """The values in brackets, laid out for a start in the column `indent`."""
    if isinstance(kind_of(tensor), Valueless):
        return "..."
    array = interop.read(tensor, "printing it")
    return quiet().run(_Formatter, array).text(indent) if array.size else "[]"


def with_suffixes(text: str, suffixes: list[str], indent: int, force_newline: bool = False) -> str:
    """`text`, the suffixes on as many lines as they need, and the closing parenthesis."""
    used = _options.linewidth if force_newline else len(text) - text.rfind("\n") + 1
    for suffix in suffixes:
        used += len(", ") + len(suffix)
        if used > _options.linewidth:
            text, used = f"{text},\n{' ' * indent}{suffix}", indent + len(suffix)
        else:
            text += f", {suffix}"
    return text + ")"


def _is_one_number(tensor: Tensor) -> bool:
    """Whether it is 0-dim, and neither batched nor without values."""
    return not innermost(tensor)._spec_.ndim and not interop.lacks_values(tensor)


def formatted(self: Tensor, format_spec: str) -> str:
    if not self._spec_.ndim and (format_spec or _is_one_number(self)):
        return format(interop.read(self, "formatting it").item(), format_spec)
    if format_spec:
        raise TypeError(
            f"only a 0-dim tensor takes the format {format_spec!r}, not {self._spec_}; use item()"
        )
    return str(self)
