"""The names in api.txt exist, and are documented."""

import functools
import inspect
from pathlib import Path

import rushlight

NAMES = Path(__file__).with_name("api.txt").read_text().splitlines()[1:]


def resolve(name):
    return functools.reduce(getattr, name.split(".")[1:], rushlight)


def exists(name):
    try:
        resolve(name)
    except AttributeError:
        return False
    return True


def needs_docstring(name):
    """Private helpers, and what comes from the standard library, need none."""
    value = resolve(name)
    if not (inspect.isroutine(value) or inspect.isclass(value)):
        return False
    last = name.rpartition(".")[2]
    is_private = last.startswith("_") and last not in rushlight.__all__
    module = getattr(value, "__module__", None) or ""
    return not is_private and not module.startswith("multiprocessing")


def test_every_name_exists():
    assert NAMES
    assert [name for name in NAMES if not exists(name)] == []


def test_functions_and_classes_have_docstrings():
    names = [name for name in NAMES if exists(name) and needs_docstring(name)]
    assert names
    assert [name for name in names if not resolve(name).__doc__] == []
