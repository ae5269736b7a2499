"""Transforms, constraints and the registries that join them."""

import pytest
import torch

import rushlight as rl
from rushlight import distributions as D
from tests.distributions.cases import Maker, gradients
from tests.ops.oracle import assert_same

PLAIN = "Abs Exp Sigmoid Softplus Tanh Softmax StickBreaking LowerCholesky PositiveDefinite"
TRANSFORMS = {
    **{
        name: lambda m, name=name: getattr(m.D, f"{name}Transform")()
        for name in (*PLAIN.split(), "CorrCholesky")
    },
    "Power": lambda m: m.D.PowerTransform(m.real(3)),
    "Affine": lambda m: m.D.AffineTransform(m.real(3), m.real(3, 3), event_dim=2),
    "Affine by numbers": lambda m: m.D.AffineTransform(1, -2.0),
    "Reshape": lambda m: m.D.ReshapeTransform((3, 3), (9,)),
    "Cdf": lambda m: m.D.CumulativeDistributionTransform(m.D.Normal(m.real(3), 2)),
    "Independent": lambda m: m.D.IndependentTransform(m.D.ExpTransform(), 2),
    "Cat": lambda m: m.D.CatTransform([m.D.ExpTransform(), m.D.TanhTransform()], -1, [1, 2]),
    "Stack": lambda m: m.D.StackTransform([m.D.ExpTransform(), m.D.TanhTransform()]),
    "Compose": lambda m: m.D.ComposeTransform(
        [m.D.ExpTransform().inv, m.D.StickBreakingTransform(), m.D.AffineTransform(1, 2)]
    ),
    "identity": lambda m: m.D.transforms.identity_transform,
}
CONSTRAINTS = {
    **{
        name: lambda c, name=name: getattr(c, name)
        for name in torch.distributions.constraints.__all__
        if isinstance(getattr(D.constraints, name), D.constraints.Constraint)
        and name != "dependent"
    },
    "greater_than": lambda c: c.greater_than(0.5),
    "greater_than_eq": lambda c: c.greater_than_eq(1),
    "less_than": lambda c: c.less_than(1),
    "interval": lambda c: c.interval(-1, 1),
    "half_open_interval": lambda c: c.half_open_interval(-1, 1),
    "integer_interval": lambda c: c.integer_interval(0, 1),
    "multinomial": lambda c: c.multinomial(2),
    "independent": lambda c: c.independent(c.positive, 2),
    "cat": lambda c: c.cat([c.positive, c.real], -1, [1, 2]),
    "stack": lambda c: c.stack([c.positive, c.real, c.unit_interval], -1),
}


def attempt(function, *args):
    try:
        return function(*args)
    except NotImplementedError:
        return None


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform(name):
    def observed(library):
        maker = Maker(library)
        transform, x = TRANSFORMS[name](maker), maker.chance(2, 3, 3)
        y, inverse = transform(x), transform.inv
        assert inverse.inv is transform and transform.inv is inverse
        assert transform.forward_shape(x.shape) == y.shape == inverse.inverse_shape(x.shape)
        found = [y, inverse(y), *gradients(maker, y), transform.bijective]
        found += [transform.domain.event_dim, transform.codomain.event_dim]
        found += [attempt(getattr, transform, "sign"), transform.with_cache()(x)]
        if transform.bijective:
            stretch = transform.log_abs_det_jacobian(x, y)
            found += [stretch, inverse.log_abs_det_jacobian(y, x), *gradients(maker, stretch)]
        return found

    assert_same(observed(rl), observed(torch), strides=False)


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_constraint_and_its_transforms(name):
    def observed(library):
        maker = Maker(library)
        constraint, x = CONSTRAINTS[name](maker.D.constraints), maker.real(3, 3).detach()
        unit = library.eye(3, dtype=x.dtype)
        values = [x, x.round(), x.softmax(-1), x.abs().tril(), x @ x.T, x + x.T, unit]
        found = [*map(constraint.check, values), constraint.is_discrete, constraint.event_dim]
        for registry in (maker.D.biject_to, maker.D.transform_to):
            transform = attempt(registry, constraint)
            found.append(transform and transform(x))
        return found

    assert_same(observed(rl), observed(torch), strides=False)


def test_a_cache_inverts_what_has_saturated():
    transform, x = D.TanhTransform(cache_size=1), rl.tensor(30.0)
    assert transform.inv(transform(x)) is x
    assert transform == D.TanhTransform() != D.ExpTransform()


@pytest.mark.parametrize("diag", [-2, -1, 0, 1])
def test_triangles_as_vectors(diag):
    matrix = rl.arange(32.0).view(2, 4, 4)
    vector = D.utils.tril_matrix_to_vec(matrix, diag)
    assert vector[1].tolist() == [x for x in matrix[1].tril(diag).flatten().tolist() if x]
    assert rl.equal(D.utils.vec_to_tril_matrix(vector, diag), matrix.tril(diag))
