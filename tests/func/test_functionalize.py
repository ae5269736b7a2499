"""`functionalize` keeps a function's results and effects, and hides its writes."""

import functools

import pytest
import torch
import torch.fx.experimental.proxy_tensor

import rushlight as rl
from rushlight.func import functionalize, grad, jacfwd, jacrev, vmap
from rushlight.fx.experimental.proxy_tensor import make_fx
from rushlight.testing import assert_close
from tests.compiler.replaying import assert_replay_agrees
from tests.library.operators import accumulate, sine


def through_views(x):
    y = x + 1
    flat, column = y.view(-1), y.T[1]
    flat[1::2].mul_(3)
    y[0].add_(x[1])
    y.T[None].squeeze(0)[2] = 5
    y.diagonal().sub_(x[0, :2])
    return y * column[:, None] + flat.sum()


def through_strides(x):
    y = x.T.exp() * 1
    y.as_strided((2,), (3,), 1).add_(x[0, 0])
    y.T.reshape(-1).unfold(0, 2, 3).neg_()
    return y.T.view(-1)


def with_out_and_indices(x):
    y, index = x.new_empty(0), rl.tensor([1, 0, 1])
    rl.add(x.detach(), 1, out=y)
    y[index[:2], index[1:]] = x[0, :2]
    y.index_add_(1, index, x * x).masked_fill_(x > 0.5, -1)
    return y.t_().unsqueeze_(0).add_(1)


def beside_a_detached_alias(x):
    y = x.new_zeros(2, 3)
    constant = y.detach()[0]
    y += x * x
    return y * constant


def of_other_dtypes(x):
    y, count = x.half(), x.new_zeros(3, dtype=rl.int64)
    y += x
    count[1:] += 2
    return y.float() * count


FUNCTIONAL = (
    through_views,
    through_strides,
    with_out_and_indices,
    beside_a_detached_alias,
    of_other_dtypes,
)


def under_no_grad(x):
    y = x * 2
    with rl.no_grad():
        y[0] += 1
    y.detach()[1].mul_(2)
    return y * y


def through_complex_views(x):
    z = rl.complex(x, x)
    z.mul_(2)
    z.imag[0] = 1
    z.add_(1)
    rl.view_as_real(z)[1, :, :1].fill_(2)
    return z.abs()


class Doubling(rl.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, gradient):
        return 2 * gradient

    @staticmethod
    def jvp(ctx, tangent):
        return tangent.mul_(2)


def with_a_custom_function(x):
    y = (x + 1).add_(x)
    Doubling.apply(y[0]).add_(1)
    return y * y


@pytest.mark.parametrize(
    "f", [*FUNCTIONAL, under_no_grad, through_complex_views, with_a_custom_function]
)
@pytest.mark.parametrize("remove", ["mutations", "mutations_and_views"])
def test_results_and_derivatives_are_unchanged(f, remove):
    rl.manual_seed(0)
    functionalize = functools.partial(rl.func.functionalize, remove=remove)
    x, batch = rl.rand(2, 3), rl.rand(4, 2, 3)
    assert_close(functionalize(f)(x), f(x), check_stride=remove == "mutations")
    assert_close(vmap(functionalize(f))(batch), rl.stack(list(map(f, batch))))
    for transform in jacrev, jacfwd:
        expected = transform(f)(x)
        assert_close(
            [transform(functionalize(f))(x), functionalize(transform(f))(x)], [expected] * 2
        )
    x.requires_grad_()
    assert_close(*(rl.autograd.grad(each(x).sum(), x) for each in (functionalize(f), f)))


def writes_in(graph):
    targets = [node.target for node in graph.graph.nodes if hasattr(node.target, "_schema")]
    return [str(each) for each in targets if each._schema.is_mutable]


@pytest.mark.parametrize("f", FUNCTIONAL)
def test_a_traced_graph_has_no_writes(f):
    rl.manual_seed(0)
    assert writes_in(make_fx(f)(rl.rand(2, 3)))
    graph, x = make_fx(functionalize(f))(rl.rand(2, 3)), rl.rand(2, 3)
    assert not writes_in(graph)
    assert_close(graph(x), f(x))


@pytest.mark.parametrize("f", FUNCTIONAL)
def test_a_traced_graph_may_have_no_views_either(f):
    rl.manual_seed(0)
    graph = make_fx(functionalize(f, remove="mutations_and_views"))(x := rl.rand(2, 3))
    views = [x.target for x in graph.graph.nodes if getattr(x.target, "is_view", False)]
    assert not writes_in(graph) and set(views) <= {rl.ops.aten.detach.default}
    assert_close(graph(x.cos()), f(x.cos()))


def test_views_become_pytorchs_copies():
    def operators(lib):
        f = lambda x: x.t()[1:].unsqueeze(0).expand(2, 2, 2)[0].diagonal() * 2
        f = lib.func.functionalize(f, remove="mutations_and_views")
        graph = lib.fx.experimental.proxy_tensor.make_fx(f)(x := lib.arange(6.0).view(2, 3))
        return [str(x.target) for x in graph.graph.nodes][1:], graph(x).tolist()

    assert operators(rl) == operators(torch)


def test_an_argument_is_written_once_at_the_end(lib):
    def f(x):
        x[0].add_(1)
        return x.mul_(2).sum()

    graph = lib.fx.experimental.proxy_tensor.make_fx(lib.func.functionalize(f))(lib.ones(2))
    assert writes_in(graph) == ["aten.copy_.default"]
    for each in graph, lib.func.functionalize(f):
        assert (each(x := lib.ones(2)).item(), x.tolist()) == (6, [4, 2])


def test_transforms_around_it_accept_writes_that_they_would_refuse(agrees_with_pytorch):
    def story(lib):
        x, f = lib.rand(3), lib.func.functionalize
        overwriting = lambda x: x.exp().add_(1).sum()
        return lib.func.grad(f(overwriting))(x), lib.vmap(f(lambda x: lib.ones(()).add_(x)))(x)

    agrees_with_pytorch(story)


@pytest.mark.parametrize("remove", ["mutations", "mutations_and_views"])
def test_arguments_may_overlap_each_other_and_what_is_captured(remove):
    def outcome(transform):
        base, other = rl.arange(6.0), rl.arange(6.0)

        def f(a, b, c, d, out):
            a.add_(1)
            c.mul_(2)
            d.add_(b[:3])
            (e := d + 1)[:1].expand(4).fill_(7)
            other.add_(c)
            rl.neg(c, out=out)
            return c + other, b * 1, e

        arguments = base[:4], base[2:], other, rl.arange(6.0)[::2], rl.empty(0)
        return transform(f)(*arguments), arguments

    assert_close(outcome(lambda f: functionalize(f, remove=remove)), outcome(lambda f: f))


def test_a_bad_write_is_still_an_error():
    for f in lambda x: x.long().add_(0.5), lambda x: x[1:].add_(x[:2]), lambda x: x[0].add_(x):
        with pytest.raises(RuntimeError):
            functionalize(f)(rl.ones(3))
    with pytest.raises(RuntimeError, match="mutations_and_views"):
        functionalize(rl.sin, remove="views")


def test_modules_and_users_operators_run_inside():
    net = rl.nn.Sequential(rl.nn.BatchNorm1d(3), rl.nn.ReLU(inplace=True))
    op, add, x = sine(rl, "functionalized"), accumulate(rl, "functionalized"), rl.rand(2, 3)

    def f(x):
        add(total := x.new_ones(2, 3).mul_(2), x.detach())
        return (op(net(x)).mul_(2) + total.add_(1)).sum()

    assert_close(functionalize(f)(x), f(x))
    assert net[0].num_batches_tracked == 2
    rl.func.replace_all_batch_norm_modules_(net)
    assert_close(grad(functionalize(f))(x), grad(f)(x))


@pytest.mark.parametrize("remove", ["mutations", "mutations_and_views"])
def test_it_compiles(remove):
    f = functionalize(lambda x: through_views(x.mul_(2)), remove=remove)
    assert_replay_agrees(lambda x: f(x), lambda: [rl.rand(2, 3)])


def test_batch_norms_without_statistics_can_be_mapped(agrees_with_pytorch):
    def story(lib):
        net = lib.nn.Sequential(lib.nn.Sequential(lib.nn.BatchNorm1d(2)))
        assert lib.func.replace_all_batch_norm_modules_(net) is net
        return lib.vmap(net.eval())(lib.rand(3, 4, 2)), len(net.state_dict())

    agrees_with_pytorch(story)
