"""Where the chain rule meets 0/0, a derivative is right or NaN, and 0 if nothing moves."""

import itertools

import pytest

import rushlight as rl
from rushlight import linalg
from rushlight.func import grad, jacfwd, jacrev
from rushlight.testing import assert_close
from tests.compiler.replaying import assert_replay_agrees

MODES = {"reverse": jacrev, "forward": jacfwd}
nestings = pytest.mark.parametrize(("outer", "inner"), list(itertools.product(MODES, repeat=2)))


def by_product(x, y):
    return rl.cdist(x, y, compute_mode="use_mm_for_euclid_dist")


def differences(x, y):
    return x[:, None] - y


DISTANCES = {
    "norm": lambda x, y: differences(x, y).norm(dim=-1),
    "3-norm": lambda x, y: differences(x, y).norm(3, -1),
    "4-norm": lambda x, y: differences(x, y).norm(4, -1),
    "1.5-norm": lambda x, y: differences(x, y).norm(1.5, -1),
    "hypot": lambda x, y: rl.hypot(*differences(x, y).unbind(-1)),
    "modulus": lambda x, y: rl.view_as_complex(differences(x, y)).abs(),
    "std": lambda x, y: rl.cat([differences(x, y), differences(y, x).transpose(0, 1)], -1).std(-1),
    "lp_pool": lambda x, y: rl.nn.functional.lp_pool1d(differences(x, y), 2, 2),
    "cdist": rl.cdist,
    "cdist by a product": by_product,
}


def atoms():
    return rl.tensor([[1.0, 2.0], [0.5, -1.0], [3.0, 0.0]], dtype=rl.float64)


def assert_right_or_nan(actual, expected):
    assert_close(actual.where(~actual.isnan(), expected), expected)


@nestings
@pytest.mark.parametrize("name", DISTANCES)
def test_curvature_at_a_centre_is_not_invented(name, outer, inner):
    centre = atoms()[:1]

    def kernel(x):
        return (-DISTANCES[name](x, centre).square()).exp().sum()

    assert not MODES[inner](kernel)(centre).any()
    assert MODES[outer](MODES[inner](kernel))(centre).view(2, 2).diagonal().isnan().all()


@nestings
@pytest.mark.parametrize("name", DISTANCES)
def test_an_atoms_distance_from_itself_contributes_nothing(name, outer, inner):
    def energy(x):
        return (-DISTANCES[name](x, x)).exp().sum()

    def without_itself(x):
        pairs = itertools.permutations(x.split(1), 2)
        return sum((-DISTANCES[name](*pair)).exp().sum() for pair in pairs)

    hessian = MODES[outer](MODES[inner](energy))
    assert_close(hessian(atoms()), jacrev(grad(without_itself))(atoms()))
    if outer == "reverse":
        assert_close(jacrev(hessian)(atoms()), jacrev(jacrev(grad(without_itself)))(atoms()))


@pytest.mark.parametrize("name", ["norm", "hypot", "cdist by a product"])
def test_replays_tell_a_centre_from_an_atom_itself(name):
    def curvatures(x):
        kernels = [lambda x: DISTANCES[name](x, x), lambda x: DISTANCES[name](x, x.detach())]
        slopes = [grad(lambda x, f=f: (-f(x).square()).exp().sum()) for f in kernels]
        return [grad(lambda x, f=f: f(x).square().sum())(x) for f in slopes]

    itself, centred = curvatures(atoms())
    assert itself.isfinite().all()
    assert centred.isnan().any()
    assert_replay_agrees(curvatures, lambda: (atoms(),))


@nestings
def test_other_origins(outer, inner):
    def hessian(function, *values):
        return MODES[outer](MODES[inner](function))(rl.tensor(values, dtype=rl.float64))

    assert hessian(lambda x: rl.atan2(*x), 0, 0).isnan().any()
    assert hessian(lambda x: x.norm(1.5), 0, 1)[0, 0].isnan()
    assert hessian(lambda x: x[0] ** x[1], 0, 0).isnan().any()
    assert hessian(lambda x: x[0] ** x[1], 0, 2).tolist() == [[2, 0], [0, 0]]


@nestings
@pytest.mark.parametrize(
    "function",
    [
        lambda p: rl.xlogy(p, p),
        lambda p: rl.special.xlog1py(p, p - 1),
        lambda p: rl.nn.functional.kl_div(rl.tensor(-0.5), p, reduction="sum"),
    ],
    ids=["xlogy", "xlog1py", "kl_div"],
)
def test_entropy_is_infinitely_steep_at_zero(function, outer, inner):
    zero, slope = rl.zeros(()), MODES[inner](function)
    assert function(zero) == 0
    assert_right_or_nan(slope(zero), zero - rl.inf)
    assert_right_or_nan(MODES[outer](slope)(zero), zero + rl.inf)


@pytest.mark.parametrize("mode", MODES.values())
def test_a_constant_target_of_zero_contributes_nothing(mode):
    slope = mode(lambda x: rl.nn.functional.kl_div(x, rl.tensor([0.0, 1.0]), reduction="sum"))
    assert slope(rl.tensor([-2.0, -0.5])).tolist() == [0, -1]


def test_an_even_norm_is_smooth_where_an_element_is_zero():
    fourth = grad(grad(grad(grad(lambda x: rl.stack([x, x.new_ones(())]).norm(4)))))
    assert_close(fourth(rl.zeros(())), rl.tensor(6.0))


SPECTRA = {
    "eigvalsh": linalg.eigvalsh,
    "eigh": lambda x: linalg.eigh(x).eigenvalues,
    "eigvals": lambda x: linalg.eigvals(x).real,
    "svdvals": linalg.svdvals,
    "svd": lambda x: linalg.svd(x).S,
}


@nestings
@pytest.mark.parametrize("name", SPECTRA)
def test_shear_stiffness_is_not_invented(name, outer, inner):
    identity = rl.eye(2, dtype=rl.float64)

    def energy(shear):
        return (SPECTRA[name](identity + shear * (1 - identity)) - 1).square().sum()

    at_rest = identity.new_zeros(())
    assert MODES[inner](energy)(at_rest) == 0
    assert_right_or_nan(MODES[outer](MODES[inner](energy))(at_rest), at_rest + 4)


@pytest.mark.parametrize("mode", MODES.values())
def test_slope_of_a_matrix_function_is_not_invented(mode):
    def logarithm(x):
        values, vectors = linalg.eigh(x + x.mT)
        return ((vectors * values.log()) @ vectors.mT)[0, 1]

    def rebuilt(x):
        u, s, vh = linalg.svd(x, full_matrices=False)
        return ((u * s) @ vh).sum()

    assert_right_or_nan(mode(logarithm)(rl.eye(2) / 2), 1 - rl.eye(2))
    assert_right_or_nan(mode(rebuilt)(rl.eye(3, 2) * rl.tensor([1, 0])), rl.ones(3, 2))


@pytest.mark.parametrize("is_tall", [True, False])
def test_principal_axes_have_a_gradient_beside_a_constant_feature(is_tall):
    def tilt(x):
        axis = linalg.svd(x).Vh[0] if is_tall else linalg.svd(x.mT).U[:, 0]
        return axis[0] * axis[1]

    x = rl.eye(3, 2, dtype=rl.float64)
    assert_close(grad(tilt)(x * rl.tensor([1, 0])), grad(tilt)(x * rl.tensor([1, 1e-9])))
