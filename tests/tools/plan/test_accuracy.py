"""A plan against a real run on simulated GPUs, and against PyTorch's count of FLOPs."""

import json
from pathlib import Path

import pytest

PROGRAM = Path(__file__).parents[3] / "benchmarks" / "plan_models.py"
MODELS = "convolutional", "pinn", "two_gpus", "autocast_accumulated", "recomputed"


def test_peaks_and_flops_are_those_of_real_runs(plan, python, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # PyTorch's threads spin on a busy machine
    measure = PROGRAM, "--measure", *MODELS
    real = json.loads(python("-m", "rushlight", "run", "--gpus", "2", *measure).stdout)
    oracle = json.loads(python(*measure).stdout)
    for model in MODELS:
        found = plan("--gpus", "2", program=(PROGRAM, model)).found
        peaks = {name: each["peak_bytes"] for name, each in found["devices"].items()}
        peaks.pop("cpu", None)
        expected = {name: peak for name, peak in real[model]["peaks"].items() if peak}
        assert peaks == pytest.approx(expected, rel=0.02), model
        assert found["flops_per_step"] == real[model]["flops"], model
        assert found["flops_per_step"] == pytest.approx(oracle[model]["flops"], rel=0.02), model
