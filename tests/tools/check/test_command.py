import json

import pytest

from rushlight._tools.cli import main

# It reads a value, so that no time goes into building C.
ROUND = """
import torch

class Round(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        assert x.isfinite().all()
        return x.round()

    @staticmethod
    def backward(ctx, grad):
        return grad

def test_it():
    Round.apply(torch.randn(3, requires_grad=True)).sum().backward()

if __name__ == "__main__":
    test_it()
"""


@pytest.fixture
def check(python):
    return lambda *arguments: python("-m", "rushlight", "check", *arguments)


def test_the_report_of_a_fault_under_pytest(write, check, tmp_path):
    path = write("test_round.py", ROUND)
    done = check("--json", "out.json", "-m", "pytest", "-q", "--disable-plugin-autoload")
    assert done.returncode == 1 and "1 passed" in done.stdout
    rows = [line.split() for line in done.stdout.splitlines()]
    kinds = ["gradient", "second-order", "forward", "vmap", "fake", "device", "mutation", "compile"]
    assert ["subject", *kinds] in rows
    assert ["Round", "FAULT", "ok", "note", "ok", "note", "ok", "ok", "note"] in rows
    assert "\ntest_round.py:12: Round: gradient: " in done.stdout
    assert "\n    return grad\n  fix: " in done.stdout
    (fault,) = json.loads((tmp_path / "out.json").read_text())["faults"]
    where = {"subject": "Round", "kind": "gradient", "file": str(path), "line": 12}
    assert fault.items() >= where.items() and "finite differences" in fault["message"]


def test_a_fault_is_accepted_and_found_in_a_child_process(write, check):
    write("round.py", ROUND)
    write("parent.py", "import subprocess, sys; subprocess.run([sys.executable, 'round.py'])")
    done = check("--accept", "Round:gradient", "parent.py")
    assert done.returncode == 0 and "0 faults in 1 subject, and 1 accepted." in done.stdout


def test_a_failed_program_still_gets_its_report(write, check, tmp_path):
    write("script.py", ROUND + "    raise ValueError('broken')")
    done = check("--json", "out.json", "script.py")
    assert done.returncode == 2 and "ValueError: broken" in done.stderr
    assert "the program failed" in done.stderr and "Round: gradient" in done.stdout
    assert len(json.loads((tmp_path / "out.json").read_text())["faults"]) == 1


def test_nothing_to_check(write, check, tmp_path):
    write("script.py", "import sys; print(sys.argv[1:], 'numpy' in sys.modules)")
    done = check("--json", "out.json", "script.py", "--json", "theirs")
    assert done.returncode == 0
    assert done.stdout.startswith("['--json', 'theirs'] False\nNothing to check")
    assert json.loads((tmp_path / "out.json").read_text())["faults"] == []


def test_the_program_runs_as_it_would_have(write, check, python, tmp_path):
    write("data.txt", "".join(f"{each}\n" for each in range(2, 999)))
    source = """
    import random, numpy as np, torch
    torch.manual_seed(0), random.seed(0), np.random.seed(0)
    log, data = open("log.txt", "w"), open("data.txt", "rb", buffering=0)

    class Noisy(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            print("called", file=log, flush=True), print("called", data.readline())
            ctx.scale = torch.rand(()).item() + random.random() + np.random.rand()
            return x * ctx.scale

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.scale

    layer = torch.nn.Linear(2, 2)
    for _ in range(3):
        Noisy.apply(layer(torch.randn(2))).sum().backward()
    print(layer.weight.grad, torch.rand(1), random.random(), np.random.rand())
    """
    write("script.py", source)
    plain, done = python("-m", "rushlight", "run", "script.py"), check("script.py")
    assert done.returncode == 0 and done.stdout.startswith(plain.stdout + "subject")
    assert (tmp_path / "log.txt").read_text() == "called\n" * 3


def test_a_check_that_hangs_or_crashes_is_a_note(write, check):
    source = """
    import os, time, torch

    def subject(name, on_float64):
        def forward(ctx, x):
            if x.dtype == torch.float64:
                on_float64()
            return x.clone()

        return type(name, (torch.autograd.Function,), {"forward": staticmethod(forward)})

    subject("Hangs", lambda: time.sleep(1000)).apply(torch.ones(1))
    subject("Crashes", lambda: os._exit(3)).apply(torch.ones(1))
    """
    write("script.py", source)
    done = check("--timeout", "2", "script.py")
    assert done.returncode == 0
    assert "took more than 2 s" in done.stdout and "that checked it died" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name the script"),
        (["absent.py"], "absent.py does not exist"),
        (["--accept", "slope", "script.py"], "'slope' is no kind of fault"),
        (["--calls", "0", "script.py"], "must be positive"),
        (["--timeout", "nan", "script.py"], "positive number of seconds"),
        (["--json", "absent/out.json", "script.py"], "there is no folder absent"),
        (["--json", "other.py", "script.py"], "would overwrite other.py"),
    ],
)
def test_bad_arguments(arguments, message, write, tmp_path, monkeypatch, capsys):
    write("script.py", "")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(["check", *arguments])
    assert message in capsys.readouterr().err


def test_help_explains_the_kinds_and_the_exit_status(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["check", "--help"])
    text = capsys.readouterr().out
    assert "second-order" in text and "exit status" in text
