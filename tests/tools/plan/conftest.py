import json
from textwrap import dedent
from types import SimpleNamespace

import pytest

PREAMBLE = """\
import torch
from torch import nn
model = nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 8)).cuda()
optimizer = torch.optim.Adam(model.parameters())
x = torch.randn(32, 128, device="cuda")
def step():
    optimizer.zero_grad()
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    return loss
"""


@pytest.fixture
def script(write):
    """Write `train.py`, which starts with a `model`, an `optimizer`, a batch `x` and a `step`."""
    return lambda source, preamble=PREAMBLE: write("train.py", preamble + dedent(source))


@pytest.fixture
def plan(python, tmp_path):
    """Run the command, on `train.py` unless `program` says otherwise, and check its status."""

    def plan(*options, program=("train.py",), status=0):
        report = tmp_path / "plan.json"
        done = python("-m", "rushlight", "plan", "--json", report, *options, *program)
        assert done.returncode == status, done.stdout + done.stderr
        found = json.loads(report.read_text()) if report.exists() else None
        report.unlink(missing_ok=True)
        return SimpleNamespace(out=done.stdout, err=done.stderr, found=found)

    return plan
