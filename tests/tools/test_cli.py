import pytest

from rushlight._tools import cli
from rushlight._version import __version__


def exit_status(*arguments):
    with pytest.raises(SystemExit) as stop:
        cli.main(arguments)
    return stop.value.code


def test_version(capsys):
    assert exit_status("--version") == 0
    assert capsys.readouterr().out == f"rushlight {__version__}\n"


def test_help(capsys):
    assert exit_status("run", "--help") == 0
    assert "rushlight run [options] -m module" in capsys.readouterr().out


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


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--gpus", "two"], "from 0 to 128, not 'two'"),
        (["--gpus=-1"], "from 0 to 128"),
        (["--gpus", "1", "--gpu-memory", "24X"], "such as 512M or 24G, not '24X'"),
        (["--gpus", "0", "--gpu-memory", "24G"], "add --gpus N"),
    ],
)
def test_bad_gpu_flags(flags, message, capsys):
    assert exit_status("run", *flags, "train.py") == 2
    assert message in capsys.readouterr().err


def test_children_see_the_gpus_and_the_notice_comes_once(passes):
    done = passes(
        """
        import subprocess, sys, torch

        assert torch.cuda.device_count() == 2
        assert torch.cuda.mem_get_info(1) == (24 * 2**30,) * 2
        if not sys.argv[1:]:
            subprocess.run([sys.executable, __file__, "child"], check=True, stdout=sys.stderr)
        """,
        launcher=("-m", "rushlight", "run", "--gpus", "2", "--gpu-memory", "24G"),
    )
    assert done.stderr.count("simulated") == 1


def test_a_bad_variable_is_named(python):
    assert "RUSHLIGHT_GPUS: the number" in python("-m", "rushlight", RUSHLIGHT_GPUS="x").stderr
