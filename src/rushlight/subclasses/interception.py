"""Makes the public functions and `Tensor`'s methods consult `__torch_function__`."""

from __future__ import annotations

import types
from typing import Any

# Public functions that are no operations on tensors.
_SETTINGS = ("get_", "set_", "use_", "are_", "register_")
_NOT_OPERATORS = frozenset(
    "broadcast_shapes can_cast from_numpy initial_seed is_anomaly_enabled is_grad_enabled "
    "is_inference_mode_enabled is_storage is_tensor load manual_seed promote_types save seed "
    "typename compile vmap install_alias".split()
)


def is_operator(name: str, value: Any) -> bool:
    is_setting = name.startswith(_SETTINGS) and name not in ("get_device", "set_")
    return isinstance(value, types.FunctionType) and not is_setting and name not in _NOT_OPERATORS
