"""A primitive with several results behaves as the same formulas in other operators do."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import rushlight as rl
from rushlight._primitives.batching import along, vectorized
from rushlight._primitives.multiple_results import MultipleResults
from rushlight._subclasses.fake import FakeTensorMode
from rushlight.func import grad, hessian, jacrev, jvp
from rushlight.testing import assert_close
from tests.compiler.replaying import assert_replay_agrees, assert_sizes_agree

# It runs as a module of the library, since the compiler's guards refuse rules in a user's code.
example = SimpleNamespace(
    **runpy.run_path(
        Path(__file__).with_name("example.py"), run_name="rushlight._primitives.example"
    )
)
composite = example.composite
OPTIONS = {
    "shared rule": {"batch": along("dim")},
    "own rules": {"batch": example.batch_by_hand, "decompose": composite},
}


@pytest.fixture(params=OPTIONS)
def primitive(request):
    rules = {
        "spec": example.specs,
        "compute": example.compute,
        "derivatives": [example.by_x, example.by_y],
    }
    return MultipleResults("example", "x, y; dim", **rules, **OPTIONS[request.param])


def operands(*shape, dtype=rl.float64):
    return rl.randn(shape, dtype=dtype), rl.randn(shape, dtype=dtype)


def loss(function):
    def run(x, y):
        waves, sums, positions = function(x, y, 1)
        return (waves.real * waves.imag * sums).sum() + (sums[:, 0] * positions).sum()

    return run


def results(function):
    return lambda x, y: function(x, y, 1)


TRANSFORMS = {
    "values": results,
    "grad": lambda f: grad(loss(f), (0, 1)),
    "grad of one result": lambda f: grad(lambda x, y: f(x, y, 0)[1].sum()),
    "double grad": lambda f: jacrev(grad(loss(f), (0, 1)), (0, 1)),
    "hessian": lambda f: hessian(loss(f), (0, 1)),
    "jvp": lambda f: lambda x, y: jvp(lambda *xy: f(*xy, 1)[:2], (x, y), (y, x)),
    "vmap": lambda f: rl.vmap(lambda x, y: f(x, y, 0)),
    "vmap of one operand": lambda f: lambda x, y: rl.vmap(lambda row: f(x[0], row, 0))(y),
    "nested vmap": lambda f: rl.vmap(rl.vmap(lambda x, y: f(x.repeat(2), y.repeat(2), 0))),
    "vmap of grad": lambda f: rl.vmap(lambda x, y: grad(loss(f))(x[None], y[None])),
    "grad of vmap": lambda f: grad(loss(lambda x, y, dim: rl.vmap(f, (0, 0, None))(x, y, 0))),
}


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64], ids=str)
@pytest.mark.parametrize("name", TRANSFORMS)
def test_it_agrees_with_the_composite(primitive, name, dtype):
    rl.manual_seed(0)
    x, y = operands(2, 3, dtype=dtype)
    assert_close(TRANSFORMS[name](primitive)(x, y), TRANSFORMS[name](composite)(x, y))


@pytest.mark.parametrize("name", ["values", "grad", "vmap"])
def test_results_may_be_empty(primitive, name):
    x, y = operands(0, 3)
    assert_close(TRANSFORMS[name](primitive)(x, y), TRANSFORMS[name](composite)(x, y))


def test_each_result_has_its_spec_and_its_own_memory(primitive):
    x, y = (each.T.requires_grad_() for each in operands(3, 2))
    waves, sums, positions = primitive(x, y, 1)
    assert waves.stride() == (1, 2)
    assert not positions.requires_grad
    sums.zero_()
    assert_close(waves, composite(x, y, 1)[0])
    assert_close(rl.autograd.grad(waves.real.sum(), y)[0], -x * y.sin())


def test_views_have_the_same_values_and_dtypes(primitive):
    x, y = operands(2, 3, dtype=rl.float32)
    assert_close(primitive.as_views(x, y, 1), primitive(x, y, 1), rtol=0, atol=0)


def test_fake_results_and_gradients_have_the_real_ones_specs(primitive):
    def described():
        x, y = (each.T.requires_grad_() for each in operands(3, 2))
        tensors = *primitive(x, y, 1), *rl.autograd.grad(loss(primitive)(x, y), (x, y))
        return [(x.shape, x.stride(), x.dtype, x.requires_grad) for x in tensors]

    with FakeTensorMode():
        fake = described()
    assert fake == described()


def test_it_compiles_with_its_gradient(primitive):
    def step(x, y):
        return primitive(x, y, 1), grad(loss(primitive), (0, 1))(x, y)

    assert_replay_agrees(step, lambda: operands(2, 3))


def test_it_replays_at_new_sizes(primitive):
    assert assert_sizes_agree(results(primitive), lambda n: operands(n, 3), range(4, 16))


def test_an_integer_keeps_digits_that_the_other_results_lack():
    large = 2**40 + 1
    pair = MultipleResults(
        "example",
        "x",
        spec=lambda x: (x.fresh(), x.fresh(dtype=rl.int64)),
        compute=lambda x: (x * 2, np.full(x.shape, large)),
        derivatives=[lambda g: g[0] * 2],
        batch=vectorized,
    )
    for dtype in rl.float16, rl.float32:
        x = rl.ones(2, dtype=dtype, requires_grad=True)
        doubled, integers = pair(x)
        assert (doubled.dtype, doubled.tolist(), integers.tolist()) == (dtype, [2, 2], [large] * 2)
        assert rl.autograd.grad(doubled.sum(), x)[0].tolist() == [2, 2]


def test_a_rule_may_name_starred_operands():
    squares = MultipleResults(
        "example",
        "*parts",
        spec=lambda *parts: [each.fresh() for each in parts],
        compute=lambda *parts: [each * each for each in parts],
        derivatives=[lambda g, position, *parts: 2 * parts[position] * g[position]],
        batch=vectorized,
    )
    x, y = rl.randn(2), rl.randn(3, 1)
    total = lambda *parts: sum(n * each.sum() for n, each in enumerate(squares(*parts), 1))
    assert_close(grad(total, (0, 1))(x, y), (2 * x, 4 * y))
