import os
import platform
import subprocess
import sys

import pytest

from rushlight._backends.arrays import heap

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="a setting of glibc")

# Prints the page faults of a step that frees 64 MiB and needs them again.
STEP = """
import resource, rushlight

def step():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    kept = [rushlight.ones(1 << 16) for _ in range(256)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

step()
print(step())
"""


def faults(**variables):
    plain = {name: x for name, x in os.environ.items() if not heap.is_tuned_by_user({name: x})}
    return int(subprocess.check_output([sys.executable, "-c", STEP], env=plain | variables))


def test_a_second_step_finds_its_memory_kept_unless_the_user_has_said_otherwise():
    assert 10 * faults() < faults(MALLOC_TRIM_THRESHOLD_="131072")


@pytest.mark.parametrize(
    ("environment", "is_tuned"),
    [
        ({"PATH": "/bin"}, False),
        ({"MALLOC_ARENA_MAX": "1"}, True),
        ({"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}, False),
        ({"GLIBC_TUNABLES": "glibc.pthread.rseq=0:glibc.malloc.top_pad=0"}, True),
    ],
)
def test_which_settings_are_the_users(environment, is_tuned):
    assert heap.is_tuned_by_user(environment) is is_tuned


# With a reserve of 64 MiB, so that the programs are quick.
SMALL_RESERVE = """
import gc, os, resource
os.sysconf = lambda name, real=os.sysconf: 2**30 // real("SC_PAGE_SIZE") if "PHYS" in name else real(name)
import rushlight
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() >> 20
def shards(count, size=1 << 18):
    return [rushlight.ones(size) for _ in range(count)]
before = resident()
"""  # noqa: E501


def printed(program):
    plain = {name: x for name, x in os.environ.items() if not heap.is_tuned_by_user({name: x})}
    output = subprocess.check_output([sys.executable, "-c", SMALL_RESERVE + program], env=plain)
    return list(map(int, output.split()))


def test_memory_beneath_a_live_tensor_goes_back():
    program = """
for size in (1 << 15, 1 << 18, 1 << 22):
    data, kept = shards((48 << 20) // size, size), shards(1, size)
    del data
    print(resident() - before - (size >> 18))
"""
    assert max(printed(program)) < 80


def test_steps_keep_their_memory_beside_data_that_fills_the_reserve():
    program = """
data = shards(200)
for _ in range(20):
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    shards(32)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults
    gc.collect()
more, kept = shards(200), shards(1)
gc.collect()
del data, more
gc.collect()
print(faults, resident() - before)
"""
    faults, resident = printed(program)
    assert faults < 100
    assert resident < 80


# Steps that find the reserve full, until the heap grows. No collection follows.
GROWN = """
data = shards(200)
for _ in range(20):
    shards(32)
    gc.collect()
gc.disable()
"""
SETTLED = """
import time
deadline = time.monotonic() + 5
while resident() - before >= 80 and time.monotonic() < deadline:
    time.sleep(0.05)
print(resident() - before, flush=True)
"""
FORKED = """
if os.fork():
    os._exit(os.wait()[1])
"""


@pytest.mark.parametrize(
    "program",
    [
        GROWN + "more, kept = shards(200), shards(1); del data, more",
        GROWN + "del data; gc.collect(); more, kept = shards(200), shards(1); del more",
        GROWN + FORKED + "more, kept = shards(200), shards(1); del data, more",
        "data, kept = shards(6400, 1 << 13), shards(9, 1 << 13); gc.disable(); del data",
    ],
    ids=["grown", "brief peak", "forked", "small tensors"],
)
def test_memory_goes_back_with_no_collection_or_backward_pass(program):
    assert printed(program + SETTLED)[0] < 80


def test_the_thread_that_trims_is_not_one_that_compiled_steps_guard_against():
    program = 'import _thread; threads = len(os.listdir("/proc/self/task"))' + GROWN
    program += 'print(len(os.listdir("/proc/self/task")) - threads, _thread._count())'
    assert printed(program) == [1, 0]


def test_a_program_that_fits_in_the_reserve_gets_no_thread():
    program = """
threads = len(os.listdir("/proc/self/task"))
for _ in range(20):
    shards(32), shards(1000, 16)
    gc.collect()
print(len(os.listdir("/proc/self/task")) - threads)
"""
    assert printed(program) == [0]
