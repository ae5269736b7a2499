"""Calling traced code on its examples, and the check that it gives the same results again."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from rushlight._core import pytree
from rushlight._core.warn import warn
from rushlight._tensor import Tensor
from rushlight.jit._markers import TracerWarning


def call_on(function: Callable[..., object], inputs: object, by_name: bool) -> object:
    """One call on the examples, which raises if they do not fit and gives lazy layers sizes."""
    if not by_name:
        return function(*(inputs if isinstance(inputs, (tuple, list)) else [inputs]))
    if not isinstance(inputs, Mapping):
        raise RuntimeError(f"examples by name come in a dict, not a {type(inputs).__name__}")
    return function(**inputs)


def _copy(x: Tensor) -> Tensor:
    return x.detach().clone().requires_grad_(x.requires_grad)


def _differs(first: Sequence[Tensor], second: Sequence[Tensor], tolerance: float) -> bool:
    def is_close(x: Tensor, y: Tensor) -> bool:
        is_alike = x.shape == y.shape and x.dtype is y.dtype
        return is_alike and x.to_dense().allclose(y.to_dense(), tolerance, 1e-5, equal_nan=True)

    return len(first) != len(second) or not all(map(is_close, first, second))


def check(function: Callable[..., object], inputs: object, by_name: bool, tolerance: float) -> None:
    """Warn if calls on copies of the same inputs disagree.

    It makes as many calls as PyTorch's check, so that it leaves the same running statistics and
    random numbers behind.
    """

    def results() -> list[Tensor]:
        found = call_on(function, pytree.tree_map_only(Tensor, _copy, inputs), by_name)
        return [x.detach().clone() for x in pytree.tree_leaves(found) if isinstance(x, Tensor)]

    results()
    first = results()
    if any(_differs(first, results(), tolerance) for _ in range(2)):
        warn(
            f"the traced code gives results that differ by more than {tolerance} on the same "
            "inputs; call eval() if it has dropout, or pass check_trace=False",
            TracerWarning,
        )
