import os
import platform
import subprocess
import sys

import pytest

from rushlight.arrays import heap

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
