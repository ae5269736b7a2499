"""Prints kernel IR in the part of C that CUDA shares. A back end adds what differs.

Let(v, Apply(tanh, Element(p0, i)))  ->  float v = rl_tanh(p0[i]);
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from rushlight._compiler.ir import kernel
from rushlight._compiler.ir.kernel import Hint, Statement
from rushlight._core import dtypes, scalars
from rushlight._core.dtypes import dtype as DType
from rushlight._core.scalars import Expression, Machine, Pointer, Type, Variable

NUMBERS: dict[Type, str] = {
    dtypes.uint8: "uint8_t",
    dtypes.int8: "int8_t",
    dtypes.int16: "int16_t",
    dtypes.int32: "int32_t",
    dtypes.int64: "int64_t",
    dtypes.float32: "float",
    dtypes.float64: "double",
    Machine.WORD: "uint64_t",
}
ARITHMETIC = scalars.ADD, scalars.SUBTRACT, scalars.MULTIPLY, scalars.NEGATE


class Printer:
    types: Mapping[Type, str]
    hints: Mapping[Hint, str]  # what goes before a loop
    failure: str

    def type(self, kind: Type) -> str:
        return f"{self.type(kind.element)} *" if isinstance(kind, Pointer) else self.types[kind]

    def expression(self, value: Expression) -> str:
        match value:
            case Variable():
                return value.name
            case scalars.Apply():
                return self.applied(value, [self.expression(each) for each in value.operands])
            case scalars.Element():
                return f"{self.expression(value.pointer)}[{self.expression(value.position)}]"
            case scalars.Cast():
                return self.cast(self.expression(value.value), value.value.type, value.type)
        assert isinstance(value, scalars.Literal)
        number = +value.value  # which makes a truth value a number
        text = repr(number).replace("inf", "RL_INFINITY").replace("nan", "(RL_INFINITY * 0)")
        return text if value.type is Machine.INDEX else f"(({self.type(value.type)}){text})"

    def applied(self, value: scalars.Apply, operands: list[str]) -> str:
        operation = value.operation
        if operation is scalars.SELECT:
            return "({} ? {} : {})".format(*operands)
        if operation is scalars.NEGATE:
            return f"(- {operands[0]})"
        if operation.name.isidentifier():
            return f"rl_{operation.name}({', '.join(operands)})"
        text = f"({' '.join([*operands[:-1], operation.name, operands[-1]])})"
        is_sum_of_truths = value.type is dtypes.bool_ and operation in ARITHMETIC
        return f"({text} != 0)" if is_sum_of_truths else text

    def cast(self, value: str, source: Type, to: Type) -> str:
        if to is dtypes.bool_:
            return f"({value} != 0)"
        is_real = isinstance(source, DType) and source.is_floating_point
        is_narrow = isinstance(to, DType) and to._kind == "i" and to.itemsize < 4
        return f"(({self.type(to)}){'(int32_t)' * (is_real and is_narrow)}{value})"

    def declared(self, variable: Variable, value: str) -> str:
        return f"{self.type(variable.type)} {variable.name} = {value};"

    def lines(self, body: Iterable[Statement]) -> Iterator[str]:
        text = self.expression
        for statement in body:
            match statement:
                case kernel.Let(variable, value):
                    yield self.declared(variable, text(value))
                case kernel.Assign(target, value):
                    yield f"{text(target)} = {text(value)};"
                case kernel.Array(variable, length):
                    element = self.type(variable[0].type)
                    yield f"{element} {variable.name}[{length}];"
                case kernel.Do(value):
                    yield f"{text(value)};"
                case kernel.Loop(variable, start, stop, step, hint, inner):
                    first, name = self.declared(variable, text(start)), variable.name
                    head = f"for ({first} {name} < {text(stop)}; {name} += {text(step)})"
                    yield from self._block(self.hints.get(hint, "") + head, inner)
                case kernel.If(condition, inner):
                    yield from self._block(f"if ({text(condition)})", inner)
                case kernel.Fail():
                    yield self.failure

    def _block(self, head: str, body: list[Statement]) -> list[str]:
        return [f"{head} {{", *(f"    {line}" for line in self.lines(body)), "}"]
