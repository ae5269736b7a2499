"""Where the command line passed something that it should not."""

import json
import subprocess
import sys

import pytest


@pytest.mark.beyond("it has no scan")
def test_scan_does_not_pass_a_notebook_that_uses_a_missing_name(tmp_path):
    cell = {"cell_type": "code", "source": ["import torch\n", "torch.onnx.export"], "outputs": []}
    (tmp_path / "a.ipynb").write_text(json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}))
    command = [sys.executable, "-m", "rushlight", "scan", tmp_path / "a.ipynb"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "torch.onnx.export" in done.stdout
