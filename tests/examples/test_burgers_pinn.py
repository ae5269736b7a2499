import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).parents[2] / "examples" / "burgers_pinn.py"


def printed_error(folder, *launcher):
    folder.mkdir()
    options = "--eager", "--adam-steps", "3", "--lbfgs-steps", "2"
    done = subprocess.run(
        [sys.executable, *launcher, SCRIPT, *options],
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    assert done.returncode == 0, done.stderr
    assert (folder / "burgers.png").read_bytes().startswith(b"\x89PNG")
    return float(re.fullmatch(r"relative L2 error: (\S+)", done.stdout.splitlines()[-1])[1])


def test_a_few_steps_give_the_error_that_pytorch_does(tmp_path):
    ours = printed_error(tmp_path / "rushlight", "-m", "rushlight", "run")
    assert ours == pytest.approx(printed_error(tmp_path / "torch"), rel=2e-3)


def test_exact_solution_meets_the_equation_and_its_conditions():
    script = runpy.run_path(str(SCRIPT))
    u, h = script["exact_solution"], 1e-5
    t, x = np.meshgrid(np.linspace(0.05, 1, 20), np.linspace(-1, 1, 256))
    u_t, u_x = (u(t + h, x) - u(t - h, x)) / (2 * h), (u(t, x + h) - u(t, x - h)) / (2 * h)
    u_xx = (u(t, x + h) - 2 * u(t, x) + u(t, x - h)) / h**2
    np.testing.assert_allclose(u_t + u(t, x) * u_x, script["VISCOSITY"] * u_xx, atol=1e-3)
    np.testing.assert_allclose(u(0 * t, x), -np.sin(np.pi * x), atol=1e-12)
    np.testing.assert_allclose(u(t, x)[[0, -1]], 0, atol=1e-12)
