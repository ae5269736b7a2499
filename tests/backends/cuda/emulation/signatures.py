"""Holds the emulator to the installed CuPy: a name must exist there, and a call must fit it."""

import ast
import functools
import inspect
import re
from pathlib import Path

import cupy

ANYTHING = inspect.signature(lambda *args, **kwargs: None)


def of_parameters(parameters):
    return inspect.signature(eval(f"lambda {', '.join(parameters)}: None"))


def documented(real):
    """Cython puts a signature, with C's types, on the first line of a docstring."""
    found = re.match(r"\s*[\w.]+\((.*?)\)(?: ->.*)?$", real.__doc__ or "", re.MULTILINE)
    if found is None:
        return None
    parameters = []
    for text in filter(None, re.sub(r"\(.*?\)", "0", found[1].replace("\\", "")).split(", ")):
        head, has_default, _ = text.partition("=")
        parameters.append(head.partition(":")[0].split()[-1] + "=None" * bool(has_default))
    return of_parameters(parameters)


@functools.cache
def signature(real):
    if isinstance(real, cupy.ufunc):
        return of_parameters(f"x{number}" for number in range(real.nin))
    try:
        found = inspect.signature(real)
    except (TypeError, ValueError):
        found = None
    is_vague = found is None or any(x.kind is x.VAR_POSITIONAL for x in found.parameters.values())
    return (documented(real) if is_vague else None) or found or ANYTHING


def in_source(path, name):
    """For a module that cannot be imported without cuBLAS."""
    tree = ast.parse((Path(cupy.__file__).parents[1] / path).read_text())
    (function,) = (x for x in tree.body if isinstance(x, ast.FunctionDef) and x.name == name)
    return of_parameters([ast.unparse(function.args)])


def checked(expected, function):
    @functools.wraps(function)
    def call(*args, **kwargs):
        expected.bind(*args, **kwargs)
        return function(*args, **kwargs)

    return call


def like(real):
    """Decorates a class. What it has beyond the real one begins with an underscore."""

    def decorate(cls):
        for name, member in list(vars(cls).items()):
            if name == "__init__":
                construction = signature(real).parameters.values()
                first = inspect.Parameter("this", inspect.Parameter.POSITIONAL_ONLY)
                cls.__init__ = checked(inspect.Signature([first, *construction]), member)
            elif not name.startswith("_") or name in ("__add__", "__call__", "__dlpack__"):
                counterpart = getattr(real, name)
                if inspect.isfunction(member):
                    setattr(cls, name, checked(signature(counterpart), member))
        return cls

    return decorate


class Module:
    """`members` stand in for the real module's. `otherwise` makes a function of any other name."""

    def __init__(self, real, otherwise=None, **members):
        self._real, self._otherwise, self._members = real, otherwise, members

    def __getattr__(self, name):
        real = getattr(self._real, name)
        if name not in self._members and isinstance(real, int):
            return real
        member = self._members.get(name) or self._otherwise(name)
        is_function = callable(member) and not isinstance(member, type)
        vars(self)[name] = checked(signature(real), member) if is_function else member
        return vars(self)[name]
