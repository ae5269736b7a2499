"""The primitives that CuPy computes: cuSOLVER, cuFFT, sorting, scans, special functions.

A function here takes CuPy's arrays, never half-precision ones, and the parameters.
"""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

import cupy
import cupyx
import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._backends.cuda import driver, exchange, transfers
from rushlight._core import dtypes
from rushlight._core.primitive import Kernel, Plan, Primitive, Rule
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array
from rushlight._primitives import (
    distributions,
    fourier,
    indexing,
    pointwise,
    scans,
    sorting,
    special,
)
from rushlight._primitives.families import Pointwise
from rushlight._primitives.linalg import determinants, elimination, householder, solving, spectral


class HostFallback(Exception):
    """These values need the host's kernel, which has PyTorch's answers and errors for them."""


def _scipy(name: str) -> ModuleType:
    """A module of `cupyx.scipy`, imported on demand since that is slow."""
    return importlib.import_module(f"cupyx.scipy.{name}")


def _require_finite(*arrays: cupy.ndarray) -> None:
    if not all(cupy.isfinite(each).all() for each in arrays):
        raise HostFallback


def _factorising(function: Rule) -> Rule:
    """Leave singular and non-finite matrices to the host: cuSOLVER promises nothing for them."""

    def run(*arguments: cupy.ndarray | bool) -> cupy.ndarray:
        _require_finite(*(each for each in arguments if isinstance(each, cupy.ndarray)))
        try:
            with cupyx.errstate(linalg="raise"):
                result = function(*arguments)
        except np.linalg.LinAlgError:
            raise HostFallback from None
        if isinstance(result, tuple):  # as `MultipleResults` packs them
            result = cupy.concatenate([cupy.reshape(each, (-1,)) for each in result])
        _require_finite(result)
        return result

    return run


def _solve_triangular(
    x: cupy.ndarray, y: cupy.ndarray, upper: bool, has_unit_diagonal: bool
) -> cupy.ndarray:
    return _scipy("linalg").solve_triangular(x, y, lower=not upper, unit_diagonal=has_unit_diagonal)


def _argsort(x: cupy.ndarray, dim: int, descending: bool) -> cupy.ndarray:
    x = cupy.asarray(x, np.uint8) if x.dtype == np.bool_ else x
    if not descending:
        return cupy.argsort(x, dim)
    # Reversing before and after keeps equal elements in their first order.
    return cupy.subtract(x.shape[dim] - 1, cupy.flip(cupy.argsort(cupy.flip(x, dim), dim), dim))


def _from_real(x: cupy.ndarray, dim: int) -> cupy.ndarray:
    """`rfft`. cuFFT needs real values to be aligned as complex ones are."""
    return cupy.fft.rfft(cupy.copy(x) if x.data.ptr % (2 * x.dtype.itemsize) else x, axis=dim)


def _to_real(x: cupy.ndarray, dim: int, length: int) -> cupy.ndarray:
    """`irfft`, ignoring the imaginary part of a self-conjugate frequency, which cuFFT may not."""
    is_self_conjugate = 2 * np.arange(x.shape[dim]) % length == 0
    mask = is_self_conjugate.reshape(-1, *[1] * (x.ndim - dim - 1))
    x = cupy.where(cupy.asarray(mask), cupy.real(x), x)
    return cupy.fft.irfft(x, length, dim, norm="forward")


def _in_double(x: cupy.ndarray) -> cupy.ndarray:
    """Widen a product's terms, since its parallel parts may overflow where the whole does not."""
    return cupy.asarray(x, np.promote_types(x.dtype, np.float64)) if x.dtype.kind in "fc" else x


def _expm1(z: cupy.ndarray) -> cupy.ndarray:
    """CuPy's subtracts 1 from the exponential, which loses a small argument."""
    is_small = cupy.less(cupy.absolute(z), 1)
    half = cupy.multiply(z, 0.5)
    near = cupy.multiply(cupy.multiply(cupy.exp(half), cupy.sinh(half)), 2)
    return cupy.where(is_small, near, cupy.expm1(z))


def _special(name: str) -> Rule:
    return lambda *arrays: getattr(_scipy("special"), name)(*arrays)


def _ufunc(name: str) -> Rule:
    return lambda *arrays: getattr(cupy, name)(*arrays)


def _variates(draw: Rule, *ranges: tuple[float, float]) -> Rule:
    """Use one of CuPy's samplers within `ranges`. Outside, it overflows or never returns."""

    def run(generator: Generator, lanes: cupy.ndarray, *parameters: cupy.ndarray) -> cupy.ndarray:
        if lanes.shape[:-1] != parameters[0].shape[: lanes.ndim - 1]:  # samples share their draws
            raise HostFallback
        for each, (low, high) in zip(parameters, ranges, strict=True):
            if not cupy.equal(cupy.clip(each, low, high), each).all():
                raise HostFallback
        source = cupy.random.RandomState(int(generator._words(1, wide=True)[0]))
        return draw(source, *(cupy.asarray(each, np.float64) for each in parameters))

    return run


_SIDES = {True: "U", False: "L"}
_FACTORISATIONS: dict[Primitive, Rule] = {
    determinants.det: lambda x: cupy.linalg.det(x),
    determinants.slogdet: lambda x: cupy.linalg.slogdet(x),
    solving.inverse: lambda x, is_checked: cupy.linalg.inv(x),
    solving.solve: lambda x, y, is_checked: cupy.linalg.solve(x, y),
    solving.solve_triangular: _solve_triangular,
    spectral.eigh: lambda x, upper: cupy.linalg.eigh(x, _SIDES[upper]),
    spectral.eigvalsh: lambda x, upper: cupy.linalg.eigvalsh(x, _SIDES[upper]),
    spectral.svd: lambda x, is_full: cupy.linalg.svd(x, is_full),
    spectral.svdvals: lambda x: cupy.linalg.svd(x, compute_uv=False),
    elimination.cholesky: lambda x, is_checked: cupy.linalg.cholesky(x),
    householder.qr: lambda x, is_complete: cupy.linalg.qr(
        x, "complete" if is_complete else "reduced"
    ),
}
_COMPLEX_FUNCTIONS = {
    pointwise.acos: "arccos", pointwise.acosh: "arccosh", pointwise.asin: "arcsin",
    pointwise.asinh: "arcsinh", pointwise.atan: "arctan", pointwise.atanh: "arctanh",
    pointwise.cos: "cos", pointwise.cosh: "cosh", pointwise.exp: "exp",
    pointwise.log: "log", pointwise.log10: "log10", pointwise.log1p: "log1p",
    pointwise.pow_: "power", pointwise.sin: "sin", pointwise.sinh: "sinh", pointwise.sqrt: "sqrt",
    pointwise.tan: "tan", pointwise.tanh: "tanh",
}  # fmt: skip
_SPECIAL_FUNCTIONS = {
    special.digamma: "digamma", special.erfcx: "erfcx", special.erfinv: "erfinv",
    special.igamma: "gammainc", special.igammac: "gammaincc",
    special.log_ndtr: "log_ndtr", special.ndtri: "ndtri", special.zeta: "zeta",
}  # fmt: skip
FUNCTIONS: dict[Primitive, Rule] = {
    **{each: _factorising(function) for each, function in _FACTORISATIONS.items()},
    **{each: _ufunc(name) for each, name in _COMPLEX_FUNCTIONS.items()},
    **{each: _special(name) for each, name in _SPECIAL_FUNCTIONS.items()},
    pointwise.expm1: _expm1,
    pointwise.gcd: _ufunc("gcd"),
    pointwise.lcm: _ufunc("lcm"),
    fourier.transform: lambda x, dim, inverse: (
        cupy.fft.ifft(x, axis=dim, norm="forward") if inverse else cupy.fft.fft(x, axis=dim)
    ),
    fourier.from_real: _from_real,
    fourier.to_real: _to_real,
    indexing.nonzero: lambda x, count: cupy.argwhere(x),
    scans.cumprod: lambda x, dim: cupy.cumprod(_in_double(x), dim),
    scans.cumsum: _ufunc("cumsum"),
    scans.prod: lambda x, dim: cupy.prod(_in_double(x), dim, keepdims=True),
    sorting.argsort: _argsort,
    distributions.binomial: _variates(
        lambda source, trials, chance: source.binomial(cupy.asarray(trials, np.int64), chance),
        (0, 2**30),
        (0, 1),
    ),
    distributions.gamma: _variates(
        lambda source, shape: source.standard_gamma(shape), (1e-30, 1e30)
    ),
    distributions.poisson: _variates(lambda source, rate: source.poisson(rate), (0, 1e18)),
    distributions.von_mises: _variates(
        lambda source, kappa: source.vonmises(0.0, kappa), (1e-30, 1e14)
    ),
}


def kernel(plan: Plan) -> Kernel:
    """The plan's kernel by CuPy. A pointwise function gets its operands in one dtype."""
    function, home = FUNCTIONS[plan.primitive], plan.spec.device
    common = plan.common if isinstance(plan.primitive, Pointwise) else None

    def given(spec: Spec | type, operand: Any) -> object:
        if not isinstance(spec, Spec):
            wide = common and dtypes.for_arithmetic(common)
            return cupy.asarray(operand, wide._numpy) if wide else operand
        dtype = dtypes.for_arithmetic(common or spec.dtype)
        if spec.numel and (dtype is not spec.dtype or spec.device is not home):
            operand = transfers.copied(operand, spec.like(dtype).on(home))
        return exchange.as_cupy(operand, home) if spec.numel else operand

    def run(*operands: object) -> Array:
        try:
            with driver.on(home):
                result = function(*map(given, plan.operands, operands), *plan.params)
                values = exchange.from_cupy(cupy.ascontiguousarray(result))
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise driver.exhaustion(home, error) from None
        return transfers.copied(values.reshape(plan.spec.shape), plan.spec)

    return run
