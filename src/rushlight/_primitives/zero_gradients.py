"""Edges of the autograd graph that carry zeros, so that a derivative is zeros, and not None.

The gradient of `relu(x)` depends on `x` only through a mask, which has no derivative. In PyTorch
the second derivative is zeros all the same, so the rule ends with `connected(gradient, x)`. What
flows back along that edge is a lazy zero, for which the engine runs no rule.
"""

from __future__ import annotations

from rushlight._core.dispatch import call
from rushlight._core.kinds import ZERO, Level, kind_of, unwrap_closed
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._primitives import views
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General


def _is_taped(x: object) -> bool:
    """Whether `x` has a history, in plain autograd or under any transform."""
    x = unwrap_closed(x) if state.grad_enabled else None
    while isinstance(x, Tensor):
        if x._node_ is not None:
            return True
        x = x._inner_ if isinstance(kind_of(x), Level) else None
    return False


def connected(value: Tensor, x: object) -> Tensor:
    """`value`, with an edge to `x` in the graph, along which the gradient is zero."""
    if not (isinstance(x, Tensor) and _is_taped(x)):
        return value
    return call(connect if x._spec_.numel else connect_to_empty, value, x)


def with_connected_gradient(x: Tensor, other: Tensor | None = None) -> Tensor:
    """`x`, with a gradient that is `connected` to it and to `other`. Linear operators use it."""
    x = connected(x, other)
    return call(_connecting_view, x, x._spec_.shape) if _is_taped(x) else x


connect = General(
    "connect",
    "value, x",
    spec=lambda value, x: value.like(),
    compute=lambda value, x: value.copy("K"),
    derivatives=[lambda g: g, lambda g, x: connected(ZERO.new(x._spec_.like()), x)],
    batch=vectorized,
    lower=lambda b, plan, value, x: b.broadcast(value, plan.spec),
    only_moves=True,
    linearity="joint",
    elsewhere={"x": lambda spec, params: True},
    keeps_zero=lambda value, x: value,
    rounds_once=True,
)
# It saves nothing, so that a linear operator can still run backward twice.
connect_to_empty = connect.variant(
    "connect_to_empty", lambda g: g, lambda g, x_spec: ZERO.new(x_spec.like())
)
_connecting_view = views.view.variant("connecting_view", lambda g, x: connected(g, x))
