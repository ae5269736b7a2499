"""Makes a function of the statements around a running call, so that they can be run again.

It takes the statement that a frame is in, the earlier assignments that feed it from tensors that
vary, and the later ones that use its result, up to a `return` or a backward pass.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from rushlight._core.tensor import Tensor
from rushlight._tools.check.runs import tensors_in
from rushlight._tools.check.syntax import SCOPES, nodes_around
from rushlight.nn.modules.module import Module

_SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return, ast.Assert)


class Excerpt(NamedTuple):
    function: FunctionType  # with its text as `source`
    args: list[Any]
    returns: bool  # whether its result is the frame's own
    differentiates: bool  # whether the frame goes on to a backward pass


def excerpt_of(
    frame: FrameType, needs_tensors: bool, varies: Callable[[Tensor], bool]
) -> Excerpt | None:
    """With `needs_tensors`, only if the statement names one that `varies`."""
    if (parts := _statements(frame)) is None:
        return None
    (before, current, after), values = parts, dict(frame.f_locals)
    carriers = {
        name
        for name in _loaded([*before, current])
        if any(map(varies, tensors_in(values.get(name))))
    }
    modules = {name for name, value in values.items() if issubclass(type(value), Module)}
    candidates = _derived(before, carriers | modules, values)
    if needs_tensors and not _loaded([current]) & (carriers | _stored(candidates)):
        return None
    chain = _using(current, after)
    others = [each for each in after if _is_quiet(each) and each.lineno < chain[-1].lineno]
    kept = _needed([*candidates, *dict.fromkeys([current, *others, *chain])], chain)
    last, root = kept[-1], _differentiated(kept[-1])
    if root is not None or isinstance(last, ast.Expr):
        kept[-1] = ast.copy_location(ast.Return(root or last.value), last)  # type: ignore[attr-defined]
    elif not isinstance(last, ast.Return):
        results = [ast.Name(name, ast.Load()) for name in sorted(_stored([last]))]
        kept.append(ast.copy_location(ast.Return(ast.List(list(results), ast.Load())), last))
    names = sorted(_loaded(kept) & values.keys())
    function = _function(frame, names, kept)
    returns = isinstance(last, ast.Return) and root is None
    return Excerpt(function, [values[name] for name in names], returns, root is not None)


def _function(frame: FrameType, names: list[str], body: list[ast.stmt]) -> FunctionType:
    module, namespace = ast.parse(f"def caller({', '.join(names)}): pass"), dict[str, Any]()
    module.body[0].body = body  # type: ignore[attr-defined]
    ast.fix_missing_locations(module)
    exec(compile(module, frame.f_code.co_filename, "exec"), frame.f_globals, namespace)
    namespace["caller"].source = ast.unparse(module)
    return namespace["caller"]


def _statements(frame: FrameType) -> tuple[list[ast.stmt], ast.stmt, list[ast.stmt]] | None:
    """Those of the frame's function that come before the current one, that one, and those after."""
    code = frame.f_code
    line, end_line, column, end_column = next(
        itertools.islice(code.co_positions(), frame.f_lasti // 2, None)
    )
    start, end = (line or 0, column or 0), (end_line or 0, end_column or 0)
    path = nodes_around(
        code.co_filename,
        lambda x: (x.lineno, x.col_offset) <= start and end <= (x.end_lineno, x.end_col_offset),
    )
    at = max(n for n, x in enumerate(path) if isinstance(x, (*SCOPES, ast.Lambda, ast.Module)))
    scope, before, after = path[at], list[ast.stmt](), list[ast.stmt]()
    if isinstance(scope, ast.Lambda) and code.co_name == "<lambda>":
        return [], ast.copy_location(ast.Return(scope.body), scope), []
    chain = [each for each in path[at + 1 :] if isinstance(each, ast.stmt)]
    is_ours = getattr(scope, "name", "<module>") == code.co_name
    if not (is_ours and chain and isinstance(chain[-1], _SIMPLE)):
        return None
    for parent, child in zip([scope, *chain], chain, strict=False):
        blocks = (each for _, each in ast.iter_fields(parent) if isinstance(each, list))
        block = next((each for each in blocks if child in each), [child])
        before += block[: block.index(child)]
        after = block[block.index(child) + 1 :] + after
    return before, chain[-1], after


def _nodes(statements: Iterable[ast.stmt]) -> Iterable[ast.AST]:
    return itertools.chain.from_iterable(map(ast.walk, statements))


def _loaded(statements: Sequence[ast.stmt]) -> set[str]:
    names = (x for x in _nodes(statements) if isinstance(x, ast.Name))
    updated = _stored(each for each in statements if isinstance(each, ast.AugAssign))
    return {each.id for each in names if isinstance(each.ctx, ast.Load)} | updated


def _stored(statements: Iterable[ast.stmt]) -> set[str]:
    """The names that they assign, or whose items or attributes they assign."""
    found = set()
    for node in _nodes(statements):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, (ast.Attribute, ast.Subscript)):
                node = node.value
            found |= {node.id} if isinstance(node, ast.Name) else set()
    return found


def _is_quiet(statement: ast.stmt) -> bool:
    """Whether it only assigns. A call whose result is dropped is there for some effect."""
    return not any(isinstance(x, (ast.Expr, *SCOPES)) for x in ast.walk(statement))


def _differentiated(statement: ast.stmt) -> ast.expr | None:
    """What it runs a backward pass from."""
    for node in ast.walk(statement) if isinstance(statement, _SIMPLE) else ():
        if isinstance(node, ast.Call):
            name = ast.unparse(node.func)
            if node.args and name.endswith(("autograd.grad", "autograd.backward")):
                return node.args[0]
            if isinstance(node.func, ast.Attribute) and node.func.attr == "backward":
                return node.func.value
    return None


def _derived(before: list[ast.stmt], names: set[str], values: Mapping[str, Any]) -> list[ast.stmt]:
    """The assignments that follow from these names. Those of leaves and modules are not redone."""

    def is_source(value: Any) -> bool:
        is_leaf = issubclass(type(value), Tensor) and value.requires_grad and value.is_leaf
        return is_leaf or issubclass(type(value), Module)

    found = []
    for each in filter(_is_quiet, before):
        stored = _stored([each])
        if stored and _loaded([each]) & names and not any(is_source(values.get(x)) for x in stored):
            found.append(each)
            names = names | stored
    return found


def _using(current: ast.stmt, after: list[ast.stmt]) -> list[ast.stmt]:
    chain = [current]
    for each in after:
        if isinstance(chain[-1], ast.Return) or _differentiated(chain[-1]):
            break
        is_useful = _is_quiet(each) and (_stored([each]) or isinstance(each, ast.Return))
        if _loaded([each]) & _stored(chain) and (is_useful or _differentiated(each)):
            chain.append(each)
    return chain


def _needed(statements: list[ast.stmt], chain: list[ast.stmt]) -> list[ast.stmt]:
    kept: list[ast.stmt] = []
    for each in sorted(statements, key=lambda x: (x.lineno, x.col_offset), reverse=True):
        if each in chain or _stored([each]) & _loaded(kept):
            kept.insert(0, each)
    return kept
