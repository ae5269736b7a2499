"""What `rushlight plan` costs on a 7B-parameter transformer, and how exact it is. Prints Markdown.

On small models, its peak is set beside a real run on simulated GPUs, and its FLOPs beside PyTorch's
`FlopCounterMode` with the math back end of attention. Needs Linux or macOS.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = str(Path(__file__).with_name("plan_models.py"))
SMALL = (
    *("mlp", "convolutional", "encoder", "recurrent", "pinn", "two_gpus"),
    *("transformer", "recomputed", "autocast_accumulated"),
)


def python(*arguments: str) -> str:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def planned(model: str) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "plan.json")
        python("-m", "rushlight", "plan", "--gpus", "2", "--json", str(report), PROGRAM, model)
        return json.loads(report.read_text())


def cost(repeats: int) -> None:
    """It must run first, since the system keeps only the largest peak of all children so far."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        found = planned("7b")
        seconds.append(time.perf_counter() - start)
    unit = 1 if sys.platform == "darwin" else 1024
    resident = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
    print("| parameters | planned peak | wall time | largest process |\n| --- | --- | --- | --- |")
    print(
        f"| {found['parameters']:,} | {found['devices']['cuda:0']['peak_bytes'] / 2**30:.1f} GiB "
        f"| {statistics.median(seconds):.1f} s | {resident / 1e6:.0f} MB |\n"
    )


def accuracy() -> None:
    measure = PROGRAM, "--measure", *SMALL
    real = json.loads(python("-m", "rushlight", "run", "--gpus", "2", *measure))
    oracle = json.loads(python(*measure))
    print("| model | planned peak | off a real run by | FLOPs a step | off PyTorch's by |")
    print("| --- | --- | --- | --- | --- |")
    for model in SMALL:
        found = planned(model)
        gpus = {name: peak for name, peak in real[model]["peaks"].items() if peak}
        peaks = [found["devices"][name]["peak_bytes"] for name in gpus]
        errors = [ours / theirs - 1 for ours, theirs in zip(peaks, gpus.values(), strict=True)]
        flops = found["flops_per_step"]
        excess = flops / oracle[model]["flops"] - 1
        print(
            f"| {model} | {' and '.join(f'{peak:,}' for peak in peaks)} "
            f"| {max(errors, key=abs):+.2%} | {flops:,} | {excess:+.2%} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="runs of the large model")
    cost(parser.parse_args().repeats)
    accuracy()


if __name__ == "__main__":
    main()
