"""Kernels with deliberate faults, to show that a clean run means something."""

import os

import pytest

from tests.compiler.processes import start

PRELUDE = """
    import numpy as np
    import rushlight as rl
    from rushlight._backends.cpu import building
    from rushlight._backends.cpu import schedule
    from rushlight._backends import tuning
    from rushlight._backends.native import runtime
    from tests.compiler.replaying import replayed
    from tests.sanitized import fences

    fences.install()

    def spoil(old, new):
        definition = building.definition
        building.definition = lambda *args: definition(*args).replace(old, new)

    def replay(function, *shapes):
        replayed(function, lambda: [rl.randn(shape) for shape in shapes])
"""
# Each is a program, and what the sanitizer must say. A shift by 4 bytes overruns by one float.
FAULTS = {
    "in the arena": (
        """
    allocate = schedule.memory.allocate
    def shifted(steps, owner, locations, slot, *rest):
        end = allocate(steps, owner, locations, slot, *rest)
        first = next(node for node, place in locations.items() if place.slot == slot)
        locations[first] = locations[first]._replace(offset=locations[first].offset + 4)
        return end
    schedule.memory.allocate = shifted
    replay(lambda x: x.exp().cumsum(0).sin(), 16)
        """,
        "use-after-poison",
    ),
    "in a tile": (
        """
    spoil("RL_LOCAL(0)", "(void *)((char *)RL_LOCAL(0) + 4)")
    replay(lambda x, w: ((x @ w).tanh() @ w).sum(0), (1000, 8), (8, 8))
        """,
        "use-after-poison",
    ),
    "in a small array": (
        """
    spoil("RL_SHARED(0)", "(void *)((char *)RL_SHARED(0) + 4)")
    replay(lambda x: x + x, 3)
        """,
        "heap-buffer-overflow",
    ),
    "in the scratch of a library kernel": (
        """
    runtime.library("matrices 4")  # with the true value
    tuning.PACKED_ROWS -= 1
    rl.ones(5, 256) @ rl.ones(256, 256).t()
        """,
        "use-after-poison",
    ),
    "in a small array that was freed": (
        """
    import ctypes
    ctypes.memset(np.ones(3).ctypes.data, 0, 8)
        """,
        "heap-use-after-free",
    ),
    "in arithmetic": (
        """
    spoil("return 0;", "return 1 << (stop + 40);")
    replay(lambda x: x + x, 3)
        """,
        "runtime error: shift exponent",
    ),
}


@pytest.mark.parametrize("place", FAULTS)
def test_a_fault_is_caught(place):
    program, report = FAULTS[place]
    # Naming the functions in a report takes a second.
    process = start(PRELUDE + program, ASAN_OPTIONS=os.environ["ASAN_OPTIONS"] + ":symbolize=0")
    _, errors = process.communicate(timeout=300)
    assert process.returncode
    assert report in errors
