"""Parsing an archive's source, and saying what in it cannot be read."""

from __future__ import annotations

import ast
import keyword
import re
import warnings

_ESCAPE = "__keyword"
_KEYWORD = "|".join(each for each in keyword.kwlist if each not in ("None", "True", "False"))
# In TorchScript, Python's keywords may name attributes and arguments: `self.lambda` and `from=0`.
_STRING_OR_KEYWORD = re.compile(
    rf"""("(?:[^"\\\n]|\\.)*+"?)|(?<=[\w)]\.)(?:{_KEYWORD})\b|\b(?:{_KEYWORD})(?= : |=[^=])"""
)


def parse(source: str, path: str) -> list[ast.stmt]:
    escaped = _STRING_OR_KEYWORD.sub(lambda match: match[1] or match[0] + _ESCAPE, source)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(escaped, path)
    except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
        text = (getattr(error, "text", None) or "").strip()[:80]
        raise RuntimeError(
            f"cannot parse {path} of the TorchScript archive: {error!s:.200} {text}"
        ) from None
    if escaped != source:
        for node in ast.walk(tree):
            for field in ("attr", "arg", "id"):
                if name := getattr(node, field, None):
                    setattr(node, field, name.removesuffix(_ESCAPE))
    return tree.body


def dotted(node: ast.AST) -> str:
    """The text of a name such as `a.b.c`, and "" for any other expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def unreadable(path: str, node: ast.AST, what: str = "") -> NotImplementedError:
    text = ast.unparse(node).partition("\n")[0][:80]
    return NotImplementedError(
        f"the TorchScript archive uses {what or f'the construct {type(node).__name__}'}, which "
        f"Rushlight cannot read: `{text}`, in line {getattr(node, 'lineno', 1)} of {path}"
    )
