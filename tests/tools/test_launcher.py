import os
import signal
import subprocess
import sys
import zipapp

import pytest

from rushlight._tools.launcher import interpreter_options, run_and_wait

DESCRIBE = """
    import atexit, pickle, sys

    class Point:
        pass

    atexit.register(print, "at exit")
    print(sys.argv, sys.path[0], __name__, __file__, __spec__ and __spec__.name, sorted(globals()))
    print(pickle.loads(pickle.dumps(Point())).__class__ is Point, sys.stdin.read())
    print("numpy" in sys.modules, sys.flags, sys.warnoptions, sys._xoptions)
    sys.exit(7)
"""


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("app/__main__.py -h -- --version", 7),
        ("-m app -m x", 7),
        ("app", 7),
        ("app.pyz", 7),
        ("-", 0),
        ("raises.py", 1),
        ("invalid.py", 1),
        ("missing.py", 2),
        ("-m missing", 1),
    ],
)
def test_runs_as_python_does(command, status, write, python, tmp_path):
    write("app/__main__.py", DESCRIBE)
    write("raises.py", "def fail():\n    raise ValueError('no')\nfail()")
    write("invalid.py", "def (")
    zipapp.create_archive(tmp_path / "app")
    flags = ["-OB", "-W", "once", "-Xutf8"]
    expected = python(*flags, *command.split(), stdin="print(1)")
    actual = python(*flags, "-m", "rushlight", "run", *command.split(), stdin="print(1)")
    assert actual.returncode == expected.returncode == status
    assert (actual.stdout, actual.stderr) == (expected.stdout, expected.stderr)


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_reaches_the_script(write):
    script = write(
        "waits.py",
        """
        import signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        print("ready", flush=True)
        for _ in range(6000):
            time.sleep(0.01)
        """,
    )
    command = [sys.executable, "-m", "rushlight", "run", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1].endswith(b"KeyboardInterrupt\n")
    assert process.returncode == -signal.SIGINT


@pytest.mark.parametrize("flag", ["-E", "-I"])
def test_isolation_keeps_the_alias_and_ignores_the_environment(flag, passes):
    passes(
        f"""
        import sys, torch
        assert torch is sys.modules["rushlight"]
        assert not sys.warnoptions and sys.flags.safe_path == {flag == "-I"}
        """,
        flags=[flag],
        PYTHONWARNINGS="once",
    )


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("bin/rushlight run -m x", ""),
        ("-um rushlight -O", "-u"),
        ("-OO -mrushlight", "-O -O"),
        ("-Werror -uX importtime -c pass", "-W error -u -X importtime"),
        ("--check-hash-based-pycs never -I -- -u", "--check-hash-based-pycs never -s -P"),
    ],
)
def test_interpreter_options(arguments, options):
    assert interpreter_options(arguments.split()) == options.split()


def test_waiting_in_place_of_exec_gives_the_status():
    handler = signal.getsignal(signal.SIGINT)
    command = [sys.executable, "-c", "import os; raise SystemExit(int(os.environ['STATUS']))"]
    assert run_and_wait(command, os.environ | {"STATUS": "5"}) == 5
    assert signal.getsignal(signal.SIGINT) is handler
