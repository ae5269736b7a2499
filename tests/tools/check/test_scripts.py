"""Each script names its kind of fault after `expect:`, and marks the line with `# fault`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rushlight._tools.check.findings import KINDS

SCRIPTS = sorted(Path(__file__).with_name("scripts").glob("*.py"))
EXPECTED = {path: re.search(r"expect: (\S+)", path.read_text())[1] for path in SCRIPTS}
_RUN_ALL = """
import runpy, sys, torch
for path in sys.argv[1:]:
    torch.manual_seed(0)
    runpy.run_path(path, run_name="__main__")
"""


def test_the_scripts_cover_every_kind():
    assert set(EXPECTED.values()) == {*KINDS, "nothing"}


def checked(scripts, folder):
    """In one process, which saves a start for each."""
    (folder / "all.py").write_text(_RUN_ALL)
    command = [sys.executable, "-m", "rushlight", "check", "--json", "report.json"]
    command += ["--budget", "inf", "--proofs", "proofs", "all.py"]
    done = subprocess.run([*command, *scripts], cwd=folder, capture_output=True, text=True)
    assert done.returncode != 2, done.stderr
    report = json.loads((folder / "report.json").read_text())
    assert not [each for each in report["notes"] if "raised" in each["message"]]
    return done.returncode, report


FAULTY = {str(path): kind for path, kind in EXPECTED.items() if kind != "nothing"}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    return folder, *checked(FAULTY, folder)


def test_each_fault_is_found_at_its_line_and_nowhere_else(faulty):
    _, status, report = faulty
    found = {(each["file"], each["kind"]) for each in report["faults"]}
    assert (status, found) == (1, set(FAULTY.items()))
    for each in report["faults"]:
        line = Path(each["file"]).read_text().splitlines()[each["line"] - 1]
        assert line.endswith("# fault") and each["source"] == line.strip()
        assert each["message"] and each["fix"].endswith(".")


def test_a_fault_of_a_base_class_is_listed_once(faulty):
    (fault,) = [each for each in faulty[2]["faults"] if each["file"].endswith("base_class.py")]
    assert [name.split()[0] for name in (fault["subject"], *fault["also"])] == ["Square", "Cube"]


# It prints where each script raises: in the subject's code, or at an assertion of the proof.
_RUN_PROOFS = """
import runpy, sys, traceback, torch
for path in sys.argv[1:]:
    torch.set_default_dtype(torch.float32)
    try:
        runpy.run_path(path, run_name="__main__")
        print(path, "passes")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        is_own = {"forward", "backward", "jvp"} & {x.name for x in frames if x.filename == path}
        print(path, "shows it" if is_own or isinstance(error, AssertionError) else repr(error))
"""


def test_pytorch_confirms_each_proof(faulty):
    folder, _, report = faulty
    assert all(each["proof"] for each in report["faults"])
    proofs = [each["proof"] for each in report["faults"] if each["kind"] != "device"]
    proofs += [each["proof"] for each in report["faults"] if each["subject"] == "Positions"]
    command = [sys.executable, "-c", _RUN_PROOFS, *proofs]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == [f"{each} shows it" for each in proofs]


# Cells that are not "ok", other than those for a missing jvp or setup_context, and for what
# cannot be compiled.
_NOT_OK = {
    "Negate": {"gradient": "accepted"},
    "Lookup": {"fake": "note"},
    "CheckpointFunction": {"second-order": "note"},
    "FixedPoint": {"gradient": "note", "second-order": "note"},
    "Flow": {"gradient": "note", "second-order": "note"},
    "Solve": {"gradient": "note", "second-order": "note", "fake": "note"},
    "Erf": {"second-order": "note", "fake": "note"},
    "Noisy": {"gradient": "not checked", "second-order": "not checked"},
    "Reverse": {"fake": "note"},
    "SingleOnly": {"dtype": "note"},
    "Enter": {"gradient": "note"},
    "Leave": {"gradient": "note"},
    "ScaleGradient": {"gradient": "note"},
    "ByNorm": {"gradient": "note"},
    "FirstSpike": {"gradient": "note"},
    "Sample": {"gradient": "note"},
    "Ternary": {"gradient": "note"},
    "Tie": {"gradient": "note", "second-order": "note"},
    "TimesExp": {"gradient": "note"},
    "WithSlope": {"gradient": "note"},
    "Quantize": {"gradient": "note"},
    "Spike": {"gradient": "note"},
    "AbsMax": {"gradient": "note"},
    "Turn": {"gradient": "not checked"},
    "Recompute": {"second-order": "note"},
    "Rounded": {"gradient": "note"},
    "Softmax": {"fake": "note"},
    "Encoder": {"fake": "note"},
}


def test_sound_scripts_raise_no_alarm(tmp_path):
    status, report = checked([x for x, kind in EXPECTED.items() if kind == "nothing"], tmp_path)
    assert (status, report["faults"]) == (0, [])
    ignored = ("forward", "vmap", "compile")
    not_ok = {
        subject: {k: v for k, v in row.items() if v != "ok" and k not in ignored}
        for subject, row in report["subjects"].items()
    }
    assert {subject: row for subject, row in not_ok.items() if row} == _NOT_OK
    assert set(report["subjects"]["SinCos"].values()) == {"ok"}
    assert {k for k, v in report["subjects"]["Exp"].items() if v != "ok"} == {"vmap"}
