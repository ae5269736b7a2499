"""What every optimizer has: groups of parameters, their settings, and state for each."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar

from rushlight._core import marks
from rushlight._core.missing import missing_name
from rushlight._core.naming import publish as _publish
from rushlight._core.warn import warn
from rushlight._tensor import Tensor
from rushlight.optim._hooks import (
    Hooked,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

__tracing__ = marks.Tracing.READS_SETTINGS

__all__ = [
    "Optimizer",
    "ParamsT",
    "register_optimizer_step_post_hook",
    "register_optimizer_step_pre_hook",
    "required",
]

StateDict = dict[str, Any]
ParamsT = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]


class _Required:
    """The default of a setting that each parameter group has to give for itself."""

    def __repr__(self) -> str:
        return "<required parameter>"

    def __reduce__(self) -> str:
        return "required"


required = _Required()


class Optimizer(Hooked):
    """The base of all optimizers. A subclass passes its `defaults` here and defines `step`.

    `params` holds tensors, (name, tensor) pairs, or dicts with "params" and their own settings.
    """

    # The settings that may change between replays of a compiled step. Read them by `live_number`.
    _live_settings: ClassVar[tuple[str, ...]] = ()
    # The 0-dim entries of a parameter's state, which half precision could not hold.
    _scalars: ClassVar[tuple[str, ...]] = ("step",)

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or dicts, not one tensor")
        if hasattr(params, "parameters") and not isinstance(params, Iterable):
            raise TypeError("an optimizer takes a module's parameters(), not the module")
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        listed: list[Any] = list(params)
        if not listed:
            raise ValueError("the optimizer was given an empty list of parameters")
        for group in listed if isinstance(listed[0], dict) else [{"params": listed}]:
            self.add_param_group(group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters. A `closure` computes the loss and its gradients first."""
        raise NotImplementedError(f"{type(self).__name__} must define step")

    @marks.traced_as(marks.Tracing.TRUSTED)  # it touches neither state nor settings
    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradient of every parameter, or fill it with zeros."""
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    param.grad = None
                elif param.grad is not None:
                    if param.grad.requires_grad:
                        param.grad.detach_()
                    param.grad.zero_()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Optimize more parameters. Settings that the group leaves out take the defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, not {type(param_group).__name__}")
        params, names = _tensors_and_names(param_group["params"])
        for param in params:
            if not (param.is_leaf or param.retains_grad or self.defaults.get("differentiable")):
                raise ValueError(
                    "only leaf tensors can be optimized, but one of these was computed from "
                    "others; use detach().requires_grad_()"
                )
        for name, default in self.defaults.items():
            if default is required and name not in param_group:
                raise ValueError(f"the parameter group must give a value for {name!r}")
        is_named = bool(names) or "param_names" in param_group
        if self.param_groups and is_named != ("param_names" in self.param_groups[0]):
            raise ValueError("either every parameter group has names or none has")
        distinct = set(params)
        if any(not distinct.isdisjoint(group["params"]) for group in self.param_groups):
            raise ValueError("a parameter cannot be in more than one parameter group")
        if len(distinct) != len(params):
            warn("a parameter group holds duplicate parameters, which each step will update twice")
        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, with parameters replaced by numbers. Nothing is copied."""
        for hook in tuple(self._optimizer_state_dict_pre_hooks.values()):
            hook(self)
        numbers: dict[Tensor, int] = {}
        for number, param in enumerate(_members(self.param_groups)):
            numbers.setdefault(param, number)
        packed = {
            "state": {
                numbers[key] if isinstance(key, Tensor) else key: value
                for key, value in self.state.items()
            },
            "param_groups": [
                _settings(group) | {"params": [numbers[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }
        return self._passed_through(self._optimizer_state_dict_post_hooks, packed)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Adopt what `state_dict` gave, in each parameter's dtype and on its device.

        Tensors that need no conversion are shared, so later steps write to them.
        """
        hooks = self._optimizer_load_state_dict_pre_hooks
        state_dict = self._passed_through(hooks, dict(state_dict))
        saved_groups = state_dict["param_groups"]
        sizes, saved_sizes = (
            [len(group["params"]) for group in groups]
            for groups in (self.param_groups, saved_groups)
        )
        if sizes != saved_sizes:
            raise ValueError(
                f"the state dict has parameter groups of sizes {saved_sizes}, "
                f"but the optimizer has {sizes}"
            )
        params = dict(zip(_members(saved_groups), _members(self.param_groups), strict=True))
        moves_counts = set(_members(filter(counts_on_device, saved_groups)))
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            if key in params:
                state[params[key]] = self._converted_for(params[key], value, key in moves_counts)
            else:
                state[key] = value
        groups = []
        for group, saved in zip(self.param_groups, saved_groups, strict=True):
            kept = {key: group[key] for key in ("params", "param_names") if key in group}
            groups.append(kept | copy.deepcopy(_settings(saved)))
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in tuple(self._optimizer_load_state_dict_post_hooks.values()):
            hook(self)

    def _converted_for(self, param: Tensor, value: Any, moves_count: bool, key: Any = None) -> Any:
        if isinstance(value, Tensor):
            device = None if key == "step" and not moves_count else param.device
            is_cast = param.is_floating_point() and key not in self._scalars
            return value.to(device, param.dtype if is_cast else value.dtype)
        if isinstance(value, dict):
            return {
                name: self._converted_for(param, x, moves_count, name) for name, x in value.items()
            }
        if type(value) in (list, tuple):
            return type(value)(self._converted_for(param, item, moves_count) for item in value)
        return value

    def __getstate__(self) -> dict[str, Any]:
        return {"defaults": self.defaults, "state": self.state, "param_groups": self.param_groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        for group in self.param_groups:  # an older checkpoint lacks the newer settings
            for name, default in self.defaults.items():
                group.setdefault(name, default)

    def __repr__(self) -> str:
        blocks = [
            f"\nParameter Group {number}\n"
            + "".join(f"    {name}: {group[name]}\n" for name in sorted(_settings(group)))
            for number, group in enumerate(self.param_groups)
        ]
        return f"{type(self).__name__} ({''.join(blocks)})"


@marks.traced_as(marks.Tracing.STEPS_OPTIMIZER)  # a step calls it, and its `lr` must stay live
def counts_on_device(group: dict[str, Any]) -> bool:
    """Whether a count of steps lives with its parameter. Otherwise it starts on the CPU."""
    return bool(group.get("capturable") or group.get("fused"))


def _members(groups: Iterable[dict[str, Any]]) -> list[Any]:
    return [param for group in groups for param in group["params"]]


def _settings(group: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in group.items() if name != "params"}


def _tensors_and_names(entries: Any) -> tuple[list[Tensor], list[str]]:
    if isinstance(entries, (set, frozenset)):
        raise TypeError("parameters must come in a fixed order, which a set lacks; use a list")
    params, names = [], []
    for entry in [entries] if isinstance(entries, Tensor) else entries:
        if isinstance(entry, tuple):
            name, entry = entry
            names.append(name)
        if not isinstance(entry, Tensor):
            raise TypeError(f"only tensors can be optimized, not {type(entry).__name__}")
        params.append(entry)
    if names and len(names) != len(params):
        raise ValueError("either every parameter has a name or none has")
    return params, names


_publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
