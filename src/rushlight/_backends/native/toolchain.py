"""Finds a C compiler and runs it."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import platform
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen, run
from typing import NamedTuple

from rushlight._backends.native import folders

C_FOLDER = Path(__file__).with_name("c")
_HOW_TO_GET_ONE = (
    "Install gcc or clang (for example `apt install gcc` or `xcode-select --install`), "
    "or run `pip install ziglang`"
)
# No fast-math: NaN, infinity and the order of operations are as in eager.
_FLAGS = (
    "-std=gnu11 -O2 -ftree-vectorize -fPIC -w -fwrapv -fno-strict-aliasing -fno-math-errno "
    "-fno-trapping-math -fno-asynchronous-unwind-tables -pipe"
)
# For loops over elements. GCC then builds them in half the time, and turns more of them into
# vectors: at -O2 it copies the code after a selection into both of its branches.
# Combining three instructions or more takes seconds where masks meet doubles. Without the
# "expensive" optimisations it emits no `vzeroupper`, and SSE code then runs three times slower.
_GCC_LOOP_FLAGS = (
    "-O1 -fno-tree-slp-vectorize -fno-thread-jumps -fno-tree-pta --param=max-combine-insns=2 "
    "-fexpensive-optimizations"
)


class BuildError(Exception):
    """There is no working C compiler, or what it built cannot be loaded."""


class Unit(NamedTuple):
    """A C source, and whether its multiplications and additions may be fused."""

    source: str
    fuses_multiply_add: bool


def find_compilers() -> list[tuple[str, ...]]:
    """The commands to try: `$CC` alone, or else the system's and then the `ziglang` package's."""
    if sys.platform == "win32" or sys.maxsize < 2**32:
        raise BuildError("generated code needs 64-bit Linux or macOS")
    if chosen := _chosen():
        return [chosen]
    found: list[tuple[str, ...]] = [
        (path,) for name in ("cc", "gcc", "clang") if (path := shutil.which(name))
    ]
    package = importlib.util.find_spec("ziglang")
    if package and package.origin and (path := shutil.which(Path(package.origin).with_name("zig"))):
        found.append((str(path), "cc", "-g0"))
    if not found:
        raise BuildError(f"no C compiler was found. {_HOW_TO_GET_ONE}")
    return found


def _chosen() -> tuple[str, ...]:
    try:
        command = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise BuildError(f"the CC variable is no command ({error}); mend it or unset CC") from None
    path = command and shutil.which(command[0])
    return (os.path.abspath(path), *command[1:]) if path else ()


def _advice() -> str:
    return f"{'Mend or unset CC. ' if _chosen() else ''}{_HOW_TO_GET_ONE}"


@functools.cache
def fingerprint(compiler: tuple[str, ...]) -> str:
    """Everything but the source that decides what a build gives, and where it can run."""
    known = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    features = sorted(name for name, has in known.items() if has)
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        features += [next((x for x in lines if x.startswith(("flags", "Features"))), "")]
    headers = [path.read_text() for path in sorted(C_FOLDER.glob("*.h"))]
    machine = platform.system(), platform.machine(), features
    changed = os.stat(compiler[0]).st_mtime
    return repr((compiler, changed, _FLAGS, _GCC_LOOP_FLAGS, machine, headers))


def build(compiler: tuple[str, ...], units: Sequence[Unit]) -> bytes:
    """Compile the units side by side, and return the shared library."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    try:
        try:
            return _build(compiler, units, ["-march=native" if is_x86 else "-mcpu=native"])
        except BuildError:
            return _build(compiler, units, [])  # not every compiler knows every CPU
    except OSError as error:
        raise BuildError(f"the C compiler could not be run ({error}). {_advice()}") from None


@functools.cache
def _is_gcc(compiler: tuple[str, ...]) -> bool:
    asked = run([*compiler, "--version"], stdin=DEVNULL, capture_output=True)
    return b"Free Software Foundation" in asked.stdout


def _build(compiler: tuple[str, ...], units: Sequence[Unit], target: list[str]) -> bytes:
    if (scratch := next(folders.scratch_folders(), None)) is None:
        raise BuildError(folders.NO_SCRATCH)
    with tempfile.TemporaryDirectory(prefix="rushlight-", dir=scratch) as folder:
        commands = []
        for number, unit in enumerate(units):
            Path(folder, f"{number}.c").write_text(unit.source)
            contraction = f"-ffp-contract={'fast' if unit.fuses_multiply_add else 'off'}"
            flags = [*_FLAGS.split(), *target, contraction, f"-I{C_FOLDER}"]
            if not unit.fuses_multiply_add and _is_gcc(compiler):
                flags += _GCC_LOOP_FLAGS.split()
            commands.append([*compiler, *flags, "-c", f"{number}.c", "-o", f"{number}.o"])
        _run_all(commands, folder)
        objects = [f"{number}.o" for number in range(len(units))]
        _run_all([[*compiler, "-shared", *objects, "-o", "built.so", "-lm", "-pthread"]], folder)
        return Path(folder, "built.so").read_bytes()


def _run_all(commands: list[list[str]], folder: str) -> None:
    variables = os.environ | {"TMPDIR": folder}
    running = [
        Popen(x, cwd=folder, env=variables, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT)
        for x in commands
    ]
    outputs = [process.communicate()[0].decode(errors="replace") for process in running]
    for process, output in zip(running, outputs, strict=True):
        if process.returncode:
            raise BuildError(
                f"the C compiler {commands[0][0]} failed ({output.strip()[:400]}). {_advice()}"
            )
