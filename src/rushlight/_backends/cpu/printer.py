"""Prints a kernel as the body of a C function, which begins by unpacking its arguments.

a pointer p0 and a size n0  ->  float * p0 = RL_SHARED(0); int64_t n0 = ref[2];
"""

from __future__ import annotations

from rushlight._backends.native.launch import LOCAL
from rushlight._backends.printer import NUMBERS, Printer
from rushlight._compiler.ir.kernel import Hint, Kernel
from rushlight._core import dtypes, scalars
from rushlight._core.scalars import Apply, Machine, Vector

_TYPES: dict[scalars.Type, str] = {
    **NUMBERS,
    Machine.INDEX: "int64_t",
    Vector(dtypes.float32): "rl_vector_float",
    Vector(dtypes.float64): "rl_vector_double",
    dtypes.bool_: "uint8_t",
}
# Generated code holds the other dtypes as bits. It converts halves, and only moves complex numbers.
_BITS = {1: "uint8_t", 2: "uint16_t", 4: "uint32_t", 8: "uint64_t", 16: "rl_bits128"}


_HALVES: dict[scalars.Type, str] = {dtypes.float16: "half", dtypes.bfloat16: "brain"}


class CPrinter(Printer):
    types = _TYPES
    hints = {Hint.INDEPENDENT: "RL_INDEPENDENT ", Hint.ROLLED: "RL_ROLLED "}  # noqa: RUF012
    failure = "return 1;"

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def type(self, kind: scalars.Type) -> str:
        if isinstance(kind, dtypes.dtype) and kind not in _TYPES:
            return _BITS[kind.itemsize]
        return super().type(kind)

    def cast(self, value: str, source: scalars.Type, to: scalars.Type) -> str:
        if source in _HALVES:
            value, source = f"rl_from_{_HALVES[source]}({value})", dtypes.float32
        return f"rl_to_{_HALVES[to]}({value})" if to in _HALVES else super().cast(value, source, to)

    def applied(self, value: Apply, operands: list[str]) -> str:
        # The vector form is long to build, and every optimizer step has a few single powers.
        operation = value.operation
        if operation.is_libm or (operation is scalars.pow_ and not self._kernel.has_loops):
            return f"RL_LIBM({operation.name}, {', '.join(operands)})"
        return super().applied(value, operands)

    def body(self) -> str:
        """The C text. Its arguments are a slot and an offset for each pointer, then the sizes."""
        kernel, lines = self._kernel, []
        for number, (variable, (slot, _)) in enumerate(kernel.pointers):
            space = "RL_SHARED" if slot > LOCAL else "RL_LOCAL" if slot == LOCAL else "RL_KEPT"
            lines.append(self.declared(variable, f"{space}({number})"))
        for number, (variable, _) in enumerate(kernel.sizes, 2 * len(kernel.pointers)):
            lines.append(self.declared(variable, f"ref[{number}]"))
        return "\n".join([*lines, *self.lines(kernel.body)])
