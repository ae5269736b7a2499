"""A user's operator under the transforms, on fakes and GPUs, and under modes and subclasses."""

import itertools

import pytest
import torch

import rushlight as rl
from rushlight._subclasses.fake_tensor import DynamicOutputShapeException, FakeTensorMode
from rushlight.autograd import gradcheck, gradgradcheck
from rushlight.testing import assert_close
from rushlight.utils.checkpoint import checkpoint
from tests.library.operators import accumulate, scaled, sine

TRANSFORMS = {
    "jacrev": lambda lib, f: lib.func.jacrev(f),
    "jacfwd": lambda lib, f: lib.func.jacfwd(f),
    "vmap": lambda lib, f: lambda x: lib.vmap(f, 1)(lib.stack([x, 2 * x], 1)),
}


@pytest.mark.parametrize("has_vmap", [False, True])
def test_every_nesting_of_three_transforms(space, has_vmap):
    op, x = sine(rl, space, has_vmap=has_vmap, has_fake=False), [0.3, -0.8]
    for nesting in itertools.product(TRANSFORMS.values(), repeat=3):
        ours, theirs = lambda x: op(x * x, 2.0), lambda x: 2 * (x * x).sin()
        for transform in nesting:
            ours, theirs = transform(rl, ours), transform(torch, theirs)
        expected = theirs(torch.tensor(x, dtype=torch.float64)).numpy()
        assert_close(ours(rl.tensor(x, dtype=rl.float64)).numpy(), expected)


def test_lists_optionals_and_several_results(agrees_with_pytorch, space):
    def story(lib):
        op, (a, by, bias) = scaled(lib, space), (lib.randn(2, 3).requires_grad_() for _ in range(3))
        results = op([a, lib.ones(2, 3), a], by, bias), op([a], by)
        loss = (results[0][1] * results[1][1]).sum()
        return results, lib.autograd.grad(loss, (a, by, bias), create_graph=True)

    agrees_with_pytorch(story)


def test_all_derivatives_agree_with_finite_differences(space):
    rl.manual_seed(0)
    op, inputs = scaled(rl, space), [rl.randn(2, 2).double().requires_grad_() for _ in range(4)]
    f = lambda a, b, by, bias: op([a, b], by, bias)[1]
    checks = {"check_batched_grad": True, "check_batched_forward_grad": True}
    assert gradcheck(f, inputs, check_forward_ad=True, **checks)
    assert gradgradcheck(f, inputs, check_fwd_over_rev=True)


def test_without_a_rule_vmap_loops_over_the_samples(space):
    calls, x = [], rl.rand(2, 3)
    assert_close(rl.vmap(sine(rl, space, calls=calls), 1)(x), x.T.sin())
    assert_close(rl.vmap(sine(rl, space, calls=calls, has_vmap=True), 1)(x), x.T.sin())
    assert calls == [(2,), (2,), (2,), (3, 2)]
    op = scaled(rl, space)
    looped = [rl.stack(each) for each in zip(*(op([row, x[0]], x[1]) for row in x), strict=True)]
    assert_close(rl.vmap(lambda row: op([row, x[0]], x[1]))(x), looped)
    assert [y.shape for y in rl.vmap(lambda row: op([row], x[1]))(x[:0])] == [(0, 3), (0, 3), (0,)]


def test_a_vmap_rule_gets_lists_and_may_place_its_results(agrees_with_pytorch, space):
    def story(lib):
        op, x, seen = scaled(lib, space), lib.rand(4, 3), []

        @op.register_vmap
        def _(info, in_dims, xs, by, bias=None):
            seen.append([info.batch_size, [dim is None for dim in in_dims[0]], in_dims[1] is None])
            signs, total, positions = op(xs, by.expand(info.batch_size, -1))
            return (signs, total.T, positions), (0, 1, 0)

        return lib.vmap(lambda row: op([row, x[0]], x[1]))(x), seen

    agrees_with_pytorch(story)


def test_a_write_under_the_transforms(space):
    op, x, total = accumulate(rl, space), rl.rand(2, 3), rl.ones(2, 3)
    rl.vmap(lambda total, x: (op(total, x), x)[1])(total, x)
    assert_close(total, 1 + x)
    with pytest.raises(RuntimeError, match="all samples share"):
        rl.vmap(lambda x: (op(total[0], x), x)[1])(x)

    def f(x, is_written):
        op(y := 2 * x if is_written else rl.zeros(3), x.detach())
        return (x * y).sum()

    assert_close(rl.func.grad(f)(x[0], False), x[0])
    with pytest.raises(RuntimeError, match="no autograd formula"):
        rl.func.grad(f)(x[0], True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        rl.func.jacfwd(f)(x[0], True)


def test_forward_mode_refuses_a_backward_that_it_cannot_follow(space):
    op = sine(rl, space)
    op.register_autograd(lambda ctx, gradient: 2 * gradient.detach())
    with pytest.raises(RuntimeError, match="detaches its gradient"):
        rl.func.jvp(op, (rl.ones(2),), (rl.ones(2),))


def test_a_backward_of_the_wrong_form_is_named(space):
    op, x = scaled(rl, space), rl.ones(2, requires_grad=True)
    for backward, complaint in [
        (lambda ctx, _, g, __: ([g, g],), "no gradient for by"),
        (lambda ctx, _, g, __: (g, g), "a list of 2 for xs"),
    ]:
        op.register_autograd(backward)
        with pytest.raises(RuntimeError, match=complaint):
            op([x, x], x)[1].sum().backward()


def test_a_checkpoint_runs_it_again(space):
    op, x = sine(rl, space), rl.rand(2, requires_grad=True)
    y = checkpoint(lambda x: op(op(x)), x, use_reentrant=False)
    assert_close(rl.autograd.grad(y.sum(), x)[0], x.sin().cos() * x.cos())


def test_gradients_stay_on_the_gpu(space, gpus):
    x = rl.rand(3, device="cuda:1")
    assert_close(rl.vmap(rl.func.grad(sine(rl, space)))(x), x.cos())


def test_fakes_never_reach_the_kernel(space):
    op = sine(rl, space, calls=(calls := []))
    with FakeTensorMode():
        x = rl.rand(2, 3, device="cuda:1", requires_grad=True)
        assert rl.vmap(rl.func.hessian(op))(x).shape == (2, 3, 3, 3)
        accumulate(rl, space)(x.detach(), x.detach())
    op(x).sum().backward()
    assert (x.grad.shape, x.grad.device, op(rl.ones(4, device="meta")).is_meta) == (
        (2, 3),
        x.device,
        True,
    )
    assert not calls
    with pytest.raises(RuntimeError, match="register_fake"):
        sine(rl, space, has_fake=False)(x)


def test_a_fake_cannot_have_a_size_that_depends_on_values(space):
    op = sine(rl, space)
    op.register_fake(lambda x: x.new_empty(rl.library.get_ctx().new_dynamic_size()))
    with FakeTensorMode(), pytest.raises(DynamicOutputShapeException):
        op(rl.ones(2))
    assert rl.library.get_ctx() is None


def test_a_mode_sees_the_operator_whole(lib, space):
    op, seen = sine(lib, space), []

    class Log(lib.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append((str(func), args[1:], kwargs))
            return func(*args, **kwargs)

    x = lib.zeros((), requires_grad=True)
    with Log():
        y = op(x, 2, phase=0.5)
    assert seen[0] == (f"{space}.sine.default", (2.0,), {"phase": 0.5})
    assert not any("mul" in name or "sin." in name for name, *_ in seen)
    assert lib.autograd.grad(y, x)[0].item() == pytest.approx(1.755165)
    op.register_torch_dispatch(Log, lambda mode, func, types, args, kwargs: args[0] + 7)
    with Log():
        y = op(x)
    assert y.item() == 7


def test_subclasses_are_offered_it(lib, space):
    class Tagged(lib.Tensor):
        pass

    class Pair(lib.Tensor):
        def __new__(cls, a, b):
            pair = lib.Tensor._make_wrapper_subclass(cls, a.shape, dtype=a.dtype)
            pair.parts = a, b
            return pair

        __torch_function__ = lib._C._disabled_torch_function_impl

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return Pair(*(func(each, *args[1:]) for each in args[0].parts))

    op, x = sine(lib, space), lib.rand(2)
    assert type(op(x.as_subclass(Tagged))) is Tagged
    lib.testing.assert_close(op(Pair(x, 2 * x)).parts, (x.sin(), (2 * x).sin()))
