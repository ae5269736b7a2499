"""Prints a kernel as the parameter and body of a CUDA function.

a pointer p0  ->  (const rl_words<4> a) { ... float * p0 = (float *)rl_address(a.w[0], a.w[3]);
"""

from __future__ import annotations

from rushlight._backends.printer import ARITHMETIC, NUMBERS, Printer
from rushlight._compiler.ir.kernel import Hint, Kernel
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
DTYPES = frozenset(each for each in _TYPES if isinstance(each, DType))
_HEADER = 3  # words, as in prelude.cuh


class CudaPrinter(Printer):
    types = _TYPES
    hints = {Hint.UNROLLED: '_Pragma("unroll 4") '}  # noqa: RUF012
    failure, barrier, shared = "*(int64_t *)a.w[1] = 1; return;", "__syncthreads();", "__shared__ "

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

    def function(self, kernel: Kernel, is_small: bool) -> str:
        """The CUDA text, whose body thread `i` runs. Its arguments are the header, the pointers
        and the sizes. If it `is_small`, positions have 32 bits, which is much quicker.
        """
        lines = [
            f"(const rl_words<{_HEADER + len(kernel.pointers) + len(kernel.sizes)}> a) {{",
            f"typedef {'int32_t' if is_small else 'int64_t'} index;",
            "int64_t thread = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;",
            "if (thread >= a.w[2] || (a.w[1] && *(int64_t *)a.w[1])) return;",
            "index i = thread;",
        ]
        for at, (variable, _) in enumerate(kernel.pointers, _HEADER):
            address = f"({self.type(variable.type)})rl_address(a.w[0], a.w[{at}])"
            lines.append(self.declared(variable, address))
        for at, (variable, _) in enumerate(kernel.sizes, _HEADER + len(kernel.pointers)):
            lines.append(self.declared(variable, f"a.w[{at}]"))
        return "\n    ".join([*lines, *self.lines(kernel.body)]) + "\n}\n"
