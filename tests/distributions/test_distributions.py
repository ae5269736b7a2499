"""Every distribution against PyTorch's, and under every transform."""

import copy
import pickle

import pytest
import torch

import rushlight as rl
from rushlight._subclasses.fake_tensor import FakeTensorMode
from tests.distributions.cases import CASES, Maker, gradients
from tests.ops.oracle import assert_same

each_case = pytest.mark.parametrize("name", CASES)
SUMMARIES = ["mean", "mode", "variance", "stddev", "entropy", "perplexity", "enumerate_support"]
DERIVED = ["probs", "logits", "scale_tril", "covariance_matrix", "precision_matrix"]
# PyTorch approximates the gradient of a gamma or beta value to about three digits.
FROM_GAMMA = [
    "Gamma",
    "Chi2",
    "InverseGamma",
    "Beta",
    "Dirichlet",
    "StudentT",
    "FisherSnedecor",
    "Wishart",
]


def same(ours, theirs, tolerance=1e-7):
    assert_same(ours, theirs, strides=False, tolerance=tolerance)


def looked_up(distribution, name, *args):
    try:
        found = getattr(distribution, name, None)
        return found(*args) if callable(found) else found
    except NotImplementedError:
        return None


def drawn(maker, distribution, shape):
    maker.library.manual_seed(7)
    if isinstance(distribution, torch.distributions.Wishart):  # or it redraws even good samples
        return distribution.rsample(shape, max_try_correction=0)
    return (distribution.rsample if distribution.has_rsample else distribution.sample)(shape)


def test_the_table_and_the_package_have_every_name():
    D = rl.distributions
    assert set(D.__all__) == set(torch.distributions.__all__)
    kinds = {name for name in D.__all__ if hasattr(getattr(D, name), "log_prob")}
    assert kinds - {name.split()[0] for name in CASES} == {"Distribution", "ExponentialFamily"}
    for name in D.__all__:
        module = getattr(torch.distributions, name).__module__.rpartition(".")[2]
        assert getattr(getattr(D, module), name) is getattr(D, name)


@each_case
@pytest.mark.filterwarnings("ignore:Singular sample")
def test_values_and_gradients(name):
    dtype = "float32" if name == "GeneralizedPareto" else "float64"  # PyTorch's needs float32
    makers = Maker(rl, dtype=dtype), Maker(torch, dtype=dtype)
    ours, theirs = (maker(name) for maker in makers)
    for trait in ("batch_shape", "event_shape", "has_rsample", "has_enumerate_support"):
        assert getattr(ours, trait) == getattr(theirs, trait)
    assert type(ours.support).__name__ == type(theirs.support).__name__
    assert list(ours.arg_constraints) == list(theirs.arg_constraints)
    value = drawn(makers[1], theirs, (2,)).tolist()
    level = torch.rand(ours.batch_shape).tolist()
    arguments = {"log_prob": [value], "cdf": [value], "icdf": [level]}
    for quantity in (*SUMMARIES, *DERIVED, *arguments):
        if (name, quantity) == ("Kumaraswamy", "mode"):  # NaN in PyTorch
            continue
        results = []
        for maker, distribution in zip(makers, (ours, theirs), strict=True):
            given = [maker.leaves[0].new_tensor(x) for x in arguments.get(quantity, ())]
            results.append(looked_up(distribution, quantity, *given))
        same(*results, tolerance=1e-6)
        if results[0] is not None and quantity in ("log_prob", "entropy", "icdf"):
            same(*map(gradients, makers, results), tolerance=1e-6)


def test_the_mode_of_kumaraswamy_is_its_peak():
    distribution, grid = rl.distributions.Kumaraswamy(2.0, 5.0), rl.linspace(0.01, 0.99, 99)
    assert abs(grid[distribution.log_prob(grid).argmax()] - distribution.mode) < 0.01


@each_case
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.filterwarnings("ignore:Singular sample")
def test_a_seed_gives_pytorchs_samples(name, dtype):
    makers = Maker(rl, dtype=dtype), Maker(torch, dtype=dtype)
    for shape in ((), (4, 2)):
        samples = [drawn(maker, maker(name), shape) for maker in makers]
        same(*samples, tolerance=2e-4 if dtype == "float32" else 1e-7)
    if dtype == "float64":
        same(
            *map(gradients, makers, samples),
            tolerance=1e-2 if name.split()[0] in FROM_GAMMA else 1e-7,
        )


@each_case
def test_expand_copy_and_print(name):
    original = Maker(rl)(name)
    wide = original.expand((5, *original.batch_shape))
    value = wide.sample()
    assert type(wide) is type(original) and not value.requires_grad
    assert value.shape == (5, *original.batch_shape, *original.event_shape)
    assert wide.support.check(value).all()
    same(wide.log_prob(value), original.log_prob(value))
    assert repr(wide).startswith(name.split()[0])
    plain = Maker(rl, leaves=scored(name)[1])(name)
    for twin in (copy.deepcopy(plain), pickle.loads(pickle.dumps(plain))):
        same(twin.log_prob(value), plain.log_prob(value))


def scored(name):
    """A function of the parameters that builds the distribution, draws and scores; and those."""

    def score(*leaves):
        distribution = Maker(rl, leaves=leaves)(name)
        draw = distribution.rsample if distribution.has_rsample else distribution.sample
        return distribution.log_prob(draw((2,))).sum()

    maker = Maker(rl)
    maker(name)
    return score, [each.detach() for each in maker.leaves]


@each_case
def test_vmap_fakes_and_gpus(name, gpus):
    score, leaves = scored(name)
    slope = rl.func.grad(score)
    rl.manual_seed(0)
    expected = slope(*leaves)
    batches = [rl.stack([each, each]) for each in leaves]
    rl.manual_seed(0)
    same(rl.vmap(slope, randomness="same")(*batches), rl.stack([expected, expected]))
    scores = rl.vmap(lambda _: score(*leaves), randomness="different")(rl.ones(6))
    assert len(set(scores.tolist())) > 1 or name.startswith("Uniform")
    rl.manual_seed(0)
    on_gpu = slope(*(each.to("cuda:1") for each in leaves))
    assert on_gpu.device == rl.device("cuda:1")
    same(on_gpu.cpu(), expected)
    mode = FakeTensorMode()
    assert slope(*map(mode.from_tensor, leaves)).shape == expected.shape
