import contextlib
import gc
import types
import weakref

import pytest

import rushlight
from rushlight._core.state import state
from rushlight.func import grad, hessian, jacfwd, jacrev, jvp, linearize, vjp, vmap
from rushlight.testing import assert_close


def data(lib):
    return types.SimpleNamespace(
        x=lib.tensor([0.5, -1.0, 2.0]),
        y=lib.tensor([1.5, 0.25, -3.0]),
        s=lib.tensor(0.7),
        w=lib.tensor([1.0, 2.0, 3.0], requires_grad=True),
        no_grad=lib.no_grad(),
    )


def cube(x):
    return (x**3).sum()


def applied(pair, *arguments):
    return pair[0], pair[1](*arguments)


STORIES = {
    "argnums": lambda f, d: f.grad(lambda a, b: cube(a * b), (1, -2))(d.x, d.s),
    "keywords": lambda f, d: f.grad(lambda a, b: cube(a * b), (0,))(d.x, b=d.y),
    "pytree": lambda f, d: f.grad(lambda t: cube(t["a"] * t["b"][0]))({"a": d.x, "b": [d.y, d.s]}),
    "no leaves": lambda f, d: f.grad(lambda t: d.s * 2)({}),
    "integer output": lambda f, d: f.grad(lambda a: (a > 0).sum())(d.x),
    "complex input": lambda f, d: f.grad(lambda z: cube(z).abs())(d.x + d.y * 1j),
    "aux": lambda f, d: f.grad_and_value(lambda a: (cube(a), {"k": a * 2}), has_aux=True)(d.w),
    "closure with history": lambda f, d: f.grad_and_value(lambda a: cube(a * d.w))(d.x),
    "no_grad around": lambda f, d: d.no_grad(f.grad_and_value(cube))(d.w),
    "no_grad around two": lambda f, d: d.no_grad(f.jacrev(f.jacfwd(cube)))(d.w),
    "no_grad inside": lambda f, d: f.grad(lambda a: cube(a) * d.no_grad(cube)(a))(d.w),
    "no_grad between": lambda f, d: f.grad(lambda a: d.no_grad(f.grad(cube))(a) * a)(d.s),
    "no_grad in jvp": lambda f, d: f.jvp(d.no_grad(cube), (d.w,), (d.y,)),
    "no_grad pull back": lambda f, d: d.no_grad(f.vjp(cube, d.w)[1])(d.s),
    "detach": lambda f, d: f.hessian(lambda a: cube(a) * a.detach().sum())(d.x),
    "reads values": lambda f, d: f.grad(lambda a: cube(a) * a[0].item())(d.x),
    "vjp pytree": lambda f, d: applied(
        f.vjp(lambda a: {"p": a * a, "q": [cube(a)]}, d.x), {"p": d.y, "q": [d.s]}
    ),
    "jvp constants": lambda f, d: f.jvp(lambda a: (d.y, a.argmax(), a > 0), (d.x,), (d.y,)),
    "jvp aux": lambda f, d: f.jvp(lambda a: ({"u": a * a}, [a]), (d.x,), (d.w,), has_aux=True),
    "jvp one tensor twice": lambda f, d: f.jvp(lambda a, b: a * b * b, (d.x, d.x), (d.y, d.x)),
    "jacrev blocks": lambda f, d: f.jacrev(lambda a, b: (a * b, {"k": cube(a)}), (0, 1))(d.x, d.s),
    "jacfwd blocks": lambda f, d: f.jacfwd(lambda a, b: (a * b, {"k": cube(a)}), (0, 1))(d.x, d.s),
    "jacrev chunks": lambda f, d: f.jacrev(lambda a: (a * a, cube(a)), chunk_size=3)(d.w),
    "jacfwd aux": lambda f, d: f.jacfwd(lambda a: (a * a, a.argmax()), has_aux=True)(d.x),
    "empty": lambda f, d: [f.jacrev(lambda a: a[:0])(d.x), f.jacfwd(cube)(d.x[:0])],
    "hessian blocks": lambda f, d: f.hessian(lambda a, b: cube(a * b), (0, 1))(d.x, d.s),
    "linearize": lambda f, d: applied(
        f.linearize(lambda a, b: (a.softmax(0) * b, a.argmax()), d.x, d.s), d.y, d.s
    ),
    "linearize complex": lambda f, d: applied(
        f.linearize(lambda z: z.exp() * z.conj(), d.x * 1j), d.y + 1j
    ),
}


@pytest.mark.parametrize("name", STORIES)
def test_results_are_pytorchs(agrees_with_pytorch, name):
    agrees_with_pytorch(lambda lib: STORIES[name](lib.func, data(lib)))


@pytest.mark.parametrize(
    ("error", "story"),
    [
        (ValueError, lambda f, d: f.grad(cube)(2.0)),
        (ValueError, lambda f, d: f.vjp(lambda a, n: a * n, d.x, 2)),
        (ValueError, lambda f, d: f.jvp(cube, (d.x.long(),), (d.y.long(),))),
        (ValueError, lambda f, d: f.jacrev(cube, chunk_size=0)(d.x)),
        (RuntimeError, lambda f, d: f.grad(cube)(d.x.long())),
        (RuntimeError, lambda f, d: f.grad(lambda a: a[:1])(d.x)),
        (RuntimeError, lambda f, d: f.grad(lambda a: cube(a) * 1j)(d.x)),
        (RuntimeError, lambda f, d: f.grad(cube, has_aux=True)(d.x)),
        (RuntimeError, lambda f, d: f.grad(cube, 1)(d.x)),
        (RuntimeError, lambda f, d: f.grad(cube, (0, -1))(d.x)),
        (RuntimeError, lambda f, d: f.grad(lambda a: d.y.mul_(a).sum())(d.x)),
        (RuntimeError, lambda f, d: f.vjp(lambda a: (a, a.argmax()), d.x)),
        (RuntimeError, lambda f, d: f.vjp(lambda a: (a, a), d.x)[1]([d.y, d.y])),
        (RuntimeError, lambda f, d: f.vjp(lambda a: a * 2, d.x)[1](d.s)),
        (RuntimeError, lambda f, d: f.jvp(cube, d.x, d.y)),
        (RuntimeError, lambda f, d: f.jvp(cube, (d.x,), (d.s,))),
        (RuntimeError, lambda f, d: f.jvp(lambda a: d.y, (d.x,), (d.y,), strict=True)),
        (RuntimeError, lambda f, d: f.jacfwd(lambda a: a * 1j)(d.x)),
    ],
)
def test_errors(lib, error, story):
    with pytest.raises(error):
        story(lib.func, data(lib))


def test_a_complex_tangent_is_not_cut_to_its_real_part():
    d = data(rushlight)
    with pytest.raises(RuntimeError, match="real primal"):
        jvp(cube, (d.x,), (d.y * 1j,))


def test_results_of_jvp_have_their_own_memory():
    d = data(rushlight)
    _, (first, second) = jvp(lambda a: (a + 1, a + 2), (d.x,), (d.y,))
    first.zero_()
    assert second.tolist() == d.y.tolist() == [1.5, 0.25, -3]


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (a, a),
        lambda a: (a[1:], a.expand(2, 3)),
        lambda a: (a.clone(), a),
        lambda a: (b := a * 2, b[1:], b, b + 1),
        lambda a: (a.mul_(a + 1), a + 1),
        lambda a: (a[1:].zero_(), a),
    ],
)
def test_tangents_of_jvp_share_memory_as_their_primals_do(agrees_with_pytorch, function):
    def story(lib):
        given = lib.tensor([1.5, 0.25, -3.0])
        tangents = given, *lib.func.jvp(function, (lib.arange(3.0),), (given,))[1]
        for each in tangents:
            each[(-1,) * each.ndim] += 1
        return tangents, [each is given for each in tangents]

    agrees_with_pytorch(story)


def test_a_write_to_a_primal_under_other_transforms():
    d = data(rushlight)
    slope = lambda x, t: jvp(lambda a: a.mul_(a), (x.clone(),), (t,))[1]
    batch, tangents = rushlight.stack([d.x, -d.x]), rushlight.stack([d.y, d.y])
    assert_close(vmap(slope, (0, None))(batch, d.y), 2 * batch * d.y)
    assert_close(vmap(slope)(batch, tangents), tangents)
    assert_close(tangents, 2 * batch * d.y)
    assert_close(grad(lambda x: slope(x, d.y).sum())(d.x), 2 * d.y)
    assert_close(grad(lambda t: slope(d.x, t).sum())(d.y), 2 * d.x)
    assert_close(jvp(lambda x: slope(x, d.y), (d.x,), (d.x * 3,))[1], 6 * d.x * d.y)
    assert_close(d.y, data(rushlight).y)


def test_a_compiled_jvp_writes_to_the_tangent_that_it_is_given():
    step = rushlight.compile(lambda x, t: jvp(lambda a: a.mul_(2), (x,), (t,))[1])
    for _ in range(5):
        given = rushlight.ones(3)
        assert step(rushlight.ones(3), given).add_(1).tolist() == given.tolist() == [3] * 3


@pytest.mark.parametrize("first", [0, 1])
def test_a_replay_writes_to_a_tangent_only_at_its_primals_offset(first):
    step = rushlight.compile(lambda x, t: jvp(lambda a: a.mul_(2), (x,), (t,))[1])
    for x_row, t_row in [(0, first)] * 4 + [(0, 1 - first), (1, 0), (1, 1)]:
        given = rushlight.ones(2, 3)[t_row]
        assert step(rushlight.ones(2, 3)[x_row], given).tolist() == [2] * 3
        assert given.tolist() == [2 if x_row == t_row else 1] * 3


@pytest.mark.parametrize("transform", [jacfwd, jacrev])
def test_a_jacobian_of_a_constant_may_be_written(transform):
    jacobian = transform(lambda a: rushlight.ones(2))(rushlight.ones(2))
    jacobian[0, 0] = 1
    assert jacobian.tolist() == [[1, 0], [0, 0]]


def test_linearize_runs_the_function_once_and_outlives_writes():
    d, calls = data(rushlight), []
    expected = d.x.exp() * d.y
    output, linear = linearize(lambda a: calls.append(1) or a.exp(), d.x)
    output.zero_(), d.x.zero_()
    assert_close(linear(d.y), expected)
    assert_close(vmap(linear)(rushlight.stack([d.y, -d.y])), rushlight.stack([expected, -expected]))
    assert calls == [1]


TRANSFORMS = pytest.mark.parametrize(
    "transform",
    [
        grad,
        vmap,
        jacrev,
        jacfwd,
        hessian,
        lambda f: lambda x: vjp(f, x),
        lambda f: lambda x: linearize(f, x),
    ],
)


@TRANSFORMS
def test_an_exception_closes_every_level(transform):
    before = dict(vars(state))
    with contextlib.suppress(ZeroDivisionError), rushlight.no_grad():
        vmap(transform(lambda x: 1 / 0))(rushlight.ones(2, 2))
    assert vars(state) == before


@TRANSFORMS
def test_reference_counts_alone_free_what_a_transform_made(transform):
    made = []

    def function(x):
        y = (x * 2).exp()
        z = y.tanh()
        z = z.clone().view(-1).mul_(y.view(-1))
        made.extend(map(weakref.ref, (x, y, z)))
        return z.softmax(0)[0]

    gc.disable()
    try:
        transform(function)(data(rushlight).w)
        assert [each() for each in made] == [None] * 3
    finally:
        gc.enable()


@pytest.mark.parametrize("transform", ["grad", "jacrev", "jacfwd", "hessian"])
@pytest.mark.parametrize("nest", [lambda x: [x], lambda x: (x,), lambda x: {0: x}])
def test_an_argument_that_is_not_differentiated_may_be_written(
    agrees_with_pytorch, transform, nest
):
    def function(x, scratch, nested):
        scratch.copy_(x * x)
        nested[0][1:].add_(x[:2])
        return (scratch * nested[0]).sum()

    def story(lib):
        scratch, nested = lib.zeros(3), nest(lib.ones(3))
        return getattr(lib.func, transform)(function)(data(lib).x, scratch, nested), scratch, nested

    agrees_with_pytorch(story)


def test_an_argument_may_be_differentiated_by_inside():
    def penalty(w, x):
        total = (w * x.requires_grad_()).sin().sum()
        return rushlight.autograd.grad(total, x, create_graph=True)[0].square().sum()

    w, x = data(rushlight).x, data(rushlight).y
    assert_close(grad(penalty)(w, x), grad(lambda w: (w * (w * x).cos()).square().sum())(w))
    assert not x.requires_grad


def test_changes_to_the_containers_among_the_arguments_last():
    def function(x, log, again, *, table):
        assert log is again and log[0] is table["kept"]
        log.append(x.detach())
        table["calls"] += 1
        return table["kept"].copy_(x * x).sum()

    x, kept = rushlight.ones(2), rushlight.zeros(2)
    log, table = [kept], {"kept": kept, "calls": 0}
    for _ in range(2):
        assert grad(function)(x, log, log, table=table).tolist() == [2, 2]
    assert (len(log), table["calls"]) == (3, 2)
    assert log[0] is kept and table["kept"] is kept


@pytest.mark.parametrize("name", ["cos", "sin", "log1p"])
def test_a_pullback_made_under_no_grad_depends_on_the_primals(agrees_with_pytorch, name):
    def story(lib):
        def pulled(x):
            with lib.no_grad():
                value, pull_back = lib.func.vjp(getattr(lib, name), x)
            assert not value.requires_grad
            return pull_back(lib.ones(3))[0].sum()

        w = data(lib).w
        return lib.autograd.grad(pulled(w), w), lib.func.grad(pulled)(w)

    agrees_with_pytorch(story)


def test_inference_mode_around_a_derivative_does_not_make_it_zero():
    function, x = rushlight.enable_grad()(rushlight.square), rushlight.tensor(2.0)
    with rushlight.inference_mode():
        found = [each(function)(x) for each in (grad, jacrev, jacfwd, hessian)]
        found.append(rushlight.autograd.functional.jacobian(function, x))
        assert rushlight.is_inference_mode_enabled() and not rushlight.is_grad_enabled()
    assert [each.item() for each in found] == [4, 4, 4, 2, 4]


def test_backward_inside_a_transform_is_refused(lib):
    w = data(lib).w
    with pytest.raises(RuntimeError, match="backward"):
        lib.func.grad(lambda x: ((x * w).sum().backward(), x.sum())[1])(data(lib).x)
