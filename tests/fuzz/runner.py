"""Runs a program on PyTorch and in each of Rushlight's ways, and compares all that it gives."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import rushlight as rl
from rushlight._backends.cpu import building
from rushlight._backends.native import runtime
from rushlight._compiler import tuning
from rushlight._compiler.capture.function import Compiled
from rushlight._compiler.capture.refusal import CompileWarning
from tests.autograd.folding import folding
from tests.compiler.deferring import counted

_TOLERANCE = 1e-9
_UNOPTIMISED_KERNELS: dict[object, int] = {}

Outcome = dict[str, object]

_TINY_BLOCKS = {"MIN_BLOCKED": 8, "MIN_BLOCKS": 2, "BLOCK_ELEMENTS": 16, "MIN_PART_TERMS": 1}


class Reach(NamedTuple):
    """How often built code ran."""

    segments: int
    replays: int


def compare(source: str) -> Reach:
    """An error that the program does not catch is a failure, on PyTorch too."""
    expected = _outcome(source)
    assert all(np.isfinite(x).all() for x in expected.values() if isinstance(x, np.ndarray))
    source = source.replace("import torch", "import rushlight as torch")
    outcomes = {"eager": _outcome(source)}
    # Passes are repeated, and values computed alone, though these programs are too small to gain.
    small = {"MIN_REPEATED": 1, "PEEK_COST": -1e9}
    with (
        counted() as accounts,
        mock.patch.multiple(tuning, MIN_MODULE_CALLS=2**62, **small, **_TINY_BLOCKS),
    ):
        outcomes["deferred"] = _outcome(source)
    modules = {"MIN_MODULE_CALLS": 1 + len(source) % 5, "MISSES_TO_RECORD": 1}
    with counted(), mock.patch.multiple(tuning, RUNS_BEFORE_BUILD=99, **small, **modules):
        outcomes["replaying modules"] = _outcome(source)
    # The queue stops and starts again every few reads, and meanwhile calls are folded.
    pauses = dict.fromkeys(("FIRST_QUEUE_PAUSE", "LONGEST_QUEUE_PAUSE"), 1 + len(source) % 3)
    with (
        mock.patch.multiple(tuning, MIN_REPEATED=1, TRIAL_FLUSHES=1, **modules, **pauses),
        counted(is_thrifty=True),
        folding(True),
    ):
        outcomes["pausing"] = _outcome(source)
    compiled: list[Compiled] = []

    def compile_(function: Callable[..., object]) -> Callable[..., object]:
        earlier, fast = set(Compiled.instances), rl.compile(function)
        compiled.extend(set(Compiled.instances) - earlier)
        return fast

    rl.compiler.reset()
    outcomes["compiled"] = _outcome(source, compile_)
    differences = [text for way, x in outcomes.items() if (text := _difference(way, x, expected))]
    assert not differences, "\n".join(differences)
    return Reach(accounts.segments["built"], sum(each.replays for each in compiled))


@contextlib.contextmanager
def unoptimised() -> Iterator[None]:
    """Kernels are built quickly, and are kept apart from those that other tests will run."""
    for name in ("core", "matrices 8", "windows 8"):
        runtime.library(name)
    with (
        mock.patch.dict(os.environ, CC=str(Path(__file__).with_name("cc"))),
        mock.patch.object(building, "_built", _UNOPTIMISED_KERNELS),
    ):
        yield


def _outcome(source: str, *arguments: object) -> Outcome:
    namespace = {"__name__": "program"}
    with warnings.catch_warnings():
        warnings.simplefilter("error", CompileWarning)  # such as of a build that failed
        warnings.filterwarnings("ignore", "(?!.*could not be built).*cannot be replayed")
        exec(compile(source, "program.py", "exec"), namespace)
        return dict(_leaves("", namespace["main"](*arguments)))


def _leaves(path: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{path}[{key!r}]", item)
    elif hasattr(value, "detach"):
        yield path, value.detach().numpy().copy()
        if value.requires_grad:
            yield f"{path}.requires_grad", True
    else:
        yield path, np.array(value) if isinstance(value, float) else value


def _difference(way: str, actual: Outcome, expected: Outcome) -> str | None:
    """The first one, since the rest usually follow from it."""
    for path in expected | actual:
        ours, theirs = actual.get(path, "absent"), expected.get(path, "absent")
        if path.endswith("['slope']") and theirs is None and isinstance(ours, np.ndarray):
            theirs = np.zeros_like(ours)  # flat derivatives stay connected; PyTorch drops some
        if not _is_same(ours, theirs):
            return f"{way}: {path} is {ours!r}, and on PyTorch {theirs!r}"
    return None


def _is_same(ours: object, theirs: object) -> bool:
    if type(ours) is not type(theirs):
        return False
    if not isinstance(ours, np.ndarray):
        return ours == theirs
    is_alike = (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    return is_alike and np.allclose(ours, theirs, rtol=_TOLERANCE, atol=_TOLERANCE)
