import concurrent.futures
import contextlib
import copy
import ctypes
import io
import pickle
import signal
import sys
import threading
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rushlight as rl
from rushlight._compiler.capture.deferred.scope import queue
from rushlight._compiler.tuning import SEGMENT_CALLS
from rushlight._core import deferral
from rushlight._primitives import pointwise
from tests.compiler.deferring import assert_deferral_agrees, counted, network, waiting


def saved_and_loaded(x):
    rl.save(x, file := io.BytesIO())
    with rl.deferred(False):
        return rl.load(io.BytesIO(file.getvalue())).tolist()


def in_another_thread(function):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def at(address):
    return list((ctypes.c_float * 3).from_address(address))


OBSERVERS = {
    "item": lambda x: [each.item() for each in x],
    "tolist": lambda x: x.tolist(),
    "printing": lambda x: eval(str(x).removeprefix("tensor")),
    "format": lambda x: [float(f"{each:.1f}") for each in x],
    "numpy": lambda x: x.numpy().tolist(),
    "asarray": lambda x: np.asarray(x).tolist(),
    "ufunc": lambda x: np.negative(np.negative(x.detach().numpy())).tolist(),
    "dlpack": lambda x: np.from_dlpack(x).tolist(),
    "data_ptr": lambda x: at(x.data_ptr()),
    "storage address": lambda x: at(x.untyped_storage().data_ptr()),
    "storage bytes": lambda x: np.frombuffer(bytes(x.untyped_storage().tolist()), "f").tolist(),
    "tensor of tensors": lambda x: rl.tensor([x[0], x[1], x[2]]).tolist(),
    "tensor of a tensor": lambda x: rl.asarray(x, copy=True).tolist(),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)).tolist(),
    "deepcopy": lambda x: copy.deepcopy(x).tolist(),
    "save": saved_and_loaded,
    "shared memory": lambda x: x.share_memory_().tolist(),
    "resize": lambda x: x.resize_(100)[:3].tolist(),
    "mask": lambda x: x[x > 0].tolist(),
    "compiled": lambda x: rl.compile(lambda y: y * 1)(x).tolist(),
    "thread reads": lambda x: in_another_thread(x.tolist),
    "thread computes": lambda x: in_another_thread(lambda: x * 1).tolist(),
    "thread writes": lambda x: in_another_thread(lambda: x.mul_(1)).tolist(),
}


@pytest.mark.parametrize("observe", OBSERVERS.values(), ids=OBSERVERS)
def test_every_way_of_observing_flushes(observe):
    with counted():
        for scale in (7.0, 11.0):
            x = (rl.tensor([1.0, 2.0, 3.0]) * scale).add_(1)
            assert waiting() == 2
            assert observe(x) == [scale + 1, 2 * scale + 1, 3 * scale + 1]


def test_memory_that_numpy_shares_is_never_read_or_written_late():
    array, own = np.ones(4, np.float32), rl.ones(4)
    shown = own.numpy()
    with counted():
        for memory, tensor in [(array, rl.from_numpy(array)), (shown, own)]:
            before = tensor * 2
            memory[:] = 5
            after = tensor[1:] * 2
            tensor.add_(before)
            assert memory.tolist() == [7] * 4
            assert (before.tolist(), after.tolist()) == ([2] * 4, [10] * 3)


def test_draws_keep_their_order_and_the_generators_state():
    def program():
        results = []
        for _ in range(5):
            x = rl.nn.functional.dropout(rl.randn(6) * 2)
            saved = rl.get_rng_state()
            results += [x, (x + 1).normal_(), rl.bernoulli(x.sigmoid()), rl.randperm(5), saved]
            rl.rand(3)
            results.append(x.sum().item())
        return results

    assert_deferral_agrees(program)


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda x: x + rl.ones(4), RuntimeError),
        (lambda x: x @ x.double(), RuntimeError),
        (lambda x: x + x.cuda(), RuntimeError),
        (lambda x: x.long().mul_(0.5), RuntimeError),
        (lambda x: x[3], IndexError),
    ],
)
def test_errors_of_shape_dtype_and_device_are_raised_at_once(mistake, error, gpus):
    with counted():
        x = rl.ones(3) * 2
        with pytest.raises(error):
            mistake(x)
        assert x.tolist() == [2] * 3


@pytest.mark.parametrize("owner_fails_first", [True, False])
def test_after_running_out_of_memory_the_rest_is_computed_later(owner_fails_first, monkeypatch):
    def kernel(x):
        if is_short[0]:
            raise MemoryError
        return np.cos(x)

    is_short, total, other = [True], rl.zeros(3), rl.ones(3)
    monkeypatch.setattr(pointwise.cos.plan((total._spec_,)), "made_kernel", kernel)
    with pytest.raises(MemoryError), counted():
        total += 1
        result = (total * 0).cos() * 2
        total += result
        with pytest.raises(MemoryError):
            result.tolist() if owner_fails_first else in_another_thread(result.tolist)
        total *= 2
    for use in (total.tolist, result.sum, total.zero_):
        with pytest.raises(MemoryError):
            use()
    assert (other + 1).tolist() == [2] * 3
    is_short[0] = False
    assert (total.tolist(), result.tolist()) == ([6] * 3, [2] * 3)
    assert deferral.listener is None


def test_what_did_not_fit_in_memory_may_be_dropped(monkeypatch):
    x = rl.ones(3)
    kernel = mock.Mock(side_effect=MemoryError)
    monkeypatch.setattr(pointwise.cos.plan((x._spec_,)), "made_kernel", kernel)
    with counted():
        large, small = x.cos() + 1, x * 2
        with contextlib.suppress(MemoryError):
            large.tolist()
        kernel.side_effect = lambda x: pytest.fail("it is no longer needed")
        del large
        assert kernel.called and (small + 1).tolist() == [3] * 3


@pytest.mark.parametrize(
    "address_of",
    [rl.Tensor.data_ptr, lambda x: x.storage().data_ptr(), lambda x: x.numpy().ctypes.data],
)
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("size", [3, 2**15])
def test_memory_whose_address_was_given_out_stays_in_step(address_of, size):
    with counted():
        x = rl.ones(size) * 2
        raw = (ctypes.c_float * 3).from_address(address_of(x))
        for step in range(6):
            before = x * 1
            x += 1
            assert raw[1] == 3 + step
            raw[0] = -1
            assert before[0].item() == (-1 if step else 2)


def test_a_call_that_runs_at_once_leaves_no_claim_on_its_operands():
    column, weight = rl.from_numpy(table := np.ones((9000, 4), "f"))[:, 0], rl.ones(9000)
    with counted():
        assert (weight * column).sum().item() == len(table)
        weight * column
        shown = weight.numpy()
        doubled, shown[:] = weight * 2, 5
        assert doubled.max().item() == 2


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs POSIX")
def test_a_signal_handler_waits_for_the_segment(monkeypatch):
    def handler(number, frame):
        seen.append(count.item())
        raise TimeoutError

    def interrupted(segment):
        signal.raise_signal(signal.SIGUSR1)
        return run(segment)

    seen, count, run = [], rl.zeros(1), queue.runner.run
    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        with counted(), pytest.raises(TimeoutError):
            monkeypatch.setattr(queue.runner, "run", interrupted)
            count.add_(1).add_(2).item()
        assert seen == [3] and signal.getsignal(signal.SIGUSR1) is handler
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_a_loop_that_reads_nothing_keeps_its_queue_short():
    with counted() as accounts:
        x, longest = rl.tensor([0.0] * 3), 0
        for _ in range(3 * SEGMENT_CALLS // 2):
            x = x.add(1)
            longest = max(longest, waiting())
        assert x.tolist() == [3 * SEGMENT_CALLS // 2] * 3
    assert longest <= SEGMENT_CALLS + 1 and accounts.segments["eager"] >= 2


def test_a_loop_that_reads_nothing_lets_go_of_its_batches():
    tracemalloc.start()
    try:
        with counted(is_thrifty=True):
            total = rl.zeros(())
            for _ in range(60):
                total = total + rl.tensor(np.ones(2**21, np.float32)).square().mean()
            assert total.item() == 60
        assert tracemalloc.get_traced_memory()[1] < 160 * 2**20  # of 480 MiB
    finally:
        tracemalloc.stop()


def test_a_training_loop_that_reads_nothing_is_built():
    def program():
        model = network()
        for _ in range(12):
            model.zero_grad()
            model(rl.randn(16, 3)).square().mean().backward()
            with rl.no_grad():
                for each in model.parameters():
                    each -= 0.1 * each.grad
        return list(model.parameters())

    assert assert_deferral_agrees(program).segments["built"] >= 8


def test_segments_that_never_recur_pause_the_queue():
    with counted(is_thrifty=True) as accounts:
        for size in range(1, 300):
            assert (rl.ones(size) * 2).sum().item() == 2 * size
    assert accounts.segments["eager"] < 150 and not accounts.segments["built"]


def test_threads_may_read_while_the_owner_queues():
    latest, stop, seen = [rl.zeros(8)], threading.Event(), []

    def watch():
        while not stop.is_set():
            seen.append(len(set(latest[0].tolist())))

    interval, watcher = sys.getswitchinterval(), threading.Thread(target=watch)
    sys.setswitchinterval(1e-5)
    watcher.start()
    try:
        with counted(is_thrifty=True):
            for _ in range(3000):
                latest[0] = (latest[0] * 1).add_(1)
    finally:
        stop.set()
        watcher.join()
        sys.setswitchinterval(interval)
    assert latest[0].tolist() == [3000] * 8 and set(seen) == {1}


def test_a_result_that_dies_while_another_thread_flushes_is_still_computed(monkeypatch):
    def slowly(segment):
        is_flushing.set()
        is_dropped.wait(0.05)  # in vain, if the owner waits for the flush
        return run(segment)

    is_flushing, is_dropped, run = threading.Event(), threading.Event(), queue.runner.run
    monkeypatch.setattr(queue.runner, "run", slowly)
    with counted():
        x, other = rl.ones(8) * 12345, rl.ones(1) * 2
        (reader := threading.Thread(target=other.item)).start()
        is_flushing.wait()
        x = x + 1
        is_dropped.set()
        reader.join()
        assert x.tolist() == [12346] * 8


# Each takes two square matrices and a number that changes, and may give something to keep.
ACTIONS = {
    "scale": lambda x, y, c: x * c,
    "product": lambda x, y, c: (x @ y).sin(),
    "transpose": lambda x, y, c: x.t(),
    "fill": lambda x, y, c: rl.full_like(x, c),
    "cast": lambda x, y, c: (x.long() + int(c)).double(),
    "add_": lambda x, y, c: x.add_(y.clone(), alpha=c).sin_(),
    "copy_": lambda x, y, c: x.copy_(y + 1),
    "row": lambda x, y, c: x.__setitem__(1, y[2] - c),
    "element": lambda x, y, c: x.__setitem__((2, 1), c),
    "out": lambda x, y, c: rl.cos(y.clone(), out=x),
    "tail": lambda x, y, c: x[1:].sum(0) + y,
    "data": lambda x, y, c: setattr(x, "data", y * 0.5),
    "read": lambda x, y, c: x + y[0, 0].item(),
    "numpy writes": lambda x, y, c: x.numpy().__setitem__(0, c),
    "through numpy": lambda x, y, c: rl.from_numpy(x.numpy()),
    "draw": lambda x, y, c: x.uniform_(),
}
PLACES = st.integers(0, 3)


@settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(st.tuples(st.sampled_from(sorted(ACTIONS)), PLACES, PLACES, PLACES), min_size=4))
def test_random_loops_over_lasting_tensors(steps):
    def program():
        block = rl.randn(2, 3, 3, dtype=rl.float64)
        kept, told = [block[0], block[1], block[0].clone(), block[1].t().clone()], []
        for number in (1.0, 1.0, 1.0, 1.0, 2.5, -0.5, 0.0, 1.5):
            for name, first, second, place in steps[:12]:
                if (result := ACTIONS[name](kept[first], kept[second], number)) is not None:
                    kept[place] = result
            told.append([each.tolist() for each in (*kept, block)])
        return told

    assert_deferral_agrees(program)


def test_signal_handlers_are_the_programs_own_between_segments():
    previous = signal.signal(signal.SIGUSR1, handler := lambda *_: None)
    try:
        with counted():
            assert (rl.ones(3) * 2).sum().item() == 6
            assert signal.getsignal(signal.SIGUSR1) is handler
    finally:
        signal.signal(signal.SIGUSR1, previous)
