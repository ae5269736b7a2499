import functools
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight
from rushlight._core.state import state
from rushlight.autograd import forward_ad
from rushlight.autograd.forward_ad import dual_level, make_dual, unpack_dual
from rushlight.func import grad, vmap
from rushlight.testing import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")


def views(lib, d):
    yield from (d[1:], d.expand(2, 3).T, d.as_strided((2,), (1,), 1), d.detach(), d.long())
    yield (d + lib.zeros(2, 3)).view(-1)


def a_write_reaches_earlier_views(lib, d):
    whole = lib.zeros(2, 3)
    column = whole[:, 1]
    whole[1] = d
    yield from (whole, column)
    whole.view(-1)[2:5].mul_(d).add_(d)
    yield from (whole, column)


def a_constant_clears_the_tangent(lib, d):
    y = d * 1
    y[0] = 5
    yield y
    yield y.zero_()


def writes_that_leave_the_tangent(lib, d):
    y = d * 1
    y.detach().mul_(2)
    lib.autograd.forward_ad.unpack_dual(y).primal.add_(1)
    yield y
    yield y.detach_()


def shapes_change_in_place(lib, d):
    y = d * 1
    tail = y[1:]
    yield y.unsqueeze_(0).t_().mul_(2)
    yield tail


def complex_views(lib, d):
    z = d * (1 + 2j)
    z.imag.mul_(d)
    yield from (z.real, z.conj(), lib.view_as_real(z))


def no_grad_keeps_tangents(lib, d):
    with lib.no_grad():
        y = d * d
    yield y


def forward_over_reverse(lib, d):
    weight = lib.tensor([1.0, 2.0, 4.0], requires_grad=True)
    y = weight * d
    y[1:].mul_(weight[:2])
    yield lib.autograd.grad(y.reciprocal().sum(), weight)[0]
    yield lib.autograd.grad(weight * weight, weight, d)[0]


def transforms_inside(lib, d):
    yield lib.vmap(lambda a: a * a)(d)
    yield lib.func.grad(lambda a: (a**3).sum())(d)


def a_second_tangent(lib, d):
    yield lib.autograd.forward_ad.make_dual(d, lib.ones(3))


def a_tangent_with_a_tangent(lib, d):
    yield lib.autograd.forward_ad.make_dual(lib.ones(3), d)


def a_tangent_of_another_shape(lib, d):
    yield lib.autograd.forward_ad.make_dual(lib.ones(3), lib.ones(1))


def an_integer_primal(lib, d):
    yield lib.autograd.forward_ad.make_dual(lib.arange(3), lib.ones(3))


@pytest.mark.parametrize(
    "story",
    [
        views,
        a_write_reaches_earlier_views,
        a_constant_clears_the_tangent,
        writes_that_leave_the_tangent,
        shapes_change_in_place,
        complex_views,
        no_grad_keeps_tangents,
        forward_over_reverse,
        transforms_inside,
        a_second_tangent,
        a_tangent_with_a_tangent,
        a_tangent_of_another_shape,
        an_integer_primal,
    ],
)
def test_primals_and_tangents_are_pytorchs(same_as_pytorch, story):
    def unpacked(lib):
        fw = lib.autograd.forward_ad
        with fw.dual_level():
            dual = fw.make_dual(lib.tensor([0.5, -1.0, 2.0]), lib.tensor([1.5, 0.25, -3.0]))
            yield from map(fw.unpack_dual, story(lib, dual))

    same_as_pytorch(unpacked)


def test_a_tangent_is_laid_out_as_its_primal(lib):
    fw = lib.autograd.forward_ad
    with fw.dual_level():
        y = fw.make_dual(lib.ones(2), lib.tensor([1.0, 2.0])) + lib.zeros(2, 2)
        assert fw.unpack_dual(y).tangent.view(-1).tolist() == [1, 2, 1, 2]


def test_tangents_end_with_their_level(lib):
    fw, x = lib.autograd.forward_ad, lib.ones(2)
    level = fw.enter_dual_level()
    dual = fw.make_dual(x, x, level=level)
    assert fw.unpack_dual(dual * 2).tangent.tolist() == [2, 2]
    fw.exit_dual_level(level=level)
    with pytest.raises(RuntimeError):
        fw.make_dual(x, x)
    with fw.dual_level():
        assert [fw.unpack_dual(each).tangent for each in (dual, dual[1:], dual * 2)] == [None] * 3


def test_a_level_ends_only_where_it_began():
    with pytest.raises(RuntimeError, match="no dual level"):
        forward_ad.exit_dual_level()
    with dual_level(), pytest.raises(RuntimeError, match="no dual level"):
        vmap(lambda x: forward_ad.exit_dual_level())(rushlight.ones(1))


def test_reverse_over_forward():
    x = rushlight.tensor([0.5, 2.0], requires_grad=True)
    with dual_level():
        slope = unpack_dual(make_dual(x, x).exp()).tangent
    slope.sum().backward()
    assert_close(x.grad, x.exp() * (x + 1))


def test_levels_nest_in_each_other_and_in_transforms():
    def slope(function, x):
        with dual_level():
            return unpack_dual(function(make_dual(x, rushlight.ones_like(x)))).tangent

    x, first = rushlight.tensor([0.5, 2.0]), lambda x: slope(lambda y: x * y**3, x)
    assert_close(slope(first, x), 9 * x**2)
    assert_close(vmap(grad(first))(x), 9 * x**2)


def test_a_dual_made_under_vmap_is_a_batch_only_if_it_must_be():
    x = rushlight.tensor([0.5, 2.0])
    slope = lambda t: unpack_dual(make_dual(x, t).square()).tangent
    with dual_level():
        assert_close(vmap(slope)(rushlight.eye(2)), (2 * x).diag())
        assert_close(vmap(lambda _: slope(x), out_dims=None)(x), 2 * x * x)


def test_an_inner_level_leaves_the_grad_mode_alone():
    with rushlight.enable_grad(), dual_level():
        with dual_level():
            rushlight.set_grad_enabled(False)
        assert not rushlight.is_grad_enabled()


def test_the_end_of_a_level_frees_tangents_without_the_collector():
    x = rushlight.ones(2, requires_grad=True)
    gc.disable()
    try:
        with dual_level():
            y = make_dual(x, x * 2).exp()  # its tangent's history holds y
            kept = y.tanh()
            references = [weakref.ref(unpack_dual(each).tangent) for each in (y, kept)]
        assert [each() for each in references] == [None, None]
        references = [weakref.ref(y), weakref.ref(kept)]
        del y, kept
        assert [each() for each in references] == [None, None]
    finally:
        gc.enable()


def test_tangents_follow_work_on_other_threads():
    def work(x):
        for _ in range(200):
            x = (x * 1).sin().asin()
        return x * 3

    with ThreadPoolExecutor(2) as older, ThreadPoolExecutor(2) as younger:
        older.submit(work, rushlight.zeros(2)).result()
        with dual_level():
            x = make_dual(rushlight.zeros(2), rushlight.ones(2))
            for result in [pool.submit(work, x) for pool in (older, younger) * 2]:
                assert unpack_dual(result.result())[1].tolist() == [3, 3]
        assert all(pool.submit(lambda: state.stack.is_empty).result() for pool in (older, younger))


@pytest.mark.parametrize(
    "transform", [grad, rushlight.func.jacfwd, vmap], ids=lambda each: each.__name__
)
def test_a_transform_refuses_work_on_another_thread(transform):
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="another thread"):
        transform(lambda x: pool.submit(rushlight.sum, x).result() + x.sum())(rushlight.ones(2))


def test_a_write_to_an_unpacked_tangent_lasts_whatever_its_layout(lib):
    ad = lib.autograd.forward_ad
    with ad.dual_level():
        transposed = ad.make_dual(lib.ones(2, 2).t(), lib.ones(2, 2))
        for dual in (transposed, ad.make_dual(lib.ones(2), lib.ones(2)) + lib.ones(2, 2)):
            ad.unpack_dual(dual).tangent[0].zero_()
            assert ad.unpack_dual(dual).tangent.tolist() == [[0, 0], [1, 1]]


WRITES = {
    "whole": lambda lib, d: d.mul_(d.clone()),  # PyTorch's tangent of `d.mul_(d)` is wrong
    "part": lambda lib, d: d[1, 1:].mul_(d[0, 1:].clone()),
    "constant": lambda lib, d: d.T[0].fill_(3),
    "index": lambda lib, d: d.index_put_((lib.tensor([1]),), d[0] * 2),
    "strided": lambda lib, d: d.as_strided((2,), (1,)).mul_(-2),
    "twice": lambda lib, d: d.mul_(2).add_(d[0].clone()),
}
LAYOUTS = {
    "dense": lambda lib: lib.arange(6.0).view(2, 3),
    "transposed": lambda lib: lib.arange(6.0).view(3, 2).T,
    "gaps": lambda lib: lib.arange(8.0).view(2, 4)[:, :3],
    "head": lambda lib: lib.arange(9.0).view(3, 3)[:2],
    "tail": lambda lib: lib.arange(9.0).view(3, 3)[1:],
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("primal", LAYOUTS)
def test_writes_pass_between_a_dual_and_the_tangents_that_are_held(same_as_pytorch, primal, write):
    def story(lib):
        fw = lib.autograd.forward_ad
        for layout in LAYOUTS.values():
            with fw.dual_level():
                dual = fw.make_dual(LAYOUTS[primal](lib), given := layout(lib))
                given.add_(1)
                for each in (dual * 3, dual):
                    held, row = fw.unpack_dual(each).tangent, fw.unpack_dual(each[1]).tangent
                    WRITES[write](lib, each)
                    yield [x.tolist() for x in (given, held, row)]
                    held.mul_(2), row.neg_()
                    yield fw.unpack_dual(each * each).tangent

    same_as_pytorch(story)


@pytest.mark.parametrize(
    "view",
    [
        lambda lib, x: x.as_strided((2,), (1,), 1),
        lambda lib, x: lib.view_as_complex(x),
        lambda lib, x: functools.reduce(lambda y, _: y.T, range(41), x),
    ],
    ids=["as_strided", "view_as_complex", "a long chain"],
)
def test_the_tangent_of_any_view_is_a_view(lib, view):
    fw, given, expected = lib.autograd.forward_ad, lib.ones(2, 2), lib.ones(2, 2)
    with fw.dual_level():
        fw.unpack_dual(view(lib, fw.make_dual(lib.ones(2, 2), given))).tangent.zero_()
    view(lib, expected).zero_()
    assert given.tolist() == expected.tolist()


class PassesItsTangent(rushlight.autograd.Function):
    forward = staticmethod(lambda ctx, x: x + 1)
    jvp = staticmethod(lambda ctx, tangent: tangent[:])


@pytest.mark.parametrize("is_given", [True, False])
@pytest.mark.parametrize("function", [PassesItsTangent.apply, lambda x: x + 1, rushlight.clone])
def test_a_write_reaches_no_other_tensors_tangent(function, is_given):
    with dual_level():
        x = make_dual(rushlight.ones(2), rushlight.ones(2))
        x = x if is_given else x * 1
        y, z = function(x), function(x)
        held = unpack_dual(x).tangent, unpack_dual(y).tangent
        x.mul_(2), y.mul_(3)
        assert [each.tolist() for each in (*held, unpack_dual(z)[1])] == [[2, 2], [3, 3], [1, 1]]


def test_a_held_tangent_gets_the_history_of_a_write(lib):
    fw, given, weight = lib.autograd.forward_ad, lib.ones(2), lib.full((2,), 3.0).requires_grad_()
    with fw.dual_level():
        fw.make_dual(lib.ones(2), given).mul_(weight).mul_(weight)
    assert lib.autograd.grad(given.sum(), weight)[0].tolist() == [6, 6]


@pytest.mark.parametrize("mode", [rushlight.no_grad, rushlight.inference_mode])
def test_unpacking_in_any_mode_leaves_the_history(mode):
    given = rushlight.ones(2, requires_grad=True)
    with dual_level():
        y = make_dual(rushlight.ones(2), given) * 3
        with mode():
            unpack_dual(y)
        assert rushlight.autograd.grad(unpack_dual(y).tangent.sum(), given)[0].tolist() == [3, 3]


def test_a_tangent_that_cannot_be_written_is_replaced():
    x, leaf = rushlight.ones(2), rushlight.ones(2, requires_grad=True)
    with dual_level():
        for tangent in (leaf, x):
            dual = make_dual(x.fill_(1), tangent).square_()
            assert [each.tolist() for each in unpack_dual(dual)] == [[1, 1], [2, 2]]
    assert leaf.tolist() == [1, 1]
