import copy
import importlib

import pytest
import torch

import rushlight

both = pytest.mark.parametrize("lib", [rushlight, torch])


def optimizer_of(lib):
    param = lib.ones(1)
    param.grad = lib.ones(1)
    return lib.optim.SGD([param], 0.5)


@both
def test_step_hooks_run_in_order_and_may_replace_the_arguments(lib):
    every = importlib.import_module(f"{lib.__name__}.optim.optimizer")
    optimizer, seen = optimizer_of(lib), []
    with (
        optimizer.register_step_pre_hook(lambda o, args, _: (args, {"closure": lambda: "loss"})),
        optimizer.register_step_post_hook(lambda o, args, kwargs: seen.append(list(kwargs))),
        every.register_optimizer_step_pre_hook(lambda o, *call: seen.append(call == ((o,), {}))),
        every.register_optimizer_step_post_hook(lambda *_: seen.append("last")),
    ):
        assert optimizer.step() == "loss"
    assert optimizer.step() is None
    assert seen == [True, ["closure"], "last"]
    optimizer.register_step_pre_hook(lambda *_: 1)
    with pytest.raises(RuntimeError, match="args"):
        optimizer.step()


@both
def test_state_dict_hooks(lib):
    optimizer, seen = optimizer_of(lib), []
    optimizer.register_state_dict_pre_hook(lambda _: seen.append("second"))
    optimizer.register_state_dict_pre_hook(lambda _: seen.append("first"), prepend=True)
    optimizer.register_state_dict_post_hook(lambda _, state: {"inner": state})
    optimizer.register_load_state_dict_pre_hook(lambda _, state: state["inner"])
    optimizer.register_load_state_dict_post_hook(lambda _: seen.append("loaded"))
    optimizer.load_state_dict(optimizer.state_dict())
    assert seen == ["first", "second", "loaded"]
    assert "state" in copy.deepcopy(optimizer).state_dict()


def test_subclass_runs_the_hooks_once_even_without_init():
    class Twice(rushlight.optim.SGD):
        def step(self, closure=None):
            super().step()
            super().step()

    class Wrapper(rushlight.optim.Optimizer):
        def __init__(self, inner):
            self.inner = inner

        def step(self):
            self.inner.step()

    wrapper, seen = Wrapper(Twice([rushlight.ones(1)])), []
    for each in (wrapper, wrapper.inner):
        each.register_step_post_hook(lambda optimizer, *_: seen.append(optimizer))
    wrapper.step()
    assert seen == [wrapper.inner, wrapper]
