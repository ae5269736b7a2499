"""Pyro: Bayesian linear regression, by variational inference and by NUTS."""

import pyro
import torch
from common import lap, report, steps
from pyro.distributions import LogNormal, Normal
from pyro.infer import MCMC, NUTS, SVI, Trace_ELBO, autoguide

lap("import")
pyro.set_rng_seed(0)
x = torch.randn(100, 3)
y = x @ torch.tensor([1.0, -2, 0.5]) + 0.3 * torch.randn(100)


def model():
    weights = pyro.sample("w", Normal(torch.zeros(3), 1).to_event(1))
    noise = pyro.sample("s", LogNormal(0.0, 1.0))
    with pyro.plate("n", 100):
        pyro.sample("y", Normal(x @ weights, noise), obs=y)


inference = SVI(model, autoguide.AutoNormal(model), pyro.optim.Adam({"lr": 0.03}), Trace_ELBO())
losses = [inference.step() for _ in range(steps(300))]
lap("svi")
chain = MCMC(NUTS(model), 40, 40, disable_progbar=True)
chain.run()
lap("nuts")
doubled_means = chain.get_samples()["w"].mean(0).mul(2).round()
report(loss=[losses[0], losses[-1]], weights=doubled_means.tolist())
