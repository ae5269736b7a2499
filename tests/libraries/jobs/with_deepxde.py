import contextlib
import io

import deepxde as dde
import numpy as np
import torch

dde.config.set_default_float("float64")
dde.config.set_random_seed(0)
line = dde.geometry.Interval(-1, 1)
data = dde.data.PDE(
    line,
    lambda x, y: -dde.grad.hessian(y, x) - np.pi**2 * torch.sin(np.pi * x),
    dde.icbc.DirichletBC(line, lambda x: 0, lambda x, on_boundary: on_boundary),
    num_domain=16,
    num_boundary=2,
)
model = dde.Model(data, dde.nn.FNN([1, 16, 16, 1], "tanh", "Glorot uniform"))
points, found = np.linspace(-0.9, 0.8, 5)[:, None], []
with contextlib.redirect_stdout(io.StringIO()):
    model.compile("adam", lr=1e-2)
    model.train(iterations=50)
    found.append(model.predict(points))
    dde.optimizers.set_LBFGS_options(maxiter=10)
    model.compile("L-BFGS")
    model.train()
    path = model.save("poisson")
    torch.nn.init.zeros_(model.net.linears[-1].weight)
    model.restore(path)
    found.append(model.predict(points))
print("solution:", np.concatenate(found).ravel().tolist())
