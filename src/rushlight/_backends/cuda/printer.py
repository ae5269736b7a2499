"""Prints a loop as the parameters and body of a CUDA function.

a pointer p0  ->  (..., char *at_p0) { ... float * p0 = (float *)at_p0;
"""

from __future__ import annotations

from rushlight._backends.cuda.loops import FIRST, ROWS, STRIDE, GpuLoop
from rushlight._backends.native.launch import LOCAL
from rushlight._backends.printer import ARITHMETIC, NUMBERS, Printer
from rushlight._compiler.ir.kernel import Hint
from rushlight._core import dtypes
from rushlight._core.dtypes import dtype as DType
from rushlight._core.scalars import Apply, Machine, Type

_HALVES = (dtypes.float16, dtypes.bfloat16)
_TYPES: dict[Type, str] = {
    **NUMBERS,
    Machine.INDEX: "index",
    Machine.NOISE: "rl_noise",
    dtypes.bool_: "bool",
    dtypes.float16: "rl_float16",
    dtypes.bfloat16: "rl_bfloat16",
    dtypes.complex64: "rl_complex<float>",
    dtypes.complex128: "rl_complex<double>",
}
_HINTS = {
    Hint.ROLLED: '_Pragma("unroll 1") ',
    Hint.UNROLLED: '_Pragma("unroll 8") ',
    Hint.FLATTENED: '_Pragma("unroll") ',
}
DTYPES = frozenset(each for each in _TYPES if isinstance(each, DType))
VECTOR = 16  # bytes, in the widest load


class CudaPrinter(Printer):
    types = _TYPES
    hints = _HINTS
    failure = "rl_put(flag, (int64_t)1);"

    def applied(self, value: Apply, operands: list[str]) -> str:
        """Integers are computed without a sign, since signed overflow is undefined in CUDA."""
        is_integer = isinstance(value.type, DType) and value.type._kind == "i"
        if not (is_integer and value.operation in ARITHMETIC):
            return super().applied(value, operands)
        wrapped = super().applied(value, [f"(uint64_t){each}" for each in operands])
        return f"(({self.type(value.type)}){wrapped})"

    def cast(self, value: str, source: Type, to: Type) -> str:
        if source is to:
            return value
        if source in _HALVES:
            return self.cast(f"rl_widened({value})", dtypes.float32, to)
        is_to_real = isinstance(to, DType) and to._kind in "if"
        if isinstance(source, DType) and source.is_complex and is_to_real:
            return self.cast(f"rl_real({value})", source.to_real(), to)
        if isinstance(to, DType) and to in _HALVES:
            return f"rl_to_{to._name}({value})"
        return super().cast(value, source, to)

    def function(self, loop: GpuLoop) -> str:
        """The parameters and body. A pointer to shared memory is passed as its offset, so that the
        compiler knows which memory it is, and how it is aligned.
        """
        index = "int32_t" if loop.is_small else "int64_t"
        parameters = [f"{index} {x.name}" for x in (FIRST, STRIDE, ROWS)]
        lines = [f"RL_ASSUME({x.name} >= 0);" for x in (FIRST, STRIDE, ROWS)]
        for variable, (slot, offset) in loop.pointers:
            kind = self.type(variable.type)
            if slot == LOCAL:
                parameters.append(f"int at_{variable.name}")
                address = f"rl_shared + {VECTOR} * at_{variable.name} + {offset % VECTOR}"
                lines.append(self.declared(variable, f"({kind})({address})"))
            else:
                parameters.append(
                    f"char *{'' if loop.is_in_place else '__restrict__ '}at_{variable.name}"
                )
                lines.append(self.declared(variable, f"({kind})at_{variable.name}"))
                if not loop.is_generic:  # or it may lie in the kernel's parameter
                    lines.append(f"RL_ASSUME(__isGlobal({variable.name}));")
        parameters += (f"{index} {variable.name}" for variable, _ in loop.sizes)
        head = [f"({', '.join(parameters)}) {{", f"typedef {index} index;"]
        return "\n    ".join([*head, *lines, *self.lines(loop.body)]) + "\n}\n"
