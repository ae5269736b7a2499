import os
import subprocess
import sys
from textwrap import dedent

import pytest


@pytest.fixture
def write(tmp_path):
    """Write a file under the test's folder."""

    def write(name, source):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(source))
        return path

    return write


@pytest.fixture
def python(tmp_path):
    """Run the interpreter in the test's folder. Keyword arguments are environment variables."""

    def python(*arguments, stdin="", **variables):
        return subprocess.run(
            [os.path.normpath(sys.executable), *arguments],
            cwd=tmp_path,
            env=os.environ | variables,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=120,
        )

    return python


@pytest.fixture
def passes(write, python):
    """Run a script under the launcher, and require that it reaches its end."""

    def passes(source, *, flags=(), launcher=("-m", "rushlight", "run"), **variables):
        write("script.py", dedent(source) + "\nif __name__ == '__main__': print('finished')\n")
        done = python(*flags, *launcher, "script.py", **variables)
        assert (done.returncode, done.stdout) == (0, "finished\n"), done.stderr
        return done

    return passes
