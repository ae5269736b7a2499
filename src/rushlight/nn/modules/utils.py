"""Helpers that layers written by others import."""

from __future__ import annotations

from collections.abc import Callable, Iterable, MutableMapping, Sequence
from typing import Any

__all__ = ["consume_prefix_in_state_dict_if_present"]


def _repeated(x: Any, count: int) -> tuple[Any, ...]:
    return tuple(x) if isinstance(x, Iterable) else (x,) * count


def _ntuple(n: int, name: str = "parse") -> Callable[[Any], tuple[Any, ...]]:
    """A function that makes a tuple of an iterable, and `n` repeats of anything else."""

    def parse(x: Any) -> tuple[Any, ...]:
        return _repeated(x, n)

    parse.__name__ = parse.__qualname__ = name
    return parse


_single = _ntuple(1, "_single")
_pair = _ntuple(2, "_pair")
_triple = _ntuple(3, "_triple")
_quadruple = _ntuple(4, "_quadruple")


def _reverse_repeat_tuple(t: Sequence[Any], n: int) -> tuple[Any, ...]:
    """Each item `n` times, last first: a convolution's padding as `pad` takes it."""
    return tuple(item for item in t[::-1] for _ in range(n))


def consume_prefix_in_state_dict_if_present(
    state_dict: MutableMapping[str, Any], prefix: str
) -> None:
    """Strip a prefix, such as "module.", from the keys that have it, in place."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
    metadata = getattr(state_dict, "_metadata", {})
    for key in list(metadata):  # these name modules, so the wrapped one has no final dot
        if key and (key.startswith(prefix) or f"{key}." == prefix):
            metadata[key[len(prefix) :]] = metadata.pop(key)
