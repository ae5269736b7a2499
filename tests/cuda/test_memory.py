"""Counted allocation, and copies of tensors that are not in host memory."""

import copy
import pickle

import pytest

import rushlight as torch
from rushlight import cuda

pytestmark = pytest.mark.usefixtures("no_collector")
DUPLICATES = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


def test_a_storage_counts_until_its_last_view_dies():
    x = torch.ones(129, device="cuda:1")
    view = x[:1].detach()
    del x
    assert (cuda.memory_allocated(0), cuda.memory_allocated(1)) == (0, 1024)
    del view
    assert (cuda.memory_reserved(1), cuda.max_memory_reserved(1)) == (0, 1024)
    assert cuda.memory_stats(1)["allocated_bytes.all.freed"] == 1024
    cuda.reset_peak_memory_stats(1)
    assert cuda.max_memory_allocated(1) == 0


def test_backward_frees_what_the_tape_saved():
    x = torch.ones(128, device="cuda", requires_grad=True)
    x.exp().sin().sum().backward()
    assert cuda.memory_allocated() == 1024 < cuda.max_memory_allocated()


def test_running_out_leaves_the_counts_right():
    cuda.simulate(1, memory="1K")
    x = torch.empty(256, device="cuda").normal_().uniform_()
    for attempt in (x.clone, lambda: copy.deepcopy(x), lambda: torch.ones(1).cuda()):
        with pytest.raises(torch.OutOfMemoryError, match="out of memory"):
            attempt()
    assert cuda.memory_allocated() == cuda.max_memory_allocated() == 1024
    assert cuda.mem_get_info() == (0, 1024) and cuda.memory_stats()["num_ooms"] == 3
    assert cuda.OutOfMemoryError is torch.OutOfMemoryError


def test_a_gpu_refuses_before_the_host_is_asked():
    cuda.simulate(1, memory="24G")
    with pytest.raises(torch.OutOfMemoryError):
        torch.ones(10**8, 10**8, device="cuda")


@pytest.mark.parametrize("duplicate", DUPLICATES)
def test_copies_keep_their_gpu_and_share_one_allocation(duplicate):
    x = torch.arange(256.0, device="cuda:1")
    whole, part = duplicate([x, x[128:]])
    part.zero_()
    assert (whole.device, whole[-1].item(), x[-1].item()) == (x.device, 0, 255)
    assert cuda.memory_allocated(1) == 2048
    del whole, part
    assert cuda.memory_allocated(1) == 1024


@pytest.mark.parametrize("duplicate", DUPLICATES)
def test_copies_of_tensors_without_memory(duplicate):
    meta = torch.nn.Parameter(torch.ones(3, 2, device="meta").t()[1:])
    twin = duplicate(meta)
    assert (type(twin), twin.is_meta, twin.shape) == (type(meta), True, meta.shape)
    zero = duplicate(torch._efficientzerotensor(2, device="cuda:1"))
    assert zero._is_zerotensor() and (zero + 1).tolist() == [1, 1] and zero.get_device() == 1


def test_a_pickle_needs_its_gpu():
    data = pickle.dumps(torch.ones(1, device="cuda:1"))
    cuda.simulate(1)
    with pytest.raises(RuntimeError, match="no device cuda:1"):
        pickle.loads(data)


def test_a_pickle_without_a_device_loads_on_the_cpu():
    class Older:
        def __reduce__(self):
            rebuild, arguments, _ = torch.ones(2).__reduce__()
            return rebuild, arguments[:7]

    with torch.device("cuda"):
        assert pickle.loads(pickle.dumps(Older())).is_cpu
