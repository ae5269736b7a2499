"""Choosing, simulating and seeding GPUs."""

import threading

import pytest

import rushlight as torch
from rushlight import cuda

GPU0, GPU1 = torch.device("cuda:0"), torch.device("cuda:1")


def test_a_simulated_gpu_says_so():
    cuda.simulate(3, memory="1.5K")
    assert cuda.is_available() and cuda.device_count() == 3
    assert "simulated" in cuda.get_device_name() == cuda.get_device_properties("cuda:2").name
    assert cuda.get_device_properties(1).total_memory == 1536


def test_without_gpus_questions_are_answered_and_use_is_refused():
    cuda.simulate(0)
    cuda.manual_seed(1), cuda.manual_seed_all(1), cuda.seed(), cuda.empty_cache()
    assert (cuda.is_available(), cuda.memory_allocated(), cuda.memory_stats()) == (False, 0, {})
    assert cuda.get_rng_state_all() == [] and cuda.default_generators == ()
    for use in (cuda.current_device, cuda.synchronize, cuda.get_device_name, torch.ones(1).cuda):
        with pytest.raises(AssertionError, match="--gpus 1"):
            use()


@pytest.mark.parametrize(
    ("arguments", "error"),
    [((-1,), ValueError), (("2",), TypeError), ((True,), TypeError), ((10**9,), ValueError)]
    + [((2, memory), ValueError) for memory in (0, -1, "24Q", "", "G", True)],
)
def test_bad_simulation_changes_nothing(arguments, error):
    with pytest.raises(error):
        cuda.simulate(*arguments)
    assert cuda.device_count() == 2


def test_a_gpu_that_holds_tensors_stays():
    x = torch.ones(256, device=GPU1)
    with pytest.raises(RuntimeError, match="cuda:1 cannot be removed"):
        cuda.simulate(1)
    with pytest.raises(RuntimeError, match="cuda:1 cannot shrink"):
        cuda.simulate(2, 512)
    cuda.simulate(3, 2048)
    assert cuda.mem_get_info(1) == (1024, 2048)
    cuda.set_device(1)
    del x
    cuda.simulate(1)
    assert cuda.current_device() == 0


def test_nothing_reaches_a_gpu_that_is_gone():
    move = torch.compile(lambda x: (x.to("cuda:1") * 2).cpu(), fullgraph=True)
    zero = torch._efficientzerotensor(3, device=GPU1)
    for _ in range(4):
        move(torch.ones(3)), zero.clone()
    cuda.simulate(1)
    for use in (lambda: move(torch.ones(3)), zero.clone):
        with pytest.raises(RuntimeError, match="cuda:1"):
            use()


def test_compiled_step_may_ask_about_devices():
    @torch.compile(fullgraph=True)
    def step(x):
        if not cuda.is_available():
            return x + 1
        with cuda.device(cuda.device_count() - 1):
            cuda.synchronize()
            return x.cuda() + cuda.current_device()

    for _ in range(6):
        assert step(torch.ones(1)).device == GPU1
    cuda.simulate(0)
    assert step(torch.ones(1)).is_cpu


def test_compiled_step_does_not_freeze_memory_statistics():
    step = torch.compile(lambda x: x + cuda.memory_allocated(), fullgraph=True)
    with pytest.raises(RuntimeError, match="memory statistics"):
        for _ in range(6):
            step(torch.ones(1))


def test_current_device_nests_and_belongs_to_a_thread():
    seen, second = [], cuda.device("cuda:1")
    with second, cuda.device(None), cuda.device_of(torch.ones(1)), cuda.device(-1):
        with cuda.device_of(torch.ones(1, device=GPU0)), second:
            seen.append(cuda.current_device())
        thread = threading.Thread(target=lambda: seen.append(cuda.current_device()))
        thread.start(), thread.join()
        seen.append(cuda.current_device())
    assert [*seen, cuda.current_device()] == [1, 0, 1, 0]
    with pytest.raises(ValueError, match="CUDA device"):
        cuda.set_device("cpu")
    with pytest.raises(RuntimeError, match="cuda:2"):
        cuda.device(2)


def test_default_device():
    try:
        torch.set_default_device("cuda")
        with cuda.device(1):
            assert torch.get_default_device() == torch.tensor([1]).device == GPU1
        assert torch.nn.Linear(1, 1).weight.device == GPU0
        assert torch.Tensor(1).is_cpu and torch.FloatTensor([1]).is_cpu
        with torch.device("meta"):
            torch.set_default_device(1)
            assert torch.ones(1).is_meta
        assert torch.get_default_device() == GPU1
    finally:
        torch.set_default_device(None)
    assert torch.ones(1).is_cpu


def test_seeds_and_states_are_per_gpu():
    cuda.manual_seed_all(1)
    with cuda.device(1):
        cuda.manual_seed(2)
    assert [each.initial_seed() for each in cuda.default_generators] == [cuda.initial_seed(), 2]
    states = cuda.get_rng_state_all()
    first = torch.rand(3, device=GPU1)
    assert torch.equal(cuda.get_rng_state(), states[0])
    assert not torch.equal(cuda.get_rng_state(1), states[1])
    cuda.set_rng_state_all(states)
    assert torch.equal(torch.rand(3, device=GPU1), first)
    own = torch.Generator("cuda").manual_seed(2)
    assert torch.equal(torch.rand(3, device=GPU1, generator=own), first)
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(3, generator=own)
    with pytest.raises(TypeError, match="CPU"):
        cuda.set_rng_state(states[0].cuda())


def test_tensor_types_name_a_type_of_device():
    x = cuda.LongTensor([1, 2], device=1)
    assert (x.device, x.type()) == (GPU1, "torch.cuda.LongTensor")
    assert isinstance(x, cuda.LongTensor) and not isinstance(x, torch.LongTensor)
    assert x.type(cuda.FloatTensor).device == x.new(2).device == GPU1
    assert x.type(torch.FloatTensor).is_cpu and x.cpu().type(x.type()).device == GPU0
    assert x.to("meta").type() == "torch.meta.LongTensor"
    with pytest.raises(RuntimeError, match="cpu"):
        torch.FloatTensor(2, device="cuda")
