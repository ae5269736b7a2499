"""The L-BFGS estimate of the inverse Hessian, in matrix form.

With the remembered steps as the rows of S, the changes of the gradient as the rows of Y, and R the
triangle of products s_i · y_j for i no later than j, each loop of the two-loop recursion is a solve
with R (the compact form of Byrd, Nocedal and Schnabel). R's inverse is kept up to date, so a
direction costs six matrix-vector products however long the history is.
"""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes
from rushlight._tensor import Tensor


class InverseHessian:
    """The last `size` pairs of a step and the change in gradient that it caused.

    The pairs take turns in the rows of two matrices. Unused rows are zero, and so have no effect.
    """

    def __init__(self, size: int, like: Tensor) -> None:
        self.size = size
        # From oldest to newest, as the optimizer's state shows them.
        self.steps: list[Tensor] = []
        self.changes: list[Tensor] = []
        self.reciprocal_curvatures: list[Tensor] = []
        self._added = 0
        self._steps = self._changes = like.new_zeros(0, len(like))
        self._curvatures = like.new_zeros(0, dtype=dtypes.float64)
        self._inverse = like.new_zeros(0, 0, dtype=dtypes.float64)

    def _grow(self) -> None:
        """Double the room, so that a long history costs memory only once it is in use."""
        used = self._added
        rows = min(max(2 * used, 4), self.size)

        def enlarged(old: Tensor, *shape: int) -> Tensor:
            new = old.new_zeros(shape)
            new[tuple(map(slice, old.shape))] = old
            return new

        self._steps = enlarged(self._steps, rows, self._steps.shape[1])
        self._changes = enlarged(self._changes, rows, self._steps.shape[1])
        self._curvatures = enlarged(self._curvatures, rows)
        self._inverse = enlarged(self._inverse, rows, rows)
        self.steps[:], self.changes[:] = self._steps[:used], self._changes[:used]

    def remember(self, step: Tensor, change: Tensor, curvature: Tensor) -> None:
        """Add a pair, in place of the oldest if need be. `curvature` is `step · change`."""
        if not self.size:
            return
        row = self._added % self.size
        if row == len(self._steps):
            self._grow()
        if self._added >= self.size:
            del self.steps[0], self.changes[0], self.reciprocal_curvatures[0]
            # The inverse of a triangle's trailing block is that block of its inverse.
            self._inverse[row] = 0
        self._added += 1
        self.steps.append(self._steps[row].copy_(step))
        self.changes.append(self._changes[row].copy_(change))
        self.reciprocal_curvatures.append(1 / curvature)
        self._curvatures[row] = curvature
        column = self._inverse @ (self._steps @ change).double()
        column[row] = -1
        self._inverse[:, row] = column / -curvature

    def times(self, vector: Tensor, scale: Any) -> Tensor:
        """Apply the estimate that the pairs make of the identity times `scale`."""
        if not self.steps:
            return vector * scale
        first = self._inverse @ (self._steps @ vector).double()
        result = (vector - first.to(vector.dtype) @ self._changes) * scale
        second = (first * self._curvatures - self._changes @ result) @ self._inverse
        return result + second.to(vector.dtype) @ self._steps
