"""`rushlight scan`."""

import json
import textwrap

import pytest

from rushlight._tools.cli import main
from rushlight._tools.scan.command import Verdict, scan

PROGRAM = """\
import torch, torch.unheard.utils
import torch.nn.functional as F
from torch import nn
from torch.optim import Adam, Unheard
raise SystemExit("this is never run")
F.relu(torch.planted(nn.Linear.unheard)).shape
torch.backends.cudnn.hint = torch.float32.is_floating_point
F.planted.deeper, F.planted
"""


def test_it_finds_planted_gaps_with_their_lines(tmp_path, capsys):
    (tmp_path / "train.py").write_bytes(b"\xef\xbb\xbf" + PROGRAM.replace("\n", "\r\n").encode())
    (tmp_path / "broken.py").write_text("print 'Python 2'")
    (tmp_path / "._train.py").write_bytes(b"\0\5\x16\7")  # as macOS leaves in archives
    (tmp_path / "env").mkdir()
    for name in ("pyvenv.cfg", "library.py"):
        (tmp_path / "env" / name).write_text("import torch.absent")
    assert main(["scan", str(tmp_path)]) == 1
    heading, *gaps, unreadable, summary = capsys.readouterr().out.splitlines()
    assert heading == "Missing, and stops an import:"
    assert [(line.split()[0], int(line.rpartition(":")[2])) for line in gaps] == [
        ("torch.nn.Linear.unheard", 6),
        ("torch.nn.functional.planted", 8),
        ("torch.optim.Unheard", 4),
        ("torch.planted", 6),
        ("torch.unheard", 1),
    ]
    assert "broken.py" in unreadable and summary == "names missing: 5; files read: 1"


def test_a_covered_file_and_a_wrong_path(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["scan", str(tmp_path)])
    assert "no Python file" in capsys.readouterr().err
    (path := tmp_path / "fine.py").write_text("import torch\ntorch.ones(1)" + " + 1" * 900)
    assert main(["scan", str(path)]) == 0
    with pytest.raises(SystemExit):
        main(["scan", str(tmp_path / "absent")])
    assert "does not exist" in capsys.readouterr().err


def attempt(body, error, handler="pass"):
    return f"try:\n {body}\nexcept {error}:\n {handler}\n"


CASES = {
    Verdict.STOPS_IMPORT: [
        "@torch.absent\ndef f(): pass",
        "def f(x: torch.absent): pass",
        "class A:\n x = torch.absent",
        "layers = torch.nn\nlayers.Absent()",
        "if options.fast: torch.absent()",
        "if torch.__version__ >= '2.1': torch.absent()",
        "if hasattr(torch, 'ones'): torch.absent()",
        attempt("torch.absent", "ImportError"),
        attempt("from torch import absent", "ModuleNotFoundError"),
        attempt("import torch.absent", "ImportError", "raise SystemExit"),
        attempt("import torch.absent", "ImportError", "import torch.absent_too"),
        attempt("import torch.nn as n", "Exception", "n = None") + "n.Absent",
        "class A:\n torch = 1\ntorch.absent",
    ],
    Verdict.FAILS_LATER: [
        "def f(): return later.Absent\nimport torch.nn as later",
        "if __name__ == '__main__': torch.absent()",
        attempt("f = lambda: torch.absent", "Exception"),
        "def f():\n for x in y:\n  if not hasattr(torch, 'absent'): continue\n torch.absent()",
    ],
    Verdict.RAISES: [
        "torch.onnx.export(model)",
        "from torch.onnx import export as save\ndef f(): save(model)",
        "if hasattr(torch.onnx, 'export'): torch.onnx.export(model)",
        "isinstance(torch.onnx.export(model), str)",
        attempt("torch.onnx.export(model)", "(ImportError, AttributeError)"),
    ],
    Verdict.GUARDED_MISSING: [
        attempt("from torch import absent", "ImportError", "from old import absent") + "absent()",
        attempt("import torch.absent", "ImportError", "has = False") + "if has: torch.absent.f()",
        attempt("from torch import inf", "ImportError", "from torch.absent import inf"),
        attempt("torch.absent", ""),
        "with contextlib.suppress(AttributeError): torch.absent",
        "has = hasattr(torch, 'absent')\ndef f(): return has and torch.absent()",
        "x = 1 if getattr(torch, 'absent', None) is None else torch.absent()",
        "def f():\n if not hasattr(torch, 'absent'): return\n torch.absent()",
        "if typing.TYPE_CHECKING: from torch import absent",
        "from __future__ import annotations\ndef f(x: torch.absent): pass",
        "if Version(torch.__version__) < Version('1.9'): torch.absent()",
        "if x and torch.backends.mps.is_available():\n def f(): torch.absent()",
    ],
    Verdict.GUARDED_USE: [attempt("torch.onnx.export(model)", "RuntimeError")],
    Verdict.MENTIONED: [
        "from torch.onnx import export",
        "def f(x: torch.SymBool): return isinstance(x, (int, torch.SymBool))",
        "x.dtype == torch.qint8",
        "Flag = Union[bool, torch.SymBool]",
    ],
    None: [
        "import torch.nn.functional as F\ndef f(F): return F.sum(), [F.max() for F in x]",
        "import torch.nn.functional as F\nF = forces()\nF.sum()",
        "if not hasattr(torch, 'absent'): torch.absent = abs\ntorch.absent(1)",
        "from .torch import absent",
        "torch.ops.my_project.smooth(x)",
    ],
}


@pytest.mark.parametrize(("verdict", "source"), [(k, x) for k in CASES for x in CASES[k]])
def test_verdicts(verdict, source, write):
    path = write("a.py", f"import torch\n{source}")
    assert next(iter(scan([path]).places()), None) is verdict
    assert main(["scan", str(path)]) == (verdict in list(Verdict)[:3])


def notebook(*sources, language="python"):
    cells = [{"cell_type": "code", "source": each} for each in sources]
    cells.insert(0, {"cell_type": "markdown", "source": "Don't call torch.prose"})
    return json.dumps({"cells": cells, "metadata": {"kernelspec": {"language": language}}})


CELLS = [
    ["%matplotlib inline\n", "!pip install 'a' \\\n", "  b's\n", "import torch\n", "torch.ones?"],
    """
    for name in names:
        !echo {name} (
        files = !ls
        %time x = torch.timed(1)
    %timeit -n 3 -r2 torch.repeated()
    rest = (7
        % torch.continued)
    await torch.awaited()
    """,
    "%%bash\necho torch.shell's",
    "%%capture\n%%time\ntorch.captured()",
    "%%writefile model.py\nimport torch.written",
    "pip install ase",
    "",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\\n", "\\r\\n"])
def test_a_notebook_with_magics(encoding, newline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = notebook(CELLS[0], textwrap.dedent(CELLS[1]), *CELLS[2:]).replace("\\n", newline)
    (tmp_path / "a.ipynb").write_text(text, encoding)
    findings = scan([tmp_path.relative_to(tmp_path)])
    assert not findings.unreadable
    assert {use.name: use.place for use in findings.uses} == {
        "torch.timed": "a.ipynb, cell 3, line 5",
        "torch.repeated": "a.ipynb, cell 3, line 6",
        "torch.continued": "a.ipynb, cell 3, line 8",
        "torch.awaited": "a.ipynb, cell 3, line 9",
        "torch.captured": "a.ipynb, cell 5, line 3",
        "torch.written": "a.ipynb, cell 6, line 2",
    }


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.py", "def (", "invalid syntax"),
        ("a.ipynb", "", "not JSON"),
        ("a.ipynb", "[]", "not a notebook"),
        ("a.ipynb", notebook("x = 1", "def ("), "cell 3: invalid syntax"),
    ],
)
def test_a_file_that_it_cannot_read_fails_the_scan(name, text, message, write, capsys):
    write("other.ipynb", notebook("x <- function(y) {y}", language="R"))
    assert main(["scan", str(write(name, text).parent)]) == 2
    printed = capsys.readouterr().out
    assert message in printed and printed.count("could not read") == 1
