"""Forward mode with dual tensors: a tangent travels with each value."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from rushlight._core.batching import Batch
from rushlight._core.kinds import Beneath, is_composite, unwrap_closed
from rushlight._core.missing import missing_name
from rushlight._core.state import state, swap_dual_level
from rushlight._core.tensor import Tensor
from rushlight.autograd._differentiate import Differentiate, fitted
from rushlight.autograd._tangents import Tangents, paused

__all__ = [
    "UnpackedDualTensor",
    "dual_level",
    "enter_dual_level",
    "exit_dual_level",
    "make_dual",
    "unpack_dual",
]


class UnpackedDualTensor(NamedTuple):
    """A value without its tangent, and the tangent or None."""

    primal: Tensor
    tangent: Tensor | None


class _DualLevel(Differentiate):
    """A level inside a transform, or inside another. Its end leaves the grad mode alone."""

    def __exit__(self, *exception: object) -> None:
        is_enabled = state.grad_enabled
        super().__exit__()
        state.grad_enabled = is_enabled


def enter_dual_level() -> int:
    """Begin what a `with dual_level()` block would hold. `exit_dual_level` ends it."""
    if state.stack.levels or state.skips_dual or not swap_dual_level(None, Tangents()):
        _DualLevel(is_forward=True).__enter__()
    return 0


def exit_dual_level(*, level: int | None = None) -> None:
    """End the innermost dual level, and drop its tangents."""
    _require_innermost(level)
    if state.stack.levels and isinstance(state.stack.levels[-1], _DualLevel):
        state.stack.levels[-1].__exit__()
    elif not state.stack.levels and (tangents := state.dual) and swap_dual_level(tangents, None):
        tangents.close()
    else:
        raise RuntimeError("there is no dual level to exit; one must end where it was entered")


@contextlib.contextmanager
def dual_level() -> Iterator[int]:
    """Within the block tensors may have tangents. All of them are dropped at its end."""
    level = enter_dual_level()
    try:
        yield level
    finally:
        exit_dual_level()


def _innermost_level() -> Any:
    """The level that dual tensors are made at, or one between here and there."""
    level = state.stack.levels[-1] if state.stack.levels else None
    if isinstance(level, Differentiate) and level.tangents is None:
        raise RuntimeError(
            "dual tensors cannot be made or taken apart inside grad or vjp; open the dual_level "
            "inside the function, or use func.jvp"
        )
    return level


def _tangents_at(level: Differentiate | None) -> Tangents:
    tangents = state.dual if level is None else level.tangents
    assert tangents is not None
    return tangents


def _is_open() -> bool:
    return state.dual is not None or any(
        getattr(each, "tangents", None) for each in state.stack.levels
    )


def _require_innermost(level: int | None) -> None:
    if level:
        raise NotImplementedError("only the innermost dual level, 0, can be named")


def _require_tensor(name: str, value: Any, level: int | None) -> None:
    _require_innermost(level)
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(value).__name__}")
    if is_composite(value):
        raise NotImplementedError(f"{name} cannot be sparse; its values() carry the tangent")


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A view of `tensor` that carries `tangent`, or a copy if the two lie differently."""
    for name, value in (("the primal", tensor), ("the tangent", tangent)):
        _require_tensor(name, value, level)
        if not value.dtype._differentiable:
            raise ValueError(f"{name} must be floating or complex, not {value.dtype}")
    if not _is_open():
        raise RuntimeError("make_dual works only inside a `with dual_level()` block")
    require_tangent_fits(tensor, tangent)
    tensor, tangent, own = unwrap_closed(tensor), unwrap_closed(tangent), _innermost_level()
    if isinstance(own, Batch):
        with Beneath():
            if not (own.owns(tensor) or own.owns(tangent)):
                return make_dual(tensor, tangent)
            return own.wrap(make_dual(own.whole(tensor), own.whole(tangent)))
    tangents = _tangents_at(own)
    for name, value in (("the primal", tensor), ("the tangent", tangent)):
        if (own is None or own.owns(value)) and tangents.has(value):
            raise RuntimeError(f"{name} already has a tangent; use unpack_dual().primal of it")
    with paused(tangents):
        dual = tensor.view_as(tensor) if own is None or own.owns(tensor) else own.admit(tensor)
        tangents.adopt(dual, fitted(tangent, tensor._spec_))
    return dual


def require_tangent_fits(primal: Tensor, tangent: Tensor) -> None:
    if tangent.is_complex() and not primal.is_complex():
        raise RuntimeError(f"a real primal cannot have a tangent of {tangent.dtype}")
    if tangent.shape != primal.shape or (tangent.device != primal.device and primal.ndim):
        raise RuntimeError(
            f"a tangent needs its primal's shape and device, but the primal is {primal._spec_} on "
            f"{primal.device} and the tangent is {tangent._spec_} on {tangent.device}"
        )


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """A view of `tensor` without its tangent, and that tangent."""
    _require_tensor("the dual", tensor, level)
    if not _is_open():
        return UnpackedDualTensor(tensor, None)
    tensor, own = unwrap_closed(tensor), _innermost_level()
    if isinstance(own, Batch):
        with Beneath():
            parts = unpack_dual(own.unwrapped(tensor))
        return UnpackedDualTensor(*map(own.wrap, parts)) if own.owns(tensor) else parts
    tangents = _tangents_at(own)
    with paused(tangents):
        tangents.hand_out(tensor)
        tangent = tangents.for_user(tensor) if own is None or own.owns(tensor) else None
        primal = tensor.view_as(tensor)
    tangents.withhold(primal)
    return UnpackedDualTensor(primal, tangent)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
