"""The fixed cost of an eager operation, and of the import, beside PyTorch's. Prints Markdown.

The two libraries take turns in one process, and a time is the best of many short blocks.
"""

import os
import subprocess
import sys
import timeit

import torch

import rushlight

# `x` and `y` have 8 elements. With the tape, `x` requires a gradient and is no leaf.
OPERATIONS = [
    "x * y",
    "x + y",
    "x * 2.0",
    "-x",
    "x ** 2",
    "x.tanh()",
    "x.exp()",
    "x.relu()",
    "x > y",
    "x.add_(y)",
    "x.sum()",
    "x.mean()",
    "x @ y",
    "x.clone()",
    "x.view(2, 4)",
    "x[1]",
    "x[2:6]",
]
BLOCKS, CALLS = 40, 500


def microseconds(operation: str, taped: bool) -> list[float]:
    best = [float("inf")] * 2
    for _ in range(BLOCKS):
        for position, library in enumerate((torch, rushlight)):
            x, y = library.rand(8, requires_grad=taped) * 1, library.rand(8)
            seconds = timeit.timeit(operation, globals={"x": x, "y": y}, number=CALLS)
            best[position] = min(best[position], 1e6 * seconds / CALLS)
    return best


def import_seconds(name: str) -> float:
    code = f"import time; t = time.perf_counter(); import {name}; print(time.perf_counter() - t)"
    # An installed package has its bytecode, so let the first run write it.
    variables = {key: x for key, x in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", code]
    return min(float(subprocess.check_output(command, env=variables)) for _ in range(5))


def main() -> None:
    print("| µs, PyTorch / Rushlight | no tape | tape |\n| --- | --- | --- |")
    for operation in OPERATIONS:
        times = (microseconds(operation, taped) for taped in (False, True))
        cells = [f"{theirs:.2f} / {ours:.2f} ({ours / theirs:.2f}x)" for theirs, ours in times]
        print(f"| `{operation}` | {' | '.join(cells)} |", flush=True)
    theirs, ours = import_seconds("torch"), import_seconds("rushlight")
    print(f"\nimport, s: {theirs:.2f} / {ours:.2f} ({ours / theirs:.2f}x)")


if __name__ == "__main__":
    main()
