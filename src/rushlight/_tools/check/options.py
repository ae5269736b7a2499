"""The options that the command and the pytest plugin share."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rushlight._tools.arguments import positive_count


def _seconds(text: str) -> float:
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"it must be a positive number of seconds, not {text!r}")


def _file(help: str) -> dict[str, Any]:
    return {"type": Path, "metavar": "FILE", "help": help}


OPTIONS: dict[str, dict[str, Any]] = {
    "json": _file("also write the report as JSON"),
    "sarif": _file("also write the faults as SARIF, for code scanning"),
    "proofs": _file("write a PyTorch script for each fault here") | {"metavar": "FOLDER"},
    "baseline": _file("do not count the faults that this file lists"),
    "update-baseline": {"action": "store_true", "help": "write this run's faults to the baseline"},
    "accept": {
        "action": "append",
        "default": [],
        "metavar": "[SUBJECT:]KIND",
        "help": "do not count this fault; may be repeated",
    },
    "strict": {"action": "store_true", "help": "also fail if anything was not checked"},
    "budget": {
        "type": _seconds,
        "metavar": "SECONDS",
        "help": f"the time for all checks, or {math.inf} (default: so much that the program "
        "takes at most 3 times as long, plus 10 s)",
    },
    "timeout": {
        "type": _seconds,
        "default": 120.0,
        "metavar": "SECONDS",
        "help": "give up on a call when one kind of check takes so long (default: 120)",
    },
    "calls": {
        "type": positive_count("calls"),
        "default": 2,
        "metavar": "N",
        "help": "test the first N calls of each subject, and later ones that differ (default: 2)",
    },
}


def add_options(add: Callable[..., object], prefix: str = "") -> None:
    for name, details in OPTIONS.items():
        add(f"--{prefix}{name}", **details)
