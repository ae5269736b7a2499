"""Setting part of a parameter to zero, and keeping it there by a mask.

An `amount` is a count if it is an int, and a share if it is a float, of what is not pruned yet.
`importance_scores` stand in for the parameter's own values in choosing what goes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from rushlight._core.missing import missing_name
from rushlight._ops.copying import cat
from rushlight._ops.creation import ones_like
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.utils._pruning import (
    BasePruningMethod,
    CustomFromMask,
    Identity,
    L1Unstructured,
    LnStructured,
    PruningContainer,
    RandomStructured,
    RandomUnstructured,
    hook_key,
)

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "PruningContainer",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]

M = TypeVar("M", bound=Module)


def identity(module: M, name: str) -> M:
    """Set up a parameter's mask, and prune nothing."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: M, name: str, amount: float) -> M:
    """Prune random elements of a parameter."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(
    module: M, name: str, amount: float, importance_scores: Tensor | None = None
) -> M:
    """Prune the elements of the least magnitude."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: M, name: str, amount: float, dim: int) -> M:
    """Prune random slices along `dim`."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: M, name: str, amount: float, n: Any, dim: int, importance_scores: Tensor | None = None
) -> M:
    """Prune the slices along `dim` whose `n`-norms are the least."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: M, name: str, mask: Tensor) -> M:
    """Prune where `mask` is 0."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune several parameters as if they were one. `kwargs` go to `pruning_method`."""
    method = pruning_method(**kwargs)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global pruning needs an unstructured method, not {method.PRUNING_TYPE!r}")
    tensors = {(module, name): getattr(module, name) for module, name in parameters}
    scores, masks = [], []
    for (module, name), tensor in tensors.items():
        scores.append((importance_scores or {}).get((module, name), tensor).detach().flatten())
        masks.append(getattr(module, f"{name}_mask", ones_like(tensor)).flatten())
    joint = PruningContainer(method).compute_mask(cat(scores), cat(masks))
    parts = joint.split([len(mask) for mask in masks])
    for ((module, name), tensor), part in zip(tensors.items(), parts, strict=True):
        custom_from_mask(module, name, part.view_as(tensor))


def remove(module: M, name: str) -> M:
    """Write the zeros into the parameter, and drop the mask. Training may then change them."""
    key = hook_key(module, name)
    if key is None:
        raise ValueError(f"{name!r} of {module._get_name()} is not pruned")
    module._forward_pre_hooks.pop(key).remove(module)  # type: ignore[attr-defined]
    return module


def is_pruned(module: Module) -> bool:
    """Whether a parameter of the module, or of a descendant, has a mask."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
