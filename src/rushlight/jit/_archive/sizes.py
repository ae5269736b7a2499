"""Keeps the sizes of traced code as numbers.

The tracer makes a tensor of each size, computes with it, and reads it back with `int`. That would
be slow, and `compile` could not replay it. So each such tensor gets a number beside it, and goes
if only the number is used:

    n = ops.prim.NumToTensor(torch.size(x, 0))              n' = torch.size(x, 0)
    y = torch.view(x, [int(torch.mul(n, CONSTANTS.c0))])    y = torch.view(x, [torch.mul(n', 2)])
"""

from __future__ import annotations

import ast
import collections
import copy
from collections.abc import Mapping

from rushlight._core import dtypes
from rushlight._tensor import Tensor
from rushlight.jit._archive.syntax import dotted

_MEASURES = ("torch.dim", "torch.numel", "torch.size", "torch.stride")
# For an operator on tensors, with its keywords, the one on integers.
_ARITHMETIC = {
    **{f"torch.{name}": name for name in ("add", "mul", "neg", "remainder", "sub")},
    "torch.div rounding_mode='floor'": "floordiv",
    "torch.div rounding_mode='trunc'": "__round_to_zero_floordiv",
    "torch.floor_divide": "floordiv",
}


class _Numbers(ast.NodeTransformer):
    def __init__(self, constants: Mapping[str, object]) -> None:
        self._constants = constants
        self.known: set[str] = set()

    def of(self, node: ast.expr) -> ast.expr | None:
        """An expression for the number that this tensor holds, if it comes from sizes alone."""
        match node:
            case ast.Name(name) if name in self.known:
                return ast.Name(f"{name}'", ast.Load())
            case ast.Attribute() if isinstance(value := self._constants.get(dotted(node)), Tensor):
                is_integer = value.dtype is dtypes.int64 and not (value.ndim or value.is_meta)
                return ast.Constant(value.item()) if is_integer else None
            case ast.Call(function, [ast.Call(measure) as size]) if dotted(
                measure
            ) in _MEASURES and (dotted(function) == "ops.prim.NumToTensor"):
                return copy.deepcopy(size)
            case ast.Call(function, [_] | [_, _] as args, keywords):
                scalar = _ARITHMETIC.get(" ".join([dotted(function), *map(ast.unparse, keywords)]))
                numbers = [each for arg in args if scalar and (each := self.of(arg))]
                if scalar and len(numbers) == len(args):
                    function = ast.Attribute(ast.Name("torch", ast.Load()), scalar, ast.Load())
                    return ast.Call(function, numbers, [])
        return None

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("int"), [value]) | ast.Call(
                ast.Name("annotate"), [ast.Name("int" | "number"), value]
            ) if number := self.of(value):
                return number
        return self.generic_visit(node)


def keep_as_numbers(function: ast.FunctionDef, constants: Mapping[str, object]) -> None:
    writes = collections.Counter[str]()
    for node in ast.walk(function):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                writes[name] += 1
            case ast.Call(ast.Attribute(_, operator), [ast.Name(name), *_]) if operator[-1:] == "_":
                writes[name] += 1
    numbers, body = _Numbers(constants), []
    for statement in function.body:
        body.append(statement := numbers.visit(statement))
        match statement:
            case ast.Assign([ast.Name(name)], value) if writes[name] == 1 and (
                number := numbers.of(value)
            ):
                numbers.known.add(name)
                beside = ast.Assign([ast.Name(f"{name}'", ast.Store())], number)
                body.append(ast.copy_location(beside, statement))
    unused, function.body = set(numbers.known), []
    for statement in reversed(body):
        if not (isinstance(statement, ast.Assign) and dotted(statement.targets[0]) in unused):
            unused -= {each.id for each in ast.walk(statement) if isinstance(each, ast.Name)}
            function.body.append(statement)
    function.body.reverse()
    ast.fix_missing_locations(function)
