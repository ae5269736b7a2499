"""The elementary functions in C."""

import ctypes
import functools
import math
from fractions import Fraction

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight._backends.native import cache
from rushlight._backends.native.toolchain import Unit
from rushlight.testing import assert_close
from tests.compiler.replaying import replayed

# The most that each function may differ from the exact result, in ulps.
BOUNDS = {
    "exp": 1.5,
    "exp2": 1.5,
    "expm1": 2.5,
    "sigmoid": 3,
    "sinh": 2,
    "cosh": 2,
    "tanh": 3,
    "log": 1.5,
    "log2": 1.5,
    "log10": 2,
    "log1p": 2,
    "asinh": 2.5,
    "acosh": 2.5,
    "atanh": 2.5,
    "erf": 1.5,
    "erfc": 6,
    "sin": 2.5,
    "cos": 2.5,
    "tan": 4,
    "asin": 2.5,
    "acos": 1.5,
    "atan": 2,
    "atan2": 2,
    "hypot": 1.5,
    "pow": 1,
}
BINARY = ("atan2", "hypot", "pow")
UNARY = tuple(name for name in BOUNDS if name not in BINARY)
IN_C = tuple(name for name in BOUNDS if name != "sigmoid")
C_TYPES = {np.float32: "float", np.float64: "double", np.longdouble: "long double"}

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@functools.cache
def built(call, dtype, names=IN_C, prelude=""):
    """A loop for each name, over the C function that `call` makes of it."""
    real, lines = C_TYPES[dtype], [prelude, '#include "functions.h"']
    for name in names:
        value = f"{call.format(name)}(x[i]{', y[i]' * (name in BINARY)})"
        lines.append(f"void each_{name}(int64_t n, {real} *out, {real} *x, {real} *y) {{")
        lines.append(f"RL_INDEPENDENT for (int64_t i = 0; i < n; i++) out[i] = {value}; }}")
    return cache.library([Unit("\n".join(lines), False)])


def run(library, name, *operands):
    out = np.empty_like(operands[0])
    pointers = (ctypes.c_void_p(each.ctypes.data) for each in (out, operands[0], operands[-1]))
    library[f"each_{name}"](ctypes.c_int64(out.size), *pointers)
    return out


def assert_accurate(name, actual, *operands):
    """Against the C library in a wider type, with the same NaNs, infinities and signs."""
    wide = np.float64 if actual.dtype == np.float32 else np.longdouble
    if np.finfo(wide).eps == np.finfo(actual.dtype).eps:
        pytest.skip("this machine has no wider type to compare with")
    widened = [each.astype(wide) for each in operands]
    if name == "sigmoid":  # as in eager, it is 0 once exp(-x) overflows
        exact = np.where(np.isinf(np.exp(-operands[0])), 0, 1 / (1 + np.exp(-widened[0])))
    else:
        exact = run(built("__builtin_{}" + "l" * (wide is np.longdouble), wide), name, *widened)
    rounded = exact.astype(actual.dtype)
    is_finite, is_number = np.isfinite(rounded), ~np.isnan(rounded)
    assert np.array_equal(actual[~is_finite], rounded[~is_finite], equal_nan=True), name
    assert (np.signbit(actual) == np.signbit(rounded))[is_number].all(), name
    below_largest = np.nextafter(np.finfo(actual.dtype).max, 0, dtype=actual.dtype)
    ulps = abs(actual - exact) / np.spacing(np.minimum(abs(rounded), below_largest))
    assert ulps[is_finite].max() <= BOUNDS[name], name


def compiled(names, *operands):
    def everything(*tensors):
        return [getattr(rl, name)(*tensors) for name in names]

    tensors = [rl.from_numpy(each) for each in operands]
    return [result.numpy() for result in replayed(everything, lambda: tensors)(*tensors)]


def whole_range(dtype, count=10_000):
    """Any bits, the ranges where the functions vary, and the numbers next to their edges."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    limits = [info.max, info.smallest_normal, info.smallest_subnormal, info.eps]
    edges = [0, 0.5, 1, 0.5**0.5, 2**0.5, 2**0.5 - 1, 10.1, 20, 27.3, 40, math.pi / 4]
    edges += [math.log(2) / 4, math.log(2) / 2, math.log(info.max) + math.log(2), *limits]
    edges += [*map(math.log, limits), *map(math.log2, limits)]
    edges += [2.0**power for power in (-60, 33, 50, 60, 65, 76, 102)]
    near = np.array(edges, dtype).view(f"i{info.bits // 8}")[:, None]
    near = (near + np.arange(-8, 9, dtype=near.dtype)).view(dtype).ravel()
    spread = [random.uniform(-1, 1, count) * scale for scale in (1, 4, 30, 1.2 * info.maxexp)]
    spread += [1 + spread[0] ** 5, np.exp(spread[2])]
    anything = np.frombuffer(random.bytes(count * info.bits // 8), dtype)
    return np.concatenate([near, -near, anything, *spread, [np.inf, -np.inf, np.nan]], dtype=dtype)


def pairs(dtype):
    """Special values with each other, any two numbers, and powers of every magnitude."""
    random, info, x = np.random.default_rng(1), np.finfo(dtype), whole_range(dtype, 3000)
    special = [0, 0.5, 1, 1.5, 2, 3, 1 + info.eps, 1 - info.epsneg, info.max, np.inf, np.nan]
    special += [info.smallest_subnormal, info.smallest_normal, 1 / info.eps - 0.5]
    special += [1 / info.eps + 1, 2 / info.eps - 1, 2 / info.eps]
    special = np.array([*special, *np.negative(special)], dtype)
    spread = random.uniform(-1, 1, x.size)
    partners = [random.permutation(x), x * 4 * spread, np.rint(30 * spread)]
    partners.append(0.75 * info.maxexp * spread / np.log(abs(x)))
    first = np.concatenate([special.repeat(special.size), *[x] * len(partners)])
    return first, np.concatenate([np.tile(special, special.size), *partners], dtype=dtype)


def nearest_to_quadrants(dtype):
    """For every exponent, a number whose distance from a multiple of pi / 2 is about the least."""
    info, unit = np.finfo(dtype), 2**1300
    half_pi, term, found = 0, unit, []
    for n in range(1, 1300):  # the sum of n! / (2n + 1)!!
        half_pi, term = half_pi + term, term * n // (2 * n + 1)
    for exponent in range(-info.nmant, info.maxexp - info.nmant):
        quadrants = Fraction(2) ** exponent * unit / half_pi % 1
        mantissa = quadrants.limit_denominator(2 ** (info.nmant + 1) - 1).denominator
        found.append(math.ldexp(mantissa, exponent))
    return np.array(found, dtype)


@each_dtype
def test_functions_of_one_number_are_accurate_over_the_whole_range(dtype):
    x = np.concatenate([whole_range(dtype), nearest_to_quadrants(dtype)])
    for name, result in zip(UNARY, compiled(UNARY, x), strict=True):
        assert_accurate(name, result, x)


@each_dtype
def test_functions_of_two_numbers_are_accurate_over_the_whole_range(dtype):
    x, y = pairs(dtype)
    for name, result in zip(BINARY, compiled(BINARY, x, y), strict=True):
        assert_accurate(name, result, x, y)


@each_dtype
def test_a_cpu_without_fused_multiply_add_keeps_the_bounds(dtype):
    names, x = ("exp", "expm1", "tanh", "log", "log1p", "erfc", "sin"), whole_range(dtype)
    library = built("rl_{}", dtype, names, "#undef __FMA__")
    for name in names:
        assert_accurate(name, run(library, name, x), x)


@each_dtype
def test_results_that_the_type_holds_are_exact(dtype):
    library, info = built("rl_{}", dtype, ("pow", "exp2", "log2", "log10", "erfc")), np.finfo(dtype)
    cases = [(x, y, x**y) for x in range(-200, 200) for y in range(54)]
    x, y, power = np.array([c for c in cases if abs(c[2]) <= 2 << info.nmant], dtype).T.copy()
    assert np.array_equal(run(library, "pow", x, y), power)
    assert np.array_equal(run(library, "pow", x * x, np.full_like(x, 0.5)), abs(x))
    whole = np.arange(info.minexp - info.nmant, info.maxexp)
    twos, tens = np.ldexp(dtype(1), whole), np.array([10**n for n in range(11)], dtype)
    assert np.array_equal(run(library, "exp2", whole.astype(dtype)), twos)
    assert np.array_equal(run(library, "log2", twos), whole)
    assert run(library, "log10", tens).tolist() == list(range(11))
    assert run(library, "erfc", np.array([0, -30, 30], dtype)).tolist() == [1, 2, 0]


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
