"""The cost of an operation on fake tensors, beside PyTorch's. Prints Markdown.

The two libraries take turns in one process, each inside its own `FakeTensorMode`, and a time is the
best of many short blocks. PyTorch's cache of results is on, and warm.
"""

import argparse
import importlib
import statistics
import timeit

# `x` and `y` are 64 x 64, and `b` has 64 elements. With the tape, `x` requires a gradient.
OPERATIONS = [
    "x + y",
    "x * 2.0",
    "x.tanh()",
    "x.sum(1)",
    "x @ y",
    "x.softmax(1)",
    "x.view(32, 128)",
    "x.add_(b)",
    "F.linear(x, y, b)",
]
CALLS = {"torch": 20, "rushlight": 1000}  # blocks of about the same length


def block(name: str, operation: str, taped: bool) -> float:
    """Microseconds a call."""
    library = importlib.import_module(name)
    with importlib.import_module(f"{name}._subclasses").FakeTensorMode():
        names = {
            "x": library.ones(64, 64, requires_grad=taped) * 1,
            "y": library.ones(64, 64),
            "b": library.ones(64),
            "F": library.nn.functional,
        }
        timer = timeit.Timer(operation, globals=names)
        timer.timeit(2)
        return 1e6 * timer.timeit(CALLS[name]) / CALLS[name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=40, help="how many turns each library takes")
    blocks = parser.parse_args().blocks
    print("| µs, PyTorch / Rushlight | no tape | tape |\n| --- | --- | --- |")
    ratios: dict[bool, list[float]] = {False: [], True: []}
    for operation in OPERATIONS:
        cells = []
        for taped, found in ratios.items():
            turns = [[block(name, operation, taped) for name in CALLS] for _ in range(blocks)]
            theirs, ours = map(min, zip(*turns, strict=True))
            found.append(theirs / ours)
            cells.append(f"{theirs:.0f} / {ours:.2f} ({theirs / ours:.0f}x)")
        print(f"| `{operation}` | {' | '.join(cells)} |", flush=True)
    means = [f"{statistics.geometric_mean(found):.0f}x" for found in ratios.values()]
    print(f"| geometric mean | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
