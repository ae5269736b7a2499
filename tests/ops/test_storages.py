"""Storages, and tensors over memory that others own."""

import array
import copy
import ctypes
import gc
import pickle

import numpy as np
import pytest
import torch

import rushlight
from rushlight._subclasses.fake import FakeTensorMode
from rushlight.utils import dlpack

pytestmark = pytest.mark.filterwarnings("ignore:TypedStorage")


def seen(value):
    if hasattr(value, "stride"):
        return repr(value), value.stride(), value.storage_offset()
    return repr(value)


def five(lib):
    return lib.arange(5, dtype=lib.int16)


LIKE_PYTORCH = [
    lambda lib: five(lib)[3:].storage(),
    lambda lib: five(lib).untyped_storage(),
    lambda lib: five(lib).untyped_storage()[2:6],
    lambda lib: (five(lib).storage()[-1], five(lib).storage().element_size()),
    lambda lib: five(lib).storage().float().fill_(2).clone(),
    lambda lib: lib.UntypedStorage([1, 2]).copy_(lib.UntypedStorage([3, 4])),
    lambda lib: (lib.Storage(3).size(), lib.TypedStorage([1], dtype=lib.int8)),
    lambda lib: lib.ByteTensor(lib.ByteStorage.from_buffer(b"ab")),
    lambda lib: lib.ShortStorage.from_buffer(b"\0\1\0\2", "big"),
    lambda lib: isinstance(five(lib).storage(), lib.ShortStorage),
    lambda lib: (lib.is_storage(lib.LongStorage()), lib.is_storage(five(lib))),
    lambda lib: five(lib).set_(),
    lambda lib: five(lib).set_(five(lib)[1::2]),
    lambda lib: five(lib).set_(five(lib)[1:], 1, (2,), (2,)),
    lambda lib: five(lib)[:1].set_(five(lib).untyped_storage()),
    lambda lib: five(lib).set_(five(lib).storage(), 1, (2, 2), (1, 2)),
    lambda lib: five(lib).set_(five(lib).storage(), 1, (2, 2))._version,
    lambda lib: ((x := five(lib)).is_set_to(x.detach()), x.is_set_to(x[1:])),
    lambda lib: lib.frombuffer(bytearray(range(8)), dtype=lib.int16, count=2, offset=2),
    lambda lib: lib.asarray(bytearray(8)),
    lambda lib: lib.asarray([1, 2], dtype=lib.float64, requires_grad=True),
    lambda lib: lib.asarray(np.float64(2)),
    lambda lib: lib.asarray(np.eye(2).T, dtype=lib.int8),
    lambda lib: lib.asarray(five(lib).untyped_storage()[2:6], dtype=lib.uint8).view(lib.int16),
]


@pytest.mark.parametrize("call", LIKE_PYTORCH)
def test_as_pytorch(call):
    assert seen(call(rushlight)) == seen(call(torch))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (RuntimeError, lambda lib: five(lib).set_(lib.ones(1))),
        (RuntimeError, lambda lib: five(lib).set_(lib.FloatStorage(1))),
        (RuntimeError, lambda lib: five(lib).set_(five(lib).storage(), -1, (1,))),
        (RuntimeError, lambda lib: lib.ones(1, requires_grad=True).set_()),
        (IndexError, lambda lib: five(lib).storage()[5]),
        (ValueError, lambda lib: lib.frombuffer(bytearray(), dtype=lib.int8)),
        (ValueError, lambda lib: lib.frombuffer(bytearray(3), dtype=lib.int16)),
        (ValueError, lambda lib: lib.frombuffer(bytearray(3), dtype=lib.int8, count=4)),
        (ValueError, lambda lib: lib.frombuffer([1], dtype=lib.int8)),
        (ValueError, lambda lib: lib.asarray([1], copy=False)),
        (ValueError, lambda lib: lib.asarray(five(lib), dtype=lib.int8, copy=False)),
        (BufferError, lambda lib: lib.ones(1, requires_grad=True).__dlpack__()),
        (RuntimeError, lambda lib: lib.from_dlpack([1])),
    ],
)
def test_errors(error, call):
    for library in (torch, rushlight):
        with pytest.raises(error):
            call(library)


def test_storage_is_the_tensors_memory():
    x = five(rushlight)
    storage = x[2:].untyped_storage()
    storage[0], x.storage()[1] = 7, 8
    assert (x.tolist(), storage is x.untyped_storage()) == ([7, 8, 2, 3, 4], True)
    assert ctypes.string_at(storage.data_ptr(), storage.nbytes()) == x.numpy().tobytes()
    assert (x.set_(storage, 1, (5,))[:4].tolist(), storage.nbytes()) == (
        [8, 2, 3, 4],
        6 * x.itemsize,
    )


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_duplicate_of_a_storage_stays_with_its_tensor(duplicate):
    x = five(rushlight)
    y, storage = duplicate([x, x.storage()])
    storage.fill_(1)
    assert (y.tolist(), x.tolist()) == ([1] * 5, [0, 1, 2, 3, 4])


def test_storages_on_other_devices(gpus):
    storage = five(rushlight).cuda(1).storage()
    assert (str(storage.device), storage.cpu().tolist()) == ("cuda:1", [0, 1, 2, 3, 4])
    with pytest.raises(RuntimeError, match="device"):
        five(rushlight).set_(storage)
    with FakeTensorMode():
        fake = rushlight.ones(3)
        result = fake.new_empty(0).set_(fake.untyped_storage(), 1, (2,))
        assert (type(result), result.shape, fake.untyped_storage().data_ptr()) == (
            type(fake),
            (2,),
            0,
        )
    with pytest.raises(NotImplementedError, match="vmap"):
        rushlight.vmap(rushlight.Tensor.storage)(rushlight.ones(2))


def test_gradient_passes_through_set_():
    source = rushlight.ones(2, requires_grad=True)
    (rushlight.zeros(1).set_(source) * 3).sum().backward()
    assert source.grad.tolist() == [3, 3]


def test_from_file(tmp_path):
    (path := tmp_path / "bytes").write_bytes(b"\1\2")
    rushlight.UntypedStorage.from_file(path, nbytes=2).fill_(9)
    assert path.read_bytes() == b"\1\2"
    rushlight.ByteStorage.from_file(path, shared=True, size=3)[2] = 3
    assert path.read_bytes() == b"\1\2\3"
    with pytest.raises(RuntimeError, match="has 3"):
        rushlight.UntypedStorage.from_file(path, nbytes=4)


def test_sharing_moves_the_views_too():
    x = rushlight.arange(4.0)
    odd, alone = x[1::2], rushlight.ones(2, 3).t().clone()
    assert (x.is_shared(), x.share_memory_() is x, odd.is_shared()) == (False, True, True)
    odd.neg_()
    assert x.tolist() == [0, -1, 2, -3]
    assert alone.share_memory_().data_ptr() == alone.untyped_storage().data_ptr()
    assert rushlight.empty(0).share_memory_().is_shared()


def test_pinning(gpus):
    x = rushlight.ones(2, requires_grad=True)
    pinned = x.pin_memory()
    (pinned * 2).sum().backward()
    assert (x.is_pinned(), pinned[1:].is_pinned(), x.grad.tolist()) == (False, True, [2, 2])
    assert pinned.pin_memory() is pinned
    with pytest.raises(RuntimeError, match="CPU"):
        x.cuda().pin_memory()


def test_buffers_are_shared():
    numbers = array.array("i", [1, 2])
    rushlight.frombuffer(numbers, dtype=rushlight.int32).add_(1)
    rushlight.asarray(numbers, dtype=rushlight.int32).add_(1)
    rushlight.asarray(numbers, dtype=rushlight.int32, copy=True).add_(1)
    assert list(numbers) == [3, 4]
    with pytest.raises(RuntimeError, match="read-only"):
        rushlight.frombuffer(b"ab", dtype=rushlight.uint8).zero_()


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "bfloat16", "float64", "complex64"])
@pytest.mark.parametrize("by_capsule", [False, True])
@pytest.mark.parametrize(("giver", "taker"), [(rushlight, torch), (torch, rushlight)])
def test_dlpack_shares_memory(giver, taker, by_capsule, dtype):
    x = giver.arange(6).view(2, 3).to(getattr(giver, dtype)).t()[1:]
    y = taker.utils.dlpack.from_dlpack(giver.utils.dlpack.to_dlpack(x) if by_capsule else x)
    facts = [(str(each.dtype), each.stride(), each.data_ptr(), each.tolist()) for each in (x, y)]
    assert facts[0] == facts[1]
    y[0] = 0
    expected = x.tolist()
    del x
    gc.collect(0)
    assert (y.tolist(), expected[0]) == (expected, [0, 0])


def test_dlpack_with_numpy_and_its_limits(gpus):
    values = np.zeros(2)
    np.from_dlpack(rushlight.from_dlpack(values).add_(1))[0] = 5
    assert values.tolist() == [5, 1]
    capsule = dlpack.to_dlpack(rushlight.ones(()))
    assert dlpack.from_dlpack(capsule).item() == 1
    with pytest.raises(RuntimeError, match="only once"):
        dlpack.from_dlpack(capsule)
    with pytest.raises(BufferError, match="simulated"):
        np.from_dlpack(rushlight.ones(1).cuda())


@pytest.mark.parametrize("lib", [torch, rushlight])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_old_constructors_share_an_array_of_their_dtype(lib, dtype):
    array = np.zeros(2, dtype)
    for make in (lib.Tensor, lib.FloatTensor, lib.ones(1).new):
        make(array).add_(1)
    assert array.tolist() == [3 if dtype == "float32" else 0] * 2


@pytest.mark.parametrize("name", ["float32", "uint32", "float8_e4m3fn", "float8_e5m2fnuz"])
def test_dlpack_takes_the_other_librarys_tensor(name):
    for giver, taker in (torch, rushlight), (rushlight, torch):
        x = giver.tensor([1.0, 4.0]).to(getattr(giver, name))
        y = taker.from_dlpack(x)
        x.fill_(2)
        assert y.dtype is getattr(taker, name) and y.float().tolist() == [2, 2]


def test_pytorchs_tensors_are_offered_no_calls():
    assert rushlight.zeros(torch.tensor(2)).shape == (2,)
    with pytest.raises(TypeError):
        rushlight.add(rushlight.ones(2), torch.nn.Parameter(torch.ones(2)))


def test_integers_beyond_int64():
    numbers = [2**64 - 1, 1]
    assert rushlight.tensor(numbers, dtype=rushlight.uint64).tolist() == numbers
    assert rushlight.tensor(np.array(numbers, np.uint64)).tolist() == numbers
    assert rushlight.tensor(np.array([5], np.uint64), dtype=rushlight.int64).item() == 5
