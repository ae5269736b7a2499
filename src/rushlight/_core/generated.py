"""Runs eager work as generated kernels: a large call, a derivative rule, or the body of a loop.

The generator is in `_compiler`, and is loaded for the first such call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from rushlight._backends.tuning import (
    MIN_GENERATED,
    ROUTINE_CALLS,
    ROUTINE_WORK,
    SHORT_ROUTINE_CALL,
)
from rushlight._core import marks
from rushlight._core.devices import CPU
from rushlight._core.dtypes import dtype
from rushlight._core.spec import Spec
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Array, Tensor, TensorBase, wrap

if TYPE_CHECKING:
    from rushlight._core.primitive import Kernel, Plan, Rule

__tracing__ = marks.Tracing.KERNEL

EXACT = 2**53  # numbers reach built code as float64


class TensorOf(NamedTuple):
    """A tensor among a function's arguments, where a bare spec would be a parameter."""

    spec: Spec


class Request(NamedTuple):
    """A function of tensors, and its arguments. The class `float` stands for any float."""

    function: Hashable  # a primitive, or a function that gives one tensor or several
    arguments: tuple[Hashable, ...]
    is_exact: bool = False  # whether the eager kernels give the same bits, so that it can wait
    least_calls: int = 1  # of primitives, below which it gains nothing
    literals: frozenset[int] | None = None  # the sizes that are no symbols; by default, small ones


class Repeats(NamedTuple):
    """Runs in a row. For each, the arrays and then the outputs lie so many bytes further on.

    Each row of a matrix product may need only what earlier runs made of that row.
    """

    times: int
    shifts: list[int]


class Built(Protocol):
    """A function as code, for some sizes and floats."""

    @property
    def specs(self) -> Sequence[Spec]:
        """Those of its results."""

    def run(
        self,
        arrays: list[Array],
        outputs: list[Array] | None = None,
        repeats: Repeats | None = None,
    ) -> list[Array] | None:
        """The results, or None if the eager kernels must do it, perhaps to raise an error."""


class Generator(Protocol):
    has_failed: bool  # for lack of a C compiler

    def find(self, request: Request, floats: Sequence[float], work: int, /) -> Built | None:
        """The code, if there is any by now. `work` is the call's, in elements."""

    def build(self, routine: Routine, /) -> Callable[..., None] | None:
        """The function that a routine writes."""


@functools.cache
def generator() -> Generator:
    from rushlight._compiler.capture.eager_kernels import EagerKernels

    return EagerKernels()


class Routine:
    """A kernel for one thread, which `write` makes statement by statement.

    That is given a `Kernel`, two integers, and a pointer for each of the `dtypes`. The built
    function takes the integers and contiguous arrays. Its results must be those of the fallback.
    """

    def __init__(self, write: Callable[..., None], dtypes: tuple[dtype, ...]) -> None:
        self.write, self.dtypes = write, dtypes
        self._function: Callable[..., None] | None = None
        self._calls, self._work = 0.0, 0

    @property
    def is_built(self) -> bool:
        return self._function is not None

    def built(self, work: int, is_short: bool = False) -> Callable[..., None] | None:
        """Count a call. It is built once there have been enough."""
        if self._function is None:
            self._calls += SHORT_ROUTINE_CALL if is_short else 1
            self._work += work
            if self._calls >= ROUTINE_CALLS or self._work >= ROUTINE_WORK:
                self._function = generator().build(self)
        return self._function


def work_of(plan: Plan, weight: int) -> int:
    """The elements of a plan for host tensors, if they are enough to repay a call of C, or 0."""
    specs = [each for each in (plan.spec, *plan.operands) if type(each) is Spec]
    counts = [hint(spec.numel) * weight * (1 + spec.dtype.is_complex) for spec in specs]
    return max(counts) if plan.is_plain and max(counts) >= MIN_GENERATED and min(counts) else 0


def _split(values: Sequence[object]) -> tuple[tuple[Hashable, ...], list[float]] | None:
    """The arguments of a request, and its floats."""
    arguments, floats = list[Hashable](), list[float]()
    for value in values:
        if type(value) is float:
            floats.append(value)
        elif not (
            isinstance(value, (tuple, Spec, bool, str))
            or (type(value) is int and -EXACT < value < EXACT)
            or value is None
        ):
            return None
        arguments.append(float if type(value) is float else value)
    return tuple(arguments), floats


def _built_for(plan: Plan, operands: Sequence[object]) -> Built | None:
    pairs = zip(plan.operands, operands, strict=True)
    values = [TensorOf(x) if type(x) is Spec else value for x, value in pairs]
    if plan.spec.dtype.is_floating_point:  # then all whole numbers can share a kernel
        values = [float(x) if type(x) is int and abs(x) < EXACT else x for x in values]
    if not (parts := _split(values)):
        return None
    request = Request(plan.primitive, parts[0] + plan.params, plan.primitive.is_exact(plan))
    return generator().find(request, parts[1], plan.generated_work)


class _PlanRunner:
    """It keeps the code that it last found, for as long as the numbers stay the same."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._last: tuple[list[str], Built | None] = [], None

    def __call__(self, operands: Sequence[object], target: Array | None) -> Array | None:
        numbers = [repr(each) for each in operands if type(each) is not np.ndarray]
        known, built = self._last
        if built is None or numbers != known or "nan" in numbers:  # which hides its sign
            self._last = numbers, (built := _built_for(self._plan, operands))
        if built is None:
            return None
        arrays = [each for each in operands if type(each) is np.ndarray]
        is_direct = target is not None and not any(
            each is not target and np.may_share_memory(each, target) for each in arrays
        )
        results = built.run(arrays, [target] if is_direct and target is not None else None)
        if results and target is not None and not is_direct:
            target[...] = results[0]
        return results[0] if results else None


def kernel_for(plan: Plan, fallback: Kernel) -> Kernel:
    run = _PlanRunner(plan)

    def kernel(*operands: object) -> Array:
        result = run(operands, None)
        return fallback(*operands) if result is None else result

    return kernel


def writer_for(plan: Plan, fallback: Callable[..., object]) -> Rule:
    """For a pointwise plan, and a target that is laid out as its result."""
    run = _PlanRunner(plan)

    def write(target: Array, *operands: object) -> None:
        if run(operands, target) is None:
            fallback(target, *operands)

    return write


def can_take(arguments: Sequence[object]) -> bool:
    """Whether every tensor among them has elements, in host memory."""
    tensors = [each for each in arguments if isinstance(each, TensorBase)]
    return all(x._array_ is not None and x._spec_.device is CPU and x._spec_.numel for x in tensors)


def run(function: Hashable, arguments: Sequence[object], least_calls: int = 1) -> list[Tensor]:
    """A function's results, in few passes where it would make many. Empty if there is no code."""
    tensors = [each for each in arguments if isinstance(each, TensorBase)]
    given = [TensorOf(x._spec_) if isinstance(x, TensorBase) else x for x in arguments]
    if not (parts := can_take(tensors) and _split(given)):
        return []
    request = Request(function, parts[0], least_calls=least_calls)
    built = generator().find(request, parts[1], max(each._spec_.numel for each in tensors))
    results = built and built.run([each._array_ for each in tensors])
    return list(map(wrap, results, built.specs)) if built and results else []
