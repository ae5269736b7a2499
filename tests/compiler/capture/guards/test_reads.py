"""Everyday ways to read Python state. Each replays, sees a change, and replays again."""

import abc
import argparse
import collections
import contextlib
import dataclasses
import enum
import functools
import itertools
import math
import numbers
import operator
import pathlib
import sys
import types
import typing

import numpy as np
import pytest

import rushlight as rl
from tests.compiler.capture.guards.stories import replays, settled, table, vector

# A case gives a function that returns a number, and a change that makes it return another.
CASES, case = table()


def reading(read, owner, name="scale", value=3.0):
    return read, lambda: setattr(owner, name, value)


def config(**others):
    return types.SimpleNamespace(scale=2.0, **others)


class Plain:
    scale = 2.0


@dataclasses.dataclass
class Record:
    scale: float = 2.0
    tags: list = dataclasses.field(default_factory=list)


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: float = 2.0


class Generic(typing.Generic[typing.AnyStr], abc.ABC):
    scale = 2.0


class AttributeDict(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


class Forwarding:
    def __init__(self):
        self.__dict__["inner"] = config()

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def __setattr__(self, name, value):
        setattr(self.inner, name, value)


HOLDERS = {
    "instance that shadows its class": Plain,
    "class": lambda: type("Settings", (Plain,), {}),
    "argparse": lambda: argparse.Namespace(scale=2.0, out=pathlib.Path("runs")),
    "dataclass": Record,
    "slots": Slotted,
    "generic": Generic,
    "attribute dict": lambda: AttributeDict(scale=2.0),
    "forwarding": Forwarding,
    "python module": lambda: _with_scale(types.ModuleType("settings")),
    "function": lambda: _with_scale(lambda: None),
    "tensor": lambda: _with_scale(vector()),
    "layer": lambda: _with_scale(rl.nn.Identity()),
}


def _with_scale(holder):
    holder.scale = 2.0
    return holder


def by_pattern(c):
    match c:
        case object(scale=scale):
            return scale


READS = {
    "attribute": lambda c: c.scale,
    "getattr": lambda c: getattr(c, "scale", 1.0),
    "computed name": lambda c: getattr(c, "SCALE".lower()),
    "chosen name": lambda c: getattr(c, "scale" if c is not None else "other"),
    "attrgetter": lambda c: operator.attrgetter("scale")(c),
    "format": lambda c: float("{0.scale}".format(c)),  # noqa: UP030, UP032
    "pattern": by_pattern,
}

EXPRESSIONS = {
    "vars": lambda c: vars(c)["scale"],
    "dict": lambda c: c.__dict__["scale"],
    "f-string": lambda c: float(f"{c.scale:.1f}"),
    "equality": lambda c: 1.0 + (c == Record()),
    "numpy": lambda c: np.sqrt(c.scale) * np.pi * np.prod([1, 2]),
    "math": lambda c: math.sqrt(c.scale) / math.pi,
    "finfo": lambda c: c.scale + rl.finfo(rl.float32).eps + float(np.finfo(float).eps),
    "isinstance": lambda c: c.scale * isinstance(c.scale, (numbers.Real, np.ndarray, rl.Tensor)),
    "abstract": lambda c: c.scale * isinstance(c.tags, collections.abc.Sequence),
    "typing": lambda c: typing.cast(float, c.scale) * isinstance(c.tags, typing.Sized),
    "reduce": lambda c: functools.reduce(operator.mul, itertools.chain([c.scale], [2])),
    "generator": lambda c: sum(c.scale for _ in range(2)),
    "device": lambda c: c.scale + rl.cuda.is_available() + (rl.device("cpu").type == "cpu"),
}


@case
def attribute_that_appears():
    c = config()
    return reading(lambda: 5.0 if hasattr(c, "extra") else 1.0, c, "extra")


@case
def numpy_scalar():
    c = config(factor=np.float32(2))
    return reading(lambda: c.factor, c, "factor", np.float32(3))


@case
def numpy_polynomial():
    polynomial = np.polynomial.Polynomial([1.0, 2.0])
    return lambda: polynomial(2.0), lambda: polynomial.coef.fill(3)


@case
def enum_by_identity():
    Mode = enum.Enum("Mode", "TRAIN TEST")
    c = config(mode=Mode.TRAIN)
    return reading(lambda: 2.0 if c.mode is Mode.TRAIN else 3.0, c, "mode", Mode.TEST)


@case
def enum_value_and_key():
    Mode = enum.Enum("Mode", "TRAIN TEST")
    c, weights = config(mode=Mode.TRAIN), {Mode.TRAIN: 2.0, Mode.TEST: 3.0}
    return reading(lambda: weights[c.mode] * c.mode.value + len(c.mode.name), c, "mode", Mode.TEST)


@case
def enum_of_strings():
    Mode = enum.StrEnum("Mode", "MEAN SUM")
    c = config(mode=Mode.MEAN)
    return reading(lambda: 2.0 if c.mode == "mean" else 3.0, c, "mode", Mode.SUM)


@case
def cached_property():
    class Grid(Plain):
        @functools.cached_property
        def spacing(self):
            return 1 / self.scale

    grid = Grid()
    return reading(lambda: grid.spacing, grid, "spacing")


@case
def inherited_methods():
    class Base(Plain):
        @classmethod
        def weight(cls):
            return cls.scale

    class Derived(Base):
        def __call__(self):
            return super().weight() + self.offset()

        @staticmethod
        def offset():
            return 1.0

    return reading(Derived(), Base)


@case
def decorated():
    def doubled(function):
        @functools.wraps(function)
        def run(*args, **kwargs):
            return 2 * function(*args, **kwargs)

        return run

    c = config()
    return reading(doubled(rl.no_grad()(lambda: c.scale)), c)


@case
def context_managers():
    c = config()

    @contextlib.contextmanager
    def scaled():
        yield c.scale

    def read():
        with scaled() as scale, contextlib.nullcontext(), rl.no_grad():
            return scale

    return reading(read, c)


@case
def handled_exception():
    options = {}

    def read():
        try:
            return options["scale"]
        except KeyError:
            return 1.0

    return read, lambda: options.update(scale=3.0)


@case
def default_argument():
    read = lambda scale=2.0: scale
    return reading(read, read, "__defaults__", (3.0,))


@case
def partial():
    read = functools.partial(lambda scale: scale, scale=2.0)
    return read, lambda: read.keywords.update(scale=3.0)


@case
def set_membership():
    terms = {"data"}
    return lambda: 1.0 + ("physics" in terms), lambda: terms.add("physics")


@case
def order_of_a_dict():
    weights = collections.OrderedDict(a=2.0, b=3.0)
    return lambda: next(iter(weights.values())), lambda: weights.move_to_end("a")


@case
def mapping_written_in_python():
    options = collections.ChainMap({}, collections.UserDict(scale=2.0))
    return lambda: options.get("scale"), lambda: options.update(scale=3.0)


@case
def assertion_with_a_message():
    # Made from text, since pytest rewrites the assertions in this file.
    names = {"c": config()}
    exec("def read():\n assert c.scale > 0, f'bad {c!r} {type(c)}'\n return c.scale", names)
    return reading(names["read"], names["c"])


@case
def imports_inside():
    def read():
        import math

        import rushlight.nn.functional as F
        from rushlight import nn
        from tests.compiler.capture.guards.stories import CALLS

        return CALLS * math.e * (F is nn.functional)

    return reading(read, sys.modules["tests.compiler.capture.guards.stories"], "CALLS", 7)


@case
def relative_import_inside():
    def read():
        from .stories import CALLS

        return float(CALLS)

    return reading(read, sys.modules["tests.compiler.capture.guards.stories"], "CALLS", 7)


@case
def learning_rate_in_a_state_dict():
    optimizer = rl.optim.SGD([vector()], lr=2.0)
    read = lambda: optimizer.state_dict()["param_groups"][0]["lr"]
    return read, lambda: optimizer.param_groups[0].update(lr=3.0)


@case
def last_learning_rate():
    scheduler = rl.optim.lr_scheduler.ExponentialLR(rl.optim.SGD([vector()], lr=2.0), 0.5)
    return lambda: scheduler.get_last_lr()[0], lambda: (
        scheduler.optimizer.step(),
        scheduler.step(),
    )


def assert_change_is_seen(read, change):
    fast, x = rl.compile(lambda x: x * read(), fullgraph=True), vector()
    before = settled(fast, x)
    assert rl.equal(before, x * read())
    change()
    assert rl.equal(fast(x), x * read())
    assert rl.equal(settled(fast, x), x * read())
    assert not rl.equal(before, x * read())


@pytest.mark.parametrize("name", CASES)
def test_case(name, monkeypatch):
    monkeypatch.setattr("tests.compiler.capture.guards.stories.CALLS", 6)  # some cases change it
    assert_change_is_seen(*CASES[name]())


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("holder", HOLDERS)
def test_setting(holder, read):
    settings, read = HOLDERS[holder](), READS[read]
    assert_change_is_seen(*reading(lambda: read(settings), settings))


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expression(expression):
    settings, read = Record(), EXPRESSIONS[expression]
    assert_change_is_seen(*reading(lambda: read(settings), settings))


UNREAD = {
    "attribute": lambda t: t.scale,
    "getattr": lambda t: getattr(t, "scale", 1.0),
    "hasattr": lambda t: 1.0 + hasattr(t.inner, "scale"),
    "method named like a counter": lambda t: t.inner.step(),
}


@pytest.mark.parametrize("name", UNREAD)
def test_state_that_the_function_does_not_read_may_change(name):
    trainer, read = config(step=0, losses=[], log=sys.stdout), UNREAD[name]
    trainer.inner = types.SimpleNamespace(step=lambda: 2.0)
    fast = rl.compile(lambda x: x * read(trainer), fullgraph=True)
    settled(fast, vector())
    with replays() as seen:
        for _ in range(3):
            trainer.step += 1
            trainer.losses.append(fast(vector()))
    assert len(seen) == 3
