"""One kernel, with an array and a loop, in both languages."""

import pytest

from rushlight._backends.cpu import building
from rushlight._backends.cpu.loops import CpuKernel
from rushlight._backends.cpu.printer import CPrinter
from rushlight._backends.cuda.loops import GpuLoop
from rushlight._backends.cuda.printer import CudaPrinter
from rushlight._backends.native.launch import FIRST_ARGUMENT, Location
from rushlight._core import dtypes, scalars
from rushlight._primitives import pointwise


def test_the_same_statements_are_printed_for_both():
    for kernel in (cpu := CpuKernel({}, is_parallel=False)), (gpu := GpuLoop({})):
        values = kernel.pointer(Location(FIRST_ARGUMENT, 0), dtypes.float32)
        tile = kernel.array(dtypes.float32, 32)
        with kernel.loop(32) as at:
            kernel.assign(tile[at], scalars.exp(values[at]))
        kernel.assign(values[0], tile[31])
    for text in CPrinter(cpu).body(), CudaPrinter().function(gpu):
        assert "float t1[32];" in text and "p0[0] = t1[31];" in text
    assert building.build([cpu.launch().function])


def test_a_formula_knows_its_cost_and_cannot_branch_in_python():
    assert pointwise.tanh.formula.is_costly and not pointwise.addcmul.formula.is_costly
    with pytest.raises(TypeError, match="select"):
        pointwise.add.formula.function(1, bool(scalars.cast(1, dtypes.float32) > 0))
