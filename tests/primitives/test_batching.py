"""The shared batching rules change the parameters that a definition names, and no others."""

import numpy as np
import pytest

import rushlight as rl
from rushlight._backends.arrays import host
from rushlight._core.dispatch import call
from rushlight._primitives.batching import along, once, shaped_by, unbatchable, vectorized
from rushlight._primitives.families import General
from rushlight.testing import assert_close


def example(params, compute, batch, spec=lambda x, *params: x.fresh()):
    primitive = General(
        "example", f"x; {params}", spec=spec, compute=compute, derivatives=[None], batch=batch
    )
    return lambda *arguments: call(primitive, *arguments)


def assert_as_a_loop(function):
    x = rl.randn(2, 3, 4, 5)
    assert_close(rl.vmap(function)(x), rl.stack([function(each) for each in x]))
    expected = rl.stack([rl.stack([function(each) for each in row]) for row in x])
    assert_close(rl.vmap(rl.vmap(function))(x), expected)


@pytest.mark.parametrize("axis", [0, 1, (0, 1), ()])
def test_along_shifts_the_parameter_that_it_names(axis):
    flip = example("axis, dim", lambda x, axis, dim: np.flip(x, axis) * dim, along("axis"))
    assert_as_a_loop(lambda x: flip(x, axis, 7))


def test_no_name_has_a_meaning_of_its_own():
    add = example("dim, dims, spec", lambda x, *numbers: x + sum(numbers), vectorized)
    assert_as_a_loop(lambda x: add(x, 1, 2, 3))


def test_shaped_by_gives_a_spec_the_batch_s_dimension():
    cast = example("target", host.copied, shaped_by("target"), spec=lambda x, target: target)
    assert_as_a_loop(lambda x: cast(x, x._spec_.fresh(dtype=rl.float64)))


def test_once_makes_one_call_for_all_samples():
    seen = []
    look = example("", lambda x: seen.append(x.shape) or 1, once, spec=lambda x: x.fresh(()))
    assert rl.vmap(look)(rl.zeros(3, 2)).tolist() == [1, 1, 1]
    assert seen == [(3, 2)]


def test_unbatchable_refuses_only_a_batch():
    negated, shared = example("", np.negative, unbatchable("one at a time")), rl.ones(())
    assert rl.vmap(lambda x: x + negated(shared))(rl.zeros(2)).tolist() == [-1, -1]
    with pytest.raises(RuntimeError, match="one at a time"):
        rl.vmap(negated)(rl.zeros(2))
