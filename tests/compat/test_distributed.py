"""A process group of one."""

import pytest

import rushlight as rl
from rushlight import distributed
from rushlight.nn.parallel import DistributedDataParallel


@pytest.fixture
def alone():
    distributed.init_process_group("nccl", world_size=1, rank=0)
    yield
    distributed.destroy_process_group()


def test_nothing_works_before_the_group_starts_or_for_more_processes():
    with pytest.raises(ValueError, match="init_process_group"):
        distributed.all_reduce(rl.ones(1))
    with pytest.raises(NotImplementedError, match="2 processes"):
        distributed.init_process_group(world_size=2, rank=0)


def test_collectives_leave_or_copy_this_process_s_values(alone):
    x, gathered, group = rl.ones(2), [rl.zeros(2)], distributed.new_group([0])
    distributed.all_reduce(x, distributed.ReduceOp.SUM, async_op=True).wait()
    distributed.broadcast(x, 0, group)
    distributed.all_gather(gathered, x)
    assert x.tolist() == gathered[0].tolist() == [1, 1]
    assert distributed.get_global_rank(group, distributed.get_rank()) == 0
    assert (distributed.get_world_size(), distributed.get_backend()) == (1, "nccl")
    with pytest.raises(ValueError, match="rank 1"):
        distributed.broadcast(x, 1)


def test_a_wrapped_module_gets_its_arguments_on_its_gpu(alone, gpus):
    model = DistributedDataParallel(rl.nn.Linear(2, 1).cuda(1), [1])
    with model.no_sync():
        model(rl.ones(3, 2)).sum().backward()
    assert model.module.bias.grad.item() == 3
