"""What changing sizes cost a step of loops.py, against the same step frozen at the mean size.

Every measurement is a fresh process with an empty cache. Batches are drawn beforehand, and the
frozen run repeats the one nearest the mean size. Time and the growth of resident memory count from
the end of the warm-up. Builds are the files left in the cache, Rushlight's own kernels included, so
read them against the frozen run's. It needs Linux. The exit status is 1 if a run fails.
"""

import argparse
import gc
import json
import os
import statistics
import sys
import tempfile
import time

import compare_loops
import numpy as np
from scaling import resident_kb

SYSTEMS = ["run", "compiled"]


def edges(species, positions, owner, forces) -> int:
    """The edges that the step of `molecules` finds, since they decide its cost."""
    positions, owner = positions.numpy(), owner.numpy()
    near = np.linalg.norm(positions[:, None] - positions, axis=-1) < 3
    return int((near & (owner[:, None] == owner)).sum()) - len(owner)


SIZE_OF = {"masked_pinn": len, "molecules": edges, "encoder": lambda text, labels: text.shape[1]}


def measure(name: str, system: str, mode: str, warm_up: int, steps: int) -> dict:
    """Run one loop in this process, with sizes that are `changing` or `frozen`."""
    import torch

    step, draw = compare_loops.load(compare_loops.LOOPS_FILE, name, system)
    with torch.deferred(False):  # so that drawing builds nothing
        batches = [draw() for _ in range(steps)]
    sizes = np.array([SIZE_OF[name](*batch) for batch in batches])
    typical = batches[np.abs(sizes - sizes[warm_up:].mean()).argmin()]
    sequence = [typical] * steps if mode == "frozen" else batches

    def timed(batch: tuple) -> float:
        # A step may leave `grad` on its arguments, which would count as growth if they were kept.
        arguments = [tensor.detach() for tensor in batch]
        start = time.perf_counter()
        step(*arguments).item()
        return time.perf_counter() - start

    resident = []
    for stretch in (sequence[:warm_up], sequence[warm_up:]):
        seconds = statistics.fmean(map(timed, stretch))
        gc.collect()
        resident.append(resident_kb())
    return {"step_ms": 1e3 * seconds, "growth_mb": (resident[1] - resident[0]) / 1024}


def launch(name: str, system: str, mode: str, warm_up: int, steps: int) -> dict:
    options = f"--warm-up={warm_up}", f"--steps={steps}", "--measure", name, system, mode
    with tempfile.TemporaryDirectory() as cache:
        result = compare_loops.launch(system, cache, __file__, *options)
        return result | {"builds": len(os.listdir(cache))}


def cells(changing: dict, frozen: dict) -> list[str]:
    for result in (changing, frozen):
        if result["status"] != "ok":
            return ["error: " + " ".join(result["detail"].split())]
    return [
        f"**{changing['step_ms'] / frozen['step_ms']:.2f}x**",
        f"{changing['step_ms']:.2f} ({frozen['step_ms']:.2f})",
        f"{changing['growth_mb']:+.1f} ({frozen['growth_mb']:+.1f})",
        f"{changing['builds']} ({frozen['builds']})",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SIZE_OF, default=[*SIZE_OF])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--warm-up", type=int, default=200, metavar="N")
    parser.add_argument("--steps", type=int, default=1000, metavar="N", help="with the warm-up")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not 0 < args.warm_up < args.steps:
        parser.error("--warm-up must be above 0 and below --steps")
    if args.measure:
        print(json.dumps(measure(*args.measure, args.warm_up, args.steps)))
        return 0
    print(f"Steps {args.warm_up:,} to {args.steps:,}. The frozen run's figures are in brackets.\n")
    print("| loop | system | changing over frozen | ms a step | growth, MB | builds |")
    print("| --- " * 6 + "|")
    has_failed = False
    for name in args.only:
        for system in args.systems:
            modes = "changing", "frozen"
            results = [launch(name, system, mode, args.warm_up, args.steps) for mode in modes]
            has_failed |= any(result["status"] != "ok" for result in results)
            print("|", " | ".join([name, system, *cells(*results)]), "|", flush=True)
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
