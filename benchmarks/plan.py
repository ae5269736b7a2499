"""What `rushlight plan` costs on a 7B-parameter transformer, and how exact it is. Prints Markdown.

Its peak is set beside PyTorch's `MemTracker` on fake tensors and, if PyTorch has a GPU, beside a
real run. Without one, both sides are on the CPU, since PyTorch has no backward pass for fake GPU
tensors then. Needs transformers, and Linux or macOS.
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
MODELS = [
    name + half + recomputes
    for name in ("gpt", "llama", "bert", "resnet")
    for half in ("", "+autocast")
    for recomputes in ("", "+checkpointing")
]


def python(*arguments: str) -> str:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def planned(model: str, gpus: int = 1) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "plan.json")
        python("-m", "rushlight", "plan", f"--gpus={gpus}", f"--json={report}", PROGRAM, model)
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


def accuracy(models: list[str]) -> None:
    gpus = int(python("-c", "import torch; print(int(torch.cuda.is_available()))"))
    tracked = json.loads(python(PROGRAM, "--measure", "tracked", *models))
    real = json.loads(python(PROGRAM, "--measure", "allocated", *models)) if gpus else {}
    columns = ["model", "planned peak", "`MemTracker`", "off by"]
    columns += ["allocated", "reserved", "planned need"] * gpus
    print("|", " | ".join(columns), "|\n|" + " --- |" * len(columns))
    for model in models:
        device = planned(model, gpus)["devices"]["cuda:0" if gpus else "cpu"]
        peak = device["peak_bytes"]
        cells = [model, mib(peak), mib(tracked[model]), f"{peak / tracked[model] - 1:+.1%}"]
        if gpus:
            cells += [*map(mib, real[model]), " to ".join(map(mib, device["needs_bytes"]))]
        print("|", " | ".join(cells), "|", flush=True)


def mib(nbytes: int) -> str:
    return f"{nbytes / 2**20:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="runs of the large model")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=MODELS, metavar="MODEL")
    options = parser.parse_args()
    cost(options.repeats)
    accuracy(options.only)


if __name__ == "__main__":
    main()
