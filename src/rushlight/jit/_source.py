"""A function's code as text, which outlasts bytecode: any version of Python can compile it.

The text is the definition alone, within just enough to give its names the same scopes.
"""

from __future__ import annotations
import __future__

import ast
import functools
import linecache
import warnings
import weakref
from collections.abc import Iterator
from types import CodeType

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
# The text of code that came from a file of `save`, for when it is saved again.
remembered: weakref.WeakKeyDictionary[CodeType, str] = weakref.WeakKeyDictionary()


def _inner(code: CodeType) -> list[CodeType]:
    return [each for each in code.co_consts if isinstance(each, CodeType)]


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of everything defined within it."""
    yield code
    for each in _inner(code):
        yield from nested(each)


@functools.lru_cache(maxsize=4)
def _parsed(text: str, flags: int) -> tuple[ast.Module, set[CodeType]]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
        return tree, set(nested(compile(tree, "", "exec", flags, dont_inherit=True)))


def _definitions(node: ast.AST, owner: str = "") -> Iterator[tuple[Definition, str]]:
    """Each one with the name of its innermost class, the outer before the inner."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Definition):
            yield child, owner
        yield from _definitions(child, child.name if isinstance(child, ast.ClassDef) else owner)


def _likeness(node: Definition, code: CodeType) -> int:
    """0 if `node` did not make `code`. Of a line's lambdas, the one with most of its steps did."""
    if not isinstance(node, ast.Lambda):
        first_line = min(each.lineno for each in (node, *node.decorator_list))
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if ("<lambda>", node.lineno) != (code.co_name, code.co_firstlineno):
        return 0
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    steps = [each for each in code.co_positions() if None not in each]
    return sum(start <= (top, left) and (low, right) <= end for top, low, left, right in steps)


def text_of(code: CodeType) -> str | None:
    """None if there is no source, or it has been edited since it ran."""
    if code in remembered:
        return remembered[code]
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        tree, compiled = _parsed("".join(linecache.getlines(code.co_filename)), flags)
    except SyntaxError:
        return None
    found = [each for each in _definitions(tree) if _likeness(each[0], code)]
    if code not in compiled or not found:
        return None
    node, owner = max(reversed(found), key=lambda each: _likeness(each[0], code))
    # The class mangles private names as the real one did, and its underscores hide no global.
    frame = ast.parse(f"def ___({', '.join(code.co_freevars)}):\n class ____{owner}: pass")
    body = ast.Expr(node) if isinstance(node, ast.Lambda) else node
    frame.body[0].body[0].body = [body]  # type: ignore[attr-defined]
    return "from __future__ import annotations\n" * bool(flags) + ast.unparse(frame)


def code_of(text: str) -> CodeType:
    """The code that `text_of` described. Nothing is run."""
    code = compile(text, "<saved by jit.save>", "exec", dont_inherit=True)
    for _ in ("frame", "class", "definition"):
        code = _inner(code)[-1]
    is_generic = code.co_name.startswith("<generic parameters")
    return _inner(code)[-1] if is_generic else code
