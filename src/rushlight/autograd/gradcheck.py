"""Checks of derivatives against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._core import marks
from rushlight._core.kinds import is_composite
from rushlight._core.naming import publish
from rushlight._core.tensor import Tensor
from rushlight.autograd import _gradcheck_forward as forward
from rushlight.autograd import _gradcheck_reverse as reverse
from rushlight.autograd._engine import grad
from rushlight.autograd._gradcheck_point import (
    GradcheckError,
    Point,
    as_tuple,
    from_reals,
    real_size,
    requires_grad,
    varied,
)
from rushlight.autograd.grad_mode import enable_grad

__calls__ = marks.Calls.FOR_THE_USER  # the function that it is given may be a public one

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]
publish(__name__, ["GradcheckError"])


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
    """Compare the derivatives of `func` with central differences of width `2 * eps`.

    Each input that requires grad is checked, and should be in double precision. Two backward passes
    must agree within `nondet_tol`. A missing gradient or tangent, and a lazy zero tangent, must act
    as zeros. The batched checks compare `vmap` of a mode with a loop. `fast_mode` tries one random
    direction for each input and output in place of the whole Jacobian.

    Dtypes are always checked. A sparse input varies only where it has entries, unless `masked` is
    False.
    """
    if not (check_backward_ad or check_forward_ad):
        raise AssertionError("give check_backward_ad=True or check_forward_ad=True, or both")
    if check_batched_grad and not check_backward_ad:
        raise AssertionError("check_batched_grad needs check_backward_ad=True")
    if check_batched_forward_grad and not check_forward_ad:
        raise AssertionError("check_batched_forward_grad needs check_forward_ad=True")
    if not eps > 0:
        raise ValueError(f"eps must be above 0, not {eps}")
    modes = (
        (reverse, check_backward_ad, check_batched_grad),
        (forward, check_forward_ad, check_batched_forward_grad),
    )
    try:
        with enable_grad():
            point = Point(
                *_without_sparse(func, as_tuple(inputs), masked), eps, atol, rtol, nondet_tol
            )
            for mode, is_checked, is_batch_checked in modes:
                if not is_checked:
                    continue
                wrong = mode.differing_projection(point) if fast_mode else None
                if wrong and not point.is_small:
                    raise GradcheckError(
                        f"Jacobian mismatch: in a random direction, the derivative of output "
                        f"{wrong[0]} by input {wrong[1]} differs between finite differences and "
                        f"{'backward' if mode is reverse else 'forward mode'} (rtol={rtol}, "
                        f"atol={atol}). Check a smaller input to see which entries differ."
                    )
                if wrong or not fast_mode:
                    mode.compare_jacobians(point)
                if mode is reverse:
                    reverse.try_zeros(point)
                if is_batch_checked:
                    mode.try_a_batch(point)
                if check_undefined_grad:
                    mode.try_undefined(point)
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
    if not (check_rev_over_rev or check_fwd_over_rev):
        raise AssertionError("give check_rev_over_rev=True or check_fwd_over_rev=True, or both")
    if (check_undefined_grad or check_batched_grad) and not check_rev_over_rev:
        raise AssertionError(
            "check_undefined_grad and check_batched_grad need check_rev_over_rev=True"
        )
    func, inputs = _without_sparse(func, as_tuple(inputs), masked)
    count, positions = len(inputs), varied(inputs).keys()

    def differentiable_outputs(arguments: Sequence[Any]) -> list[Tensor]:
        with enable_grad():
            return [each for each in as_tuple(func(*arguments)) if requires_grad(each)]

    def backward(*arguments: Any) -> tuple[Tensor, ...]:
        outputs, sources = (
            differentiable_outputs(arguments[:count]),
            [arguments[at] for at in positions],
        )
        gradients = grad(outputs, sources, arguments[count:], create_graph=True, allow_unused=True)
        return tuple(gradient for gradient in gradients if gradient is not None)

    if grad_outputs is None:
        grad_outputs = _random_seeds(differentiable_outputs(inputs), gen_non_contig_grad_outputs)
    return gradcheck(
        backward,
        inputs + as_tuple(grad_outputs),
        eps=eps,
        atol=atol,
        rtol=rtol,
        raise_exception=raise_exception,
        nondet_tol=nondet_tol,
        check_undefined_grad=check_undefined_grad,
        check_grad_dtypes=check_grad_dtypes,
        check_batched_grad=check_batched_grad,
        check_forward_ad=check_fwd_over_rev,
        check_backward_ad=check_rev_over_rev,
        fast_mode=fast_mode,
        masked=masked,
    )


def _without_sparse(
    func: Callable[..., Any], inputs: tuple[Any, ...], masked: bool | None
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """The function of the values of its sparse inputs, stored or all, with dense results."""
    patterns = {
        at: x.coalesce() if x.is_sparse else x for at, x in enumerate(inputs) if is_composite(x)
    }

    def like(x: Any, values: Tensor) -> Tensor:
        if masked is False:
            return values.to_sparse(layout=x.layout, dense_dim=x.dense_dim())
        return x._kind_.over(x, values.clone())

    def dense(*arguments: Any) -> tuple[Any, ...]:
        whole = {at: like(x, arguments[at]) for at, x in patterns.items()}
        results = as_tuple(func(*(whole.get(at, x) for at, x in enumerate(arguments))))
        return tuple(x.to_dense(masked_grad=masked) if is_composite(x) else x for x in results)

    values = {
        at: (x.to_dense() if masked is False else x.values())
        .detach()
        .requires_grad_(x.requires_grad)
        for at, x in patterns.items()
    }
    return dense, tuple(values.get(at, x) for at, x in enumerate(inputs))


def _random_seeds(outputs: Sequence[Tensor], with_gaps: bool) -> list[Tensor]:
    random, seeds = np.random.default_rng(0), []
    for output in outputs:
        seed = from_reals(random.uniform(-1, 1, real_size(output)), output)
        if with_gaps:
            seed = seed.new_zeros(*seed.shape, 2)[..., 0].copy_(seed).detach()
        seeds.append(seed.requires_grad_())
    return seeds
