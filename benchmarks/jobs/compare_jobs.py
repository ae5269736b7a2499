"""Run each job on PyTorch and, unchanged, on Rushlight; compare their numbers and their times.

It needs the environment that `make test-libraries` sets up. Rushlight starts with an empty cache,
so its builds count. `--longer N` multiplies the steps, for timing. Training then drifts apart by
rounding, so the numbers are not compared.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

JOBS = [
    path
    for path in sorted(Path(__file__).parent.glob("*.py"))
    if path.stem not in ("common", "compare_jobs")
]
# MACE needs an older e3nn than the other jobs. Other libraries import torchvision if they find it,
# and its C++ library does not load on every build of PyTorch.
APART = {
    "mace_training": "e3nn==0.4.4",
    "timm_models": "torchvision==0.28.0",
    "torchvision_models": "torchvision==0.28.0",
}
VARIABLES = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MPLBACKEND": "Agg",
    "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1",  # e3nn 0.4.4 keeps its constants in a pickle
    "WANDB_MODE": "disabled",
}
TIMED = "train", "md"


class JobError(Exception):
    """A job did not reach its end."""


def apart(requirement: str) -> Path:
    """A folder for PYTHONPATH, with a package that clashes with the rest of the environment."""
    folder = Path(sys.prefix, "apart", requirement)
    if not folder.exists():
        install = "install", "--quiet", "--no-deps", "--target", folder, requirement
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return folder


def run(job: Path, library: str, longer: int = 1) -> tuple[dict, dict[str, float]]:
    """The job's results on "PyTorch" or on "Rushlight", and the seconds of its laps."""
    paths = os.environ.get("PYTHONPATH"), job.stem in APART and str(apart(APART[job.stem]))
    launcher = ["-m", "rushlight", "run"] if library == "Rushlight" else []
    with tempfile.TemporaryDirectory() as scratch:
        settings = {
            "LONGER": str(longer),
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "RUSHLIGHT_CACHE_DIR": f"{scratch}/cache",
        }
        environment = os.environ | VARIABLES | settings
        command = [sys.executable, *launcher, job.resolve()]
        done = subprocess.run(command, env=environment, cwd=scratch, capture_output=True, text=True)
    if done.returncode:
        raise JobError(f"{job.stem} failed on {library}:\n{done.stderr[-3000:]}")
    results = json.loads([line for line in done.stdout.splitlines() if line.startswith("{")][-1])
    return results, results.pop("seconds")


def agree(ours: object, theirs: object) -> bool:
    if isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(agree(ours[key], theirs[key]) for key in theirs)
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    if isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=2e-2, abs_tol=1e-3)
    return ours == theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", type=Path, default=JOBS, help="default: all")
    parser.add_argument("--longer", type=int, default=1, metavar="N")
    parser.add_argument("--floor", type=float, default=0, help="of the mean gain in speed")
    options = parser.parse_args()
    jobs = [job for job in options.jobs if job.stem not in ("common", "compare_jobs")]
    failed, gains = [], []
    for job in jobs:
        try:
            theirs, their_time = run(job, "PyTorch", options.longer)
            ours, our_time = run(job, "Rushlight", options.longer)
        except JobError as error:
            print(error, flush=True)
            failed.append(job.stem)
            continue
        laps = {lap: their_time[lap] / our_time[lap] for lap in TIMED if lap in their_time}
        gains += laps.values()
        if options.longer == 1 and not agree(ours, theirs):
            print(job.stem, ours, "is not", theirs)
            failed.append(job.stem)
        print(job.stem, *(f"{lap} {gain:.2f}×" for lap, gain in laps.items()), flush=True)
    mean = statistics.geometric_mean(gains) if gains else 0
    speed = f", {mean:.2f}× PyTorch's speed" if gains else ""
    print(f"{len(jobs) - len(failed)}/{len(jobs)} jobs{speed};", *failed)
    return bool(failed) or mean < options.floor


if __name__ == "__main__":
    sys.exit(main())
