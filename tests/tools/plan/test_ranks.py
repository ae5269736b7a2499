"""One rank plans alone."""

import pytest

GIB = 2**30
DATA_PARALLEL = """
import os, torch, torch.distributed as dist
from torch import nn
def train(rank, **options):
    layers = (nn.Linear(4096, 4096, bias=False, device=rank) for _ in range(16))
    net = nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(*layers, nn.BatchNorm1d(4096)))
    net = nn.parallel.DistributedDataParallel(net.to(rank), device_ids=[rank], **options)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    while True:
        loss = net(torch.randn(2, 4096)).sum()
        loss.backward()
        dist.all_reduce(loss.detach(), async_op=True).wait()
        optimizer.step()
        optimizer.zero_grad()
"""


@pytest.mark.parametrize(("are_views", "copies"), [(False, 3), (True, 2)])
def test_buckets_are_a_copy_of_the_gradients(are_views, copies, script, plan, monkeypatch):
    for name, value in {"RANK": "11", "LOCAL_RANK": "3", "WORLD_SIZE": "16"}.items():
        monkeypatch.setenv(name, value)
    source = f"dist.init_process_group('nccl')\ntrain(3, gradient_as_bucket_view={are_views})"
    script(source, DATA_PARALLEL)
    found = plan().found
    assert found["ranks"] == 16
    assert found["devices"]["cuda:3"]["peak_bytes"] == pytest.approx(copies * GIB, rel=0.04)


def test_spawn_runs_its_first_process(script, plan):
    script(
        """
        def main(rank, size):
            dist.init_process_group("nccl", rank=rank, world_size=size)
            train(rank)
        torch.multiprocessing.spawn(main, (4,), nprocs=4)
        """,
        DATA_PARALLEL,
    )
    assert "one of 4 ranks" in plan().out


def test_the_other_ranks_answer_as_this_one_would(script, plan):
    script(
        """
        import torch.distributed as dist
        dist.init_process_group("nccl")
        assert (dist.get_world_size(), torch.cuda.device_count()) == (4, 4)
        total, whole, part = torch.tensor([3]), torch.zeros(8), torch.zeros(2)
        dist.all_reduce(total)
        dist.all_gather_into_tensor(whole, torch.tensor([1.0, 2.0]))
        dist.reduce_scatter_tensor(part, torch.arange(8.0))
        dist.all_gather_object(names := [None] * 2, "a", dist.new_group([0, 1]))
        dist.broadcast_object_list(names)
        dist.send(part, 1)
        dist.recv(torch.ones(2), 1)
        dist.barrier()
        print(total.tolist(), whole.tolist() == [1, 2] * 4, part.tolist(), names)
        dist.broadcast_object_list(names, src=1)
        """
    )
    done = plan("--nproc", "4", status=2)
    assert done.out.splitlines()[0] == "[12] True [0.0, 4.0] ['a', 'a']"
    assert "plan the rank that sends them" in done.err
