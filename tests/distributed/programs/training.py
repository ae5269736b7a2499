"""Ranks train on their shares of a batch, and compare their losses with one process's."""

import copy
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

STEPS, ROWS = 8, 64
dist.init_process_group("nccl")
rank, size = dist.get_rank(), dist.get_world_size()
device = torch.device("cuda", rank) if torch.cuda.is_available() else torch.device("cpu")


def residual(net, x):
    """Its last bias gets no gradient."""
    u = net(x.requires_grad_())
    (slope,) = torch.autograd.grad(u.sum(), x, create_graph=True)
    (curve,) = torch.autograd.grad(slope[:, 0].sum(), x, create_graph=True)
    return (slope[:, 1] + slope[:, 0] ** 2 - curve[:, 0] - 1).square().mean()


def fit(net, x):
    return (net(x) - x.prod(1, keepdim=True)).square().mean()


def stepper(net, loss_of, is_shared, accumulates):
    optimizer = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.9)

    def step(x):
        optimizer.zero_grad()
        if accumulates and is_shared:
            with net.no_sync():
                loss_of(net, x.flip(1)).backward()
        elif accumulates:
            loss_of(net, x.flip(1)).backward()
        loss = loss_of(net, x)
        loss.backward()
        optimizer.step()
        loss = loss.detach()
        if is_shared:
            dist.all_reduce(loss, dist.ReduceOp.AVG)
        return loss

    return step


def compare(loss_of, compiled="", normalizes=False, accumulates=False, **options):
    torch.manual_seed(0)
    middle = [nn.BatchNorm1d(16)] * normalizes
    alone = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), *middle, nn.Linear(16, 1)).to(device)
    batches = torch.randn(STEPS, ROWS, 2).to(device)
    own = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone))
    for parameter in own.parameters():
        parameter.data += rank
    if compiled == "inside":
        own = fast = torch.compile(own, fullgraph=True)
    net = DistributedDataParallel(own, [rank] if device.type == "cuda" else None, **options)
    if compiled == "outside":
        net = fast = torch.compile(net, fullgraph=True)
    reference = stepper(alone, loss_of, False, accumulates)
    step = stepper(net, loss_of, True, accumulates)
    if compiled == "step":
        step = fast = torch.compile(plain := step, fullgraph=True)
    for number, batch in enumerate(batches):
        # One rank lags, so that the others replay what it still records.
        current = plain if compiled == "step" and number < 2 and rank == 1 else step
        share = batch.chunk(size)[rank].clone()
        torch.testing.assert_close(current(share), reference(batch.clone()), rtol=1e-5, atol=0)
    if compiled:
        assert replays(fast) >= 2, torch.explain(fast)
    ours, theirs = (list(each.state_dict().values()) for each in (own, alone))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)


def replays(function):
    from rushlight._compiler.capture.function import compiled_behind

    return compiled_behind(getattr(function, "forward", function)).replays


CASES = {
    "eager": lambda: compare(residual, bucket_cap_mb=1e-4),
    "step": lambda: compare(residual, "step", bucket_cap_mb=1e-4),
    "normalized": lambda: compare(residual, normalizes=True),
    "accumulated": lambda: compare(fit, "step", True, True, find_unused_parameters=True),
    "outside": lambda: compare(fit, "outside", normalizes=True),
    "inside": lambda: compare(fit, "inside"),
}
for name in sys.argv[1:]:
    CASES[name]()
    if not rank:
        print(name)
