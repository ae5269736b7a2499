"""Builds the generated functions of a schedule."""

from __future__ import annotations

import textwrap

from rushlight._backends.native import cache, runtime
from rushlight._backends.native.launch import Function
from rushlight._backends.native.toolchain import Unit
from rushlight._backends.tuning import FUNCTIONS_PER_UNIT, MAX_UNITS
from rushlight._core.threads import usable_cpus

_built: dict[Function, int] = {}  # addresses; a library is never unloaded


def definition(name: str, function: Function) -> str:
    return f"RL_KERNEL({name}) {{\n{textwrap.indent(function.body, '    ')}\n    return 0;\n}}\n"


def build(functions: list[Function]) -> bool:
    """Build those that this process has not built yet, in a few units that compile side by side.

    Says whether there were any.
    """
    names = {each: f"kernel_{n}" for n, each in enumerate(f for f in functions if f not in _built)}
    # Tiles are planned for the runtime's vectors, and a compiler may have been changed since.
    width = runtime.load().vector_bytes
    header = f'#include "functions.h"\n_Static_assert(RL_VECTOR_BYTES == {width}, "vectors");\n'
    units = []
    for fuses in (True, False):
        texts = [definition(name, f) for f, name in names.items() if f.fuses_multiply_add is fuses]
        count = min(-(-len(texts) // FUNCTIONS_PER_UNIT), usable_cpus(), MAX_UNITS)
        texts.sort(key=len)
        for share in range(count):
            units.append(Unit("\n".join([header, *texts[share::count]]), fuses))
    if units:
        library = cache.library(units)
        _built.update({each: runtime.address(library[name]) for each, name in names.items()})
    return bool(units)


def address_of(function: Function) -> int:
    return _built[function] if function.body else runtime.library_address(function)
