"""The elementary functions in C."""

import math

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.testing import assert_close
from tests.compiler.replaying import replayed

# Each function in extended precision, and the most that ours may differ from it, in ulps.
ELEMENTARY = {
    "exp": (np.exp, 1.5),
    "expm1": (np.expm1, 2.5),
    "log": (np.log, 1.5),
    "log1p": (np.log1p, 3),
    "tanh": (np.tanh, 3),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 3),
}


def whole_range(dtype, count=50_000):
    """Any bits, the ranges where the functions vary, and the numbers next to their edges."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    limits = [info.max, info.smallest_normal, info.smallest_subnormal, info.eps]
    edges = [0, 1, 0.5**0.5, 2**0.5, math.log(2) / 2, 20, 40, *limits, *map(math.log, limits)]
    near = np.array(edges, dtype).view(f"i{info.bits // 8}")[:, None]
    near = (near + np.arange(-8, 9, dtype=near.dtype)).view(dtype).ravel()
    spread = [random.uniform(-1, 1, count) * scale for scale in (1, 4, 50, 1.2 * info.maxexp)]
    anything = np.frombuffer(random.bytes(count * info.bits // 8), dtype)
    return np.concatenate([near, -near, anything, *spread, [np.inf, -np.inf, np.nan]], dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_are_accurate_over_the_whole_range(dtype):
    if np.finfo(np.longdouble).eps == np.finfo(dtype).eps:
        pytest.skip("this machine has no wider type to compare with")

    def everything(x):
        return x.exp(), x.expm1(), x.log(), x.log1p(), x.tanh(), x.sigmoid()

    with np.errstate(all="ignore"):
        x = whole_range(dtype)
        tensor = rl.from_numpy(x)
        results = replayed(everything, lambda: [tensor])(tensor)
        for (name, (function, bound)), result in zip(ELEMENTARY.items(), results, strict=True):
            actual, exact = result.numpy(), function(x.astype(np.longdouble))
            if name == "sigmoid":  # as in eager, it is 0 once exp(-x) overflows
                exact[np.isinf(np.exp(-x))] = 0
            rounded = exact.astype(dtype)
            is_finite, is_number = np.isfinite(rounded), ~np.isnan(rounded)
            assert np.array_equal(actual[~is_finite], rounded[~is_finite], equal_nan=True), name
            assert (np.signbit(actual) == np.signbit(rounded))[is_number].all(), name
            ulps = abs(actual - exact) / np.spacing(abs(rounded))
            assert ulps[is_finite].max() <= bound, name


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64])
def test_activations_and_their_gradients_at_special_values(dtype):
    info, layers = rl.finfo(dtype), [nn.GELU("tanh"), nn.Softplus(-2.0, 3.0), nn.ELU(0.7)]
    arguments = {"Softmax": [1], "LogSoftmax": [1], "Softmin": [1], "Threshold": [0.5, 2.0]}
    for name in sorted(set(nn.modules.activation.__all__) - {"MultiheadAttention", "Softmax2d"}):
        layers.append(getattr(nn, name)(*arguments.get(name, [])).to(dtype).eval())
    sizes = [0, info.tiny / 4, info.tiny, 1e-10, 0.5, 1, 3, 6, 20, 21, 88, 104, 710, 750, 1e19]
    sizes = rl.tensor([*sizes, info.max, math.inf, math.nan], dtype=dtype)
    x = rl.cat([sizes, -sizes])
    x = rl.stack([x, x.roll(1)], 1)

    def everything(x):
        x, results = x.detach().requires_grad_(), []
        for layer in layers:
            y = layer(x)
            results.append((y.detach(), *rl.autograd.grad(y, x, rl.ones_like(y))))
        return results

    actual, expected = replayed(everything, lambda: [x])(x), everything(x)
    for layer, ours, theirs in zip(layers, actual, expected, strict=True):
        named = {"equal_nan": True, "msg": lambda message, layer=layer: f"{layer}: {message}"}
        assert_close(ours[0], theirs[0], rtol=64 * info.eps, atol=1000 * info.tiny, **named)
        assert_close(ours[1], theirs[1], rtol=64 * info.eps, atol=8 * info.eps, **named)
