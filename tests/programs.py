"""Runs one plain PyTorch program on both libraries, and compares the numbers that it prints."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[1] / "examples"
_NUMBER = re.compile(r"-?\d+\.\d*(?:e[-+]?\d+)?|nan|inf")


def printed(*command, cwd, **variables):
    done = subprocess.run(
        [sys.executable, *command], cwd=cwd, env=os.environ | variables, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode(errors="replace")


def assert_same_numbers(script, *options, cwd, rtol=1e-4, atol=0, only_on_pytorch=(), **variables):
    """Only lines with a colon count, so that a library may also print timings."""
    outputs = (
        printed("-m", "rushlight", "run", script, *options, cwd=cwd, **variables),
        printed(script, *options, *only_on_pytorch, cwd=cwd, **variables),
    )
    ours, theirs = (
        [float(x) for line in text.splitlines() if ": " in line for x in _NUMBER.findall(line)]
        for text in outputs
    )
    assert theirs and np.isfinite(theirs).all()
    np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=atol)
    return outputs
