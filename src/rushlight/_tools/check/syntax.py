"""The syntax around a line of the user's source."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Callable

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@functools.lru_cache(maxsize=64)
def parsed(file: str) -> ast.Module:
    """An empty module if there is no source."""
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def nodes_around(file: str, contains: Callable[[ast.stmt | ast.expr], bool]) -> list[ast.AST]:
    """The statements and expressions that contain a place, from the module inwards."""
    nodes = (x for x in ast.walk(parsed(file)) if isinstance(x, (ast.stmt, ast.expr)))
    return [parsed(file), *filter(contains, nodes)]


@functools.lru_cache(maxsize=1024)
def scope_at(file: str, line: int) -> str:
    around = nodes_around(file, lambda x: x.lineno <= line <= (x.end_lineno or 0))
    return ".".join(each.name for each in around if isinstance(each, SCOPES))
