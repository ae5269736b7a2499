"""Modules as functions of tuples of tensors, as the `functorch` package has them."""

import copy
from collections.abc import Sequence
from typing import Any

from rushlight._ops.manipulation import stack
from rushlight._tensor import Tensor
from rushlight.func import functional_call
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

Tensors = tuple[Tensor, ...]


class FunctionalModule(Module):
    """A copy of a module, which is called with its parameters as the first argument."""

    def __init__(self, model: Module) -> None:
        super().__init__()
        self.param_names = [name for name, _ in model.named_parameters()]
        self.buffer_names = [name for name, _ in model.named_buffers()]
        vars(self)["stateless_model"] = copy.deepcopy(model)  # no child, so it has no parameters

    def train(self, mode: bool = True) -> Any:
        self.stateless_model.train(mode)
        return super().train(mode)

    def forward(self, params: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        tensors = dict(zip(self.param_names + self.buffer_names, params, strict=True))
        return functional_call(self.stateless_model, tensors, args, kwargs)


class FunctionalModuleWithBuffers(FunctionalModule):
    """As `FunctionalModule`, with the buffers as the second argument."""

    def forward(
        self, params: Sequence[Tensor], buffers: Sequence[Tensor], *args: Any, **kwargs: Any
    ) -> Any:
        return super().forward((*params, *buffers), *args, **kwargs)


def _state(model: Module, is_frozen: bool) -> tuple[Tensors, Tensors]:
    parameters = [
        Parameter(each.detach().clone(), each.requires_grad and not is_frozen)
        for each in model.parameters()
    ]
    return tuple(parameters), tuple(each.detach().clone() for each in model.buffers())


def make_functional(
    model: Module, disable_autograd_tracking: bool = False
) -> tuple[FunctionalModule, Tensors]:
    """A module without buffers as a function of its parameters, and copies of those."""
    parameters, buffers = _state(model, disable_autograd_tracking)
    if buffers:
        raise RuntimeError("this module has buffers; use make_functional_with_buffers")
    return FunctionalModule(model), parameters


def make_functional_with_buffers(
    model: Module, disable_autograd_tracking: bool = False
) -> tuple[FunctionalModuleWithBuffers, Tensors, Tensors]:
    """A module as a function of its parameters and buffers, and copies of those."""
    return FunctionalModuleWithBuffers(model), *_state(model, disable_autograd_tracking)


def combine_state_for_ensemble(
    models: Sequence[Module],
) -> tuple[FunctionalModuleWithBuffers, Tensors, Tensors]:
    """As `make_functional_with_buffers`, with the state of several modules stacked for `vmap`."""
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError("an ensemble needs modules of one class, all training or all not")
    parameters, buffers = (
        tuple(stack(column) for column in zip(*rows, strict=True))
        for rows in zip(*(_state(model, False) for model in models), strict=True)
    )
    return FunctionalModuleWithBuffers(models[0]), parameters, buffers
