"""Several one-thread ranks against one, on `burgers_pinn` with the same global batch.

As in `compare.py`, a time is the median step in the quietest block of the best round.
The exit status is 1 if the ranks' losses are not one process's.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

WARM_UP, TOLERANCE = 10, 1e-5
MODES, BLOCKS = {"eager": 5, "compiled": 20}, 12  # the steps in a block, and the blocks


def make_step():
    """`workloads.burgers_pinn`, on this rank's rows. The numbers are drawn in the same order."""
    import math

    import numpy as np
    import torch
    import torch.distributed as dist
    from workloads import derivative, mlp, seeded, training, uniform

    rng, size = np.random.default_rng(0), dist.get_world_size()
    net = seeded(rng, mlp([2, *[20] * 8, 1], torch.nn.Tanh))
    net = torch.nn.parallel.DistributedDataParallel(net)
    x, t = 2 * uniform(rng, 10_000, 1) - 1, uniform(rng, 10_000, 1)
    x_data = torch.cat([2 * uniform(rng, 50, 1) - 1, torch.ones(25, 1), -torch.ones(25, 1)])
    t_data = torch.cat([torch.zeros(50, 1), uniform(rng, 50, 1)])
    x, t, x_data, t_data = (a.chunk(size)[dist.get_rank()].clone() for a in (x, t, x_data, t_data))
    x, t, u_data = x.requires_grad_(), t.requires_grad_(), -torch.sin(math.pi * x_data)

    def loss():
        u = net(torch.cat([x, t], dim=1))
        u_x = derivative(u, x)
        residual = derivative(u, t) + u * u_x - 0.01 / math.pi * derivative(u_x, x)
        fitted = net(torch.cat([x_data, t_data], dim=1))
        return residual.pow(2).mean() + torch.nn.functional.mse_loss(fitted, u_data)

    return training(loss, torch.optim.Adam(net.parameters(), lr=1e-3))


def measure(mode: str, is_alone: bool) -> None:
    """The one process runs the workload itself, with no wrapper."""
    import numpy as np
    import torch
    import torch.distributed as dist
    import workloads

    dist.init_process_group()
    step = workloads.burgers_pinn(np.random.default_rng(0)) if is_alone else make_step()
    step = torch.compile(step, fullgraph=True) if mode == "compiled" else step
    losses = torch.stack([step() for _ in range(WARM_UP)])
    dist.all_reduce(losses, dist.ReduceOp.AVG)

    def timed() -> float:
        began = time.perf_counter()
        step()
        return time.perf_counter() - began

    quietest = min(statistics.median(timed() for _ in range(MODES[mode])) for _ in range(BLOCKS))
    if dist.get_rank() == 0:
        print(json.dumps([1e3 * quietest, losses.tolist()]))


def launch(mode: str, ranks: int) -> tuple[float, list[float]]:
    command = [sys.executable, "-m", "rushlight", "run", "--no-compile"]
    command += ["--nproc", str(ranks), __file__]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output([*command, "--measure", mode], env=environment))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2, choices=(2, 4, 5, 10, 20))
    parser.add_argument("--only", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        measure(args.measure, is_alone=os.environ["WORLD_SIZE"] == "1")
        return 0
    print(f"| step | ms, 1 rank | ms, {args.ranks} ranks | speed-up | largest loss difference |")
    print("| --- | --- | --- | --- | --- |")
    worst = 0.0
    for mode in args.only:
        rounds = [(launch(mode, 1), launch(mode, args.ranks)) for _ in range(args.rounds)]
        one, many = (min(each[side][0] for each in rounds) for side in (0, 1))
        (_, expected), (_, losses) = rounds[0]
        error = max(abs(a - b) / abs(b) for a, b in zip(losses, expected, strict=True))
        worst = max(worst, error) if error == error else float("inf")
        print(f"| {mode} | {one:.3g} | {many:.3g} | {one / many:.2f}x | {error:.1e} |", flush=True)
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
