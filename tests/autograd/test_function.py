"""Each story runs on both libraries, which must yield the same values or raise the same type."""

import collections

import pytest

import rushlight

STORIES = []


def story(function):
    STORIES.append(function)
    return function


def leaf(lib, *values):
    return lib.tensor(values or (1, 2), dtype=lib.float64, requires_grad=True)


def function(lib, forward, backward=None, **others):
    methods = {"forward": forward, "backward": backward, **others}
    body = {name: staticmethod(method) for name, method in methods.items() if method}
    return type("Custom", (lib.autograd.Function,), body).apply


def square(lib, decorate=lambda backward: backward):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    return function(lib, forward, decorate(lambda ctx, g: 2 * ctx.saved_tensors[0] * g))


@story
def once_differentiable_has_one_derivative(lib):
    x = leaf(lib)
    y = square(lib, lib.autograd.function.once_differentiable)(x)
    (slope,) = lib.autograd.grad((y * y).sum(), x, create_graph=True)
    yield slope, slope.requires_grad
    yield slope.sum().backward()


@story
def once_differentiable_passes_none_through(lib):
    backward = lib.autograd.function.once_differentiable(lambda ctx, g: (g * 3, None))
    x = leaf(lib)
    y = function(lib, lambda ctx, x, n: x * n, backward)(x, 3)
    yield lib.autograd.grad((y * y).sum(), x, create_graph=True)


@story
def once_differentiable_does_not_read_what_backward_left_alone(lib):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * 3

    x = leaf(lib)
    middle = x * 1
    y = function(lib, forward, lib.autograd.function.once_differentiable(lambda ctx, g: g * 3))(
        middle
    )
    middle.add_(1)
    yield lib.autograd.grad(y.sum(), x, create_graph=True)


@story
def saved_tensor_is_checked_for_writes(lib):
    x = leaf(lib) * 1
    y = square(lib)(x)
    x.add_(1)
    yield y.sum().backward()


@story
def saved_tensors_are_freed(lib):
    x = leaf(lib)
    y = square(lib)(x).sum()
    yield y.backward(), x.grad
    yield y.backward()


@story
def function_that_saves_nothing_runs_twice(lib):
    x = leaf(lib)
    y = function(lib, lambda ctx, x: x * 2, lambda ctx, g: g * 2)(x).sum()
    yield y.backward(), y.backward(), x.grad


@story
def none_and_intermediates_may_be_saved(lib):
    def forward(ctx, x):
        ctx.save_for_backward(None, x * 2)
        return x * x

    x = leaf(lib)
    y = function(lib, forward, lambda ctx, g: ctx.saved_tensors[0] or g * ctx.saved_tensors[1])(x)
    (slope,) = lib.autograd.grad(y.sum(), x, create_graph=True)
    yield slope, slope.requires_grad


@story
def only_tensors_may_be_saved(lib):
    yield function(lib, lambda ctx, x: ctx.save_for_backward(3) or x * 1)(leaf(lib))


@story
def backward_must_be_defined(lib):
    y = function(lib, lambda ctx, x: x * 1)(leaf(lib))
    yield y.requires_grad
    yield y.sum().backward()


@story
def backward_may_be_called_vjp(lib):
    x = leaf(lib)
    yield lib.autograd.grad(
        function(lib, lambda ctx, x: x * 1, vjp=lambda ctx, g: g * 5)(x).sum(), x
    )


@story
def outputs_of_every_kind(lib):
    seen = []
    apply = function(
        lib,
        lambda ctx, x: ("text", x.long(), x * 2, None, x * 3),
        lambda ctx, *g: seen.append(g) or g[2],
    )
    text, whole, used, nothing, _ = apply(leaf(lib))
    used.sum().backward()
    yield text, nothing, whole.requires_grad, seen


@story
def unused_gradients_need_not_be_materialized(lib):
    seen = []
    apply = function(
        lib,
        lambda ctx, x: ctx.set_materialize_grads(False) or (x * 2, x * 3),
        lambda ctx, *g: seen.append(g) or g[1],
    )
    apply(leaf(lib))[1].sum().backward()
    yield seen


@story
def gradient_of_none_reaches_an_earlier_function_as_zeros(lib):
    seen, x = [], leaf(lib)
    y = function(lib, lambda ctx, x: x * 2, lambda ctx, g: seen.append(g) or g + 1)(x)
    function(lib, lambda ctx, x: x * 2, lambda ctx, g: None)(y).sum().backward()
    yield seen, x.grad


@story
def gradient_of_none_leaves_grad_empty(lib):
    x = leaf(lib)
    y = function(lib, lambda ctx, x: x * 2, lambda ctx, g: None)(x * x).sum()
    yield y.backward(retain_graph=True), x.grad
    yield lib.autograd.grad(y, x, allow_unused=True, retain_graph=True)
    yield lib.autograd.grad(y, x)


@story
def one_tensor_returned_twice(lib):
    x = leaf(lib)
    a, b = function(lib, lambda ctx, x: (x * 2,) * 2, lambda ctx, g, h: 2 * (g + h))(x)
    yield lib.autograd.grad((a * 3 + b * 5).sum(), x)


@story
def named_tuple_of_outputs(lib):
    pair = collections.namedtuple("pair", "low high")
    yield function(lib, lambda ctx, x: pair(x - 1, x + 1))(leaf(lib))[1].requires_grad


@story
def tensors_inside_a_list_are_not_tracked(lib):
    yield function(lib, lambda ctx, xs: xs[0] * 2)([leaf(lib)]).requires_grad


@story
def gradient_is_summed_and_cast(lib):
    x = lib.ones(1, 2, requires_grad=True)
    function(lib, lambda ctx, x: x * 1, lambda ctx, g: g.expand(3, 4, 2).double())(
        x
    ).sum().backward()
    yield x.grad, str(x.grad.dtype)


@story
def extra_gradients_must_be_none(lib):
    x = leaf(lib)
    function(lib, lambda ctx, x: x * 1, lambda ctx, g: (g, None, None))(x).sum().backward()
    yield x.grad
    yield function(lib, lambda ctx, x, n: x * n, lambda ctx, g: (g, g))(x, 2).sum().backward()


@story
def gradient_must_be_a_tensor(lib):
    yield function(lib, lambda ctx, x: x * 1, lambda ctx, g: 1.0)(leaf(lib)).sum().backward()


@story
def setup_context_sees_defaults_and_keywords(lib):
    seen = []
    apply = function(
        lib,
        lambda x, a=2, b=3: x * a * b,
        lambda ctx, g: (g, None, None),
        setup_context=lambda ctx, inputs, output: seen.append(inputs),
    )
    yield apply(leaf(lib), b=5).sum().backward(), seen


@story
def nothing_is_recorded_under_no_grad(lib):
    seen, x = [], leaf(lib)
    with lib.no_grad():
        y = function(lib, lambda ctx, x: seen.append(ctx.needs_input_grad) or x * 1)(x)
        same = function(lib, lambda ctx, x: x)(x)
    yield y.requires_grad, seen, same is x, same.grad_fn


@story
def history_made_inside_forward_is_dropped(lib):
    weight = leaf(lib)

    def forward(ctx, x):
        with lib.enable_grad():
            return x * weight

    apply = function(lib, forward, lambda ctx, g: g * 7)
    x = leaf(lib)
    yield apply(x).sum().backward(), x.grad, weight.grad
    yield apply(x.detach()).requires_grad


@story
def backward_may_run_another_backward(lib):
    def backward(ctx, g):
        x = ctx.x.detach().requires_grad_()
        with lib.enable_grad():
            (x**3).backward(g)
        return x.grad

    x = leaf(lib)
    y = function(lib, lambda ctx, x: setattr(ctx, "x", x) or x**3, backward)(x * 2)
    yield y.sum().backward(), x.grad


@story
def output_may_be_written_unless_it_was_saved(lib):
    x = leaf(lib)
    yield lib.autograd.grad(square(lib)(x).mul_(3).sum(), x)

    def forward(ctx, x):
        ctx.save_for_backward(out := x * 2)
        return out

    yield function(lib, forward, lambda ctx, g: ctx.saved_tensors[0])(x).add_(1).sum().backward()


@story
def returned_input_may_not_be_written(lib):
    y = function(lib, lambda ctx, x: x, lambda ctx, g: -g)(leaf(lib) * 1)
    yield y.mul_(2)


@story
def returned_view_may_not_be_used_after_its_base_is_written(lib):
    x = leaf(lib)
    base = x * 1
    y = function(lib, lambda ctx, x: x.view(2), lambda ctx, g: -g)(base)
    base.mul_(2)
    yield lib.autograd.grad((y * 1).sum(), x)


def double_(lib, returns=lambda x: x):
    def forward(ctx, x):
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        return returns(x.mul_(2))

    return function(lib, forward, lambda ctx, g: g * ctx.saved_tensors[0])


@story
def dirty_input_is_returned_itself_with_new_history(lib):
    x = leaf(lib)
    y = x * 1
    yield double_(lib)(y) is y
    (slope,) = lib.autograd.grad(y.sum(), x, create_graph=True)
    yield slope, lib.autograd.grad(slope.sum(), x)


@story
def dirty_leaf_is_refused(lib):
    yield double_(lib)(leaf(lib))


@story
def dirty_input_must_be_returned(lib):
    yield double_(lib, lambda x: x + 1)(leaf(lib) * 1)


@story
def dirty_buffer_gains_history(lib):
    def forward(ctx, buffer, x):
        ctx.mark_dirty(buffer)
        return buffer.add_(x)

    x, buffer = leaf(lib), lib.zeros(3, dtype=lib.float64)
    function(lib, forward, lambda ctx, g: (g, g * 5))(buffer[1:], x)
    yield lib.autograd.grad(buffer.sum(), x)


@story
def dirty_and_non_differentiable(lib):
    def forward(ctx, x):
        ctx.mark_dirty(x)
        ctx.mark_non_differentiable(x)
        return x.zero_()

    yield function(lib, forward)(leaf(lib) * 1).requires_grad


@story
def hooks_and_retain_grad_on_outputs(lib):
    x = leaf(lib)
    a, b = function(lib, lambda ctx, x: (x * 1, x * 1), lambda ctx, g, h: g + h)(x)
    a.register_hook(lambda g: g * 10)
    b.retain_grad()
    (a + 2 * b).sum().backward(retain_graph=True)
    yield x.grad, b.grad, lib.autograd.grad((a * b).sum(), [a, b])
    yield a.grad_fn is b.grad_fn, a.grad_fn.name(), (b * 2).grad_fn.next_functions[0][1]


@story
def an_output_kept_on_ctx_has_its_history_in_backward(lib):
    def forward(ctx, x):
        ctx.result = x.exp()
        ctx.both = [ctx.result, x]
        return ctx.result

    x = leaf(lib)
    y = function(lib, forward, lambda ctx, g: g * (ctx.result + ctx.both[0]) / 2)(x)
    (slope,) = lib.autograd.grad((y * y).sum(), x, create_graph=True)
    (curvature,) = lib.autograd.grad(slope.sum(), x, create_graph=True)
    yield slope, curvature, lib.autograd.grad(curvature.sum(), x)


@pytest.mark.parametrize("story", STORIES)
def test_story(story, same_as_pytorch):
    same_as_pytorch(story)


@pytest.mark.parametrize("inherited", [(), ("backward",), ("vjp",), ("backward", "vjp")])
def test_backward_and_vjp_together_are_refused_when_one_is_needed(lib, inherited):
    rule, names = staticmethod(lambda ctx, gradient: gradient), {"backward", "vjp"}
    forward = {"forward": staticmethod(lambda ctx, x: x.clone())}
    base = type("Base", (lib.autograd.Function,), forward | dict.fromkeys(inherited, rule))
    result = type("Both", (base,), dict.fromkeys(names - set(inherited), rule)).apply(leaf(lib))
    with pytest.raises(RuntimeError, match="vjp"):
        result.sum().backward()


def test_boxed_gradients_are_not_silently_ignored():
    with pytest.raises(NotImplementedError, match="boxed_grads_call"):
        type("Boxed", (rushlight.autograd.Function,), {"boxed_grads_call": True})
