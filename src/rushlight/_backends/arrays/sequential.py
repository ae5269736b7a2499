"""Runs a sampler for one value after another: on Python's floats, or as a generated loop.

A sampler is written once, in the methods of a `Machine`. Both use the C library's functions, so the
numbers are the same either way.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._backends.tuning import MIN_GENERATED_SAMPLES, SAMPLE_WORK
from rushlight._core import generated, scalars
from rushlight._core.dtypes import float64, int64
from rushlight._core.scalars import INDEX, Expression, cast
from rushlight._core.tensor import Array

if TYPE_CHECKING:
    from rushlight._compiler.ir.kernel import Kernel

Number = Any  # a float or a truth value, or an expression for one
Sampler = Callable[..., Number]  # takes a `Machine` and the parameters of one value
_FUNCTIONS = "ceil", "cos", "exp", "fabs", "floor", "lgamma", "log", "log1p", "pow", "sin", "sqrt"
_ON_FLOATS = {name: getattr(math, name) for name in _FUNCTIONS}
_call_of = scalars.Operation("call_for_word")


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
    def __init__(self, bits: np.random.MT19937, spare: float) -> None:
        vars(self).update(_ON_FLOATS)
        self._bits, self.spare = bits, spare

    def uniform(self) -> Number:
        high, low = self._bits.random_raw(2).tolist()
        return (high % 2**21 * 2**32 + low) * 2.0**-53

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
    """Writes statements. `source` has NumPy's function for the next word, and then its state."""

    def __init__(self, kernel: Kernel, source: Expression, spare: Expression) -> None:
        vars(self).update({x: scalars.Operation(x, is_libm=True) for x in _FUNCTIONS})
        self._kernel, self._source, self.spare = kernel, source, spare

    def uniform(self) -> Number:
        high, low = (self._kernel.let(_call_of(self._source[0], self._source[1])) for _ in range(2))
        return self._kernel.let(cast(high % 2**21 * 2**32 + low, float64) * 2.0**-53)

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
            kernel.assign(goes_on, is_done == 0)
        return variables

    def exchange_spare(self, value: Number) -> Number:
        earlier = self._kernel.let(self.spare)
        self._kernel.assign(self.spare, value)
        return earlier


@functools.cache
def _routine(sampler: Sampler, arity: int) -> generated.Routine:
    def write(kernel: Kernel, start: Expression, stop: Expression, *pointers: Expression) -> None:
        source, spare, values, *parameters = pointers
        machine = _Writing(kernel, source, spare[0])
        with kernel.loop(stop, start) as at:
            kernel.assign(values[at], sampler(machine, *(kernel.let(x[at]) for x in parameters)))

    return generated.Routine(write, (int64, *[float64] * (2 + arity)))


def one_by_one(generator: Generator, sampler: Sampler, *parameters: Array) -> Array:
    """A value for each element of the parameters, which are contiguous vectors of float64."""
    count, bits = len(parameters[0]), generator._bits or generator._stream()
    spare = math.nan if generator._spare_normal is None else generator._spare_normal
    routine = _routine(sampler, len(parameters))
    if built := routine.built(
        count * SAMPLE_WORK * (count >= MIN_GENERATED_SAMPLES), count < MIN_GENERATED_SAMPLES
    ):
        values, held = np.empty(count), np.array(spare)
        with bits.lock:
            built(0, count, generator._source, held, values, *parameters)
        spare = held.item()
    else:
        machine = _OnFloats(bits, spare)
        columns = (map(float, each) for each in parameters)
        values = np.fromiter(map(sampler, itertools.repeat(machine), *columns), float, count)
        spare = machine.spare
    generator._spare_normal = None if math.isnan(spare) else spare
    return values
