"""Limited-memory BFGS, after Nocedal and Wright, Numerical Optimization, section 7.2."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import add
from rushlight._ops.creation import zeros_like
from rushlight._ops.manipulation import cat
from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import enable_grad, no_grad
from rushlight.optim._inverse_hessian import InverseHessian
from rushlight.optim._line_search import Trial, strong_wolfe
from rushlight.optim._support import Group, as_real, dense_gradient, require_non_negative
from rushlight.optim.optimizer import Optimizer, ParamsT

__all__ = ["LBFGS"]

_LEAST_CURVATURE = 1e-10  # a pair with less could make the estimate indefinite


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth losses without noise. It takes one parameter group.

    A `step` iterates until it has made `max_iter` iterations or `max_eval` calls of the closure,
    no element of the gradient exceeds `tolerance_grad`, or the loss or the parameters change by
    less than `tolerance_change`. `line_search_fn` is None or "strong_wolfe".
    """

    _estimate: InverseHessian | None = None  # a faster form of the history in `state`

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        require_non_negative(lr=lr, history_size=history_size)
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add the only group."""
        if self.param_groups:
            raise ValueError("LBFGS treats all parameters as one vector, so it takes one group")
        super().add_param_group(param_group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """The history is copied, because the optimizer that it came from reuses its memory."""
        super().load_state_dict(state_dict)
        for state in self.state.values():
            for name in state.keys() & {"old_stps", "old_dirs"}:
                state[name] = [each.clone() for each in state[name]]

    @property
    def _params(self) -> list[Tensor]:
        return self.param_groups[0]["params"]

    @no_grad()
    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Iterate, and return the first loss. `closure` sets the gradients and returns the loss."""
        (group,) = self.param_groups
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(
                f"line_search_fn must be None or 'strong_wolfe', not {group['line_search_fn']!r}"
            )
        state = self.state[self._params[0]]
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)
        objective = _Objective(self._params, closure)
        try:
            first_loss, gradient = objective.evaluate()
            self._iterate(group, state, objective, float(first_loss), gradient)
        finally:
            state["func_evals"] += objective.evaluations
        return first_loss

    def _iterate(
        self, group: Group, state: Group, objective: _Objective, loss: float, gradient: Tensor
    ) -> None:
        tolerance = group["tolerance_change"]
        for iterations_left in reversed(range(group["max_iter"])):
            if _largest(gradient) <= group["tolerance_grad"]:
                return
            direction = self._direction(state, gradient, group["history_size"])
            length = float(group["lr"])
            if not state["n_iter"]:  # nothing is known yet about the scale of the problem
                length *= 1 / max(1, gradient.abs().sum().item())
            state["n_iter"] += 1
            state.update(d=direction, t=length, prev_flat_grad=gradient, prev_loss=loss)
            slope, reach = gradient.dot(direction).item(), _largest(direction)
            if slope > -tolerance:
                return
            if group["line_search_fn"] is None:
                objective.line(direction)(length)
                if iterations_left:
                    new_loss, gradient = objective.evaluate()
                    loss = float(new_loss)
            else:
                retries = group["max_eval"] - objective.evaluations
                start = Trial(0.0, loss, slope, gradient)
                length, loss, _, gradient = objective.search(
                    direction, start, length, reach, retries
                )
                state["t"] = length
            if (
                objective.evaluations >= group["max_eval"]
                or reach * length <= tolerance
                or abs(loss - state["prev_loss"]) < tolerance
            ):
                return

    def _direction(self, state: Group, gradient: Tensor, history_size: int) -> Tensor:
        """Learn from the last step, and propose the next."""
        estimate = self._estimate_for(state, gradient, history_size)
        state.setdefault("H_diag", 1)
        if state["n_iter"]:
            step, change = state["d"] * state["t"], gradient - state["prev_flat_grad"]
            curvature = step.dot(change)
            if curvature.item() > _LEAST_CURVATURE:
                estimate.remember(step, change, curvature)
                state["H_diag"] = curvature / change.dot(change)
        return estimate.times(-gradient, state["H_diag"])

    def _estimate_for(self, state: Group, like: Tensor, size: int) -> InverseHessian:
        """The estimate, made anew if the state has been loaded or cleared, or the size changed."""
        estimate = self._estimate
        if estimate is None or estimate.steps is not state.get("old_stps") or estimate.size != size:
            estimate = self._estimate = InverseHessian(size, like)
            for pair in zip(state.get("old_stps", ()), state.get("old_dirs", ()), strict=True):
                step, change = (each.to(like.dtype) for each in pair)
                estimate.remember(step, change, step.dot(change))
            state.update(
                old_stps=estimate.steps,
                old_dirs=estimate.changes,
                ro=estimate.reciprocal_curvatures,
            )
        return estimate


def _largest(vector: Tensor) -> float:
    return vector.abs().amax().item() if len(vector) else 0.0


def _joined(tensors: list[Tensor]) -> Tensor:
    return cat([as_real(tensor).reshape(-1) for tensor in tensors])


class _Objective:
    """The loss as a function of one real vector that holds all the parameters."""

    def __init__(self, params: list[Tensor], closure: Callable[[], Any]) -> None:
        self.evaluations = 0
        self._params, self._closure = params, closure
        self._point = _joined(params)
        targets = [as_real(param) for param in params]
        parts = self._point.split([target.numel() for target in targets])
        self._parts = [part.view(t.shape) for part, t in zip(parts, targets, strict=True)]

    def evaluate(self) -> tuple[Any, Tensor]:
        """What the closure returns, and the gradient that it leaves."""
        with enable_grad():
            loss = self._closure()
        if loss is None:
            raise TypeError("the closure of LBFGS must return the loss, but it returned None")
        self.evaluations += 1
        return loss, _joined(
            [zeros_like(p) if p.grad is None else dense_gradient(p) for p in self._params]
        )

    def line(self, direction: Tensor) -> Callable[[float], None]:
        """A function that puts the parameters some way along `direction` from where they are."""
        origin = _joined(self._params)  # read again, since a closure may clamp them

        def move_to(length: float) -> None:
            if length:
                add(origin, direction, alpha=length, out=self._point)
            else:
                self._point.copy_(origin)
            for param, part in zip(self._params, self._parts, strict=True):
                as_real(param).copy_(part)

        return move_to

    def search(
        self, direction: Tensor, start: Trial, length: float, reach: float, retries: int
    ) -> Trial:
        """Move the parameters to where the line search ends, or back if the closure raises."""
        move_to, found = self.line(direction), start

        def attempt(length: float) -> Trial:
            move_to(length)
            loss, gradient = self.evaluate()
            return Trial(length, float(loss), gradient.dot(direction).item(), gradient)

        try:
            found = strong_wolfe(attempt, start, length, reach, retries)
        finally:
            move_to(found.length)
        return found
