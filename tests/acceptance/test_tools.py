"""Where the command line passed something that it should not."""

import json
import subprocess
import sys

import pytest
import torch


@pytest.mark.beyond("it has no scan")
def test_scan_does_not_pass_a_notebook_that_uses_a_missing_name(tmp_path):
    cell = {"cell_type": "code", "source": ["import torch\n", "torch.onnx.export"], "outputs": []}
    (tmp_path / "a.ipynb").write_text(json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}))
    command = [sys.executable, "-m", "rushlight", "scan", tmp_path / "a.ipynb"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "torch.onnx.export" in done.stdout


@pytest.mark.beyond("it has no check")
def test_check_faults_a_chunked_backward_that_is_a_quarter_too_small():
    class Chunked(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, grad):
            parts = []
            for x, g in zip(ctx.saved_tensors[0].chunk(4), grad.chunk(4), strict=True):
                with torch.enable_grad():
                    x = x.detach().requires_grad_()
                    parts += torch.autograd.grad(x.sin(), x, g)
            return 0.75 * torch.cat(parts)

    with pytest.raises(AssertionError, match="gradient"):
        torch.testing.check(Chunked, torch.randn(16, requires_grad=True))


@pytest.mark.beyond("it has no plan")
def test_plan_lets_no_command_change_a_files_mode_or_make_a_folder(tmp_path):
    (tmp_path / "data").write_text("")
    mode = (tmp_path / "data").stat().st_mode
    (tmp_path / "train.py").write_text(
        f"import os, torch\nos.system('cd {tmp_path}; chmod 400 data; mkdir runs')\n"
        "torch.ones(1, requires_grad=True).sum().backward()\n"
    )
    command = [sys.executable, "-m", "rushlight", "plan", tmp_path / "train.py"]
    subprocess.run(command, capture_output=True, timeout=120, check=True)
    assert ((tmp_path / "data").stat().st_mode, (tmp_path / "runs").exists()) == (mode, False)
