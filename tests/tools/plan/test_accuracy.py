"""A plan against PyTorch's `MemTracker` and its count of FLOPs. Both sides are on the CPU."""

import json
from pathlib import Path

import pytest

PROGRAM = Path(__file__).parents[3] / "benchmarks" / "plan_models.py"
# With the error allowed. A second derivative, and the CPU's attention, have other temporaries.
MODELS = {"convolutional": 0.05, "autocast_accumulated": 0.05, "recomputed": 0.05}
MODELS |= {"encoder": 0.12, "pinn": 0.12}
OPTIMIZERS = """
import json, sys, torch
def peak_of(name, options, measured):
    weights = [torch.nn.Parameter(torch.empty(1024, 1024)) for _ in range(16)]
    optimizer = getattr(torch.optim, name)(weights, lr=0.1, **options)
    def train():
        for _ in range(2):
            for each in weights:
                each.grad = torch.ones_like(each)
            optimizer.step()
    return measured(train, weights) / 2**26
CASES = [
    *((name, {"foreach": True, **options}) for name, options in [
        ("SGD", {}), ("SGD", {"momentum": 0.9, "weight_decay": 0.1}), ("AdamW", {}),
        ("Adam", {"weight_decay": 0.1}), ("Adam", {"amsgrad": True}), ("RMSprop", {}),
        ("RMSprop", {"weight_decay": 0.1}), ("Adagrad", {}), ("Adadelta", {}), ("Adamax", {}),
    ]),
    ("AdamW", {"foreach": False}),
]
"""


@pytest.fixture(autouse=True)
def _one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # PyTorch's threads spin on a busy machine


def test_peaks_and_flops_are_pytorchs(plan, python):
    peaks, flops = (
        json.loads(python(PROGRAM, "--measure", what, *MODELS).stdout)
        for what in ("tracked", "flops")
    )
    for model, error in MODELS.items():
        found = plan("--gpus", "0", program=(PROGRAM, model)).found
        assert found["devices"]["cpu"]["peak_bytes"] == pytest.approx(peaks[model], error), model
        assert found["flops_per_step"] == pytest.approx(flops[model], 0.02), model


def test_optimizers_take_what_pytorchs_do(plan, python, script):
    script(
        """
        from torch._subclasses import FakeTensorMode
        from torch.distributed._tools.mem_tracker import MemTracker
        def measured(train, weights):
            tracker = MemTracker()
            tracker.track_external(*weights)
            with tracker:
                train()
            return tracker.get_tracker_snapshot("peak")[torch.device("cpu")]["Total"]
        with FakeTensorMode():
            print(json.dumps([peak_of(*case, measured) for case in CASES]))
        """,
        OPTIMIZERS,
    )
    expected = json.loads(python("train.py").stdout)
    script(
        """
        def measured(train, weights):
            torch.cuda.reset_peak_memory_stats()
            train()
            return torch.cuda.max_memory_allocated()
        with torch.device("cuda"):
            print(json.dumps([peak_of(*case, measured) for case in CASES]))
        """,
        OPTIMIZERS,
    )
    found = json.loads(plan("--steps", "100").out.splitlines()[0])
    assert found == pytest.approx(expected, rel=0.02)
