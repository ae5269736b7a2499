"""The error for a name that Rushlight lacks."""

from collections.abc import Callable
from typing import NoReturn


def not_provided(name: str) -> str:
    """Say that Rushlight lacks the dotted `name`, given under either top-level package."""
    return f"Rushlight does not provide 'torch.{name.partition('.')[2]}'"


def missing_name(module: str) -> Callable[[str], NoReturn]:
    """Make a module's `__getattr__`, as in `__getattr__ = missing_name(__name__)`.

    Assign it under `if not TYPE_CHECKING:`, or type checkers accept every name.
    """

    def refuse(name: str) -> NoReturn:
        # Libraries probe for names with hasattr, so this must be a plain AttributeError.
        reason = "" if name.startswith("__") else f": {not_provided(f'{module}.{name}')}"
        raise AttributeError(f"module {module!r} has no attribute {name!r}{reason}")

    return refuse
