"""Helpers for what only a new process can show: finding a compiler, the cache, forks."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
# Prints how often the second function replays, and then each warning.
TWO_FUNCTIONS = """
    import sys, warnings
    import rushlight as rl
    from tests.compiler.replaying import body_runs

    def first(x, w):
        return (x @ w).tanh().sum(0)

    def second(x, w):
        return first(x, w) * 2

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for function in (first, second):
            fast = rl.compile(function, fullgraph="fullgraph" in sys.argv)
            for _ in range(8):
                x, w = rl.randn(50, 3), rl.randn(3, 4)
                with body_runs(function) as runs:
                    result = fast(x, w)
                rl.testing.assert_close(result, function(x, w), rtol=1e-4, atol=1e-4)
    print("eager" if runs else "replayed")
    for each in caught:
        print(each.category.__name__, repr(str(each.message)))
"""


def start(source, *arguments, cwd=None, **variables):
    """Keyword arguments are environment variables, and None removes one."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables = os.environ | {"PYTHONPATH": path} | variables
    return subprocess.Popen(
        [sys.executable, "-c", dedent(source), *arguments],
        cwd=cwd,
        env={name: str(value) for name, value in variables.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def printed(process):
    """The lines that a process prints, once it has ended well."""
    try:
        output, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.splitlines()


def run(source, *arguments, **variables):
    return printed(start(source, *arguments, **variables))


def shell_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\nPATH={shlex.quote(os.environ['PATH'])}\n{body}\n")
    path.chmod(0o755)
    return path
