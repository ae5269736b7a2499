import gc
import weakref

import pytest
import torch

import rushlight as rl


def scenarios(*functions):
    return pytest.mark.parametrize("scenario", functions, ids=lambda each: each.__name__)


def plain(value):
    if isinstance(value, (tuple, list)):
        return [plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def leaf(t, *values):
    return t.tensor(values, requires_grad=True)


def pair_function(t):
    class Pair(t.autograd.Function):
        @staticmethod
        def forward(ctx, scale, x):
            ctx.scale = scale
            ctx.save_for_backward(x)
            return x * scale, x * x

        @staticmethod
        def backward(ctx, first, second):
            return None, first * ctx.scale + 2 * second * ctx.saved_tensors[0]

    return Pair


def hooks_around_a_node(t):
    x, w, seen = leaf(t, 1.0, 2.0), leaf(t, 3.0), []
    y = x * w
    y.register_hook(lambda g: g + 1)
    y.grad_fn.register_prehook(lambda gs: (gs[0] * 10,))
    y.grad_fn.register_hook(lambda inputs, outputs: seen.append((inputs, outputs)))
    y.grad_fn.register_hook(lambda inputs, _: (None, -inputs[1]))
    y.grad_fn.register_hook(lambda *_: 1 / 0).remove()
    y.sum().backward()
    return seen, x.grad, w.grad


def hooks_around_a_custom_function(t):
    x, seen = leaf(t, 1.0, 2.0), []
    _, square = pair_function(t).apply(3.0, x)
    node = square.grad_fn
    node.register_prehook(lambda gs: seen.append(gs))
    node.register_hook(lambda inputs, _: (inputs[0] * 2,))
    facts = type(node).__name__, node.scale, node.saved_tensors, len(node.next_functions)
    square.sum().backward()
    return seen, x.grad, facts


def a_hook_after_accumulation(t):
    x, seen = leaf(t, 1.0), []
    accumulator = x.expand_as(x).grad_fn.next_functions[0][0]
    accumulator.register_hook(lambda inputs, outputs: seen.append(plain((x.grad, inputs, outputs))))
    for _ in range(20):
        (x * 2).sum().backward()
    return seen, accumulator.variable is x, isinstance(accumulator, t.autograd.graph.Node)


def hooks_keep_a_graph(t):
    x = leaf(t, 2.0)
    y = x**3
    y.grad_fn.register_hook(lambda inputs, _: (inputs[0] * x, *inputs[1:]))
    (slope,) = t.autograd.grad(y, x, create_graph=True)
    return slope, t.autograd.grad(slope, x)


def several_gradients(t):
    a, b, c, seen = leaf(t, 1.0), leaf(t, 2.0), leaf(t, 3.0), []
    middle = a * b
    t.autograd.graph.register_multi_grad_hook([a, middle, c], seen.append)
    first = t.autograd.graph.register_multi_grad_hook([a, middle], seen.append, mode="any")
    (middle * 5).backward(retain_graph=True)
    first.remove()
    (middle + c).backward()
    return seen


def edges(t):
    x = leaf(t, 1.0, 2.0)
    y = x * x
    inner, start = map(t.autograd.graph.get_gradient_edge, (y, x))
    y.mul_(3)
    (by_inner,) = t.autograd.grad(y.sum(), inner, retain_graph=True)
    _, second = pair_function(t).apply(3.0, x)
    port = t.autograd.graph.get_gradient_edge(second)
    t.autograd.backward([port], [by_inner], inputs=[start])
    return by_inner, t.autograd.grad([inner], [x], [by_inner]), port.output_nr, x.grad


def callbacks(t):
    x, seen, engine = leaf(t, 1.0), [], t.autograd.Variable._execution_engine

    def first():
        seen.append("first")
        engine.queue_callback(lambda: seen.append("last"))

    def hook(_):
        engine.queue_callback(first)
        engine.queue_callback(first)

    x.register_hook(hook)
    t.autograd.grad(x * 2, x)
    with pytest.raises(RuntimeError):
        engine.queue_callback(first)
    return seen


def saved_values(t):
    x, w = leaf(t, 0.0, 1.0), leaf(t, 2.0, 3.0)
    product, power = x * w, x.exp()
    power.grad_fn.metadata["name"] = "power"
    found = product.grad_fn._saved_self is x, product.grad_fn._saved_other, power.grad_fn.metadata
    is_same = power.grad_fn._saved_result.grad_fn is power.grad_fn
    is_listed = "_saved_result" in dir(power.grad_fn)
    power.sum().backward()
    with pytest.raises(RuntimeError):
        _ = power.grad_fn._saved_result
    return found, is_same, is_listed, x.softmax(0).grad_fn._saved_dim


def writes_to_what_is_saved(t):
    x = leaf(t, 1.0, 2.0)
    with t.autograd.graph.allow_mutation_on_saved_tensors():
        y = x.clone()
        total = (y * y).sum()
        y.zero_()
        total.backward()
    total = (y := x.clone()).sin().sum()
    t.autograd.graph.increment_version(y)
    with pytest.raises(RuntimeError):
        total.backward()
    return x.grad


@pytest.mark.parametrize("is_deferred", [False, True])
@scenarios(
    hooks_around_a_node,
    hooks_around_a_custom_function,
    a_hook_after_accumulation,
    hooks_keep_a_graph,
    several_gradients,
    edges,
    callbacks,
    saved_values,
    writes_to_what_is_saved,
)
def test_against_pytorch(scenario, is_deferred):
    with rl.deferred(is_deferred):
        assert plain(scenario(rl)) == plain(scenario(torch))


def test_a_hook_added_to_an_accumulator_reaches_a_compiled_step():
    x = leaf(rl, 1.0)
    step = rl.compile(lambda: (x * 2).sum().backward())
    for _ in range(5):
        step()
    rl.autograd.graph.get_gradient_edge(x).node.register_prehook(lambda gs: (gs[0] * 100,))
    step()
    assert x.grad.item() == 210


def test_a_prehook_may_not_change_the_shape():
    y = leaf(rl, 1.0, 2.0).sin()
    y.grad_fn.register_prehook(lambda gs: (gs[0][:1],))
    with pytest.raises(RuntimeError, match="changed a gradient"):
        y.sum().backward()


def test_looking_at_the_graph_keeps_nothing_alive():
    gc.disable()
    try:
        saved = leaf(rl, 1.0).clone()
        y, alive = saved.sin(), weakref.ref(saved)
        rl.autograd.graph.register_multi_grad_hook([y], print)
        y.grad_fn.metadata["seen"] = True
        del saved, y
        assert alive() is None
    finally:
        gc.enable()
