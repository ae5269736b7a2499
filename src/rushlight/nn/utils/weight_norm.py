"""Weight norm as a forward hook. `parametrizations.weight_norm` has replaced it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from rushlight._core.missing import missing_name
from rushlight._core.warn import warn
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils import _norms

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]

M = TypeVar("M", bound=Module)


class WeightNorm:
    """The hook that computes `name` from `name_g` and `name_v` before each call."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, module: Module) -> Tensor:
        """The weight, from the present norms and direction."""
        norms, direction = (getattr(module, self.name + end) for end in ("_g", "_v"))
        return _norms.with_norms(norms, direction, self.dim)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))

    @staticmethod
    def apply(module: Module, name: str, dim: int | None) -> WeightNorm:
        """Split the parameter in two, and register the hook."""
        if _keys_of_hooks(module, name):
            raise RuntimeError(f"{name!r} already has a weight norm")
        hook, weight = WeightNorm(name, dim), _norms.tensor_named(module, name).detach()
        norms = _norms.slice_norms(weight, hook.dim)
        del module._parameters[name]
        module.register_parameter(f"{name}_g", Parameter(norms))
        module.register_parameter(f"{name}_v", Parameter(weight))
        hook(module, ())
        module.register_forward_pre_hook(hook)
        return hook

    def remove(self, module: Module) -> None:
        """Join the two parameters again. The hook itself stays registered."""
        weight = self.compute_weight(module).detach()
        for end in ("", "_g", "_v"):
            delattr(module, self.name + end)
        setattr(module, self.name, Parameter(weight))


def _keys_of_hooks(module: Module, name: str) -> list[int]:
    hooks = module._forward_pre_hooks.items()
    return [key for key, hook in hooks if isinstance(hook, WeightNorm) and hook.name == name]


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Learn a weight as `name_g`, a norm for each slice along `dim`, and a direction `name_v`."""
    warn("utils.weight_norm is deprecated; use utils.parametrizations.weight_norm", FutureWarning)
    WeightNorm.apply(module, name, dim)
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Make the weight one parameter again, with its present value."""
    keys = _keys_of_hooks(module, name)
    if not keys:
        raise ValueError(f"{name!r} of {module._get_name()} has no weight norm")
    module._forward_pre_hooks.pop(keys[0]).remove(module)  # type: ignore[attr-defined]
    return module


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
