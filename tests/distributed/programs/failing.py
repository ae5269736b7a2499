"""Training that saves a checkpoint after each step, until rank 1 ends in the way that is named."""

import os
import signal
import socket
import sys
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

ENDINGS = {
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "raises": lambda: int("no number"),
    "exits": lambda: sys.exit(0),
    "fails": lambda: sys.exit(3),
    "sleeps": lambda: (print(os.getpid(), flush=True), time.sleep(600)),
}


def train(rank, ending, init_method=None):
    if ending == "absent" and rank == 1:
        return
    if ending == "unready" and rank == 1:
        ENDINGS["raises"]()
    if ending == "apart":  # each passes for a machine of its own
        socket.gethostname = lambda: f"machine{rank}"
    dist.init_process_group("gloo", init_method, world_size=2, rank=rank)
    try:
        model = DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
        torch.nn.init.zeros_(model.module.weight)
        optimizer = torch.optim.SGD(model.parameters(), lr=1)
        for step in range(5):
            optimizer.zero_grad()
            loss = model(torch.tensor([rank + 1.0])).sum()
            if (rank, step) == (1, 3) and ending in ENDINGS:
                loss.register_hook(lambda _: ENDINGS[ending]())
            loss.backward()
            optimizer.step()
            if rank == 0:
                torch.save({"step": step, "model": model.module.state_dict()}, "last.pt")
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    if "RANK" in os.environ:
        train(int(os.environ["RANK"]), *sys.argv[1:])
    else:
        method, *arguments = sys.argv[1:]
        torch.multiprocessing.start_processes(train, arguments, nprocs=2, start_method=method)
