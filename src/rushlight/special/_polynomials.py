"""Orthogonal polynomials of degree `n` at `x`. Either may be a number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.tensor import Tensor
from rushlight._ops._support import Operand, cast, into, named
from rushlight._ops.properties import result_type
from rushlight._primitives import polynomials

_Formula = Callable[[Operand, Operand], Tensor]


class Polynomial(Protocol):
    def __call__(self, x: Operand, n: Operand, *, out: Tensor | None = None) -> Tensor: ...


def _polynomial(name: str, formula: _Formula, doc: str, is_shifted: bool = False) -> Polynomial:
    def operator(x: Operand, n: Operand, *, out: Tensor | None = None) -> Tensor:
        if is_shifted:
            dtype = dtypes.to_floating(result_type(x, n))
            x = 2 * (cast(x, dtype) if isinstance(x, Tensor) else x) - 1
        return into(out, formula(x, n))

    return named(operator, name, doc)


def _first(x: Operand, n: Operand) -> Tensor:
    return call(polynomials.chebyshev_t, x, n)


def _second(x: Operand, n: Operand) -> Tensor:
    return call(polynomials.gegenbauer, x, n, 1)


def _previous(x: Operand, n: Operand) -> Tensor:
    """The second kind's polynomial of one degree less."""
    if isinstance(n, Tensor):
        return _second(x, cast(n, dtypes.to_floating(result_type(x, n))).trunc() - 1)
    return _second(x, int(n.real) - 1)


def _third(x: Operand, n: Operand) -> Tensor:
    return _second(x, n) - _previous(x, n)


def _fourth(x: Operand, n: Operand) -> Tensor:
    return _second(x, n) + _previous(x, n)


def _chebyshev(letter: str, formula: _Formula, kind: str) -> tuple[Polynomial, Polynomial]:
    name = f"chebyshev_polynomial_{letter}"
    doc = f"The Chebyshev polynomial of the {kind} kind and degree `n`"
    shifted = _polynomial(f"shifted_{name}", formula, f"{doc}, at `2 * x - 1`.", is_shifted=True)
    return _polynomial(name, formula, f"{doc}."), shifted


chebyshev_polynomial_t, shifted_chebyshev_polynomial_t = _chebyshev("t", _first, "first")
chebyshev_polynomial_u, shifted_chebyshev_polynomial_u = _chebyshev("u", _second, "second")
chebyshev_polynomial_v, shifted_chebyshev_polynomial_v = _chebyshev("v", _third, "third")
chebyshev_polynomial_w, shifted_chebyshev_polynomial_w = _chebyshev("w", _fourth, "fourth")
hermite_polynomial_h = _polynomial(
    "hermite_polynomial_h",
    lambda x, n: call(polynomials.hermite_h, x, n),
    "The physicists' Hermite polynomial of degree `n`.",
)
hermite_polynomial_he = _polynomial(
    "hermite_polynomial_he",
    lambda x, n: call(polynomials.hermite_he, x, n),
    "The probabilists' Hermite polynomial of degree `n`.",
)
laguerre_polynomial_l = _polynomial(
    "laguerre_polynomial_l",
    lambda x, n: call(polynomials.laguerre, x, n, 0),
    "The Laguerre polynomial of degree `n`.",
)
legendre_polynomial_p = _polynomial(
    "legendre_polynomial_p",
    lambda x, n: call(polynomials.gegenbauer, x, n, 0.5),
    "The Legendre polynomial of degree `n`.",
)
