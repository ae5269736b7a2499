"""Each script names its kind of fault after `expect:`, and marks the line with `# fault`."""

import json
import re
import subprocess
import sys
from pathlib import Path

KINDS = {"gradient", "second-order", "forward", "vmap", "fake", "device", "mutation", "compile"}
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
    command = [sys.executable, "-m", "rushlight", "check", "--json", "report.json", "all.py"]
    done = subprocess.run([*command, *scripts], cwd=folder, capture_output=True, text=True)
    assert done.returncode != 2, done.stderr
    report = json.loads((folder / "report.json").read_text())
    assert not [each for each in report["notes"] if "raised" in each["message"]]
    return done.returncode, report


def test_each_fault_is_found_at_its_line_and_nowhere_else(tmp_path):
    faulty = {str(path): kind for path, kind in EXPECTED.items() if kind != "nothing"}
    status, report = checked(faulty, tmp_path)
    found = {(each["file"], each["kind"]) for each in report["faults"]}
    assert (status, found) == (1, set(faulty.items()))
    for each in report["faults"]:
        line = Path(each["file"]).read_text().splitlines()[each["line"] - 1]
        assert line.endswith("# fault") and each["source"] == line.strip()
        assert each["message"] and each["fix"].endswith(".")


# Cells that are not "ok", other than those for a missing jvp and for what cannot be compiled.
_NOT_OK = {
    "Round": {"gradient": "accepted"},
    "Lookup": {"fake": "note"},
    "CheckpointFunction": {"second-order": "note", "vmap": "note"},
    "FixedPoint": {"gradient": "note", "second-order": "note"},
    "Erf": {"second-order": "note", "fake": "note"},
    "Noisy": {"gradient": "note", "second-order": "note"},
    "Reverse": {"fake": "note"},
}


def test_sound_scripts_raise_no_alarm(tmp_path):
    status, report = checked([x for x, kind in EXPECTED.items() if kind == "nothing"], tmp_path)
    assert (status, report["faults"]) == (0, [])
    not_ok = {
        subject: {k: v for k, v in row.items() if v != "ok" and k not in ("forward", "compile")}
        for subject, row in report["subjects"].items()
    }
    assert {subject: row for subject, row in not_ok.items() if row} == _NOT_OK
    assert set(report["subjects"]["SinCos"].values()) == {"ok"}
    assert set(report["subjects"]["Exp"].values()) == {"ok"}
