"""Builds the kernels of eager work: of one primitive, a derivative rule or the body of a loop.

    g * (1 - out * out), for float32[500, 300]   ->   for i < n0 * n1: r[i] = g[i] * (1 - ...)

All but small sizes are symbols, and all floats, so one kernel serves every call of its pattern.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from rushlight._backends.cpu.executable import CpuExecutable
from rushlight._backends.cpu.routines import built_routine
from rushlight._backends.native.toolchain import BuildError
from rushlight._compiler import ir, tuning
from rushlight._compiler.capture.recorder import SymbolicRecorder
from rushlight._compiler.executable import Run
from rushlight._compiler.passes.lowering import Lowering
from rushlight._core import deferral, dtypes
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call
from rushlight._core.generated import Repeats, Request, Routine, TensorOf
from rushlight._core.interpreters import BeneathAutograd, Execution
from rushlight._core.patterns import Substitution
from rushlight._core.primitive import Primitive
from rushlight._core.spec import Spec, make_spec
from rushlight._core.state import clean_state, push, state
from rushlight._core.symbolic import Symbols
from rushlight._core.tensor import Array, Tensor


@dataclass(frozen=True, slots=True)
class _Symbol:
    """Stands for a size, by its position among those of a call."""

    number: int


@dataclass(frozen=True, slots=True)
class _After:
    """Stands for the stride that spans another dimension."""

    dim: int


@dataclass(frozen=True, slots=True)
class _Layout:
    """A spec without its large sizes. It stands for a tensor, or for the spec itself."""

    is_tensor: bool
    dtype: dtypes.dtype
    shape: tuple[int | _Symbol, ...]
    strides: tuple[int | _Symbol | _After, ...]

    def spec(self, sizes: Sequence[int]) -> Spec:
        shape = [sizes[x.number] if isinstance(x, _Symbol) else x for x in self.shape]

        def stride(x: int | _Symbol | _After) -> int:
            if isinstance(x, _After):
                return stride(self.strides[x.dim]) * shape[x.dim]
            return sizes[x.number] if isinstance(x, _Symbol) else x

        return make_spec(shape, self.dtype, CPU, list(map(stride, self.strides)))


class _Kernel(NamedTuple):
    symbols: Symbols
    executable: CpuExecutable | None  # if generated loops can do all the work


@dataclass
class _Family:
    """The kernels for the calls of one pattern. Their guards may ask for several."""

    kernels: list[_Kernel] = field(default_factory=list)
    calls: int = 0  # that none of them could run
    work: int = 0


@functools.lru_cache(maxsize=tuning.MAX_EAGER_PATTERNS)
def _family_of(pattern: Hashable) -> _Family:
    return _Family()


class _Pattern:
    """A request without its large sizes, and those sizes. Equal ones of tensors share a symbol."""

    def __init__(self, request: Request) -> None:
        self._numbers: dict[int, int] = {}
        self.sizes: list[int] = []
        self._literals: Collection[int] = request.literals or ()
        self.least_symbol = 2 if request.literals is not None else tuning.MAX_LITERAL_SIZE + 1
        self.arguments = tuple(map(self._erased, request.arguments))
        self.family = _family_of((request.function, self.arguments))
        self.specs: dict[CpuExecutable, list[Spec]] = {}  # of the results

    def _size(self, size: int, is_shared: bool = True) -> int | _Symbol:
        if size < self.least_symbol or (is_shared and size in self._literals):
            return size
        number = self._numbers.setdefault(size, len(self.sizes)) if is_shared else len(self.sizes)
        self.sizes[number:] = self.sizes[number:] or [size]
        return _Symbol(number)

    def _erased(self, value: Hashable) -> _Layout | _Symbol | tuple[type, Hashable]:
        if not isinstance(value, (TensorOf, Spec)):
            size = self._size(value, is_shared=False) if type(value) is int else None
            return size if isinstance(size, _Symbol) else (type(value), value)  # True is not 1
        spec = value.spec if isinstance(value, TensorOf) else value
        dims = list(zip(spec.shape, spec.strides, strict=True))
        spans = {n * step: _After(at) for at, (n, step) in enumerate(dims) if n > 1 and step}
        shape = tuple(map(self._size, spec.shape))
        strides = [spans.get(step) or self._size(step if n > 1 else 1) for n, step in dims]
        return _Layout(value is not spec, spec.dtype, shape, tuple(strides))


@functools.lru_cache(maxsize=tuning.MAX_EAGER_PATTERNS)
def _pattern_of(request: Request, *types: type) -> _Pattern:
    return _Pattern(request)


def _recorded(request: Request, pattern: _Pattern, floats: Sequence[float]) -> _Kernel:
    symbols = Symbols()
    sizes = [symbols.symbol(size, lowest=pattern.least_symbol) for size in pattern.sizes]
    numbers, recorder = iter([*map(symbols.symbol, floats)]), SymbolicRecorder([], symbols)

    def argument(erased: _Layout | _Symbol | tuple[type, Hashable]) -> object:
        if isinstance(erased, _Layout):
            spec = erased.spec(sizes)
            return recorder.new_input(spec) if erased.is_tensor else spec
        if isinstance(erased, _Symbol):
            return sizes[erased.number]
        return next(numbers) if erased[1] is float else erased[1]

    function = cast(Callable[..., "Tensor | Sequence[Tensor]"], request.function)
    if isinstance(request.function, Primitive):
        function = functools.partial(call, request.function)
    with clean_state(), BeneathAutograd():
        push(Execution(recorder))
        made = function(*map(argument, pattern.arguments))
    buffers = []
    for result in made if isinstance(made, Sequence) else [made]:
        buffer, offset = recorder.locate(result)
        if recorder.refusal or buffer is None or offset or buffer.spec is not result._spec_:
            return _Kernel(symbols, None)
        buffers.append(buffer)
    graph = recorder.finish(buffers)
    if len(graph.calls()) < request.least_calls:
        return _Kernel(symbols, None)
    with symbols.guarding_inequality(False):
        is_generated = not any(isinstance(x.op, ir.Eager) for x in Lowering(graph).lower().nodes)
    return _Kernel(symbols, CpuExecutable(graph, regroups=False) if is_generated else None)


class _Built(NamedTuple):
    executable: CpuExecutable
    sizes: Substitution
    specs: list[Spec]

    def run(
        self,
        arrays: list[Array],
        outputs: list[Array] | None = None,
        repeats: Repeats | None = None,
    ) -> list[Array] | None:
        for each in arrays + outputs if outputs else arrays:
            if not each.flags.aligned:
                return None
        outputs = outputs or list(map(self.executable.allocate, self.specs))
        return self.executable.run(arrays, Run((), self.sizes, repeats=repeats), outputs)


class EagerKernels:
    """In plain eager code, a kernel that rounds in its own way is built at its first call, so that
    no result depends on what ran before. Queued or recorded work usually gets code of its own, so
    there a kernel is built only once it would have paid for itself.
    """

    has_failed = False

    def find(self, request: Request, floats: Sequence[float], work: int) -> _Built | None:
        pattern = _pattern_of(request, *map(type, request.arguments))
        family, values = pattern.family, [*pattern.sizes, *floats]
        for kernel in family.kernels:
            if kernel.symbols.admit(values):
                break
        else:
            family.calls, family.work = family.calls + 1, family.work + work
            if not self._is_due(request, family):
                return None
            try:
                family.kernels.append(kernel := _recorded(request, pattern, floats))
            except BuildError:
                self.has_failed = True
                return None
        if (executable := kernel.executable) is None:
            return None
        sizes = Substitution(values)
        if executable not in pattern.specs:
            pattern.specs[executable] = sizes.of(executable.output_specs)
        return _Built(executable, sizes, pattern.specs[executable])

    def build(self, routine: Routine) -> Callable[..., None] | None:
        try:
            return None if self.has_failed else built_routine(routine)
        except BuildError:
            self.has_failed = True
            return None

    def _is_due(self, request: Request, family: _Family) -> bool:
        if self.has_failed or len(family.kernels) >= tuning.MAX_EAGER_VARIANTS:
            return False
        if deferral.listener is not None or state.stack.recorder is not None:
            return family.work * tuning.ELEMENT_SAVING >= tuning.BUILD_COST
        return not request.is_exact or family.calls >= tuning.RUNS_BEFORE_BUILD
