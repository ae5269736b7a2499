"""A process group of one, which needs no MPI, and the errors that need no other rank."""

import copy
import os
import pickle
import sys
from datetime import timedelta

import pytest

import rushlight as rl
from rushlight import distributed as dist
from rushlight.distributed import _coordinator, _environment
from rushlight.nn.parallel import DistributedDataParallel


@pytest.fixture(autouse=True)
def no_launcher(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("SLURM_", "MASTER_")) or name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"):
            monkeypatch.delenv(name)


@pytest.fixture
def alone():
    dist.init_process_group("nccl")
    yield
    dist.destroy_process_group()


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"backend": "xla"}, ValueError, "'gloo', 'nccl' or 'mpi'"),
        ({"timeout": 3}, TypeError, "timedelta"),
        ({"init_method": "http://a"}, RuntimeError, "env://"),
        ({"store": object()}, NotImplementedError, "store"),
        ({"world_size": 2}, ValueError, "RANK"),
        ({"world_size": 2, "rank": 2}, ValueError, "no rank 2"),
        ({"world_size": 2, "rank": 0}, ValueError, "MASTER_ADDR.*--nproc"),
        ({"init_method": "tcp://localhost?rank=0&world_size=2"}, ValueError, "a port"),
        ({"init_method": "file://relative/x", "world_size": 2, "rank": 0}, ValueError, "full path"),
    ],
)
def test_bad_start(arguments, error, words):
    with pytest.raises(error, match=words):
        dist.init_process_group(**arguments)
    with pytest.raises(ValueError, match="init_process_group"):
        dist.all_reduce(rl.ones(1))


def test_only_several_ranks_need_mpi4py(monkeypatch):
    monkeypatch.delitem(sys.modules, "mpi4py.MPI", raising=False)
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(dist.DistError, match=r"rushlight\[mpi\]"):
        dist.init_process_group(world_size=2, rank=0)
    dist.init_process_group("cpu:gloo,cuda:nccl", timeout=timedelta(seconds=1))
    assert dist.get_world_size() == 1
    dist.destroy_process_group()


def test_collectives_leave_or_copy_this_process_s_values(alone):
    x, group = rl.ones(2), dist.new_group([0])
    assert isinstance(dist.ReduceOp.AVG, dist.ReduceOp.RedOpType)  # Lightning imports it
    dist.all_reduce(x, dist.ReduceOp.AVG, async_op=True).wait()
    dist.broadcast(x, 0, group)
    dist.reduce(x, 0)
    outputs, objects = rl.zeros(5, 2), [None]
    dist.all_gather([outputs[0]], x)
    dist.gather(x, [outputs[1]])
    dist.scatter(outputs[2], [x])
    dist.reduce_scatter(outputs[3], [x])
    dist.all_to_all_single(outputs[4], x)
    dist.all_gather_object(objects, {"a": 1})
    assert (outputs.tolist(), objects) == ([[1, 1]] * 5, [{"a": 1}])
    assert dist.get_global_rank(group, dist.get_rank()) == 0
    assert (dist.get_world_size(), dist.get_backend()) == (1, "nccl")
    dist.destroy_process_group(group)
    with pytest.raises(ValueError, match="destroyed"):
        dist.barrier(group)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: dist.init_process_group(), ValueError, "already"),
        (lambda x: dist.all_reduce(3), TypeError, "tensor"),
        (lambda x: dist.all_reduce(x, "sum"), TypeError, "ReduceOp"),
        (lambda x: dist.all_reduce(x, group=[0]), TypeError, "ProcessGroup"),
        (lambda x: dist.all_reduce(x.long(), dist.ReduceOp.AVG), RuntimeError, "int64"),
        (lambda x: dist.all_reduce(x, dist.ReduceOp.BAND), RuntimeError, "float32"),
        (lambda x: dist.all_reduce(x * 1j, dist.ReduceOp.MAX), ValueError, "complex"),
        (lambda x: dist.all_reduce(x.expand(2, 2)), RuntimeError, "expanded"),
        (lambda x: dist.broadcast(x, 1), RuntimeError, "rank 1"),
        (lambda x: dist.broadcast(x), ValueError, "group_src"),
        (lambda x: dist.all_gather([x, x], x), RuntimeError, "each of the 1"),
        (lambda x: dist.all_gather([x[:1]], x), RuntimeError, "this rank's"),
        (lambda x: dist.all_gather([x.int()], x), ValueError, "dtype"),
        (lambda x: dist.all_gather(x, x), TypeError, "list"),
        (lambda x: dist.all_gather_into_tensor(x[:1], x), RuntimeError, "make up"),
        (lambda x: dist.all_to_all_single(x, x, [1]), RuntimeError, "split"),
        (lambda x: dist.gather(x), ValueError, "gather_list"),
        (lambda x: dist.all_gather_object([], x), ValueError, "list of 1"),
        (lambda x: dist.send(x, 0), ValueError, "another rank"),
        (lambda x: dist.new_group([0, 0]), ValueError, "differ"),
        (lambda x: dist.get_default_backend_for_device("meta"), ValueError, "meta"),
        (lambda x: DistributedDataParallel(rl.nn.ReLU()), RuntimeError, "requires grad"),
        (lambda x: DistributedDataParallel(rl.nn.LazyLinear(1)), RuntimeError, "lazy"),
        (lambda x: DistributedDataParallel(rl.nn.Linear(1, 1), [0]), ValueError, "on cpu"),
    ],
)
def test_bad_calls(alone, gpus, call, error, words):
    with pytest.raises(error, match=words):
        call(rl.ones(2))


def test_a_wrapped_module_gets_its_arguments_on_its_gpu(alone, gpus):
    model = DistributedDataParallel(rl.nn.Linear(2, 1).cuda(1), [1])
    for each in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model):
        each(rl.ones(3, 2)).sum().backward()
        assert each.module.bias.grad.item() == 3
    assert list(model.state_dict()) == ["module.weight", "module.bias"]


def test_fake_tensors_pass_through(alone):
    with rl._subclasses.FakeTensorMode():
        model = DistributedDataParallel(rl.nn.Linear(2, 1))
        loss = model(rl.ones(3, 2)).sum()
        loss.backward()
        dist.all_reduce(loss)
    assert model.module.weight.grad.shape == (1, 2)


def test_place_under_srun(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "11")
    monkeypatch.setenv("SLURM_PROCID", "9")
    assert _environment.cluster_ranks() is None  # a batch script
    step = {"STEP_NUM_TASKS": "11", "STEP_TASKS_PER_NODE": "4(x2),3", "NODEID": "2", "LOCALID": "1"}
    for name, value in step.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert _environment.cluster_ranks() == (9, 11, 1, 3)
    assert dist.get_node_local_rank() == 1
    with pytest.raises(ValueError, match="--mpi=pmi2"):
        dist.init_process_group()


def test_ranks_that_share_machines_are_told_so():
    assert _coordinator.process_mapping([*"aabbc", "a"]) == "(vector,(0,2,2),(2,1,1),(0,1,1))"


def test_a_launcher_that_hides_the_number_of_ranks_is_refused(monkeypatch):
    monkeypatch.setenv("PMI_PORT", "localhost:1")
    with pytest.raises(ValueError, match="-pmi-port"):
        dist.init_process_group()
