"""Where an optimizer keeps its counts of steps.

Apart from `optimizer.py`, because a compiled step that enters that file has its `lr` guarded.
"""

from typing import Any


def counts_on_device(group: dict[str, Any]) -> bool:
    """Whether a count of steps lives with its parameter. Otherwise it starts on the CPU."""
    return bool(group.get("capturable") or group.get("fused"))
