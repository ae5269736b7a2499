"""A checkpoint's contexts, its early stop, and the policies that keep some of its results."""

import contextlib
import functools

import pytest
import torch.utils._python_dispatch
import torch.utils.checkpoint

import rushlight as rl
from rushlight.testing import assert_close
from rushlight.utils.checkpoint import CheckpointPolicy
from tests.compiler.replaying import assert_replay_agrees
from tests.library.operators import sine


@pytest.fixture(params=[rl, torch], ids=["rushlight", "torch"])
def lib(request):
    return request.param


def selectively(lib, function, x, policy, **options):
    module = lib.utils.checkpoint
    contexts = functools.partial(module.create_selective_checkpoint_contexts, policy, **options)
    return module.checkpoint(function, x, use_reentrant=False, context_fn=contexts)


def test_each_run_has_its_context_and_the_second_may_stop_early(lib):
    module, seen = lib.utils.checkpoint, []

    @contextlib.contextmanager
    def noted(name):
        seen.append(name)
        yield

    def block(x):
        y = x.sin()
        seen.append("end")
        return y

    x, contexts = lib.ones((), requires_grad=True), lambda: (noted("first"), noted("second"))
    module.checkpoint(block, x, use_reentrant=False, context_fn=contexts).backward()
    with module.set_checkpoint_early_stop(False):
        y = module.checkpoint(block, x, use_reentrant=False, context_fn=contexts)
    y.backward()
    assert seen == ["first", "end", "second", "first", "end", "second", "end"]
    with pytest.raises(ValueError, match="use_reentrant=False"):
        module.checkpoint(block, x, use_reentrant=True, context_fn=contexts)


def test_a_kept_product_is_not_made_again(lib):
    seen, mm = [], lib.ops.aten.mm.default

    class Log(lib.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    block, x = lambda x: ((x @ x).sin() @ x).cos(), lib.rand(2, 2, requires_grad=True)
    expected, counts = lib.autograd.grad(block(x).sum(), x), []
    for policy in [], [mm], lambda ctx, op, *args, **kwargs: op is mm and ctx.op_output.ndim == 2:
        y = selectively(lib, block, x, policy).sum()
        with Log():
            found = lib.autograd.grad(y, x)
        lib.testing.assert_close(found, expected)
        counts.append(seen.count(mm))
        seen.clear()
    assert counts == [6, 4, 4]


@pytest.mark.parametrize("choice", CheckpointPolicy)
def test_any_choice_for_any_call_gives_the_plain_derivatives(choice, gpus):
    net = rl.nn.Sequential(
        rl.nn.Linear(3, 3), rl.nn.Dropout(), rl.nn.LayerNorm(3), rl.nn.Dropout()
    ).cuda()
    x = rl.rand(4, 3, device="cuda", requires_grad=True)

    def derivatives(run):
        rl.manual_seed(0)
        (first,) = rl.autograd.grad(run(x).sin().sum(), x, create_graph=True)
        return (
            first,
            rl.autograd.grad(first.square().sum(), net[0].weight),
            rl.rand(1, device="cuda"),
        )

    for period in 1, 2, 3:
        calls = iter(range(1000))
        policy = lambda *args, period=period, calls=calls, **kwargs: (
            next(calls) % period == 0 and choice
        )
        assert_close(
            derivatives(functools.partial(selectively, rl, net, policy=policy)), derivatives(net)
        )


def test_a_kept_result_must_not_be_written(lib):
    block, x = lambda x: (x @ x).mul_(2).sin(), lib.rand(2, 2, requires_grad=True)
    with pytest.raises(RuntimeError, match="mutated"):
        selectively(lib, block, x, [lib.ops.aten.mm.default]).sum().backward()
    with pytest.raises(ValueError):
        selectively(lib, block, x, [lib.ops.aten.mm])
    with pytest.raises(TypeError):
        selectively(lib, block, x, 3)


def test_a_written_result_may_be_made_again():
    block, x = lambda x: (x @ x).mul_(2).sin().sum(), rl.rand(2, 2, requires_grad=True)
    y = selectively(rl, block, x, [rl.ops.aten.mm.default], allow_cache_entry_mutation=True)
    assert_close(rl.autograd.grad(y, x), rl.autograd.grad(block(x), x))


def test_a_users_operator_can_be_kept_in_a_compiled_step():
    op = sine(rl, "selective", calls=(calls := []))
    kept = [rl.ops.selective.sine.default]

    def step(x):
        return rl.autograd.grad(selectively(rl, lambda x: op(x).square(), x, kept).sum(), x)

    fast = assert_replay_agrees(step, lambda: [rl.rand(2, requires_grad=True)])
    calls.clear()
    fast(rl.rand(2, requires_grad=True))
    assert len(calls) == 2  # the forward pass, and the derivative
