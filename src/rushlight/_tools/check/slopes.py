"""A first or second derivative of a harness's subject, as something to compare with differences."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rushlight._core.tensor import Array, Tensor
from rushlight._tools.check.differences import Comparison, Trial, Verdict, direction_for
from rushlight._tools.check.harness import Harness, Point, array_of, tensor_like
from rushlight._tools.check.isolation import ask_for_time
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.runs import Run
from rushlight._tools.check.sandbox import Setting
from rushlight._tools.check.trace import Trace

_MOST_GROUPS = 6  # more variables than this are moved several at a time


def _arrays_of(tensors: Sequence[Tensor | None]) -> list[Array | None]:
    return [None if each is None else array_of(each) for each in tensors]


class Slopes:
    """The outputs as a function of the variables, with the backward as its derivative."""

    order = 1

    def __init__(self, harness: Harness, setting: Setting | None = None) -> None:
        self.harness, self.setting = harness, setting or harness.precise
        self.point, self.precision = harness.point, harness.precisions[0]

    def evaluate(self, point: Point) -> list[Array]:
        return list(map(array_of, self.harness.compared(self.harness.run(self.setting, point))))

    def backward(self, point: Point, weights: list[Array]) -> list[Array | None]:
        run = self.harness.run(self.setting, point)
        pairs = zip(self.harness.compared(run), weights, strict=True)
        return _arrays_of(run.backward([(y, tensor_like(y, weight)) for y, weight in pairs]))

    @property
    def comparison(self) -> Comparison:
        rounding = self.precision.epsilon * self.harness.largest_value
        return Comparison(
            self.evaluate,
            self.backward,
            self.precision,
            self.harness.rng,
            self.order == 1,
            rounding,
            ask_for_time,
        )

    def judge(self, but: Sequence[int] = ()) -> Trial:
        """Compare by all variables `but` some, at the best precision that decides."""
        variables = [at for at, each in enumerate(self.point) if each.size and at not in but]
        most_groups = 1 if self.harness.is_costly else _MOST_GROUPS
        for precision in self.harness.precisions:
            self.precision = precision
            trial = self.comparison.judge(self.point, variables, most_groups)
            if trial.verdict is not Verdict.UNSURE:
                break
        is_narrowed = trial.verdict is Verdict.WRONG and self.order == 1
        return self.comparison.narrowed(trial) if is_narrowed else trial

    def evidence(self, wrong: Trial) -> Evidence:
        point = wrong.point[: len(self.harness.variables)]
        directions = [
            direction_for(self.harness.rng, x) if self.order == 2 or at in wrong.group else None
            for at, x in enumerate(point)
        ]
        step, tolerance = self.precision.step, 2 * self.precision.tolerance
        values = {"directions": directions, "step": step, "tolerance": tolerance}
        name = "slope" if self.order == 1 else "curvature"
        return Evidence(name, self.setting, point, values, self.harness)


class SecondSlopes(Slopes):
    """The backward as a function of a point that holds the variables and then the seeds."""

    order = 2

    def __init__(self, harness: Harness, setting: Setting | None = None) -> None:
        super().__init__(harness, setting)
        self._count = len(harness.variables)
        self.point += [array_of(seed) for _, seed in harness.seeds(harness.traced)]

    def _start(self, point: Point, trace: Trace | None) -> tuple[Run, list[tuple[Tensor, Tensor]]]:
        run = self.harness.run(self.setting, point[: self._count], trace=trace)
        outputs = [each for each in run.outputs if each.requires_grad]
        pairs = zip(outputs, point[self._count :], strict=True)
        return run, [(y, tensor_like(y, values)) for y, values in pairs]

    def evaluate(self, point: Point) -> list[Array]:
        run, seeds = self._start(point, None)
        pairs = zip(run.backward(seeds), point, strict=False)
        return [np.zeros_like(x) if each is None else array_of(each) for each, x in pairs]

    def with_graph(
        self, point: Point, trace: Trace | None = None
    ) -> tuple[Run, list[Tensor | None], list[Tensor]]:
        """The run, the gradients, and the leaves that they depend on."""
        run, seeds = self._start(point, trace)
        leaves = [*run.leaves, *(seed.requires_grad_() for _, seed in seeds)]
        gradients = run.backward([(y, seed.clone()) for y, seed in seeds], create_graph=True)
        return run, gradients, leaves

    def twice(
        self, point: Point, weights: Sequence[Array], trace: Trace | None = None
    ) -> tuple[Run, list[Tensor | None]]:
        run, gradients, leaves = self.with_graph(point, trace)
        pairs = zip(gradients, weights, strict=True)
        seeds = [(each, tensor_like(each, weight)) for each, weight in pairs if each is not None]
        return run, run.grad(seeds, leaves)

    def backward(self, point: Point, weights: list[Array]) -> list[Array | None]:
        return _arrays_of(self.twice(point, weights)[1])
