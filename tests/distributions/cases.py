"""One table of distributions, each buildable in either library."""

import importlib

import numpy as np


class Maker:
    """Makes the same parameters in either library, and keeps the leaves behind them."""

    def __init__(self, library, seed=0, dtype="float64", device="cpu", leaves=None):
        self.library, self.leaves, self._given = library, [], leaves and iter(leaves)
        self.D = importlib.import_module(f"{library.__name__}.distributions")
        self._rng = np.random.default_rng(seed)
        self._options = {"dtype": getattr(library, dtype), "device": device, "requires_grad": True}

    def between(self, low, high, *shape):
        if self._given:
            return next(self._given)
        self.leaves.append(
            self.library.tensor(self._rng.uniform(low, high, shape), **self._options)
        )
        return self.leaves[-1]

    def real(self, *shape):
        return self.between(-2, 2, *shape)

    def positive(self, *shape):
        return self.between(0.4, 6, *shape)

    def chance(self, *shape):
        return self.between(0.1, 0.9, *shape)

    def factor(self, *shape):
        return self.real(*shape, 3, 3).tril(-1) / 2 + self.between(1, 2, *shape, 3).diag_embed()

    def definite(self, *shape):
        factor = self.factor(*shape)
        return factor @ factor.mT

    def __call__(self, name):
        return CASES[name](self, getattr(self.D, name.split()[0]))


def _squashed(m, kind):
    steps = [m.D.TanhTransform(cache_size=1), m.D.AffineTransform(m.real(3), -m.positive(2, 1))]
    return kind(m.D.Normal(m.real(3), m.chance(3)), steps)


def _each(names, make):
    return dict.fromkeys(names.split(), make)


def _with_logits(names, make):
    return {f"{name} logits": make for name in names.split()}


CASES = {
    **_each("Normal Cauchy Laplace Gumbel VonMises", lambda m, K: K(m.real(2, 3), m.positive(3))),
    **_each("LogNormal LogisticNormal", lambda m, K: K(m.real(2, 3), m.chance(3))),
    **_each(
        "Exponential Chi2 HalfNormal HalfCauchy Poisson Dirichlet",
        lambda m, K: K(m.positive(2, 3)),
    ),
    **_each(
        "Gamma Beta InverseGamma FisherSnedecor Pareto Weibull Kumaraswamy",
        lambda m, K: K(m.positive(2, 3), m.positive(3)),
    ),
    **_each(
        "Bernoulli Geometric ContinuousBernoulli Categorical OneHotCategorical "
        "OneHotCategoricalStraightThrough",
        lambda m, K: K(m.chance(2, 3)),
    ),
    **_with_logits(
        "Bernoulli Geometric ContinuousBernoulli Categorical", lambda m, K: K(logits=m.real(2, 3))
    ),
    **_each("Binomial NegativeBinomial Multinomial", lambda m, K: K(40, m.chance(2, 3))),
    **_with_logits("Binomial NegativeBinomial Multinomial", lambda m, K: K(4, logits=m.real(2, 3))),
    **_each(
        "RelaxedBernoulli RelaxedOneHotCategorical",
        lambda m, K: K(m.between(1, 2), logits=m.real(2, 3)),
    ),
    "Normal scalar": lambda m, K: K(m.real(), 2),
    "Uniform": lambda m, K: K(m.between(0.1, 0.4, 2, 3), m.between(0.6, 0.9, 3)),
    "Uniform wide": lambda m, K: K(m.between(-1, 0.5, 2, 3), m.between(0.8, 3, 3)),
    "StudentT": lambda m, K: K(m.positive(2, 3), m.real(3), m.positive()),
    "GeneralizedPareto": lambda m, K: K(m.real(3), m.positive(3), m.between(-1, 1.5, 2, 3)),
    "MultivariateNormal": lambda m, K: K(m.real(2, 3), m.definite()),
    "MultivariateNormal precision": lambda m, K: K(m.real(3), precision_matrix=m.definite(2)),
    "MultivariateNormal factor": lambda m, K: K(m.real(2, 3), scale_tril=m.factor(4, 1)),
    "LowRankMultivariateNormal": lambda m, K: K(m.real(3), m.real(2, 3, 2), m.positive(3)),
    "Wishart": lambda m, K: K(m.between(5, 9, 2), m.definite()),
    "Wishart single": lambda m, K: K(m.between(5, 9), precision_matrix=m.definite()),
    "LKJCholesky": lambda m, K: K(4, m.positive(2)),
    "Independent": lambda m, K: K(m.D.Normal(m.real(2, 3, 2), m.positive(2)), 2),
    "MixtureSameFamily": lambda m, K: K(m.D.Categorical(m.chance(2, 3)), m("Normal")),
    "MixtureSameFamily vectors": lambda m, K: K(m.D.Categorical(m.chance(2)), m("Dirichlet")),
    "TransformedDistribution": _squashed,
}


def gradients(maker, result):
    """Of a sum with unequal weights, for each of the maker's leaves."""
    library = maker.library
    if not result.requires_grad:
        return [library.zeros_like(each) for each in maker.leaves]
    weights = library.linspace(0.5, 2, result.numel(), dtype=result.dtype).view(result.shape)
    loss = (result * weights).where(result.isfinite(), 0).sum()
    return library.autograd.grad(loss, maker.leaves, retain_graph=True, materialize_grads=True)
