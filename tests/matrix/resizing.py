"""Derives from a sample the same call at other sizes."""

import dataclasses
import functools
import itertools
import warnings

import numpy as np

import rushlight as rl
from tests.matrix.harness import REFUSALS
from tests.samples import Sample
from tests.samples.table import Input

STEPS = range(16)  # each has other sizes
RECORDED, REPLAYED = STEPS[:4], STEPS[4:6]


def apart(length, step):
    """Lengths keep their order, and are not bound to each other in any other way.

    No two differ by 1, since a size of 1 has rules of its own.
    """
    first = [(3, 1), (3, 2), (6, 1), (4, 2), (9, 1), (6, 2)]
    shift, slope = first[step] if step < len(first) else (step + 4, 1)
    return length + shift + slope * (length - 1)


def in_proportion(length, step):
    return length * [5, 2, 3, 4, 6, 7][step % 6]


def by_sixes(length, step):
    """Lengths keep their remainders by 2 and 3."""
    return length + 6 * [1, 3, 2, 4, 5, 6][step % 6]


class Length(Input):
    """An integer argument, which is taken from the shape of a tensor."""


def _mapped(value, function):
    if isinstance(value, dict):
        return {key: _mapped(each, function) for key, each in value.items()}
    if isinstance(value, (tuple, list)):
        return type(value)(_mapped(each, function) for each in value)
    return function(value)


@dataclasses.dataclass(frozen=True)
class Resized:
    """Every dimension with one of the `lengths` grows, and every argument among `integers`."""

    sample: Sample
    lengths: frozenset
    integers: frozenset
    growth: object

    def at(self, step):

        def grown(length):
            return self.growth(length, step)

        def resized(value):
            if type(value) is int and value in self.integers:
                return Length((grown(value),), dtype="bool")
            if not isinstance(value, Input):
                return value
            shape = tuple(grown(n) if n in self.lengths else n for n in value.shape)
            values = value.values
            if values is not None and shape != value.shape:
                extra = [(0, new - old) for new, old in zip(shape, value.shape, strict=True)]
                values = np.pad(np.array(values), extra, "wrap")
            return dataclasses.replace(value, shape=shape, values=values)

        args, kwargs = _mapped((self.sample.args, self.sample.kwargs), resized)
        return dataclasses.replace(self.sample, args=args, kwargs=kwargs)

    @functools.cached_property
    def samples(self):
        return [self.at(step) for step in STEPS]

    def __repr__(self):
        return repr(self.samples[0])


def call(sample, tensors):
    """Any of a `Resized`'s samples makes the same call, whatever the sizes of the tensors."""
    pairs = zip(sample.inputs, tensors, strict=True)
    return sample.call(rl, *(len(x) if isinstance(each, Length) else x for each, x in pairs))


def _is_accepted(resized):
    """A warning counts as a refusal, since it may be about shapes that do not match."""
    try:
        with warnings.catch_warnings(action="error", category=UserWarning):
            for step in STEPS:
                sample = resized.at(step)
                call(sample, sample.tensors(rl, "float64", seed=step))
    except (*REFUSALS, AssertionError, UserWarning):
        return False
    return True


def _subsets(items):
    """The largest first."""
    for count in range(len(items), 0, -1):
        yield from itertools.combinations(sorted(items), count)


def resize(sample, takes_sizes, growth):
    """With as many of its lengths changing as eager accepts, or None if it accepts none.

    Lengths of 1 often broadcast, so they grow only if nothing else can.
    """
    integers = set()
    if takes_sizes:
        _mapped((sample.args, sample.kwargs), lambda x: type(x) is int and integers.add(x))
    lengths = frozenset(n for each in sample.inputs for n in each.shape if n)
    choices = {("integer", n) for n in integers if 1 < n < 100} | {("length", n) for n in lengths}
    ones = choices & {("length", 1)}
    for chosen in (*_subsets(choices - ones), *_subsets(ones)):
        parts = (frozenset(n for of, n in chosen if of == kind) for kind in ("length", "integer"))
        if _is_accepted(resized := Resized(sample, *parts, growth)):
            return resized
    scaled = Resized(sample, lengths, frozenset(), in_proportion)
    return scaled if lengths and _is_accepted(scaled) else None
