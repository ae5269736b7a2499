"""Score a library with PyTorch's API on PyTorch's own operator database, with PyTorch as oracle.

    python scoreboard.py                             every operator, every column
    python scoreboard.py --only 'linalg.*' add -v    some operators, and why their cells fail
    python scoreboard.py --seed 7 --json run.json    other samples, with other values
    python scoreboard.py --candidate torch           PyTorch's own score

value    values, shapes, dtypes and effects on the inputs equal the oracle's, in five dtypes
grad     the vector-Jacobian product equals the oracle's
grad2    reverse over reverse equals the oracle's, or finite differences where it has no rule
jvp      forward mode, likewise
vmap     equals a loop
fake     shapes, strides and dtypes under FakeTensorMode equal the candidate's real ones
errors   invalid calls raise the oracle's type of exception
compile  four calls under compile(fullgraph=True) equal eager ones

A cell passes if all its samples do. The exit status does not depend on the score.
Needs torch 2.13, numpy and expecttest.
"""

from __future__ import annotations

import argparse
import json
import math
import multiprocessing
import random
import re
import sys
import time
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from cases import EXCLUDED, OPS, Case, Library, MissingError, generate
from columns import COLUMNS, Column, MismatchError, Test, study

Cell = dict[str, Any]  # status; where they apply, also reason, cases and slow_fallback
Board = dict[str, dict[str, Cell]]  # operator → column → cell


def choose(op: str, column: Column, dtype: Any, seed: int) -> Iterator[tuple[Case, Test]]:
    """The applicable cases in the seed's order. Every third is made column-major if it can be."""
    seed = zlib.crc32(f"{op} {dtype} {seed}".encode()) >> 1
    cases = [case for case in generate(op, dtype, column.requires_grad, seed) if case.in_scope]
    random.Random(seed).shuffle(cases)
    for position, case in enumerate(cases):
        torch.manual_seed(seed + position)
        if dtype is not None and position % 3 == 2:
            traits = study(relaid := case.column_major())
            case = relaid if traits and not traits.random else case  # Draws may follow the layout.
        if test := column.plan(case):
            yield case, test


def score(candidate: Library, op: str, column: Column, samples: int, seed: int) -> Cell:
    dtypes = [dtype for dtype in column.dtypes if OPS[op].supports_dtype(dtype, "cpu")]
    if not column.dtypes:
        dtypes = [None]
    elif column.requires_grad and not OPS[op].supports_autograd:
        dtypes = []
    tests = [
        test
        for dtype in (dtypes if column.every_dtype else dtypes[:1])
        for test in islice(choose(op, column, dtype, seed), math.ceil(samples * column.share))
    ]
    if not tests:
        return {"status": "n/a"}
    cell: Cell = {"status": "pass", "cases": len(tests)}
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "There is a performance drop")
        for case, test in tests:
            try:
                test(candidate)
            except MissingError as error:
                return cell | {"status": "missing", "reason": f"no {error}"}
            except Exception as error:
                return cell | {"status": "fail", "reason": f"{describe(error)} | {case}"[:400]}
    looped = any("batching rule" in str(warning.message) for warning in caught)
    return cell | {"slow_fallback": True} if looped else cell


def describe(error: Exception) -> str:
    line = re.sub(r"(/[\w.-]+){2,}/", "", str(error).strip().partition("\n")[0])[:160]  # No paths.
    return line if isinstance(error, MismatchError) else f"{type(error).__name__}: {line}"


def serve(pipe: Connection, options: argparse.Namespace) -> None:
    """Score the cells that arrive through the pipe, with oracle and candidate side by side."""
    candidate = Library(options.candidate)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch._C._functorch._set_vmap_fallback_warning_enabled(True)
    pipe.send("ready")
    while True:
        op, column = pipe.recv()
        try:
            cell = score(candidate, op, COLUMNS[column], options.samples, options.seed)
        except Exception as error:
            cell = {"status": "fail", "reason": f"in the scoreboard: {describe(error)}"}
        pipe.send(cell)


class Worker:
    """A child process that scores cells, and is replaced when it crashes or hangs."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.start()

    def start(self) -> None:
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, self.options))
        self.process.start()
        theirs.close()
        try:
            self.pipe.recv()
        except EOFError:
            sys.exit(f"cannot import the candidate {self.options.candidate!r}")

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def score(self, op: str, column: str) -> Cell:
        self.pipe.send((op, column))
        answered = self.pipe.poll(self.options.timeout)
        with suppress(EOFError, ConnectionError):
            if answered:
                return self.pipe.recv()
        self.stop()
        crash = f"crashed with exit status {self.process.exitcode}"
        self.start()
        reason = crash if answered else f"no answer in {self.options.timeout:g} s"
        return {"status": "fail", "reason": reason}


def summarize(board: Board, column: str) -> dict[str, int]:
    cells = [row[column] for row in board.values()]
    counts = Counter(cell["status"] for cell in cells)
    return {
        **{status: counts[status] for status in ("pass", "fail", "missing", "n/a")},
        "applicable": len(cells) - counts["n/a"],
        "slow_fallback": sum("slow_fallback" in cell for cell in cells),
    }


def percent(passed: int, applicable: int) -> str:
    """Rounded down, so that 100.0% means every cell."""
    return f"{1000 * passed // applicable / 10:.1f}%" if applicable else "-"


def report(summary: dict[str, dict[str, int]]) -> None:
    print(f"{'column':8}{'pass':>10}{'':8}{'fail':>6}{'missing':>9}{'n/a':>6}")
    shares = {name: percent(n["pass"], n["applicable"]) for name, n in summary.items()}
    for name, n in summary.items():
        note = f"  {n['slow_fallback']} pass by the slow fallback" if n["slow_fallback"] else ""
        passes = f"{n['pass']}/{n['applicable']}"
        rest = f"{n['fail']:6}{n['missing']:9}{n['n/a']:6}"
        print(f"{name:8}{passes:>10}{shares[name]:>8}{rest}{note}")
    passed, applicable = (sum(n[key] for n in summary.values()) for key in ("pass", "applicable"))
    columns = ", ".join(f"{name} {share}" for name, share in shares.items())
    print(f"all {passed}/{applicable} {percent(passed, applicable)}: {columns}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--candidate", default="rushlight", metavar="MODULE", help="default: rushlight")
    add("--only", nargs="+", default=["*"], metavar="NAME", help="operators, or glob patterns")
    add("--columns", nargs="+", choices=COLUMNS, help="default: all (for torch, all but compile)")
    add("--samples", type=int, default=6, metavar="N", help="per operator and dtype; default: 6")
    add("--seed", type=int, default=0, help="chooses the samples and their values; default: 0")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="per cell; default: 60")
    add("--json", type=Path, metavar="FILE", help="write every cell to this file")
    add("-v", "--verbose", action="store_true", help="print why each cell does not pass")
    options = parser.parse_args()
    if options.samples < 1:
        parser.error("--samples must be at least 1")
    if options.columns is None:
        options.columns = [c for c in COLUMNS if (options.candidate, c) != ("torch", "compile")]
    for pattern in options.only:
        if not select([pattern]):
            why = f"is out of scope: {EXCLUDED[pattern]}" if pattern in EXCLUDED else "is unknown"
            parser.error(f"operator {pattern} {why}")
    return options


def select(patterns: list[str]) -> list[str]:
    """The operators that match; a plain name selects all its variants."""
    return [
        name
        for name, op in sorted(OPS.items())
        if any(fnmatchcase(name, pattern) or op.name == pattern for pattern in patterns)
    ]


def main() -> None:
    options, started = parse_options(), time.monotonic()
    board: Board = {op: {} for op in select(options.only)}
    worker = Worker(options)
    try:
        for op, row in board.items():
            for column in options.columns:
                cell = row[column] = worker.score(op, column)
                if options.verbose and "reason" in cell:
                    print(f"{op} {column} {cell['status']}: {cell['reason']}", flush=True)
    finally:
        worker.stop()
    summary = {column: summarize(board, column) for column in options.columns}
    print(
        f"{options.candidate} against torch {torch.__version__}: {len(board)} operators"
        f" ({len(EXCLUDED)} out of scope), seed {options.seed}, {time.monotonic() - started:.0f} s"
    )
    report(summary)
    if options.json:
        run = {key: getattr(options, key) for key in ("candidate", "seed", "samples")}
        run |= {"oracle": torch.__version__, "summary": summary, "out_of_scope": EXCLUDED}
        options.json.write_text(json.dumps(run | {"ops": board}, indent=1) + "\n")


if __name__ == "__main__":
    main()
