"""`rushlight check` on torchdiffeq's adjoint. PyTorch confirms what it reports."""

import json
import subprocess
import sys

import pytest
import torch
from torchdiffeq import odeint, odeint_adjoint

PROGRAM = """
import torch
from torchdiffeq import odeint_adjoint

class Field(torch.nn.Linear):
    calls = 0

    def forward(self, t, y):
        self.calls += 1
        return super().forward(y).tanh()

torch.manual_seed(0)
start, times = torch.randn(4, 3, requires_grad=True), torch.linspace(0, 1, 4)
odeint_adjoint(Field(3, 3), start, times, {}).square().mean().backward()
"""


@pytest.mark.parametrize(
    "options",
    ["", "rtol=1e-2, atol=1e-2", "method='rk4'", "method='euler', options={'step_size': 0.1}"],
)
def test_the_adjoint(options, tmp_path):
    (tmp_path / "solve.py").write_text(PROGRAM.format(options))
    command = [
        sys.executable,
        "-m",
        "rushlight",
        "check",
        "--budget",
        "inf",
        "--json",
        "report.json",
    ]
    assert subprocess.run([*command, "solve.py"], cwd=tmp_path).returncode == 1
    report = json.loads((tmp_path / "report.json").read_text())
    found = [(each["subject"], each["kind"]) for each in report["faults"]]
    assert found == [("OdeintAdjointMethod", "second-order"), ("OdeintAdjointMethod", "vmap")]
    row = report["subjects"]["OdeintAdjointMethod"]
    assert row["device"] == row["mutation"] == "ok"
    assert row["gradient"] == "ok" or options


def solved(solve, start):
    options = {"adjoint_params": ()} if solve is odeint_adjoint else {}
    return solve(lambda t, y: y.tanh(), start, torch.tensor([0.0, 1.0]), **options)[-1]


def test_its_second_derivative_is_wrong_on_pytorch():
    def curvature(solve):
        start = torch.tensor([0.5], requires_grad=True)
        loss = (solved(solve, start) + start**2).sum()
        (slope,) = torch.autograd.grad(loss, start, create_graph=True)
        return torch.autograd.grad(slope, start)[0]

    assert abs(curvature(odeint_adjoint) - curvature(odeint)) > 0.1


def test_its_backward_cannot_be_batched_on_pytorch():
    start = torch.tensor([0.5, 1.0], requires_grad=True)
    end = solved(odeint_adjoint, start)
    with pytest.raises(RuntimeError, match=r"vmap|[Bb]atching rule"):
        torch.autograd.grad(end, start, torch.eye(2), is_grads_batched=True)
