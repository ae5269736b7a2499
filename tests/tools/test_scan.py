"""`rushlight scan`."""

import pytest

from rushlight._tools.cli import main

PROGRAM = """\
import torch, torch.onnx.utils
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
    (tmp_path / "env").mkdir()
    for name in ("pyvenv.cfg", "library.py"):
        (tmp_path / "env" / name).write_text("import torch.fx")
    assert main(["scan", str(tmp_path)]) == 1
    *gaps, unreadable, summary = capsys.readouterr().out.splitlines()
    assert [(line.split()[0], int(line.rpartition(":")[2])) for line in gaps] == [
        ("torch.nn.Linear.unheard", 6),
        ("torch.nn.functional.planted", 8),
        ("torch.onnx", 1),
        ("torch.optim.Unheard", 4),
        ("torch.planted", 6),
    ]
    assert "broken.py" in unreadable and summary == "names missing: 5; files read: 1"


def test_a_covered_file_and_a_wrong_path(tmp_path, capsys):
    (path := tmp_path / "fine.py").write_text("import torch\ntorch.ones(1)")
    assert main(["scan", str(path)]) == 0
    with pytest.raises(SystemExit):
        main(["scan", str(tmp_path / "absent")])
    assert "does not exist" in capsys.readouterr().err
