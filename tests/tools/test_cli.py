import pytest

from rushlight._version import __version__
from rushlight.tools import cli


def exit_status(*arguments):
    with pytest.raises(SystemExit) as stop:
        cli.main(arguments)
    return stop.value.code


def test_version(capsys):
    assert exit_status("--version") == 0
    assert capsys.readouterr().out == f"rushlight {__version__}\n"


def test_help(capsys):
    assert exit_status("run", "--help") == 0
    assert "rushlight run [-h] -m module" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required: command"),
        (["train.py"], "invalid choice"),
        (["run"], "name the script"),
        (["run", "-m"], "name the module"),
        (["run", "--unknown", "train.py"], "--unknown"),
    ],
)
def test_bad_usage(arguments, message, capsys):
    assert exit_status(*arguments) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("rest", [[], ["-h"], ["--version", "-m", "x"], ["--", "", "--h"], ["-mx"]])
def test_what_follows_the_program_belongs_to_it(rest, monkeypatch):
    monkeypatch.setattr(cli, "run_python", list)
    assert cli.main(["run", "train.py", *rest]) == ["--", "train.py", *rest]
    assert cli.main(["run", "--", "-odd.py", *rest]) == ["--", "-odd.py", *rest]
    assert cli.main(["run", "-m", "train", *rest]) == ["-m", "train", *rest]
