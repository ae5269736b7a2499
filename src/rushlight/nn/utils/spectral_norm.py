"""Spectral norm as a forward hook. `parametrizations.spectral_norm` is the newer form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from rushlight._core.missing import missing_name
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils import _norms

__all__ = ["SpectralNorm", "remove_spectral_norm", "spectral_norm"]

M = TypeVar("M", bound=Module)


class SpectralNorm:
    """The hook that computes `name` from `name_orig`, `name_u` and `name_v` before each call."""

    _version = 1

    def __init__(
        self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        _norms.require_iterations(n_power_iterations)
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def reshape_weight_to_matrix(self, weight: Tensor) -> Tensor:
        """The weight with a row for each output."""
        return _norms.as_matrix(weight, self.dim)

    def compute_weight(self, module: Module, do_power_iteration: bool) -> Tensor:
        """The weight over its largest singular value, perhaps after refining that."""
        weight, left, right = (getattr(module, self.name + end) for end in ("_orig", "_u", "_v"))
        matrix = self.reshape_weight_to_matrix(weight)
        # In place, so that the first replica of a `DataParallel` updates the module itself.
        for _ in range(self.n_power_iterations if do_power_iteration else 0):
            right.copy_(_norms.unit(matrix.detach().mH.mv(left), self.eps))
            left.copy_(_norms.unit(matrix.detach().mv(right), self.eps))
        return weight / _norms.largest_singular_value(matrix, left, right)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))

    @staticmethod
    def apply(
        module: Module, name: str, n_power_iterations: int, dim: int, eps: float
    ) -> SpectralNorm:
        """Rename the parameter, add the singular vectors, and register the hook."""
        if _keys_of_hooks(module, name):
            raise RuntimeError(f"{name!r} already has a spectral norm")
        hook, weight = SpectralNorm(name, n_power_iterations, dim, eps), module._parameters[name]
        _norms.tensor_named(module, name)
        assert weight is not None
        left, right = _norms.random_unit_vectors(hook.reshape_weight_to_matrix(weight), eps)
        delattr(module, name)
        module.register_parameter(f"{name}_orig", weight)
        setattr(module, name, weight.data)  # so that initialising it still reaches the parameter
        module.register_buffer(f"{name}_u", left)
        module.register_buffer(f"{name}_v", right)
        module.register_forward_pre_hook(hook)
        module._register_state_dict_hook(_VersionNote(hook))
        return hook

    def remove(self, module: Module) -> None:
        """Put one parameter in place of the three tensors. The hook itself stays registered."""
        weight = self.compute_weight(module, do_power_iteration=False).detach()
        for end in ("", "_orig", "_u", "_v"):
            delattr(module, self.name + end)
        module.register_parameter(self.name, Parameter(weight))


class _VersionNote:
    """A hook that writes the state dict's version, without which PyTorch assumes an old layout."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    def __call__(self, module: Module, state_dict: Any, prefix: str, metadata: Any) -> None:
        metadata.setdefault("spectral_norm", {})[f"{self.fn.name}.version"] = self.fn._version


def _keys_of_hooks(module: Module, name: str) -> list[int]:
    hooks = module._forward_pre_hooks.items()
    return [key for key, hook in hooks if isinstance(hook, SpectralNorm) and hook.name == name]


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divide a weight by its largest singular value, whose estimate each call in training refines.

    `dim` runs over the layer's outputs: by default 1 for a transposed convolution, and else 0.
    """
    rows = _norms.output_dim(module) if dim is None else dim
    SpectralNorm.apply(module, name, n_power_iterations, rows, eps)
    return module


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Make the weight an ordinary parameter again, with its present value."""
    keys = _keys_of_hooks(module, name)
    if not keys:
        raise ValueError(f"{name!r} of {module._get_name()} has no spectral norm")
    module._forward_pre_hooks.pop(keys[0]).remove(module)  # type: ignore[attr-defined]
    for key, note in tuple(module._state_dict_hooks.items()):
        if isinstance(note, _VersionNote) and note.fn.name == name:
            del module._state_dict_hooks[key]
    return module


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
