"""Setting part of a parameter to zero, and keeping it there by a mask.

An `amount` is a count if it is an int, and a share if it is a float, of what is not pruned yet.
`importance_scores` stand in for the parameter's own values in choosing what goes.
"""

from __future__ import annotations

import abc
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from rushlight._core.dtypes import default
from rushlight._core.missing import missing_name
from rushlight._ops.creation import ones_like
from rushlight._ops.linalg.norms import vector_norm
from rushlight._ops.manipulation import cat
from rushlight._ops.sampling import rand_like
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module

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


def _hook_key(module: Module, name: str) -> int | None:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, BasePruningMethod) and hook._tensor_name == name:
            return key
    return None


class BasePruningMethod(abc.ABC):
    """The hook that computes `name` as `name_orig * name_mask`. A subclass chooses the mask.

    Its `PRUNING_TYPE` says what it is shown of a tensor that is already pruned: the elements that
    are left ("unstructured"), the slices along its `dim` that are left ("structured"), or all
    ("global").
    """

    PRUNING_TYPE: str
    _tensor_name: str

    @abc.abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` with more zeros, chosen by the scores `t`."""

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned tensor."""
        original, mask = (getattr(module, self._tensor_name + end) for end in ("_orig", "_mask"))
        return mask.to(original.dtype) * original

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Tensor | None = None,
        **kwargs: Any,
    ) -> BasePruningMethod:
        """Prune a parameter, on top of any earlier pruning. The other arguments go to the class."""
        method: BasePruningMethod = cls(*args, **kwargs)
        method._tensor_name = name
        tensor, key = getattr(module, name), _hook_key(module, name)
        if key is None:
            mask = method.compute_mask(_scores(tensor, importance_scores), ones_like(tensor))
            module.register_parameter(f"{name}_orig", tensor)
            del module._parameters[name]
        else:
            earlier: Any = module._forward_pre_hooks[key]
            methods = earlier if isinstance(earlier, PruningContainer) else [earlier]
            method = PruningContainer(*methods, method)
            old_mask = getattr(module, f"{name}_mask").detach().clone()
            mask = method.compute_mask(_scores(tensor, importance_scores), old_mask)
            del module._forward_pre_hooks[key]
        module.register_buffer(f"{name}_mask", mask)
        method(module, ())
        module.register_forward_pre_hook(method)
        return method

    def prune(
        self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None
    ) -> Tensor:
        """A pruned copy of a tensor that belongs to no module."""
        mask = ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), mask)

    def remove(self, module: Module) -> None:
        """Write the zeros into the parameter, and give it back its name."""
        name = self._tensor_name
        original = module._parameters[f"{name}_orig"]
        assert original is not None
        original.data = self.apply_mask(module).detach()
        for end in ("", "_orig", "_mask"):
            delattr(module, name + end)
        setattr(module, name, original)


def _scores(tensor: Tensor, given: Tensor | None) -> Tensor:
    if given is not None and given.shape != tensor.shape:
        raise AssertionError(
            f"importance_scores must have shape {tuple(tensor.shape)}, not {tuple(given.shape)}"
        )
    return (tensor if given is None else given).detach()


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor, in order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        if args and hasattr(args[0], "_tensor_name"):
            self._tensor_name = args[0]._tensor_name
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Add a method, which must be for the same tensor."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"expected a pruning method, not {type(method).__name__}")
        own, other = (getattr(each, "_tensor_name", None) for each in (self, method))
        if own != other:
            raise ValueError(f"this container prunes {own!r}, but the method prunes {other!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, index: int) -> BasePruningMethod:
        return self._pruning_methods[index]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """Apply the last method to what `default_mask` has left."""
        method: Any = self._pruning_methods[-1]
        mask = default_mask.to(t.dtype, copy=True)
        left: Any = ...
        if method.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif method.PRUNING_TYPE == "structured":
            is_left = _slices(mask, method.dim).sum(1) != 0
            left = (*[slice(None)] * (method.dim % t.ndim), is_left)
        elif method.PRUNING_TYPE != "global":
            raise ValueError(f"{method.PRUNING_TYPE!r} is no PRUNING_TYPE")
        mask[left] = method.compute_mask(t[left], default_mask=mask[left]).to(mask.dtype)
        return mask


def _slices(tensor: Tensor, dim: int) -> Tensor:
    if tensor.ndim < 2:
        raise ValueError(f"structured pruning needs 2 or more dimensions, not {tensor.ndim}")
    return tensor.movedim(dim, 0).flatten(1)


class _ByAmount(BasePruningMethod):
    """`amount` is a count if it is an int, and a share if it is a float."""

    def __init__(self, amount: float) -> None:
        if not isinstance(amount, numbers.Real):
            raise TypeError(f"amount must be an int or a float, not {type(amount).__name__}")
        if not (amount >= 0 and (isinstance(amount, numbers.Integral) or amount <= 1)):
            raise ValueError(f"amount must be a count, or a share from 0 to 1, not {amount}")
        self.amount: Any = amount

    def _count(self, available: int) -> int:
        is_count = isinstance(self.amount, numbers.Integral)
        count = int(self.amount) if is_count else round(self.amount * available)
        if count > available:
            raise ValueError(f"cannot prune {count} of {available}")
        return count


def _without(mask: Tensor, positions: Tensor) -> Tensor:
    return mask.flatten().index_fill(0, positions, 0).view(mask.shape)


class Identity(BasePruningMethod):
    """Sets up the mask, and prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class RandomUnstructured(_ByAmount):
    """Prunes random elements."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        count = self._count(t.numel())
        if not count:
            return default_mask.clone()
        return _without(default_mask, rand_like(t).flatten().topk(count).indices)


class L1Unstructured(_ByAmount):
    """Prunes the elements of the least magnitude."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        least = t.abs().flatten().topk(self._count(t.numel()), largest=False)
        return _without(default_mask, least.indices)


class RandomStructured(_ByAmount):
    """Prunes random slices along `dim`."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        size = len(_slices(t, self.dim))
        count = self._count(size)
        if not count:
            return default_mask
        draws = t.new_empty(size, dtype=default.floating).uniform_()
        return default_mask.index_fill(self.dim, draws.topk(count, largest=False).indices, 0)


class LnStructured(_ByAmount):
    """Prunes the slices along `dim` whose `n`-norms are the least."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: Any, dim: int = -1) -> None:
        super().__init__(amount)
        self.n, self.dim = n, dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        norms = vector_norm(_slices(t, self.dim), 2 if self.n == "fro" else self.n, 1)
        least = norms.topk(self._count(len(norms)), largest=False)
        return default_mask.index_fill(self.dim, least.indices, 0)


class CustomFromMask(BasePruningMethod):
    """Prunes where a given mask is 0."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != t.shape:
            raise AssertionError(
                f"the mask must have shape {tuple(t.shape)}, not {tuple(self.mask.shape)}"
            )
        return default_mask * self.mask.to(default_mask.dtype)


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
    key = _hook_key(module, name)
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
