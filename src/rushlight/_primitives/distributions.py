"""Primitives that draw one value for each element of a tensor of parameters."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._backends.arrays import rejection
from rushlight._backends.arrays.generator import Generator
from rushlight._core import dtypes
from rushlight._core.dispatch import call, call_beside
from rushlight._core.primitive import Plan, Rule
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies
from rushlight._primitives.batching import all_batched, vectorized
from rushlight._primitives.families import General, require_kind
from rushlight._primitives.random import require_generator

_NODES, _FIRST_NODE, _NODE_STEP = 48, -3.0, 1 / 7


def _sampler(name: str, names: str, draw: Callable[..., Array]) -> General:
    """A sampler whose parameters, the operands in `names`, all have one spec.

    `lanes` is an empty draw, which tells how vmap treats randomness. It gains a dimension for each
    vmap, of size 1 if the samples share their random numbers.
    """

    def spec(generator: type, lanes: Spec, first: Spec, *others: Spec) -> Spec:
        require_generator(generator)
        require_kind(name, first.dtype, "f")
        return first.fresh()

    def fill(generator: Generator, lanes: tuple[int, ...], *parameters: Array) -> Array:
        shape = parameters[0].shape
        if lanes == shape[: len(lanes)] or 0 in shape:
            return draw(generator, *(x.astype(np.float64).ravel() for x in parameters)).reshape(
                shape
            )
        start, samples = generator._snapshot(), []
        for sample in zip(*parameters, strict=True):
            if lanes[0] == 1:
                generator._restore(start)
            samples.append(fill(generator, lanes[1:], *sample))
        return np.stack(samples)

    return General(
        name,
        f"generator lanes {names}",
        spec=spec,
        compute=lambda generator, lanes, *parameters: fill(
            generator, lanes.shape[:-1], *parameters
        ),
        derivatives=[None] * (2 + len(names.split())),
        numbers="generator",
        is_random=True,
        batch=_batch,
    )


def _batch(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
    generator, lanes, *parameters = operands
    lanes = lanes if is_batched[1] else lanes.unsqueeze(0)
    return call(plan.primitive, generator, lanes, *all_batched(size, parameters, is_batched[2:]))


# Reparameterised gradients. A value x that keeps its quantile moves with a parameter by the
# integral, from x to either end, of density(t) / density(x) times the parameter's score at t.
# Quadrature in differentiable operators gives that, and so derivatives of every order.


def _along_a_ray(integrand: Callable[[Tensor], Tensor], unit: Tensor) -> Tensor:
    """The signed integral from 0 towards `unit * inf`, of a function that fades in a few units."""
    nodes = call_beside(unit, copies.full, _NODE_STEP, unit._spec_.fresh((_NODES,))).cumsum(0)
    nodes = nodes + (_FIRST_NODE - _NODE_STEP)
    places = (nodes - (-nodes).exp()).exp()  # the double-exponential rule for a fading integrand
    weights = places * (1 + (-nodes).exp()) * _NODE_STEP
    return (integrand(unit * places) * weights).sum(-1, keepdim=True) * unit


def _columns(*tensors: Tensor) -> list[Tensor]:
    return [each.to(dtypes.float64).unsqueeze(-1) for each in tensors]


def _gamma_slope(shape: Tensor, value: Tensor) -> Tensor:
    """How a gamma value moves with the shape, integrated in log x.

    Below the mean, the shape is first raised by 1, which shortens the lower tail.
    """
    a, x = _columns(shape, value)
    is_low = x < a + 1
    raised = (a + 1).where(is_low, a)
    score = x.log() - raised.digamma()
    pace = (raised - x).abs() + x.sqrt()
    unit = (-1 / pace).where(is_low, 1 / pace)
    part = _along_a_ray(lambda s: (raised * s - x * s.expm1()).exp() * (score + s), unit)
    return (x * ((x * part - score) / a).where(is_low, part)).squeeze(-1)


def _beta_slope(first: Tensor, total: Tensor, value: Tensor) -> Tensor:
    """How the logit of a beta value moves with the first concentration.

    As for gamma, the concentration of the tail that is integrated is first raised by 1.
    """
    a, total, x = _columns(first, total, value)
    b = (total - a).clamp(min=math.ulp(0))
    is_low = x * (total + 2) < a + 1
    near, y = a.where(is_low, b), x.where(is_low, 1 - x)  # mirrored, so that the tail is the lower
    score = x.log() - (a + 1).where(is_low, a).digamma() + (total + 1).digamma()

    def integrand(s: Tensor) -> Tensor:
        shift = (y * s.expm1()).log1p()
        return ((near + 1) * s - (total + 1) * shift).exp() * (score - shift + s.where(is_low, 0))

    pace = near + 1 - (total + 1) * y + ((total + 1) * y * (1 - y)).sqrt().clamp(max=near + 1)
    part = _along_a_ray(integrand, -1 / pace.clamp(min=0.5))
    edge = score - 1 / total
    change = (total * y * part - edge) / near
    return change.where(is_low, -change).squeeze(-1)


def _dirichlet_derivative(g: Tensor, concentration: Tensor, out: Tensor) -> Tensor:
    """The gradient: each share is a beta value, and the others shrink as it grows."""
    total = concentration.to(dtypes.float64).sum(-1, keepdim=True)
    slope = out * _beta_slope(concentration, total, out).to(out.dtype)
    return slope * (g - (g * out).sum(-1, keepdim=True))


def _gamma_derivative(g: Tensor, shape: Tensor, out: Tensor) -> Tensor:
    tiny = dtypes.finfo(out.dtype).tiny
    return g * _gamma_slope(shape, out.clamp(min=tiny)).to(out.dtype)


def _reparameterised(name: str, parameter: str, derivative: Rule) -> General:
    """Gives values that were drawn their dependence on a parameter."""
    return General(
        name,
        f"{parameter}, values",
        spec=lambda parameter, values: values.like(),
        compute=lambda parameter, values: values.copy(),
        derivatives=[derivative, None],
        batch=vectorized,
        lower=lambda b, plan, parameter, values: b.broadcast(values, plan.spec),
        is_generated=lambda plan: _NODES,
        is_exact=True,
    )


def _first_reaching(weights: Array, levels: Array) -> Array:
    totals = np.cumsum(weights, -1)
    last, below = totals.shape[-1] - 1, np.zeros(levels.shape, np.int64)
    for bit in reversed(range(last.bit_length())):  # a bisection of all rows at once
        probe = np.minimum(below + (2**bit - 1), last)
        shares = np.take_along_axis(totals, probe, -1) / totals[..., -1:]
        below = np.where(shares < levels, probe + 1, below)
    return below


gamma = _sampler("_standard_gamma", "shape", rejection.gamma)
poisson = _sampler("poisson", "rate", rejection.poisson)
binomial = _sampler("binomial", "trials chance", rejection.binomial)
von_mises = _sampler("von_mises", "concentration", rejection.von_mises)
gamma_values = _reparameterised("gamma_values", "shape", _gamma_derivative)
dirichlet = _reparameterised("dirichlet_shares", "concentration", _dirichlet_derivative)
categories = General(
    "categories",  # for each level from 0 to 1, the first whose running share of weight reaches it
    "weights, levels",
    spec=lambda weights, levels: levels.fresh(levels.shape, dtypes.int64),
    compute=_first_reaching,
    derivatives=[None, None],
    batch=vectorized,
)
