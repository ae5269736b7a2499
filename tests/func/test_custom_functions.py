import pytest

import rushlight
from rushlight.autograd import Function
from rushlight.autograd.function import once_differentiable
from rushlight.func import grad, jvp, vmap
from rushlight.testing import assert_close
from tests.func.custom_functions import POINT, WEIGHTS, InPlace, SavesInput, written


def custom(forward, setup_context=lambda ctx, inputs, output: None, **rules):
    rules |= {"forward": forward, "setup_context": setup_context}
    return type("Custom", (Function,), {name: staticmethod(f) for name, f in rules.items()}).apply


def test_the_users_rules_are_used_and_not_those_of_forward():
    flipped = custom(lambda x: x, backward=lambda ctx, g: -g, jvp=lambda ctx, t: -t)
    function = lambda x: flipped(x) + 3 * x
    assert vmap(grad(function))(POINT).tolist() == [2, 2, 2]
    assert grad(lambda x: vmap(function)(x).sum())(POINT).tolist() == [2, 2, 2]
    assert_close(jvp(vmap(function), (POINT,), (WEIGHTS,))[1], 2 * WEIGHTS)


def test_a_draw_follows_vmaps_randomness_without_a_batched_argument():
    noisy = custom(
        lambda x: x * rushlight.rand_like(x),
        lambda ctx, inputs, output: ctx.save_for_backward(output / inputs[0]),
        backward=lambda ctx, g: g * ctx.saved_tensors[0],
    )
    weights = WEIGHTS.clone().requires_grad_()
    with pytest.raises(RuntimeError, match="randomness"):
        vmap(lambda _: noisy(weights))(POINT)
    for randomness, distinct in (("same", 1), ("different", 3)):
        rows = vmap(lambda _: noisy(weights), randomness=randomness)(POINT)
        assert len(set(rows[:, 0].tolist())) == distinct
        assert_close(rushlight.autograd.grad(rows.sum(), weights)[0], rows.sum(0) / weights)


def test_a_call_that_all_samples_share_stays_shared():
    assert_close(vmap(lambda _: SavesInput.apply(POINT), out_dims=None)(WEIGHTS), POINT.sin())


def test_forward_may_reach_a_batch_through_a_closure():
    assert_close(vmap(lambda s: custom(lambda x: x * s)(POINT))(WEIGHTS), WEIGHTS[:, None] * POINT)


def test_each_sample_may_write_to_a_shared_output():
    pair = custom(lambda x, y: (x * y, y * 2))
    assert_close(vmap(lambda x: pair(x, WEIGHTS)[1].mul_(x))(POINT), POINT[:, None] * WEIGHTS * 2)


def test_an_input_kept_in_a_container_keeps_its_history():
    calls = []
    exp = custom(
        rushlight.exp,
        lambda ctx, inputs, output: vars(ctx).update(kept={"x": [*inputs]}, calls=calls),
        backward=lambda ctx, g: ctx.calls.append(1) or g * ctx.kept["x"][0].exp(),
    )
    assert_close(vmap(grad(grad(exp)))(POINT), POINT.exp())
    assert calls == [1]


def test_jvp_may_write_to_the_tangent_of_a_dirty_input():
    direction = WEIGHTS.clone()
    _, found = jvp(lambda x: InPlace.apply(x + 1) * x, (POINT,), (direction,))
    assert_close(found, (POINT + 1).exp() * (POINT + 1) * WEIGHTS)
    assert_close(direction, WEIGHTS)


def test_jvp_gets_tangents_that_can_be_viewed_as_their_primals():
    seen = []
    flat = custom(
        lambda x, i: x.view(-1)[i], jvp=lambda ctx, t, u: seen.append(u) or t.view(-1)[3:5]
    )
    function = lambda x: flat(x + x.new_zeros(2, 3), rushlight.tensor([3, 4]))
    assert_close(jvp(function, (POINT,), (WEIGHTS,))[1], WEIGHTS[:2])
    assert seen == [None]


def test_own_vmap_may_work_in_place():
    double = custom(
        lambda x: x.mul_(2),
        lambda ctx, inputs, output: ctx.mark_dirty(*inputs),
        backward=lambda ctx, g: g * 2,
        vmap=lambda info, in_dims, x: (double(x), in_dims[0]),
    )
    assert_close(vmap(grad(lambda x: written(double, None, x) ** 2))(POINT), 8 * POINT)


def test_own_vmap_is_told_about_the_batch():
    seen = []

    def rule(info, in_dims, x, *_):
        seen.append((info.batch_size, info.randomness, in_dims))
        return (x * 2, 7), 0

    function = custom(lambda x, n, more: (x * 2, 7), vmap=rule)
    found = vmap(lambda x: rushlight.mul(*function(x, 2, [WEIGHTS, x])), randomness="same")(POINT)
    assert_close(found, POINT * 14)
    assert seen == [(3, "same", (0, None, [None, 0]))]


@pytest.mark.parametrize("returned", [POINT, (POINT, (0, 0)), (POINT[:2], 0)])
def test_own_vmap_must_return_a_whole_batch_and_its_dimension(returned):
    with pytest.raises(RuntimeError, match="the vmap of Custom"):
        vmap(custom(lambda x: x, vmap=lambda info, in_dims, x: returned))(POINT)


def test_a_keyword_only_tensor_is_never_silently_constant():
    scaled = lambda k: custom(lambda x, *, k: x * k)(WEIGHTS, k=k)
    with pytest.raises(TypeError, match="by position"):
        jvp(vmap(scaled), (POINT,), (POINT,))
    with pytest.raises(TypeError, match="by position"):
        vmap(scaled)(POINT.clone().requires_grad_())
    assert_close(vmap(scaled)(POINT), POINT[:, None] * WEIGHTS)


def test_once_differentiable_passes_tangents_and_refuses_gradients():
    class Once(SavesInput):
        backward = staticmethod(once_differentiable(SavesInput.backward))

    second = vmap(rushlight.func.jacfwd(grad(Once.apply)))
    assert_close(second(POINT), -POINT.sin())
    for function in (vmap(grad(grad(Once.apply))), rushlight.func.jacrev(second)):
        with pytest.raises(RuntimeError, match="once_differentiable"):
            function(POINT)
