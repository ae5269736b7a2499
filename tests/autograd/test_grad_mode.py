import inspect
import threading

import pytest
import torch

import rushlight
from tests.compiler.deferring import assert_deferral_agrees


def test_modes_nest_and_are_restored_after_an_exception(lib):
    seen = []
    with pytest.raises(KeyError), lib.no_grad():
        with lib.enable_grad():
            with lib.set_grad_enabled(False):
                seen.append(lib.is_grad_enabled())
            seen.append(lib.is_grad_enabled())
        seen.append(lib.is_grad_enabled())
        raise KeyError
    assert (seen, lib.is_grad_enabled()) == ([False, True, False], True)


@pytest.mark.parametrize(
    "mode",
    [
        lambda lib: lib.no_grad,
        lambda lib: lib.no_grad(),
        lambda lib: lib.set_grad_enabled(False),
        lambda lib: lib.inference_mode,
        lambda lib: lib.inference_mode(),
        lambda lib: lib.inference_mode(mode=True),
    ],
)
def test_decorator_acts_only_during_calls_even_recursive_ones(lib, mode):
    @mode(lib)
    def probe(depth=2):
        """Its own words."""
        return [*(probe(depth - 1) if depth else ()), lib.is_grad_enabled()]

    assert lib.is_grad_enabled()
    assert (probe(), lib.is_grad_enabled()) == ([False] * 3, True)
    assert (probe.__name__, probe.__doc__) == ("probe", "Its own words.")


def test_generator_is_in_its_mode_only_while_it_runs(lib):
    seen = []

    @lib.no_grad()
    def echo():
        try:
            received = yield lib.is_grad_enabled()
            try:
                yield received
            except KeyError:
                yield "caught", lib.is_grad_enabled()
        finally:
            seen.append(lib.is_grad_enabled())

    assert inspect.isgeneratorfunction(echo)
    running = echo()
    assert (next(running), lib.is_grad_enabled()) == (False, True)
    assert running.send(5) == 5
    assert running.throw(KeyError()) == ("caught", False)
    running.close()
    assert (seen, lib.is_grad_enabled()) == ([False], True)


def test_generator_passes_on_its_return_value_and_its_exception(lib):
    @lib.enable_grad()
    def inner(key):
        yield lib.is_grad_enabled()
        return {"a": 7}[key]

    def outer(key):
        yield (yield from inner(key))

    with lib.no_grad():
        assert list(outer("a")) == [True, 7]
        with pytest.raises(KeyError):
            list(outer("b"))
        assert not lib.is_grad_enabled()


def test_set_grad_enabled_is_also_a_plain_switch(lib):
    with lib.enable_grad():
        lib.set_grad_enabled(False)
        assert not (lib.ones(1, requires_grad=True) * 2).requires_grad
    with pytest.raises(TypeError):
        lib.set_grad_enabled(None)
    assert lib.is_grad_enabled()


def test_factories_and_backward_ignore_no_grad(lib):
    x = lib.ones(1, requires_grad=True)
    loss = (x**3).sum()
    with lib.no_grad():
        assert lib.ones(1, requires_grad=True).requires_grad
        (slope,) = lib.autograd.grad(loss, x, create_graph=True)
    assert lib.autograd.grad(slope, x)[0].item() == 6


def test_inference_mode_outlasts_enable_grad_until_it_is_switched_off(lib):
    x = lib.ones(1, requires_grad=True)
    with lib.inference_mode():
        with lib.enable_grad():
            assert not (x * 2).requires_grad
        with lib.inference_mode(False):
            assert (x * 2).requires_grad
        assert lib.is_inference_mode_enabled()
    assert not lib.is_inference_mode_enabled()


def test_hooks_run_with_gradients_on_only_under_create_graph(lib):
    x, seen = lib.ones(1, requires_grad=True), []
    x.register_hook(lambda g: seen.append(lib.is_grad_enabled()))
    for create_graph in (False, True):
        lib.autograd.grad(x * 2, x, create_graph=create_graph)
    assert seen == [False, True]


def inference_flags(lib):
    before = lib.ones(3)
    with lib.inference_mode():
        made = [lib.ones(2), before * 2, before[1:], before.detach(), before.add_(1)]
        made += [lib.tensor([1.0]), lib.ones(2, device="meta"), lib.eye(2).to_sparse()]
        thread = threading.Thread(target=lambda: made.append(before + 1))
        thread.start()
        thread.join()
        with lib.inference_mode(False):
            made.append(before * 3)
        made.append(before.sin())
    made += [made[0][1:], made[1].detach(), made[1].clone(), made[0] * 2, before]
    return [each.is_inference() for each in made]


def test_is_inference_follows_the_memory():
    assert inference_flags(rushlight) == inference_flags(torch)
    assert_deferral_agrees(lambda: inference_flags(rushlight))


def test_is_inference_on_a_gpu(gpus):
    with rushlight.inference_mode():
        x = rushlight.ones(2, device="cuda") * 2
    assert x[0].is_inference() and not x.clone().is_inference()


def test_is_inference_of_a_replayed_result():
    double = rushlight.compile(lambda x: x * 2, fullgraph=True)
    for is_on in [True] * 5 + [False] * 5:
        x = rushlight.ones(3)
        with rushlight.inference_mode(is_on):
            assert double(x).is_inference() is is_on


def test_a_compiled_branch_on_is_inference_is_not_stale():
    branch = rushlight.compile(lambda x: x * 2 if x.is_inference() else x * 3)
    with rushlight.inference_mode():
        inferred = rushlight.ones(())
    with pytest.warns(rushlight.compiler.CompileWarning, match="inference_mode"):
        assert [branch(rushlight.ones(())).item() for _ in range(8)] == [3] * 8
    assert branch(inferred) == 2
