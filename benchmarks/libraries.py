"""Time unchanged third-party programs on PyTorch, and on Rushlight, eager and deferred.

It needs what `make test-libraries` installs. Each run is a fresh process with an empty cache of
built code, so builds are counted. The systems take turns, and each keeps its best round.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPTS = {path.stem: path for path in sorted(Path(__file__).with_name("programs").glob("*.py"))}
SYSTEMS = {
    "torch": [],
    "rushlight": ["-m", "rushlight", "run", "--no-compile"],
    "rushlight-deferred": ["-m", "rushlight", "run"],
}
TOLERANCE = 1e-2


def launch(script: Path, system: str) -> tuple[float, float]:
    """A script ends by printing its seconds and a result."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"DDE_BACKEND": "pytorch", "RUSHLIGHT_CACHE_DIR": folder}
        command = [sys.executable, *SYSTEMS[system], script]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{script.name} failed on {system}:\n{done.stderr}")
    seconds, result = map(float, done.stdout.split()[-2:])
    return seconds, result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCRIPTS, default=list(SCRIPTS))
    parser.add_argument("--rounds", type=int, default=3)
    options, is_wrong = parser.parse_args(), False
    print("| script |", " | ".join(SYSTEMS), "|\n" + "| --- " * (1 + len(SYSTEMS)) + "|")
    for name in options.only:
        rounds = [[launch(SCRIPTS[name], each) for each in SYSTEMS] for _ in range(options.rounds)]
        best = [min(runs) for runs in zip(*rounds, strict=True)]
        cells = [f"{seconds:.2f} s ({best[0][0] / seconds:.2f}×), {x:.5g}" for seconds, x in best]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
        is_wrong |= not all(math.isclose(x, best[0][1], rel_tol=TOLERANCE) for _, x in best)
    return is_wrong


if __name__ == "__main__":
    sys.exit(main())
