import itertools

import pytest
import torch

import rushlight
from rushlight.autograd import functional, gradcheck
from rushlight.testing import assert_close

flags = lambda name: pytest.mark.parametrize(name, [False, True])
WAYS = list(itertools.product([False, True], ["reverse-mode", "forward-mode"]))

# Each is a function and the shapes of its inputs. One shape alone stands for a bare tensor.
FUNCTIONS = {
    "one": (lambda x: x.sin().sum(0) * x[0], [(2, 3)]),
    "0-dim": (lambda x: x**3, [()]),
    "tuples": (lambda x, y: (x.exp() @ y, (y * y).sum()), [(2, 3), (3,)]),
    "tuple of one": (lambda x: (x.cos(),), [(2,)]),
    "unused input": (lambda x, y: x.exp(), [(2,), (3,)]),
    "constant output": (lambda x: (x * x, x.detach()), [(2,)]),
    "linear": (lambda x: x.sum() * 2, [(2,)]),
    "identity": (lambda x: x, [(2,)]),
}
SCALAR_FUNCTIONS = {
    "one": (lambda x: x.sin().prod(), [(2, 2)]),
    "one element": (lambda x: (x**4).view(1, 1), [(1,)]),
    "two": (lambda x, y: (x.exp() @ y).square().sum(), [(2, 3), (3,)]),
    "unused input": (lambda x, y: x.exp().sum(), [(2,), (3,)]),
    "linear": (lambda x: x.sum() * 2, [(2,)]),
    "quadratic": (lambda x: (x * x).sum(), [(2,)]),
    "constant": (lambda x: x.detach().sum(), [(2,)]),
}


def make(lib, shapes, requires_grad=False):
    tensors = [
        (lib.arange(lib.Size(shape).numel(), dtype=lib.float64).view(shape) / 4 + 0.3 + at)
        for at, shape in enumerate(shapes)
    ]
    tensors = tuple(each.requires_grad_(requires_grad) for each in tensors)
    return tensors if len(tensors) > 1 else tensors[0]


def described(value):
    if isinstance(value, tuple):
        return tuple(map(described, value))
    return {"values": value.detach().numpy(), "requires_grad": value.requires_grad}


def outcome(run, lib):
    try:
        return described(run(lib))
    except RuntimeError:
        return None


def assert_same(run):
    assert_close(outcome(run, rushlight), outcome(run, torch))


@flags("create_graph")
@flags("strict")
@pytest.mark.parametrize(
    ("name", "case"),
    [
        pytest.param(name, case, id=f"{name}-{label}")
        for names, table in (("vjp jvp jacobian", FUNCTIONS), ("vhp hvp hessian", SCALAR_FUNCTIONS))
        for name in names.split()
        for label, case in table.items()
    ],
)
def test_values_histories_and_strictness_are_pytorchs(name, case, strict, create_graph):
    function, shapes = case

    def run(lib):
        inputs, vector = make(lib, shapes, requires_grad=True), [make(lib, shapes)]
        if name == "vjp":
            vector = [function(*vector[0] if len(shapes) > 1 else vector)]
        vector = [] if name in ("jacobian", "hessian") else vector
        transform = getattr(lib.autograd.functional, name)
        return transform(function, inputs, *vector, create_graph=create_graph, strict=strict)

    assert_same(run)


@pytest.mark.parametrize(("vectorize", "strategy"), WAYS)
@flags("strict")
@pytest.mark.parametrize(
    ("transform", "table"),
    [(functional.jacobian, FUNCTIONS), (functional.hessian, SCALAR_FUNCTIONS)],
)
def test_every_strategy_agrees(transform, table, strict, vectorize, strategy):
    for function, shapes in table.values():
        arguments = function, make(rushlight, shapes, requires_grad=True), False, strict
        assert_close(
            outcome(lambda _: transform(*arguments, vectorize, strategy), rushlight),  # noqa: B023
            outcome(lambda _: transform(*arguments), rushlight),  # noqa: B023
        )


@pytest.mark.parametrize(("vectorize", "strategy"), WAYS)
@pytest.mark.parametrize("transform", [functional.jacobian, functional.hessian])
def test_matrices_can_be_differentiated(transform, vectorize, strategy):
    def matrix(x, weight):
        return transform(lambda x: (x * weight).sin().prod(), x, True, False, vectorize, strategy)

    assert gradcheck(matrix, make(rushlight, [(2,), (2,)], requires_grad=True))


@pytest.mark.parametrize("name", ["vjp", "jvp", "vhp", "hvp"])
def test_products_can_be_differentiated(name):
    def product(x, v):
        v = v.sum() if name == "vjp" else v
        return getattr(functional, name)(lambda x: x.sin().prod(), x, v, create_graph=True)

    assert gradcheck(product, make(rushlight, [(2,), (2,)], requires_grad=True))


@pytest.mark.parametrize("name", functional.__all__)
@flags("create_graph")
def test_works_under_no_grad_and_without_v(name, create_graph):
    def run(lib):
        with lib.no_grad():
            x = make(lib, [(1,)], requires_grad=True)
            return getattr(lib.autograd.functional, name)(lib.sin, x, create_graph=create_graph)

    assert_close(described(run(rushlight)), described(run(torch)))


def test_an_input_is_told_from_the_same_tensor_elsewhere(lib):
    x = make(lib, [()], requires_grad=True)
    found = lib.autograd.functional.jacobian(lambda a, b: a * b * b * x, (x, x), create_graph=True)
    assert [each.item() for each in found] == pytest.approx([0.3**3, 2 * 0.3**3])
    assert x.grad is None


@pytest.mark.parametrize(("vectorize", "strategy"), WAYS)
@pytest.mark.parametrize("name", ["jacobian", "hessian"])
def test_works_inside_transforms(name, vectorize, strategy):
    func, x = rushlight.func, make(rushlight, [(2,)])
    ours = lambda f, x: getattr(functional, name)(f, x, True, False, vectorize, strategy)
    theirs = lambda f, x: {"jacobian": func.jacrev, "hessian": func.hessian}[name](f)(x)

    def by_weight(matrix):
        return lambda w: matrix(lambda x: (x * w).sin().prod(), x)

    def by_input(matrix):
        return lambda x: matrix(lambda x: x.sin().prod(), x)

    for outer, by in itertools.product(
        (func.vmap, func.jacrev, func.jacfwd), (by_weight, by_input)
    ):
        assert_close(outer(by(ours))(x), outer(by(theirs))(x))


def test_jvp_needs_no_forward_rule(lib):
    class Double(lib.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, g: g * 2)

    assert lib.autograd.functional.jvp(Double.apply, lib.ones(2), lib.ones(2))[1].tolist() == [2, 2]


@pytest.mark.parametrize("name", ["vjp", "jvp"])
def test_complex_products(name):
    def run(lib):
        z = lib.tensor([1 + 2j, -0.5j])
        return getattr(lib.autograd.functional, name)(lambda z: z.exp() * z.conj(), z, z + 1)

    assert_close(described(run(rushlight)), described(run(torch)))


@pytest.mark.parametrize(("vectorize", "strategy"), WAYS)
def test_empty_and_integer_tensors(vectorize, strategy):
    x, function = rushlight.ones(2), lambda x, e: (x[:0] * 2, x.sum() + e.sum(), x.argmax())
    found = functional.jacobian(function, (x, x[:0]), vectorize=vectorize, strategy=strategy)
    shapes = [[block.shape for block in row] for row in found]
    assert shapes == [[(0, 2), (0, 0)], [(2,), (0,)], [(2,), (0,)]]
    assert (found[1][0].add_(1).tolist(), found[2][0].tolist()) == ([2, 2], [0, 0])


@pytest.mark.parametrize(("vectorize", "strategy"), WAYS)
def test_hessian_of_a_cpu_scalar_with_cuda_data(gpus, vectorize, strategy):
    inputs = rushlight.tensor(2.0), rushlight.ones(2, device="cuda:1")
    found = functional.hessian(
        lambda s, x: (s * x).square().sum(), inputs, False, False, vectorize, strategy
    )
    assert [[block.tolist() for block in row] for row in found] == [
        [4, [8, 8]],
        [[8, 8], [[8, 0], [0, 8]]],
    ]


@pytest.mark.parametrize(
    ("error", "run"),
    [
        (TypeError, lambda f, x: f.vjp(lambda x: x, [x], x)),
        (TypeError, lambda f, x: f.jacobian(lambda x: (x, 2), x)),
        (TypeError, lambda f, x: f.hessian(lambda x: 2.0, x)),
        (TypeError, lambda f, x: f.jvp(lambda x: x, x, 1.0)),
        (RuntimeError, lambda f, x: f.vjp(lambda x: x * 2, x)),
        (RuntimeError, lambda f, x: f.jvp(lambda x: x.sum(), x)),
        (RuntimeError, lambda f, x: f.vjp(lambda x: x * 2, x, x[:1])),
        (RuntimeError, lambda f, x: f.jvp(lambda x: x * 2, x, (x, x))),
        (RuntimeError, lambda f, x: f.hessian(lambda x: x * 2, x)),
        (RuntimeError, lambda f, x: f.vhp(lambda x: (x.sum(),), x, x)),
        (RuntimeError, lambda f, x: f.jacobian(lambda x: x * 2, x.long())),
        (AssertionError, lambda f, x: f.jacobian(lambda x: x, x, strategy="sideways")),
    ],
)
def test_errors(lib, error, run):
    with pytest.raises(error):
        run(lib.autograd.functional, lib.ones(2))
