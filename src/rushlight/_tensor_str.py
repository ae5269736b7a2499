"""The parts of a tensor's text, for subclasses that print themselves."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rushlight._core.missing import missing_name
from rushlight._core.primitive import quiet
from rushlight._core.tensor import Tensor
from rushlight._ops import interop, printing
from rushlight._ops.printing import describe as _str
from rushlight._ops.printing import set_printoptions

__all__ = ["PRINT_OPTS", "_str", "get_printoptions", "printoptions", "set_printoptions"]


class _CurrentOptions:
    def __getattr__(self, name: str) -> object:
        return getattr(printing._options, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(printing._options, name, value)


PRINT_OPTS = _CurrentOptions()


_str_intern, _add_suffixes = _str, printing.with_suffixes


def get_printoptions() -> dict[str, Any]:
    """The options, as `set_printoptions` takes them."""
    return dict(vars(printing._options))


@contextlib.contextmanager
def printoptions(**kwargs: Any) -> Iterator[None]:
    """`set_printoptions` for a block."""
    outer = get_printoptions()
    set_printoptions(**kwargs)
    try:
        yield
    finally:
        set_printoptions(**outer)


def _tensor_str(self: Tensor, indent: int) -> str:
    """The values alone, with every line but the first indented."""
    array = interop.read(self, "printing it")
    return quiet().run(printing._Formatter, array).text(indent) if array.size else "[]"


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
