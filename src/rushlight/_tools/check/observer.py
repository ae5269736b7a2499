"""The first observer of `Function.apply`. It loads while Rushlight does, so it imports little."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rushlight.autograd.function import observers


def observer_for(folder: str) -> Callable[[Any, Sequence[Any], dict[str, Any]], Any]:
    """At the first call it loads the checks, and puts their observer in its own place."""

    def observe(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        debugger = sys.gettrace()  # or the compiler's, which would take this for the program
        sys.settrace(None)
        try:
            from rushlight._tools.check.journal import capture_into

            capture = observers.on_apply = capture_into(Path(folder))
        finally:
            sys.settrace(debugger)
        return function if capture is None else capture(function, args, kwargs)

    return observe
