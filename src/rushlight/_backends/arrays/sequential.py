"""Runs a sampler for one value after another: on Python's floats, or as a generated loop.

A sampler is written once, in the methods of a `Machine`. Both use the C library's functions, so the
numbers are the same either way.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._backends.tuning import MIN_GENERATED_SAMPLES, SAMPLE_WORK, SAMPLER_CHUNK
from rushlight._core import generated, scalars
from rushlight._core.dtypes import float64
from rushlight._core.scalars import INDEX, Expression, cast
from rushlight._core.tensor import Array

if TYPE_CHECKING:
    from rushlight._compiler.ir.kernel import Kernel

Number = Any  # a float or a truth value, or an expression for one
Sampler = Callable[..., Number]  # takes a `Machine` and the parameters of one value
_FUNCTIONS = "ceil", "cos", "exp", "fabs", "floor", "lgamma", "log", "log1p", "pow", "sin", "sqrt"


class Machine:
    """It has the `_FUNCTIONS` as attributes. `spare` is a normal draw that waits, or else NaN."""

    uniform: Callable[[], Number]
    spare: Number

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Number]: ...

    def choose(self, condition: Number, then: Callable[[], Number], other: Sampler) -> Number:
        """The result of one of two functions. The other is not run."""
        raise NotImplementedError

    def repeat(self, step: Callable[..., Sequence[Number]], *state: Number) -> Sequence[Number]:
        """Run `step`, which gives whether it is done and the next state. Returns the last."""
        raise NotImplementedError

    def exchange_spare(self, value: Number) -> Number:
        raise NotImplementedError

    def normal(self) -> Number:
        def pair() -> Number:
            angle = math.tau * self.uniform()
            radius = self.sqrt(-2 * self.log1p(-self.uniform()))
            self.exchange_spare(radius * self.sin(angle))
            return radius * self.cos(angle)

        spare = self.exchange_spare(math.nan)
        return self.choose(spare == spare, lambda: spare, pair)


class _OnFloats(Machine):
    """It fetches numbers in bulk, but never more than will be used.

    `waiting` has an item for each value after the current one. Each will use at least one number.
    """

    def __init__(self, generator: Generator, waiting: Iterator[float], spare: float) -> None:
        def fetch() -> list[float]:
            return list(generator._uniform(operator.length_hint(waiting) + 1, 53).tolist())

        vars(self).update({name: getattr(math, name) for name in _FUNCTIONS})
        self.uniform, self.spare = itertools.chain.from_iterable(iter(fetch, None)).__next__, spare

    def choose(self, condition: Number, then: Callable[[], Number], other: Sampler) -> Number:
        return then() if condition else other()

    def repeat(self, step: Callable[..., Sequence[Number]], *state: Number) -> Sequence[Number]:
        result = step(*state)
        while not result[0]:
            result = step(*result[1:])
        return result[1:]

    def exchange_spare(self, value: Number) -> Number:
        earlier, self.spare = self.spare, value
        return earlier


class _Writing(Machine):
    """Writes statements. When the `count` numbers run out, loops end and the value is void."""

    def __init__(self, kernel: Kernel, numbers: Expression, count: Expression) -> None:
        vars(self).update({x: scalars.Operation(x, is_libm=True) for x in _FUNCTIONS})
        self._kernel, self._numbers, self._count = kernel, numbers, count
        self.used, self.spare = kernel.let(0), kernel.let(0, float64)

    def uniform(self) -> Number:
        value = self._kernel.let(self._numbers[scalars.minimum(self.used, self._count - 1)])
        self._kernel.assign(self.used, self.used + 1)
        return value

    def choose(self, condition: Number, then: Callable[[], Number], other: Sampler) -> Number:
        kernel = self._kernel
        result, holds = kernel.let(0, float64), kernel.let(condition, INDEX)
        for expected, branch in ((1, then), (0, other)):
            with kernel.when(holds == expected):
                kernel.assign(result, branch())
        return result

    def repeat(self, step: Callable[..., Sequence[Number]], *state: Number) -> Sequence[Number]:
        kernel = self._kernel
        variables, goes_on = [kernel.let(each, float64) for each in state], kernel.let(1)
        with kernel.loop(goes_on, step=0):
            is_done, *new = (kernel.let(each, float64) for each in step(*variables))
            for variable, value in zip(variables, new, strict=True):
                kernel.assign(variable, value)
            kernel.assign(goes_on, (is_done == 0) & (self.used <= self._count))
        return variables

    def exchange_spare(self, value: Number) -> Number:
        earlier = self._kernel.let(self.spare)
        self._kernel.assign(self.spare, value)
        return earlier


@functools.cache
def _routine(sampler: Sampler, arity: int) -> generated.Routine:
    def write(kernel: Kernel, count: Expression, wanted: Expression, *pointers: Expression) -> None:
        """`report` gets the values made, the numbers that those used, and the spare."""
        numbers, report, values, *parameters = pointers
        machine = _Writing(kernel, numbers, count)
        kernel.assign(machine.spare, report[2])
        with kernel.loop(end := kernel.let(wanted)) as at:
            kernel.assign(values[at], sampler(machine, *(each[at] for each in parameters)))
            kernel.assign(end, scalars.select(machine.used <= count, end, 0))
            with kernel.when(end > 0):
                for place, value in enumerate((at + 1, machine.used, machine.spare)):
                    kernel.assign(report[place], cast(value, float64))

    return generated.Routine(write, (float64,) * (3 + arity))


def one_by_one(generator: Generator, sampler: Sampler, *parameters: Array) -> Array:
    """A value for each element of the parameters, which are contiguous vectors of float64."""
    values, done, numbers = np.empty(count := len(parameters[0])), 0, np.empty(0)
    spare = math.nan if generator._spare_normal is None else generator._spare_normal
    is_many = count >= MIN_GENERATED_SAMPLES
    built = is_many and _routine(sampler, len(parameters)).built(count * SAMPLE_WORK)
    while done < count:
        if built:  # the value that was left unfinished needs one more number too
            fresh, report = generator._uniform(count - done, 53), np.array([0, 0, spare])
            numbers, rest = np.concatenate([numbers, fresh]), slice(done, None)
            built(
                len(numbers), len(fresh), numbers, report, *(x[rest] for x in (values, *parameters))
            )
            done, numbers, spare = done + int(report[0]), numbers[int(report[1]) :], report.item(2)
        else:
            chunk = slice(done, done := done + SAMPLER_CHUNK)
            columns = [iter(each[chunk].tolist()) for each in parameters]
            machine = _OnFloats(generator, columns[0], spare)
            values[chunk] = list(map(sampler, itertools.repeat(machine), *columns))
            spare = machine.spare
    generator._spare_normal = None if math.isnan(spare) else spare
    return values
