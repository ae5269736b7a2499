"""A function at one point, and its slopes there by finite differences.

A complex tensor counts as its real and imaginary parts, so every Jacobian here is real, and nothing
is assumed to be holomorphic.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes, marks
from rushlight._core.kinds import values_of
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Array, Tensor
from rushlight._core.warn import warn

__calls__ = marks.Calls.FOR_THE_USER  # the function that it is given may be a public one

Vectors = dict[int, Array]  # the real numbers of inputs, or of outputs, by their positions
Jacobians = dict[tuple[int, int], Array]  # by the positions of an output and an input
_LONGEST_QUICK_SIDE = 2048


class GradcheckError(RuntimeError):
    """A derivative failed a check."""


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def requires_grad(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def varied(arguments: Sequence[Any]) -> dict[int, Tensor]:
    inputs = {at: each for at, each in enumerate(arguments) if requires_grad(each)}
    if not inputs:
        raise ValueError("at least one input must be a tensor that requires grad")
    return inputs


def real_size(tensor: Tensor) -> int:
    """How many real numbers the tensor holds."""
    return tensor.numel() * (2 if tensor.is_complex() else 1)


def reals(tensor: Tensor) -> Array:
    widest = np.complex128 if tensor.is_complex() else np.float64
    not_replayable("compares derivatives with gradcheck")
    return np.array(values_of(tensor, "gradcheck"), widest, order="C").reshape(-1).view(np.float64)


def from_reals(values: Array, like: Tensor) -> Tensor:
    """The last axis of `values` becomes a tensor like `like`; any before it stay, as a batch."""
    numbers = values.view(np.complex128) if like.is_complex() else values
    return like.new_tensor(numbers.reshape((*values.shape[:-1], *like.shape)))


def derivative_reals(derivative: Tensor | None, of: Tensor, *batch: int) -> Array:
    """A gradient or tangent, or a batch of them, which must fit its tensor. None is zeros."""
    if derivative is None:
        return np.zeros((*batch, real_size(of)))
    actual = derivative.shape, derivative.dtype, derivative.device
    if actual != ((*batch, *of.shape), of.dtype, of.device):
        raise GradcheckError(
            f"a tensor ({of._spec_}) on {of.device} got a derivative ({derivative._spec_}) on "
            f"{derivative.device}; they need the same shape, dtype and device"
        )
    return reals(derivative).reshape(*batch, real_size(of))


def unit_vectors(tensor: Tensor) -> Iterator[Array]:
    size = real_size(tensor)
    return (np.eye(1, size, position)[0] for position in range(size))


def _element(tensor: Tensor, position: int) -> str:
    position, part = divmod(position, 2) if tensor.is_complex() else (position, None)
    index = ", ".join(map(str, np.unravel_index(position, tensor.shape)))
    return (f"[{index}]" if index else "") + {None: "", 0: ".real", 1: ".imag"}[part]


class Point:
    """A function with its arguments. Inputs and outputs are keyed by their positions."""

    def __init__(
        self,
        func: Callable[..., Any],
        arguments: Sequence[Any],
        eps: float,
        atol: float,
        rtol: float,
        nondet_tol: float,
    ) -> None:
        self.func, self.arguments = func, arguments
        self.eps, self.atol, self.rtol, self.nondet_tol = eps, atol, rtol, nondet_tol
        self._random = np.random.default_rng(0)  # leaves the library's generators alone
        self.inputs = varied(arguments)
        for at, tensor in self.inputs.items():
            if tensor.dtype.to_real() is not dtypes.float64:
                warn(f"input {at} is {tensor.dtype}; finite differences need double precision")
            if tensor._spec_.repeats_elements:
                raise RuntimeError(
                    f"input {at} is expanded, so its elements cannot be varied one at a time; "
                    "pass contiguous() of it"
                )
        self.outputs = self.evaluate(arguments)
        if any(output.requires_grad for output in self.outputs.values()):
            # The others are declared constant. If all are, the differences have to confirm it.
            self.outputs = {at: each for at, each in self.outputs.items() if each.requires_grad}

    def evaluate(self, arguments: Sequence[Any]) -> dict[int, Tensor]:
        results = enumerate(as_tuple(self.func(*arguments)))
        return {at: r for at, r in results if isinstance(r, Tensor) and r.dtype._differentiable}

    def direction(self, tensor: Tensor) -> Array:
        """A random vector of length 1. It is positive, so that a common error adds up."""
        values = self._random.uniform(size=real_size(tensor))
        return values / (np.linalg.norm(values) or 1)

    def differences(self, source: int, direction: Array) -> Vectors:
        """The slope of each output as one input moves along a direction."""
        # In place, so that the function sees the change however it reaches the tensor.
        data = self.inputs[source].data
        original, shift, sides = data.clone(), from_reals(direction * self.eps, data), []
        try:
            for moved in (original + shift, original - shift):
                data.copy_(moved)
                sides.append({at: reals(y) for at, y in self.evaluate(self.arguments).items()})
        finally:
            data.copy_(original)
        with np.errstate(all="ignore"):
            return {at: (sides[0][at] - sides[1][at]) / (2 * self.eps) for at in self.outputs}

    def by_columns(self, slopes: Callable[[int, Array], Vectors]) -> Jacobians:
        jacobians = {}
        for source, input in self.inputs.items():
            columns = [slopes(source, unit) for unit in unit_vectors(input)]
            for at, output in self.outputs.items():
                shape = real_size(input), real_size(output)
                jacobians[at, source] = np.reshape([column[at] for column in columns], shape).T
        return jacobians

    @functools.cached_property
    def _numerical(self) -> Jacobians:
        return self.by_columns(self.differences)

    def are_close(self, actual: Any, expected: Any, weight: float = 1) -> Any:
        """`weight` is the total weight of the Jacobian's entries in each number."""
        with np.errstate(all="ignore"):
            return np.isclose(actual, expected, self.rtol, self.atol * weight)

    @property
    def is_small(self) -> bool:
        """Whether the whole Jacobian is quick to compute."""
        sides = self.inputs.values(), self.outputs.values()
        return all(sum(map(real_size, side)) <= _LONGEST_QUICK_SIDE for side in sides)

    def compare(self, jacobians: Jacobians, mode: str) -> None:
        """Require the Jacobians that `mode` gave to be those of finite differences."""
        for (at, source), numerical in self._numerical.items():
            analytical, output = jacobians[at, source], self.outputs[at]
            wrong = np.argwhere(~self.are_close(analytical, numerical))
            if len(wrong):
                row, column = map(int, wrong[0])
                raise GradcheckError(
                    f"Jacobian mismatch: the derivative of output {at}{_element(output, row)} "
                    f"by input {source}{_element(self.inputs[source], column)} is "
                    f"{analytical[row, column]:.8g} by {mode}, but "
                    f"{numerical[row, column]:.8g} by finite differences. {len(wrong)} of "
                    f"{analytical.size} entries differ (rtol={self.rtol}, atol={self.atol})."
                    + ("" if output.requires_grad else " That output does not require grad.")
                    + f"\nBy {mode}:\n{analytical}\nBy finite differences:\n{numerical}"
                )
