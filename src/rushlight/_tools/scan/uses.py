"""Finds where code names something that Rushlight lacks, and whether a guard covers each place."""

from __future__ import annotations

import ast
import contextlib
import operator
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rushlight._placeholders import only_exists
from rushlight._tools.scan.names import answer_of, is_missing, look_up
from rushlight._tools.torch_version import TORCH_VERSION

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FOR_MISSING_NAMES = {"AttributeError", "ImportError", "ModuleNotFoundError"}


class Use(NamedTuple):
    name: str
    place: str
    only_exists: bool  # and otherwise it is missing
    is_guarded: bool
    is_on_import: bool
    is_mention: bool  # as in an import or `isinstance`, for which existing is enough


class _Context(NamedTuple):
    caught: frozenset[str] = frozenset()  # the names of the errors that are handled
    is_skipped: bool = False
    is_on_import: bool = True
    is_mention: bool = False


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _errors_of(handler: ast.ExceptHandler) -> set[str]:
    if handler.type is None:
        return {"BaseException"}
    return set(map(_last_name, getattr(handler.type, "elts", [handler.type])))


def _is_torch(name: str | None) -> bool:
    return str(name).partition(".")[0] == "torch"


def _unwrapped(node: ast.expr) -> ast.expr:
    """The argument of a call such as `Version(text)`."""
    return node.args[0] if isinstance(node, ast.Call) and len(node.args) == 1 else node


def uses_in(trees: Iterable[tuple[str, ast.Module]]) -> list[Use]:
    """For one file, or for the cells of a notebook, which share their names."""
    reader = _Reader()
    for reader.place, tree in trees:
        reader.read(tree.body)
    reader.read_functions()
    return reader.uses


class _Reader(ast.NodeVisitor):
    """Follows code in the order in which it runs, so functions come after what is around them."""

    def __init__(self) -> None:
        self.uses: list[Use] = []
        self.place = ""
        # A variable stands for one of PyTorch's names, or for a truth that is known.
        self._meanings: dict[str, str | bool] = {}
        self._context = _Context()
        self._functions: list[tuple[_Function, str, bool]] = []
        self._evaluates_annotations = True
        self._supplied: set[str] = set()  # names that the code itself adds to `torch`
        self._names_read = self._failures = 0

    @contextlib.contextmanager
    def _within(self, **changes: object) -> Iterator[None]:
        outer, meanings = self._context, dict(self._meanings)
        self._context = outer._replace(**changes)  # type: ignore[arg-type]
        yield
        if self._context.is_skipped:  # What it imports still explains other code that is skipped.
            self._meanings |= meanings
        self._context = outer

    def read(self, nodes: Iterable[ast.AST | None], skip: bool = False, **changes: object) -> None:
        with self._within(is_skipped=skip or self._context.is_skipped, **changes):
            for node in filter(None, nodes):
                self.visit(node)

    def read_functions(self) -> None:
        functions, self._functions, outer = self._functions, [], self._meanings
        for function, self.place, is_skipped in functions:
            own = {
                each.arg if isinstance(each, ast.arg) else each.id
                for each in ast.walk(function)
                if isinstance(each, ast.arg)
                or (isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
            }
            self._meanings = {name: x for name, x in outer.items() if name not in own}
            self._context = _Context(is_skipped=is_skipped, is_on_import=False)
            self.read(function.body if isinstance(function.body, list) else [function.body])
            self.read_functions()

    # Names

    def _name_of(self, node: ast.expr) -> str | None:
        path: list[str] = []
        while isinstance(node, ast.Attribute):
            path, node = [node.attr, *path], node.value
        root = self._meanings.get(node.id) if isinstance(node, ast.Name) else None
        return ".".join([root, *path]) if isinstance(root, str) else None

    def _note(self, name: str, line: int, *errors: str) -> None:
        """`errors` are the classes of what the code raises if the name is missing."""
        self._names_read += 1
        part, exists, context = look_up(name)[0], not is_missing(name), self._context
        if part in self._supplied or (exists and not only_exists(name)):
            return
        if exists:
            errors = "NotImplementedError", "RuntimeError"
        is_caught = bool(context.caught & {*errors, "Exception", "BaseException"})
        self._failures += not (context.is_skipped or (exists and context.is_mention))
        facts = is_caught or context.is_skipped, context.is_on_import, context.is_mention
        self.uses.append(Use(part, f"{self.place}{line}", exists, *facts))

    def _import(self, name: str, variable: str, meaning: str, line: int, module: str) -> None:
        with self._within(is_mention=True):
            self._note(name, line, "ImportError", *["ModuleNotFoundError"] * is_missing(module))
        if not is_missing(meaning):  # or else the import is the place to look at
            self._meanings[variable] = meaning

    def visit_Import(self, node: ast.Import) -> None:
        for name, variable in ((each.name, each.asname) for each in node.names):
            if _is_torch(name):
                self._import(
                    name, variable or "torch", name if variable else "torch", node.lineno, name
                )
            else:
                self._meanings.pop(variable or name, None)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names:
            name = f"{node.module}.{alias.name}".removesuffix(".*")
            if name == "__future__.annotations":
                self._evaluates_annotations = False
            if _is_torch(name) and not node.level:
                self._import(name, alias.asname or alias.name, name, node.lineno, str(node.module))
            else:
                self._meanings.pop(alias.asname or alias.name, None)

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Load):
            self._meanings.pop(node.id, None)
        elif name := self._name_of(node):
            self._note(name, node.lineno)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if not (name := self._name_of(node)):
            self.visit(node.value)
        elif isinstance(node.ctx, ast.Load):
            self._note(name, node.lineno, "AttributeError")
        else:
            self.read([node.value], is_mention=True)
            if not self._context.is_skipped:
                self._supplied.add(name)

    def visit_Assign(self, node: ast.Assign) -> None:
        meaning = self._name_of(node.value) or self._truth(node.value)
        self.read([node.value, *node.targets])
        for target in node.targets:
            if isinstance(target, ast.Name) and meaning is not None:
                self._meanings[target.id] = meaning

    def visit_BinOp(self, node: ast.expr) -> None:
        while isinstance(node, ast.BinOp):  # Generated formulas are too long to recurse on.
            self.visit(node.right)
            node = node.left
        self.visit(node)

    # Mentions

    def visit_Call(self, node: ast.Call) -> None:
        function, arguments = _last_name(node.func), [*node.args, *node.keywords]
        self.read([node.func], is_mention=False)
        self.read(arguments, is_mention=function in ("hasattr", "isinstance", "issubclass"))

    def visit_Compare(self, node: ast.Compare) -> None:
        self.read([node.left, *node.comparators], is_mention=True)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        self.visit(node.value)
        self.read([node.slice], is_mention=True)  # as in `Optional[torch.SymBool]`

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        is_evaluated = self._evaluates_annotations and self._context.is_on_import
        self.read([node.annotation], not is_evaluated, is_mention=True)
        self.read([node.value, node.target])

    def visit_FunctionDef(self, node: _Function) -> None:
        annotations = [x.annotation for x in ast.walk(node.args) if isinstance(x, ast.arg)]
        annotations.append(getattr(node, "returns", None))
        self.read(annotations, not self._evaluates_annotations, is_mention=True)
        defaults = *node.args.defaults, *node.args.kw_defaults
        self.read([*getattr(node, "decorator_list", ()), *defaults])
        self._functions.append((node, self.place, self._context.is_skipped))

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: ast.AST) -> None:
        """It has variables of its own. A comprehension binds them before its first child runs."""
        outer = dict(self._meanings)
        children = ast.iter_child_nodes(node)
        self.read(sorted(children, key=lambda each: not isinstance(each, ast.comprehension)))
        self._meanings = outer

    visit_DictComp = visit_GeneratorExp = visit_ListComp = visit_SetComp = visit_ClassDef

    # Guards

    def _truth(self, test: ast.expr) -> bool | None:
        """What a condition gives on Rushlight, if the source alone tells."""
        match test:
            case ast.Name("TYPE_CHECKING") | ast.Attribute(_, "TYPE_CHECKING"):
                return False
            case ast.Name(variable) if isinstance(known := self._meanings.get(variable), bool):
                return known
            case ast.UnaryOp(ast.Not(), operand) | ast.Compare(
                operand, [ast.Is()], [ast.Constant(None)]
            ):
                return None if (truth := self._truth(operand)) is None else not truth
            case ast.Compare(operand, [ast.IsNot()], [ast.Constant(None)]):
                return self._truth(operand)
            case ast.BoolOp(joint, operands):
                truths, deciding = list(map(self._truth, operands)), isinstance(joint, ast.Or)
                return deciding if deciding in truths else None if None in truths else not deciding
            case ast.Call(ast.Name("hasattr"), [owner, ast.Constant(str(part))]) | ast.Call(
                ast.Name("getattr"), [owner, ast.Constant(str(part)), ast.Constant(None | False)]
            ):
                return not is_missing(f"{name}.{part}") if (name := self._name_of(owner)) else None
            case ast.Call(function, []) if name := self._name_of(function):
                return answer_of(name)
            case ast.Compare(left, [how], [right]) if type(how) in _COMPARISONS:
                if self._name_of(_unwrapped(left)) == "torch.__version__":
                    with contextlib.suppress(TypeError, ValueError):
                        other = ast.literal_eval(_unwrapped(right))
                        return bool(_COMPARISONS[type(how)](TORCH_VERSION, other))
        return None

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        self.visit(node.test)
        truth = self._truth(node.test)
        is_main = any(getattr(each, "id", "") == "__name__" for each in ast.walk(node.test))
        for branch, is_taken_if in ((node.body, True), (node.orelse, False)):
            block = branch if isinstance(branch, list) else [branch]
            is_on_import = self._context.is_on_import and not (is_main and is_taken_if)
            self.read(block, truth is (not is_taken_if), is_on_import=is_on_import)
            if truth is is_taken_if and block and isinstance(block[-1], ast.Return | ast.Continue):
                self._context = self._context._replace(is_skipped=True)  # until this block ends

    visit_IfExp = visit_If

    def visit_For(self, node: ast.For) -> None:
        self.read([node.iter, node.target, *node.body])
        self.read(node.orelse)

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        is_decided = False
        for operand in node.values:
            self.read([operand], is_decided)
            is_decided |= self._truth(operand) is isinstance(node.op, ast.Or)

    def visit_With(self, node: ast.With) -> None:
        self.read(node.items)
        caught = set(self._context.caught)
        for manager in (item.context_expr for item in node.items):
            if isinstance(manager, ast.Call) and _last_name(manager.func) == "suppress":
                caught.update(map(_last_name, manager.args))
        self.read(node.body, caught=frozenset(caught))

    def visit_Try(self, node: ast.Try) -> None:
        recovering = [each for each in node.handlers if not isinstance(each.body[-1], ast.Raise)]
        names_read, failures = self._names_read, self._failures
        self.read(node.body, caught=self._context.caught.union(*map(_errors_of, recovering)))
        has_failed, is_about_torch = self._failures > failures, self._names_read > names_read
        for handler in node.handlers:
            self.read([handler.type], is_mention=True)
            is_fallback = is_about_torch and _errors_of(handler) <= _FOR_MISSING_NAMES
            meanings = dict(self._meanings)
            self.read(handler.body, is_fallback and not has_failed)
            if has_failed:
                self._meanings |= dict.fromkeys(_cleared_in(handler), False)
            else:
                self._meanings |= meanings
        self.read(node.orelse, has_failed)
        self.read(node.finalbody)


def _cleared_in(handler: ast.ExceptHandler) -> Iterator[str]:
    """The flags by which a handler tells later code that a feature is absent."""
    for statement in handler.body:
        match statement:
            case ast.Assign(targets, ast.Constant(None | False)):
                yield from (each.id for each in targets if isinstance(each, ast.Name))
