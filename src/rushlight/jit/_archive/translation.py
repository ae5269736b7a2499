"""From the syntax tree of an archive's function to that of a Python function.

Only the constructs that are listed here pass. Each name from outside the function becomes one
global, such as "torch.add", whose dots keep it apart from every local.
"""

from __future__ import annotations

import ast
import functools
import math
import types
import typing
from collections.abc import Callable, Collection

from rushlight._core.devices import device
from rushlight._tensor import Tensor
from rushlight.futures import Future
from rushlight.jit import _markers
from rushlight.jit._archive import enums, operators, values
from rushlight.jit._archive.syntax import dotted, unreadable

# These mean what they do in Python. The other constructs that pass have a `visit_` method.
_AS_IN_PYTHON = (
    ast.And, ast.Assign, ast.BoolOp, ast.Break, ast.Continue, ast.Dict, ast.Expr, ast.List,
    ast.Load, ast.Not, ast.Or, ast.Pass, ast.Return, ast.Store, ast.Subscript, ast.Tuple, ast.USub,
    ast.UnaryOp, ast.With, ast.withitem,
)  # fmt: skip
_BRANCHING = (ast.For, ast.If, ast.IfExp, ast.While)
_NUMBERS = {
    "inf": math.inf,
    "nan": math.nan,
    "infj": complex(0, math.inf),
    "nanj": complex(0, math.nan),
}
_BUILTINS: dict[str, object] = {
    "bool": bool, "complex": complex, "float": float, "fork": _markers.fork, "int": int,
    "print": print, "range": range, "sorted": sorted, "str": str,
}  # fmt: skip
_TYPES: dict[str, object] = {
    "Any": typing.Any, "Device": device, "Future": Future, "None": types.NoneType,
    "NoneType": types.NoneType, "Tensor": Tensor, "bool": bool, "complex": complex, "dict": dict,
    "float": float, "int": int, "list": list, "number": int | float | complex, "str": str,
    "tuple": tuple,
}  # fmt: skip
_GENERICS: dict[str, typing.Any] = {
    "Dict": dict, "List": list, "Optional": typing.Optional, "Tuple": tuple, "Union": typing.Union,
}  # fmt: skip
_IN_LITERALS = ("annotate", "torch.Generator", "torch.device")
_OPTIONS = ("device", "pin_memory", *enums.KEYWORDS)  # of which None asks for the default


def _refuse(error: Exception, /, *args: object, **options: object) -> typing.NoReturn:
    raise NotImplementedError(*error.args)


class Translator(ast.NodeTransformer):
    """Translates the definitions of one archive, and fills the globals that they use.

    `scope` starts with the archive's own classes and constants. `functions` are the names that its
    functions will have there, and `members` those of its classes' fields and methods.
    """

    def __init__(
        self,
        scope: dict[str, object],
        functions: Collection[str],
        members: Collection[str],
        version: int,
    ) -> None:
        self._scope, self._functions, self._members = scope, functions, members
        self._version, self._path = version, ""
        self._locals: set[str] = set()
        self._is_sure_to_run = True

    def function(self, node: ast.FunctionDef, path: str, is_method: bool) -> types.FunctionType:
        self._path, self._is_sure_to_run = path, is_method
        module = ast.fix_missing_locations(ast.Module([self.visit(node)], []))
        defined: dict[str, types.FunctionType] = {}
        exec(compile(module, f"<TorchScript {path}>", "exec"), self._scope, defined)
        return defined[node.name]

    def value(self, node: ast.expr, path: str) -> object:
        """The value of a class's constant."""
        self._path, self._is_sure_to_run = path, True
        expression = ast.fix_missing_locations(ast.Expression(self._literal(node)))
        return eval(compile(expression, f"<TorchScript {path}>", "eval"), self._scope)

    def _literal(self, node: ast.expr) -> ast.expr:
        """A constant or a default. The load evaluates it, so it may not compute or allocate."""
        for each in ast.walk(node):
            if isinstance(each, ast.Call) and (name := dotted(each.func)) not in _IN_LITERALS:
                cls = self._scope.get(name)
                if not (isinstance(cls, type) and issubclass(cls, tuple)):
                    raise unreadable(self._path, each, "a call within a constant")
        return self.visit(node)

    def _global(self, name: str, value: object, node: ast.expr) -> ast.expr:
        self._scope.setdefault(name, value)
        return ast.copy_location(ast.Name(name, ast.Load()), node)

    def _apply(self, function: Callable[..., object], name: str, *args: ast.expr) -> ast.expr:
        call = ast.Call(self._global(f".{name}", function, args[0]), list(args), [])
        return ast.copy_location(call, args[0])

    def _outer_name(self, node: ast.expr) -> str:
        name = dotted(node)
        return "" if name.partition(".")[0] in self._locals else name

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, _AS_IN_PYTHON + _BRANCHING):
            raise unreadable(self._path, node)
        was_sure = self._is_sure_to_run
        self._is_sure_to_run &= not isinstance(node, _BRANCHING)
        super().generic_visit(node)
        self._is_sure_to_run = was_sure
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        signature, outer = node.args, self._locals
        if node.decorator_list or signature.vararg or signature.kwarg or signature.posonlyargs:
            raise unreadable(self._path, node, "a decorator, or a variable number of arguments")
        signature.defaults = [self._literal(each) for each in signature.defaults]
        signature.kw_defaults = [each and self._literal(each) for each in signature.kw_defaults]
        self._locals = set(outer)
        for each in ast.walk(node):
            if isinstance(each, ast.arg):
                each.annotation = None
                self._locals.add(each.arg)
            elif isinstance(each, ast.FunctionDef) and each is not node:
                self._locals.add(each.name)
            elif isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                self._locals.add(each.id)
        node.body, node.returns = [self.visit(each) for each in node.body], None
        self._locals = outer
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None:
            raise unreadable(self._path, node)
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """Only a complex number is written with an operator."""
        if not isinstance(node.op, (ast.Add, ast.Sub)) or not ast.unparse(node.right).endswith("j"):
            raise unreadable(self._path, node)
        node.left, node.right = self.visit(node.left), self.visit(node.right)
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._locals:
            return node
        if node.id in _NUMBERS:
            return ast.copy_location(ast.Constant(_NUMBERS[node.id]), node)
        if node.id in _BUILTINS:
            return self._global(f".{node.id}", _BUILTINS[node.id], node)
        raise unreadable(self._path, node, f"the name {node.id}")

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = self._outer_name(node)
        if name in self._functions or name in self._scope:
            return ast.copy_location(ast.Name(name, node.ctx), node)
        match name.split("."):
            case ["torch", operator] | ["torch", "autograd", "backward" | "grad" as operator]:
                return self._operator("aten", operator, node)
            case ["ops", space, operator]:
                return self._operator(space, operator, node)
            case [""]:
                pass
            case _ if name.rpartition(".")[0] not in self._scope:
                raise unreadable(self._path, node, f"the name {name}")
        if node.attr not in self._members:
            raise unreadable(self._path, node, f"the attribute {node.attr!r}")
        node.value = self.visit(node.value)
        return node

    def _operator(self, space: str, name: str, node: ast.expr) -> ast.expr:
        """An unknown operator in a branch fails only if it is reached, since many never are."""
        key = f"{space}::{name}"
        found = self._scope.get(key) or operators.find(space, name, self._version)
        if found is None:
            error = unreadable(self._path, node, f"the operator {key}")
            if self._is_sure_to_run:
                raise error
            key, found = f"{key} at {self._path}:{node.lineno}", functools.partial(_refuse, error)
        return self._global(key, found, node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = self._outer_name(node.func)
        match name, node.args:
            case "annotate", [ast.Name("int" | "float" | "complex" | "number"), value]:
                return self._apply(values.number_of, "number", self.visit(value))
            case "annotate" | "unchecked_cast", [_, value]:
                return self.visit(value)
            case "uninitialized", [_]:
                return ast.copy_location(ast.Constant(None), node)
            case "getattr", [owner, ast.Constant(str(attribute))]:
                return self.visit(
                    ast.copy_location(ast.Attribute(owner, attribute, ast.Load()), node)
                )
            case "isinstance", [value, kind]:
                cls = self._global(f".{ast.unparse(kind)} as a type", self._type(kind), kind)
                return self._apply(values.is_instance, "isinstance", self.visit(value), cls)
            case _, [cls] if name == f"{dotted(cls)}.__new__":
                return self._apply(object.__new__, "new", self.visit(cls))
        node.func, node.args = self.visit(node.func), [self.visit(each) for each in node.args]
        is_operator = name.startswith(("torch.", "ops.aten."))
        node.keywords = [
            kept for each in node.keywords if (kept := self._keyword(each, is_operator))
        ]
        return node

    def _keyword(self, node: ast.keyword, of_operator: bool) -> ast.keyword | None:
        if node.arg is None:
            raise unreadable(self._path, node, "unpacked keywords")
        node.value = self.visit(node.value)
        if of_operator and node.arg in _OPTIONS:
            if isinstance(node.value, ast.Constant) and node.value.value is None:
                return None
            if node.arg in enums.KEYWORDS:
                node.value = self._apply(enums.KEYWORDS[node.arg], node.arg, node.value)
        return node

    def _type(self, node: ast.expr) -> object:
        """What `jit.isinstance` takes for a type of TorchScript."""
        match node:
            case ast.Tuple(parts):
                return tuple(self._type(each) for each in parts)
            case ast.Subscript(ast.Name(name), parts) if name in _GENERICS:
                return _GENERICS[name][self._type(parts)]
        found = _TYPES.get(name := ast.unparse(node)) or self._scope.get(name)
        if found is None:
            raise unreadable(self._path, node, f"the type {name}")
        return found
