"""How a compiled step's time and memory grow: with ten times the batch, and over many replays.

The exit status is 1 if a step is wrong or fails.
"""

import argparse
import gc
import json
import subprocess
import sys
from pathlib import Path

import compare

SYSTEM, FACTOR = "rushlight-compile", 10


def resident_kb() -> int:
    return next(
        int(x.split()[1])
        for x in Path("/proc/self/status").read_text().splitlines()
        if "VmRSS" in x
    )


def growth(workload: str, replays: int) -> tuple[int, int]:
    """The resident kilobytes and the Python blocks that the replays add, in this process."""
    import numpy as np
    import workloads

    step = workloads.torch.compile(getattr(workloads, workload)(np.random.default_rng(0)))
    marks = []
    for count in (300, replays):
        for _ in range(count):
            step()
        gc.collect()
        marks.append((resident_kb(), sys.getallocatedblocks()))
    return marks[1][0] - marks[0][0], marks[1][1] - marks[0][1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=compare.WORKLOADS, default=compare.WORKLOADS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--replays", type=int, default=10_000)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(growth(args.measure, args.replays)))
        return 0
    print(f"| workload | ms a step | peak MB | kB, blocks gained in {args.replays:,} replays |")
    print("| --- | --- | --- | --- |")
    for name in args.only:
        *_, rows = compare.compare([name, f"{name}*{FACTOR}"], ["torch", SYSTEM], args.rounds)
        usual, large = (row[SYSTEM] for row in rows.values())
        if usual.status != "ok" or large.status != "ok":
            print(name, usual, large)
            return 1
        command = [sys.executable, "-m", "rushlight", "run", __file__, "--measure", name]
        printed = subprocess.check_output([*command, "--replays", str(args.replays)])
        cells = [
            f"{small:.3g} → {big:.3g} ({big / small:.1f}x)"
            for small, big in ((usual.step_ms, large.step_ms), (usual.rss_mb, large.rss_mb))
        ]
        print(
            f"| {name} | {' | '.join(cells)} | {', '.join(map(str, json.loads(printed)))} |",
            flush=True,
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
