"""Start a fresh interpreter under the `torch` alias.

Python itself then runs the program, so `__main__`, tracebacks, signals and exit codes need no
imitation, and the program can set `OMP_NUM_THREADS` and the like before NumPy loads.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence

from rushlight._tools.alias import enable_in_environment

# -E and -I would hide PYTHONPATH, and so the alias. Their other effects are kept: the flags here,
# and an environment without the variables that they ignore.
_REPLACED_FLAGS = {"E": [], "I": ["-s", "-P"]}


def python_command(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The command and the environment for `python *arguments` under the alias."""
    environment = dict(os.environ)
    if sys.flags.ignore_environment:
        environment = {k: v for k, v in environment.items() if not k.startswith("PYTHON")}
    enable_in_environment(environment)
    return [sys.executable, *interpreter_options(sys.orig_argv[1:]), *arguments], environment


def run_python(arguments: Sequence[str]) -> int:
    """Run `python *arguments` under the alias. On POSIX it replaces this process."""
    command, environment = python_command(arguments)
    if os.name == "posix":
        os.execve(sys.executable, command, environment)
    return run_and_wait(command, environment)


def run_and_wait(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Stand in for `exec` on Windows, where it would return to the shell at once."""
    # The console sends Ctrl-C to the child too, which decides what it means. A handler, unlike
    # SIG_IGN, is not inherited.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.call(command, env=environment, close_fds=False)
    finally:
        signal.signal(signal.SIGINT, previous)


def interpreter_options(arguments: Sequence[str]) -> list[str]:
    """The options to pass on, from the start of a `python` command's `arguments`."""
    options: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument in ("-", "--") or not argument.startswith("-"):
            break
        if argument.startswith("--"):  # Only --check-hash-based-pycs goes on to run a program.
            options += [argument, next(remaining)]
            continue
        for end, letter in enumerate(argument[1:], start=2):
            if letter in "cm":
                return options
            if letter in "WX":
                options += [f"-{letter}", argument[end:] or next(remaining)]
                break
            options += _REPLACED_FLAGS.get(letter, [f"-{letter}"])
    return options
