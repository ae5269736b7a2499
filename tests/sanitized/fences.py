"""A pytest plugin that shows AddressSanitizer where each value ends. See `make test-sanitized`.

Compiled values share an arena and each thread's scratch memory, so to the sanitizer an overrun
into a neighbour is no error. Here no value reuses another's place, a gap follows each, and a
launch that poisons the gaps goes before every real one.
"""

import ctypes
import functools
import importlib
import types
from pathlib import Path

import pytest

from rushlight._backends.cpu import executable as on_cpu
from rushlight._backends.cpu import schedule
from rushlight._backends.native import cache, launch, runtime
from rushlight._backends.native.launch import ARENA, LOCAL, Function, Launch, Location, aligned
from rushlight._backends.native.toolchain import Unit
from rushlight._compiler.passes import memory

GAP = 256
FENCE = Function(name="fence")
_GET_HANDLER = 305  # the place of `PyDataMem_GetHandler` in NumPy's C interface
_unclaimed = {ARENA: [], LOCAL: []}  # gaps that no launch has taken yet, as slot, start and end


@functools.cache
def _library():
    return cache.library([Unit(Path(__file__).with_suffix(".c").read_text(), False)])


def _bypass_numpys_cache():
    """It would keep small arrays readable after they are freed."""
    opened = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    interface = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    functions = ctypes.cast(opened(interface, None), ctypes.POINTER(ctypes.c_void_p))
    handler = ctypes.PYFUNCTYPE(ctypes.py_object)(functions[_GET_HANDLER])()
    _library().bypass_cache(ctypes.c_void_p(opened(handler, b"mem_handler")))


def _allocate_apart(steps, owner, locations, slot, start=0):
    gaps = _unclaimed[slot]
    if not gaps:  # or else this is one more task, which goes after the others
        gaps.append((slot, start, start + GAP))
    for node in (node for step in steps for node in step.writes):
        if owner[node] not in locations:
            offset = gaps[-1][-1]
            locations[node] = Location(slot, offset)
            gaps.append((slot, offset + node.nbytes, offset + aligned(node.nbytes) + GAP))
        locations[node] = locations[owner[node]]
    return gaps[-1][-1]


def _claim(claimant, slot):
    claimant.gaps = getattr(claimant, "gaps", []) + _unclaimed[slot]
    _unclaimed[slot].clear()
    return claimant


def _claiming_scratch(method):
    return lambda *args: _claim(method(*args), LOCAL)


def _claiming_arena(method):
    def run(*args):
        _unclaimed.update({ARENA: [], LOCAL: []})
        plan = method(*args)
        for each in plan.launches:
            if isinstance(each, Launch):
                _claim(each, ARENA)
        return plan

    return run


def _fenced_table(initialise):
    def fence(guarded):
        gaps = getattr(guarded, "gaps", [])
        return Launch(FENCE, [guarded.scratch_bytes, len(gaps), *(n for gap in gaps for n in gap)])

    def fenced(table, launches, address_of):
        def address(function):
            return runtime.address(_library().fence) if function is FENCE else address_of(function)

        initialise(table, [call for each in launches for call in (fence(each), each)], address)
        table.launches = launches

    return fenced


def _with_gap(initialise):
    """Between one thread's scratch memory and the next one's."""
    return lambda settings, threads, nbytes, *rest: initialise(
        settings, threads, nbytes + GAP, *rest
    )


def _without_slack(aligned_block):
    poison = ctypes.CDLL(None)["__asan_poison_memory_region"]
    poison.argtypes = ctypes.c_void_p, ctypes.c_size_t

    def exact_block(nbytes):
        block, address = aligned_block(nbytes)
        first = block.ctypes.data
        poison(first, address - first)
        poison(address + nbytes, first + block.nbytes - address - nbytes)
        return block, address

    # With the library's globals, `compile` does not take it for the user's code.
    return types.FunctionType(exact_block.__code__, vars(launch), closure=exact_block.__closure__)


def _never_shared(buffers_for):
    """One that another graph has used would be too large, and poisoned in the wrong places."""

    def fresh(*args):
        on_cpu._idle.clear()
        return buffers_for(*args)

    return fresh


def install():
    _bypass_numpys_cache()
    patch, scheduler = pytest.MonkeyPatch(), schedule.CpuScheduler
    patch.setattr(memory, "allocate", _allocate_apart)
    for holder, name, wrapped in [
        (scheduler, "run", _claiming_arena),
        (scheduler, "_region", _claiming_scratch),
        (scheduler, "_row_blocks", _claiming_scratch),
        (scheduler, "_tasks", _claiming_scratch),
        (launch.LaunchTable, "__init__", _fenced_table),
        (launch.RunContext, "__init__", _with_gap),
        (on_cpu, "_buffers_for", _never_shared),
        (launch, "aligned_block", _without_slack),
    ]:
        patch.setattr(holder, name, wrapped(getattr(holder, name)))


@pytest.fixture(autouse=True, scope="session")
def fences(private_compile_cache):
    install()
