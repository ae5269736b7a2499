import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rushlight._tools.cli import main

# It reads a value, so that no time goes into building C.
NEGATE = """
import torch

class Negate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        assert x.isfinite().all()
        return -x

    @staticmethod
    def backward(ctx, grad):
        return grad

def test_it():
    Negate.apply(torch.randn(3, requires_grad=True)).sum().backward()

if __name__ == "__main__":
    test_it()
"""


@pytest.fixture
def check(python):
    return lambda *arguments: python("-m", "rushlight", "check", *arguments)


def test_the_report_of_a_fault_under_pytest(write, check, tmp_path):
    path = write("test_negate.py", NEGATE)
    done = check("--json", "out.json", "-m", "pytest", "-q", "--disable-plugin-autoload")
    assert done.returncode == 1 and "1 passed" in done.stdout
    rows = [line.split() for line in done.stdout.splitlines()]
    kinds = "gradient second-order forward vmap fake device dtype autocast mutation compile"
    assert ["subject", *kinds.split()] in rows
    assert ["Negate", "FAULT", "ok", "note", "note", "note", "ok", "ok", "ok", "ok", "note"] in rows
    assert "torch.func refuses it, since it defines no setup_context" in done.stdout
    assert "\ntest_negate.py:12: Negate: gradient: " in done.stdout
    assert "\n    return grad\n  fix: " in done.stdout
    (fault,) = json.loads((tmp_path / "out.json").read_text())["faults"]
    where = {"subject": "Negate", "kind": "gradient", "file": str(path), "line": 12}
    assert fault.items() >= where.items() and "finite differences" in fault["message"]


def test_a_fault_is_accepted_and_found_in_a_child_process(write, check):
    write("negate.py", NEGATE)
    write("parent.py", "import subprocess, sys; subprocess.run([sys.executable, 'negate.py'])")
    done = check("--accept", "Negate:gradient", "parent.py")
    assert done.returncode == 0 and "0 faults in 1 subject, and 1 accepted." in done.stdout


def test_a_failed_program_still_gets_its_report(write, check, tmp_path):
    write("script.py", NEGATE + "    raise ValueError('broken')")
    done = check("--json", "out.json", "script.py")
    assert done.returncode == 2 and "ValueError: broken" in done.stderr
    assert "the program failed" in done.stderr and "Negate: gradient" in done.stdout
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


def test_a_check_that_hangs_or_crashes_is_not_checked(write, check):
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
    done = check("--timeout", "1", "script.py")
    assert done.returncode == 0
    assert "took more than 1 s" in done.stdout and "that checked it died" in done.stdout


def test_the_plugin_names_the_test_and_the_arguments(write, python, tmp_path):
    write("test_negate.py", NEGATE)
    pytest = ("-m", "pytest", "--disable-plugin-autoload", "-p", "rushlight.testing.plugin")
    done = python(*pytest, "--check-sarif=out.sarif")
    assert done.returncode == 1 and "1 passed" in done.stdout
    assert "test: test_negate.py::test_it\n  arguments: x=float32[3] (requires" in done.stdout
    (result,) = json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (result["ruleId"], result["suppressions"]) == ("gradient", [])
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == (
        "test_negate.py",
        12,
    )
    assert python(*pytest, "--check-accept=gradient").returncode == 0


def test_the_plugin_refuses_what_it_cannot_do(write, python, check):
    write("early.py", "import sys; sys.modules['torch'] = sys")
    pytest, plugin = ("-m", "pytest", "--disable-plugin-autoload"), "rushlight.testing.plugin"
    done = python(*pytest, "-p", "early", "-p", plugin)
    assert done.returncode == 4 and "before any other" in done.stderr
    done = check(*pytest, "-p", plugin, "--check-strict")
    assert done.returncode == 2 and "would have no effect" in done.stderr


def test_only_faults_that_the_baseline_lacks_count(write, check, tmp_path):
    write("script.py", NEGATE)
    assert check("--baseline", "known.json", "--update-baseline", "script.py").returncode == 0
    saved = Path(__file__).with_name("baseline.json")
    assert json.loads((tmp_path / "known.json").read_text()) == json.loads(saved.read_text())
    (tmp_path / "known.json").write_text(saved.read_text(), "utf-8-sig", newline="\r\n")
    write("empty.py", "")  # a run that checks nothing drops nothing
    assert check("--baseline", "known.json", "--update-baseline", "empty.py").returncode == 0
    write("script.py", NEGATE.replace("Negate", "Other") + NEGATE)  # so the known line moves
    done = check("--baseline", "known.json", "script.py")
    assert done.returncode == 1 and "1 fault in 2 subjects, and 1 accepted." in done.stdout
    assert "script.py:12: Other: gradient" in done.stdout


def test_a_spent_budget_fails_only_a_strict_check(write, check):
    write("script.py", NEGATE)
    done = check("--budget", "0.01", "script.py")
    assert done.returncode == 0 and "The time budget ran out for 1 call." in done.stdout
    assert "not checked" in done.stdout and " ok " not in done.stdout
    assert done.stdout.splitlines()[-1].startswith("Incomplete: ")
    assert check("--budget", "0.01", "--strict", "script.py").returncode == 1


def test_results_survive_being_stopped(write, tmp_path):
    write("script.py", NEGATE + "    import time; time.sleep(60)")
    command = [sys.executable, "-m", "rushlight", "check", "--json", "out.json", "script.py"]
    report, deadline = tmp_path / "out.json", time.monotonic() + 50
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        while not (report.exists() and json.loads(report.read_text())["faults"]):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        process.send_signal(signal.SIGTERM)
        assert "Negate: gradient" in process.communicate()[0] and process.returncode == 2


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
        (["--budget", "-1", "script.py"], "positive number of seconds"),
        (["--baseline", "absent.json", "script.py"], "cannot read the baseline absent.json"),
        (["--baseline", "other.json", "script.py"], "other.json is not a baseline"),
        (["--update-baseline", "script.py"], "name its file"),
        (["--proofs", "other.json", "script.py"], "cannot make the folder"),
    ],
)
def test_bad_arguments(arguments, message, write, tmp_path, monkeypatch, capsys):
    write("script.py", "")
    write("other.json", "[1]")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(["check", *arguments])
    assert message in capsys.readouterr().err


def test_help_explains_the_kinds_and_the_exit_status(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["check", "--help"])
    text = capsys.readouterr().out
    assert "second-order" in text and "exit status" in text
