"""Runs the call that is being checked, in any dtype, on any device and at any values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._backends.arrays import host
from rushlight._core import dtypes, gpus
from rushlight._core.kinds import Valueless, kind_of, values_of
from rushlight._core.tensor import Array, Tensor
from rushlight._tools.check.differences import PRECISIONS, Precision, nearby, random_like
from rushlight._tools.check.findings import FAULT, Outcome
from rushlight._tools.check.locations import definition_of
from rushlight._tools.check.runs import Run
from rushlight._tools.check.sandbox import CapturedTensor, Sandbox, Setting, has_values, widened
from rushlight._tools.check.subjects import Subject
from rushlight._tools.check.trace import Trace, TracedOp
from rushlight.nn.modules.module import Module

Point = Sequence[Array]  # the values of the variables
_MANY_OPS, _MOST_ELEMENTS = 3000, 50_000_000


def array_of(tensor: Tensor) -> Array:
    return widened(values_of(tensor, "check"))


def agree(left: Sequence[Tensor | None], right: Sequence[Tensor | None], tolerance: float) -> bool:
    """Whether they match, to within a share of each one's largest element. None means zeros."""
    if len(left) != len(right):
        return False
    for pair in zip(left, right, strict=True):
        a, b = (np.zeros(()) if each is None else array_of(each) for each in pair)
        if all(each is not None for each in pair) and a.shape != b.shape:
            return False
        size = np.abs(b[np.isfinite(b)]).max(initial=1e-3)
        if not np.allclose(a, b, 0, tolerance * size, equal_nan=True):
            return False
    return True


def tensor_like(model: Tensor, values: Array) -> Tensor:
    spec, kind = model._spec_.fresh(), kind_of(model)
    if isinstance(kind, Valueless):
        return kind.new(spec)
    return gpus.placed(host.copied(values, spec), spec)


class Harness:
    """Repeats a subject in its sandbox. Making one runs it, and raises whatever it raises."""

    def __init__(self, subject: Subject, sandbox: Sandbox, follows_lines: bool = True) -> None:
        self.subject, self.sandbox = subject, sandbox
        self._follows_lines = follows_lines
        self.outcomes: dict[str, Outcome] = {}  # by kind, of the probes that have run
        self.context: Harness | None = None  # the caller's code, if only that makes it right
        self.rng = np.random.default_rng(0)
        self.inputs = sandbox.inputs
        deciding = sandbox.captured if subject.is_as_called else self.inputs
        self.infers_variables = sandbox.infer_gradients(
            [] if subject.trains_all_inputs else deciding
        )
        candidates = self.inputs if subject.is_function else sandbox.captured
        self.variables = [each for each in candidates if each.needs_gradient and each.spec.numel]
        if sum(each.spec.numel for each in sandbox.captured) > _MOST_ELEMENTS:
            raise MemoryError("its tensors are too large to be copied many times")
        self._choose_settings()
        if self.infers_variables:
            self._drop_constants()

    def _choose_settings(self) -> None:
        """Pick the `precise` and `native` settings. It may refuse float64, or need autocast."""
        native, wide = Setting(), Setting(is_double=True)
        (stages, error), (wide_stages, _) = self._try(native), self._try(wide)
        if error is not None and not stages and not wide_stages:
            raise error
        self.precise = wide if wide_stages >= stages else native
        self.native = native if stages >= wide_stages else wide
        self._trace_passes()
        if self.precise is not self.native and any(x.name == "view_dtype" for x in self.ops):
            self.precise = native  # it works on bits, which mean something else in float64
            self._trace_passes()

    def _try(self, setting: Setting) -> tuple[int, Exception | None]:
        """How many of the two passes work."""
        stages = 0
        try:
            run, stages = self.run(setting), 1
            run.backward(self.seeds(run))
        except Exception as error:
            return stages, error
        return 2, None

    def _drop_constants(self) -> None:
        """Drop the variables that needed no gradient and get none."""
        if self.backward_error is not None:
            return
        gradients = [leaf._grad for leaf in self.traced.leaves]
        pairs = zip(self.variables, gradients, strict=True)
        constants = [each for each, found in pairs if found is None or not array_of(found).any()]
        is_declared = self.subject.is_function and all(each is None for each in gradients)
        if constants and (is_declared or len(constants) < len(self.variables)):
            for each in constants:
                each.needs_gradient = False
                self.variables.remove(each)
            self._trace_passes()

    @property
    def point(self) -> list[Array]:
        return [widened(each.values) for each in self.variables]

    def stage(
        self, setting: Setting, point: Point | None = None, keeps_own_state: bool = False
    ) -> list[Tensor]:
        values = {} if point is None else dict(zip(self.variables, point, strict=True))
        leaves = self.sandbox.stage(setting, values, keeps_own_state)
        if (place := setting.device or setting.dtype) and self._moves_itself:
            self.subject.target.to(place)
        return [leaves[each] for each in self.variables]

    @functools.cached_property
    def _moves_itself(self) -> bool:
        """Whether it is a module that adds to what `to` does."""
        target = self.subject.target
        return isinstance(target, Module) and (
            type(target).to is not Module.to
            or any(definition_of(type(each)._apply) for each in target.modules())
        )

    def run(
        self,
        setting: Setting,
        point: Point | None = None,
        *,
        trace: Trace | None = None,
        prepare: Callable[[Run], None] | None = None,
        keeps_own_state: bool = False,
    ) -> Run:
        """Stage the tensors, let `prepare` see them, and run the forward pass."""
        run = Run(self.subject, self.stage(setting, point, keeps_own_state), trace)
        if trace is not None:
            for each in self.sandbox.captured:
                trace.add_input(each.tensor, varies=each in self.variables)
        if prepare is not None:
            prepare(run)
        run.forward(self.subject.args, self.subject.kwargs)
        return run

    def seeds(self, run: Run) -> list[tuple[Tensor, Tensor]]:
        """A gradient for each output that takes one. They are the same in every run."""
        rng = np.random.default_rng(1)
        return [
            (each, tensor_like(each, random_like(rng, each.shape, each.is_complex())))
            for each in run.outputs
            if each.requires_grad
        ]

    def whole_run(self, setting: Setting, point: Point | None = None, **options: Any) -> Run:
        """Forward and then, if the subject has one that works, backward."""
        run = self.run(setting, point, **options)
        if self.backward_error is None:
            run.backward(self.seeds(run))
        return run

    def _trace_passes(self) -> None:
        """Trace both passes in the precise setting, and measure what the next staging replaces."""
        run = self.traced = self.run(self.precise, trace=Trace(follows_lines=self._follows_lines))
        self.forward_ops, self.forward_reads = list(self.ops), list(self.trace.reads)
        self.backward_error: Exception | None = None
        try:
            run.backward(self.seeds(run))
        except Exception as error:
            self.backward_error = error
        run.outputs = [each.detach().requires_grad_(each.requires_grad) for each in run.outputs]
        self.precisions, self.largest_value = self._precisions(), self._largest_value()

    @property
    def trace(self) -> Trace:
        assert self.traced.trace is not None
        return self.traced.trace

    @property
    def ops(self) -> list[TracedOp]:
        return self.trace.ops

    @property
    def is_costly(self) -> bool:
        """Whether a run is so long that probes should make few of them."""
        return len(self.ops) > _MANY_OPS

    def _precisions(self) -> list[Precision]:
        """The best that the results can have, as a subject may cast down, and a coarser one."""
        leaves_tensors = any(each.origin.varies for each in self.trace.reads)
        limiting = [
            op.result for op in self.ops if op.varies or (leaves_tensors and op.name == "constant")
        ]
        limiting += self.compared(self.traced)
        found = {each.dtype.to_real() for each in limiting if each.dtype._differentiable}
        for each in (dtypes.bfloat16, dtypes.float16, dtypes.float32):
            if each in found:
                return [PRECISIONS[each]]
        fine, coarse = PRECISIONS[dtypes.float64], PRECISIONS[dtypes.float32]
        if leaves_tensors:  # NumPy or C may have worked in float32, out of sight
            values = map(array_of, filter(has_values, self.compared(self.traced)))
            if all(np.array_equal(x.real, x.real.astype(np.float32), True) for x in values):
                return [coarse]
        return [fine, coarse]

    def _largest_value(self) -> float:
        """The largest of its sums, in whose rounding a small step may be lost."""
        sums = (op for op in self.ops if op.varies and op.name in ("add", "sub"))
        sizes = (np.abs(array_of(op.result)) for op in sums if has_values(op.result))
        return max((each[np.isfinite(each)].max(initial=0) for each in sizes), default=0)

    @functools.cached_property
    def is_repeatable(self) -> bool:
        """Whether runs agree. They do not if it draws from a source such as the clock."""
        runs = (self.whole_run(self.precise) for _ in range(3))
        found = [[*(y.detach() for y in x.outputs), *(y._grad for y in x.leaves)] for x in runs]
        tolerance = 1000 * PRECISIONS[dtypes.float64].epsilon
        return all(agree(found[0], other, tolerance) for other in found[1:])

    @functools.cached_property
    def generic_point(self) -> list[Array]:
        """A point near the call's own but off its kinks and ties, if the subject works there."""
        point = nearby(self.rng, self.point, max(1e-3, 2 * self.precisions[0].step))
        try:
            self.whole_run(self.precise, point)
        except Exception:
            return self.point
        return point

    def compared(self, run: Run) -> list[Tensor]:
        """The outputs that have derivatives. A callable may have lost the history of them all."""
        tracked = [each for each in run.outputs if each.requires_grad]
        if tracked or self.subject.is_function:
            return tracked
        return [each for each in run.outputs if each.dtype._differentiable]

    @property
    def has_loop(self) -> bool:
        """Whether it may be an iterative method, here or in what it hands its values to."""
        repeats = (count for lines in self.trace.lines.values() for count in lines.values())
        return max(repeats, default=0) > 1 or any(x.origin.varies for x in self.trace.reads)

    def is_faulty(self, kind: str) -> bool:
        return kind in self.outcomes and self.outcomes[kind].status == FAULT

    def position_of(self, variable: CapturedTensor) -> int | None:
        found = (at for at, each in enumerate(self.subject.args) if each is variable.tensor)
        return next(found, None)

    def name_of(self, variable: CapturedTensor) -> str:
        if (position := self.position_of(variable)) is not None:
            return f"input {position}"
        named: Any = getattr(self.subject.target, "named_parameters", list)()
        names = (name for name, parameter in named if parameter is variable.tensor)
        return next(names, f"a tensor of {variable.spec}")
