"""Random training programs give PyTorch's results in eager, deferred and compiled runs."""

import contextlib
import gc
import os

import pytest
import torch._dynamo  # noqa: F401 - PyTorch's optimizers import it, and `small_heap` must come after

from tests.fuzz import generator, runner

FIRST = int(os.environ.get("RUSHLIGHT_TEST_FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("RUSHLIGHT_TEST_PROGRAMS", "15")))
PER_CASE = 15
OPTIMISED_EVERY = 15  # seeds; the rest are built without optimisation
MIN_SHARE = 0.75  # of a case's programs, that reach built code in each way


@pytest.fixture(autouse=True, scope="module")
def small_heap():
    """The collector would spend a sixth of the time on the objects of imported modules."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.parametrize(
    "seeds",
    [SEEDS[at : at + PER_CASE] for at in range(0, len(SEEDS), PER_CASE)],
    ids=lambda seeds: f"{seeds[0]}-{seeds[-1]}",
)
def test_every_way_agrees_with_pytorch(seeds):
    reaches, failures = [], []
    for seed in seeds:
        source = generator.program(seed)
        try:
            with runner.unoptimised() if seed % OPTIMISED_EVERY else contextlib.nullcontext():
                reaches.append(runner.compare(source))
        except Exception as error:
            error.add_note(f"in the program of seed {seed}:\n{source}")
            failures.append(error)
    if failures:
        raise ExceptionGroup(f"{len(failures)} of {len(seeds)} programs failed", failures)
    needed = int(MIN_SHARE * len(seeds))
    assert sum(each.segments > 0 for each in reaches) >= needed
    assert sum(each.replays > 0 for each in reaches) >= needed
