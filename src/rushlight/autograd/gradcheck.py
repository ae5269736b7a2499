"""Checks of derivatives against finite differences.

A complex tensor counts as its real and imaginary parts, so every Jacobian here is real, and nothing
is assumed to be holomorphic.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rushlight.autograd.engine import grad
from rushlight.autograd.function import Function
from rushlight.autograd.grad_mode import enable_grad
from rushlight.core import dtypes
from rushlight.core.tensor_base import Array, Tensor
from rushlight.core.warn import warn

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


class GradcheckError(RuntimeError):
    """A derivative failed a check."""


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Compare the gradients of `func` with central differences of width `2 * eps`.

    Each input that requires grad is checked, and should be in double precision. Two backward passes
    must also agree within `nondet_tol`, and a gradient of None must act as zeros. `fast_mode` tries
    one random direction for each input and output in place of the whole Jacobian. The engine itself
    ensures what `check_grad_dtypes` asks for.
    """
    _refuse(
        check_batched_grad=check_batched_grad,
        check_batched_forward_grad=check_batched_forward_grad,
        check_forward_ad=check_forward_ad,
        masked=masked,
    )
    if not check_backward_ad:
        raise AssertionError("with check_backward_ad=False there is nothing to check")
    if not eps > 0:
        raise ValueError(f"eps must be above 0, not {eps}")
    try:
        with enable_grad():
            check = _Check(func, _as_tuple(inputs), eps, atol, rtol, nondet_tol)
            if not (fast_mode and check.projections_agree()):
                check.compare_jacobians()
            check.try_zero_gradients()
            if check_undefined_grad:
                check.try_undefined_gradients()
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    gen_non_contig_grad_outputs: bool = False,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    fast_mode: bool = False,
    masked: bool = False,
) -> bool:
    """Apply `gradcheck` to the backward pass of `func`, by its inputs and by `grad_outputs`.

    `grad_outputs` has one tensor for each output that requires grad, and is random if left out.
    """
    _refuse(check_fwd_over_rev=check_fwd_over_rev)
    if not check_rev_over_rev:
        raise AssertionError("with check_rev_over_rev=False there is nothing to check")
    inputs = _as_tuple(inputs)
    count = len(inputs)

    def differentiable_outputs(*arguments: Any) -> list[Tensor]:
        with enable_grad():
            return [each for each in _as_tuple(func(*arguments)) if _requires_grad(each)]

    def backward(*arguments: Any) -> tuple[Tensor, ...]:
        varied = [each for each in arguments[:count] if _requires_grad(each)]
        if not varied:
            raise _nothing_varies()
        outputs = differentiable_outputs(*arguments[:count])
        gradients = grad(outputs, varied, arguments[count:], create_graph=True, allow_unused=True)
        return tuple(gradient for gradient in gradients if gradient is not None)

    if grad_outputs is None:
        random = np.random.default_rng(0)
        grad_outputs = []
        for output in differentiable_outputs(*inputs):
            seed = _from_reals(random.uniform(-1, 1, _size(output)), output)
            if gen_non_contig_grad_outputs:
                seed = seed.new_zeros(*seed.shape, 2)[..., 0].copy_(seed).detach()
            grad_outputs.append(seed.requires_grad_())
    return gradcheck(
        backward,
        inputs + _as_tuple(grad_outputs),
        eps=eps,
        atol=atol,
        rtol=rtol,
        raise_exception=raise_exception,
        nondet_tol=nondet_tol,
        check_undefined_grad=check_undefined_grad,
        check_grad_dtypes=check_grad_dtypes,
        check_batched_grad=check_batched_grad,
        fast_mode=fast_mode,
        masked=masked,
    )


def _refuse(**options: bool | None) -> None:
    for name, value in options.items():
        if value:
            raise NotImplementedError(f"{name}=True is not implemented")


def _nothing_varies() -> ValueError:
    return ValueError("at least one input must be a tensor that requires grad")


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def _requires_grad(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _size(tensor: Tensor) -> int:
    """How many real numbers the tensor holds."""
    return tensor.numel() * (2 if tensor.is_complex() else 1)


def _reals(tensor: Tensor) -> Array:
    widest = np.complex128 if tensor.is_complex() else np.float64
    return np.array(tensor.numpy(force=True), widest, order="C").reshape(-1).view(np.float64)


def _from_reals(values: Array, like: Tensor) -> Tensor:
    return like.new_tensor(
        (values.view(np.complex128) if like.is_complex() else values).reshape(like.shape)
    )


def _element(tensor: Tensor, position: int) -> str:
    position, part = divmod(position, 2) if tensor.is_complex() else (position, None)
    index = ", ".join(map(str, np.unravel_index(position, tensor.shape)))
    return (f"[{index}]" if index else "") + {None: "", 0: ".real", 1: ".imag"}[part]


def _unit_vectors(size: int) -> Iterator[Array]:
    return (np.eye(1, size, position)[0] for position in range(size))


class _Undefined(Function):
    """The identity, except that the gradient which it sends back is None."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> None:
        return None


class _Check:
    """A function at one point. Inputs and outputs are keyed by their positions."""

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
        self.inputs = {at: each for at, each in enumerate(arguments) if _requires_grad(each)}
        if not self.inputs:
            raise _nothing_varies()
        for at, tensor in self.inputs.items():
            if tensor.dtype.to_real() is not dtypes.float64:
                warn(f"input {at} is {tensor.dtype}; finite differences need double precision")
            if tensor._spec.repeats_elements:
                raise RuntimeError(
                    f"input {at} is expanded, so its elements cannot be varied one at a time; "
                    "pass contiguous() of it"
                )
        self.outputs = self.evaluate()
        if any(output.requires_grad for output in self.outputs.values()):
            # The others are declared constant. If all are, the differences have to confirm it.
            self.outputs = {at: each for at, each in self.outputs.items() if each.requires_grad}

    def evaluate(self) -> dict[int, Tensor]:
        results = enumerate(_as_tuple(self.func(*self.arguments)))
        return {at: r for at, r in results if isinstance(r, Tensor) and r.dtype._differentiable}

    def differences(self, input: Tensor, direction: Array) -> dict[int, Array]:
        """The slope of each output as one input moves along a direction."""
        # In place, so that the function sees the change however it reaches the tensor.
        data, shift = input.data, _from_reals(direction * self.eps, input)
        original, sides = data.clone(), []
        try:
            for moved in (original + shift, original - shift):
                data.copy_(moved)
                sides.append({at: _reals(output) for at, output in self.evaluate().items()})
        finally:
            data.copy_(original)
        with np.errstate(all="ignore"):
            return {at: (sides[0][at] - sides[1][at]) / (2 * self.eps) for at in self.outputs}

    def pull_back(self, outputs: list[Tensor], seeds: list[Tensor]) -> dict[int, Array]:
        """The gradient of each input."""
        inputs = self.inputs
        gradients: Sequence[Tensor | None] = [None] * len(inputs)
        if any(output.requires_grad for output in outputs):
            gradients = grad(outputs, inputs.values(), seeds, retain_graph=True, allow_unused=True)
        return {
            at: np.zeros(_size(inputs[at])) if gradient is None else _reals(gradient)
            for at, gradient in zip(inputs, gradients, strict=True)
        }

    def gradients(self, output: Tensor, weights: Array) -> dict[int, Array]:
        """The gradients of a weighted sum of one output, which must be the same twice running."""
        first, second = (self.pull_back([output], [_from_reals(weights, output)]) for _ in range(2))
        for at in self.inputs:
            if not np.allclose(first[at], second[at], 0, self.nondet_tol, equal_nan=True):
                raise GradcheckError(
                    f"two backward passes gave different gradients for input {at}; if that is "
                    f"expected, raise nondet_tol from {self.nondet_tol}"
                )
        return first

    def is_close(self, analytical: Any, numerical: Any, atol: float) -> Any:
        with np.errstate(all="ignore"):
            return np.isclose(analytical, numerical, self.rtol, atol)

    def projections_agree(self) -> bool:
        random = np.random.default_rng(0)  # leaves the library's generator alone

        def direction(tensor: Tensor) -> Array:
            values = random.normal(size=_size(tensor))
            return values / (math.hypot(*values) or 1)

        weights = {at: direction(output) for at, output in self.outputs.items()}
        gradients = {at: self.gradients(self.outputs[at], weights[at]) for at in weights}
        for source, input in self.inputs.items():
            along = direction(input)
            for at, slopes in self.differences(input, along).items():
                if not self.is_close(
                    gradients[at][source] @ along, weights[at] @ slopes, self.atol
                ):
                    return False
        return True

    def compare_jacobians(self) -> None:
        rows = {
            at: [self.gradients(output, unit) for unit in _unit_vectors(_size(output))]
            for at, output in self.outputs.items()
        }
        for source, input in self.inputs.items():
            columns = [self.differences(input, unit) for unit in _unit_vectors(_size(input))]
            for at, output in self.outputs.items():
                shape = _size(output), _size(input)
                analytical = np.reshape([row[source] for row in rows[at]], shape)
                numerical = np.reshape([column[at] for column in columns], shape[::-1]).T
                wrong = np.argwhere(~self.is_close(analytical, numerical, self.atol))
                if len(wrong):
                    row, column = map(int, wrong[0])
                    raise GradcheckError(
                        f"Jacobian mismatch: the derivative of output {at}{_element(output, row)} "
                        f"by input {source}{_element(input, column)} is "
                        f"{analytical[row, column]:.8g} by backward, but "
                        f"{numerical[row, column]:.8g} by finite differences. {len(wrong)} of "
                        f"{analytical.size} entries differ (rtol={self.rtol}, atol={self.atol})."
                        + ("" if output.requires_grad else " That output does not require grad.")
                        + f"\nBy backward:\n{analytical}\nBy finite differences:\n{numerical}"
                    )

    def try_zero_gradients(self) -> None:
        for at, output in self.outputs.items():
            gradients = self.pull_back([output], [output.new_zeros(output.shape)])
            if any(gradient.any() for gradient in gradients.values()):
                raise GradcheckError(f"backward of output {at} turns a gradient of 0 into another")

    def try_undefined_gradients(self) -> None:
        """Send None for each output in turn, and zeros for the others."""
        outputs = {at: each for at, each in self.outputs.items() if each.requires_grad}
        zeros = [output.new_zeros(output.shape) for output in outputs.values()]
        for chosen in outputs:
            ends = [_Undefined.apply(out) if at == chosen else out for at, out in outputs.items()]
            try:
                gradients = self.pull_back(ends, zeros)
            except Exception as error:
                raise GradcheckError(
                    f"backward fails when the gradient of output {chosen} is undefined (None); "
                    "handle that, or give check_undefined_grad=False"
                ) from error
            if any(gradient.any() for gradient in gradients.values()):
                raise GradcheckError(
                    f"backward does not treat an undefined gradient of output {chosen} as zeros"
                )
