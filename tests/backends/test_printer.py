"""One kernel, with a shared array and a barrier, in both languages."""

import pytest

from rushlight._backends.cpu import building
from rushlight._backends.cpu.loops import CpuKernel
from rushlight._backends.cpu.printer import CPrinter
from rushlight._backends.cuda.printer import CudaPrinter
from rushlight._backends.native.launch import FIRST_ARGUMENT, Location
from rushlight._compiler.ir.kernel import Barrier
from rushlight._core import dtypes, scalars
from rushlight._primitives import pointwise


def test_shared_memory_and_barriers_are_printed_where_threads_share_a_block():
    kernel = CpuKernel({}, is_parallel=False)
    values = kernel.pointer(Location(FIRST_ARGUMENT, 0), dtypes.float32)
    tile = kernel.array(dtypes.float32, 32, is_shared=True)
    with kernel.loop(32) as at:
        kernel.assign(tile[at], scalars.exp(values[at]))
    kernel.add(Barrier())
    kernel.assign(values[0], tile[31])
    cuda = CudaPrinter().function(kernel, is_small=True)
    assert "__shared__ float t1[32];" in cuda and "__syncthreads();" in cuda
    assert "__s" not in CPrinter(kernel).body()
    assert building.build([kernel.launch().function])


def test_a_formula_knows_its_cost_and_cannot_branch_in_python():
    assert pointwise.tanh.formula.is_costly and not pointwise.addcmul.formula.is_costly
    with pytest.raises(TypeError, match="select"):
        pointwise.add.formula.function(1, bool(scalars.cast(1, dtypes.float32) > 0))
