"""Turn on the `torch` alias. The import machinery itself is in `startup/`."""

import importlib
import os
import sys
from collections.abc import MutableMapping

_STARTUP_DIRECTORY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def install_alias() -> None:
    """Make `import torch` give Rushlight, in this process and in those it starts from now on.

    Call it before anything imports PyTorch, as in a notebook's first cell. A second call does
    nothing.

    >>> import rushlight
    >>> rushlight.install_alias()
    >>> import torch
    >>> torch is rushlight
    True
    """
    loaded = sys.modules.get("torch")
    if loaded is not None and loaded is not sys.modules["rushlight"]:
        raise RuntimeError(
            "PyTorch is already imported, so `torch` cannot become Rushlight in this process. "
            "Restart Python (in a notebook, the kernel) and call rushlight.install_alias() before "
            "anything imports torch, or start the program with `rushlight run`."
        )
    enable_in_environment(os.environ)
    if _STARTUP_DIRECTORY not in sys.path:
        sys.path.insert(1, _STARTUP_DIRECTORY)  # Programs expect their own folder to stay first.
    importlib.import_module("_rushlight_alias").install()
    importlib.import_module("torch")  # Some libraries only look for it in sys.modules.


def enable_in_environment(environment: MutableMapping[str, str]) -> None:
    """Give the alias to every interpreter that is started with `environment`."""
    if os.pathsep in _STARTUP_DIRECTORY:
        raise RuntimeError(
            f"The torch alias needs {_STARTUP_DIRECTORY} on PYTHONPATH, which cannot hold a path "
            f"with {os.pathsep!r} in it. Install Rushlight in another folder."
        )
    inherited = environment.get("PYTHONPATH")
    entries = inherited.split(os.pathsep) if inherited else []
    others = [entry for entry in entries if entry != _STARTUP_DIRECTORY]
    environment["PYTHONPATH"] = os.pathsep.join([_STARTUP_DIRECTORY, *others])
