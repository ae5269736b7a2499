"""Burgers' equation, at the sizes of DeepXDE's own tutorial."""

import time

import deepxde as dde
import numpy as np

dde.config.set_random_seed(0)


def residual(x, u):
    u_x, u_t = dde.grad.jacobian(u, x, i=0, j=0), dde.grad.jacobian(u, x, i=0, j=1)
    return u_t + u * u_x - 0.01 / np.pi * dde.grad.hessian(u, x, i=0, j=0)


domain = dde.geometry.GeometryXTime(dde.geometry.Interval(-1, 1), dde.geometry.TimeDomain(0, 0.99))
conditions = [
    dde.icbc.DirichletBC(domain, lambda x: 0, lambda x, on_boundary: on_boundary),
    dde.icbc.IC(domain, lambda x: -np.sin(np.pi * x[:, :1]), lambda x, on_initial: on_initial),
]
data = dde.data.TimePDE(
    domain, residual, conditions, num_domain=2540, num_boundary=80, num_initial=160
)
model = dde.Model(data, dde.nn.FNN([2, 20, 20, 20, 1], "tanh", "Glorot normal"))
model.compile("adam", lr=1e-3)
began = time.perf_counter()
history, _ = model.train(iterations=5000)
print(time.perf_counter() - began, sum(history.loss_train[1]))  # the loss after 1,000 steps
