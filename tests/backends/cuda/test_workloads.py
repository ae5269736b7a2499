"""The benchmarks' steps are one graph of few launches. With all tests, their losses count."""

import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import rushlight as rl
from rushlight._backends.cuda import driver
from rushlight._backends.cuda.program import Segment
from rushlight._compiler.capture.function import compiled_behind
from rushlight.testing import assert_close
from tests.samples import TESTS_ALL

MOST_LAUNCHES = {
    "burgers_pinn": 20,
    "plate_pinn": 20,
    "hessian": 20,
    "maml": 20,
    "small_mlp": 20,
    "gradient_penalty": 20,
    "per_sample_grads": 20,
    "force_matching": 80,
    "transformer": 80,
    "convnet": 80,
}


def loaded(name, folder):
    """A benchmark's module on Rushlight, with no alias."""
    text = (Path(__file__).parents[3] / "benchmarks" / name).read_text()
    text = re.sub(r"^(from|import) torch\b", r"\1 rushlight", text, flags=re.MULTILINE)
    (folder / name).write_text(text.replace("import rushlight\n", "import rushlight as torch\n"))
    return runpy.run_path(str(folder / name))


def programs_of(fast):
    return [part._program for part in compiled_behind(fast).cache.entries[0].executable.parts]


@pytest.mark.usefixtures("eager_on_host")
@pytest.mark.parametrize("name", MOST_LAUNCHES)
def test_a_step_is_one_graph_of_few_launches(name, capacity, tmp_path, monkeypatch):
    capacity(132)
    make, losses = loaded("workloads.py", tmp_path)[name], []
    if not TESTS_ALL:  # counting needs no kernel
        monkeypatch.setattr(driver, "build", lambda *_: False)
        monkeypatch.setattr(driver, "launcher", lambda *_: lambda _: None)
        monkeypatch.setattr(driver, "capture", lambda _: None)
        monkeypatch.setattr(Segment, "replay", lambda _: None)
    with rl.device("cuda"):
        fast = rl.compile(make(np.random.default_rng(0)), fullgraph=True)
    while compiled_behind(fast).replays < 2:
        losses.append(fast().item())
    (program,) = programs_of(fast)
    assert len(program.segments) == 1 and len(program.code.plan.launches) <= MOST_LAUNCHES[name]
    if TESTS_ALL:
        step = make(np.random.default_rng(0))
        assert_close(losses, [step().item() for _ in losses], rtol=2e-4, atol=0)


@pytest.mark.skipif(not TESTS_ALL, reason="its sizes follow from values, so its kernels must run")
@pytest.mark.usefixtures("eager_on_host")
def test_molecules_of_changing_sizes_take_few_launches(capacity, tmp_path):
    capacity(132)
    module = loaded("loops.py", tmp_path)
    with rl.device("cuda"):
        fast, draw = module["molecules"]()
        batches = [draw() for _ in range(8)]
        plain = module["molecules"]()[0]
        weights = [
            inspect.getclosurevars(x).nonlocals["optimizer"].param_groups for x in (fast, plain)
        ]
        for ours, theirs in zip(*(groups[0]["params"] for groups in weights), strict=True):
            ours.detach().copy_(theirs.detach())
    fast, losses = rl.compile(fast), []
    rl.set_default_device("cuda")  # the loop makes a tensor with no device
    try:
        for batch in batches:
            losses.append([each(*(x.clone() for x in batch)).item() for each in (fast, plain)])
    finally:
        rl.set_default_device(None)
    assert_close(*zip(*losses, strict=True), rtol=1e-3, atol=0)
    launches = sum(len(program.code.plan.launches) for program in programs_of(fast))
    assert compiled_behind(fast).replays and launches <= 80
