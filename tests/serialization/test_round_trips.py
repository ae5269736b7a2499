"""What one library saves, the other loads."""

import collections
import io
import pathlib
import pickle
import types

import pytest
import torch

import rushlight
from rushlight._subclasses.fake import FakeTensorMode

DTYPES = """bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64
complex128""".split()  # noqa: SIM905


class Tagged(rushlight.Tensor):
    pass


class Wrapped(rushlight.Tensor):
    def __new__(cls, inner):
        wrapper = rushlight.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return cls(func(*(getattr(each, "inner", each) for each in args), **kwargs or {}))


def layout(x):
    return str(x.dtype), tuple(x.shape), x.stride(), x.storage_offset(), x.tolist()


def test_dtypes_and_strides(libraries, saved):
    writer, reader = libraries
    values = []
    for name in DTYPES:
        base = writer.arange(12).view(3, 4).to(getattr(writer, name))
        values += [base, base.t(), base[1:, ::2], base[1, 1], base[:0], base[0].expand(2, 4)]
        values += [base.t().clone(), base.new_empty(0, 2)]
    assert list(map(layout, reader.load(saved(values, writer)))) == list(map(layout, values))


def test_shared_memory_and_identity(libraries, saved):
    writer, reader = libraries
    base = writer.arange(4.0)
    whole, odd, again = reader.load(saved([base, base[1::2], base], writer))
    odd.neg_()
    assert (whole.tolist(), again is whole) == ([0, -1, 2, -3], True)


@pytest.mark.parametrize("reader", [rushlight, torch])
def test_one_storage_under_two_dtypes(reader, saved):
    pairs = rushlight.tensor([1 + 2j, 3 + 4j])
    pairs, parts = reader.load(saved([pairs, rushlight.view_as_real(pairs)]))
    parts[0, 1] = 7
    assert pairs.tolist() == [1 + 7j, 3 + 4j]


def test_lazy_conjugates_of_pytorch(saved):
    values = [torch.tensor([1 + 2j]).conj(), torch.tensor([1 + 2j, 3j]).conj().imag]
    assert [x.tolist() for x in rushlight.load(saved(values, torch))] == [[1 - 2j], [-2, -3]]


def test_parameters_attributes_and_meta(libraries, saved):
    writer, reader = libraries
    noted, marked = writer.nn.Parameter(writer.ones(2), False), writer.ones(1, requires_grad=True)
    noted.note = marked.note = "kept"
    values = (
        writer.nn.Parameter(writer.ones(2)),
        noted,
        marked,
        writer.ones(2, 3, device="meta").t(),
    )
    plain, noted, marked, meta = reader.load(saved(values, writer))
    assert [type(x) for x in (plain, noted, marked)] == [reader.nn.Parameter] * 2 + [reader.Tensor]
    assert [x.requires_grad for x in (plain, noted, marked)] == [True, False, True]
    assert (noted.note, marked.note, meta.is_meta, meta.stride()) == ("kept", "kept", True, (1, 3))


def test_plain_data(libraries, saved):
    def data(lib):
        python = {1}, b"\xff", bytearray(b"a"), 1j, collections.Counter("aab"), 2**70, "é", None
        names = lib.float16, lib.Size([2]), lib.device("cuda:1"), lib.device("cpu"), lib.strided
        return python + names

    writer, reader = libraries
    loaded = reader.load(saved(data(writer), writer))
    assert (loaded, list(map(type, loaded))) == (data(reader), list(map(type, data(reader))))


def test_pytorchs_version_is_a_string(saved):
    assert rushlight.load(saved(torch.__version__, torch)) == str(torch.__version__)


@pytest.mark.parametrize("is_zip", [True])  # PyTorch reads no generator from a legacy file
def test_functions_results_and_generators(libraries, saved):
    def functions(lib):
        F = lib.nn.functional
        return [F.relu, F.gelu, F.logsigmoid, lib.tanh, lib.linalg.norm, lib.optim.Adam]

    writer, reader = libraries
    generator = writer.Generator().manual_seed(3)
    writer.rand(5, generator=generator)
    values = functions(writer), writer.Tensor.sum, writer.eye(2).max(0), generator
    found, method, pair, twin = reader.load(saved(values, writer), weights_only=False)
    assert (found, method(reader.ones(2)).item()) == (functions(reader), 2)
    assert (type(pair), pair.indices.tolist()) == (reader.return_types.max, [0, 1])
    assert reader.rand(3, generator=twin).tolist() == writer.rand(3, generator=generator).tolist()


def network(lib):
    nn = lib.nn
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    return nn.Sequential(*layers, nn.LayerNorm(8), nn.Dropout(0.0), nn.Linear(8, 2))


def step(lib, model, optimizer):
    optimizer.zero_grad()
    loss = model(lib.arange(72.0).view(2, 1, 6, 6).sin()).square().sum()
    loss.backward()
    optimizer.step()
    return loss.item()


@pytest.mark.parametrize("is_whole", [False, True], ids=["state dicts", "whole objects"])
def test_training_resumes(libraries, saved, is_whole):
    writer, reader = libraries
    writer.manual_seed(0)
    model = network(writer)
    optimizer = writer.optim.Adam(model.parameters(), 0.01)
    step(writer, model, optimizer)
    if is_whole:
        twin, its_optimizer = reader.load(saved((model, optimizer), writer), weights_only=False)
        twin.register_forward_hook(lambda *_: None).remove()
    else:
        states = reader.load(saved((model.state_dict(), optimizer.state_dict()), writer))
        twin = network(reader)
        its_optimizer = reader.optim.Adam(twin.parameters())
        twin.load_state_dict(states[0])
        its_optimizer.load_state_dict(states[1])
    assert (type(twin[0]), list(twin.state_dict())) == (reader.nn.Conv2d, list(model.state_dict()))
    for _ in range(2):
        expected = step(writer, model, optimizer)
        assert step(reader, twin, its_optimizer) == pytest.approx(expected, rel=1e-3)


def doubled(module, args, output):
    return 2 * output


@pytest.mark.parametrize("is_zip", [True])
def test_recurrent_and_attention_layers_and_hooks(libraries, saved):
    writer, reader = libraries
    encoder = writer.nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True)
    encoder.register_forward_hook(doubled)
    model = writer.nn.Sequential(encoder, writer.nn.LSTM(4, 2)).eval()
    twin = reader.load(saved(model, writer), weights_only=False)
    results = [
        each(lib.arange(8.0).view(1, 2, 4))[0].flatten().tolist()
        for each, lib in ((model, writer), (twin, reader))
    ]
    assert results[1] == pytest.approx(results[0], abs=1e-5)


def test_subclasses(saved):
    tagged = Tagged([1.0]).requires_grad_()
    tagged.note = "kept"
    with rushlight.serialization.safe_globals([Tagged, Wrapped]):
        tagged, wrapped = rushlight.load(saved([tagged, Wrapped(rushlight.ones(2))]))
    assert (type(tagged), tagged.note, tagged.requires_grad) == (Tagged, "kept", True)
    assert (type(wrapped), (wrapped * 2).inner.tolist()) == (Wrapped, [2, 2])


def test_tensors_without_memory(saved):
    assert rushlight.load(saved(rushlight._efficientzerotensor(2))).add_(1).tolist() == [1, 1]
    with FakeTensorMode(), pytest.raises(RuntimeError, match="no values"):
        saved(rushlight.ones(2))
    with pytest.raises(RuntimeError, match="vmap"):
        rushlight.vmap(saved)(rushlight.ones(2))


@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_storages(libraries, saved):
    writer, reader = libraries
    x = writer.tensor([1, 2])
    x, storage = reader.load(saved([x, x.storage()], writer))
    storage[0] = 5
    assert (x.tolist(), storage.dtype) == ([5, 2], reader.int64)


@pytest.mark.parametrize("protocol", [1, 3, 4, 5])
def test_other_protocols(saved, protocol):
    value = {"x": rushlight.ones(1), "set": {1}, "bytes": bytearray(b"ab")}
    assert rushlight.load(saved(value, pickle_protocol=protocol)) == value


def test_pickle_module(saved):
    class Pickler(pickle._Pickler):
        def save(self, value, save_persistent_id=True):
            super().save("seen" if value is Ellipsis else value, save_persistent_id)

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            return "renamed" if name == "layout" else super().find_class(module, name)

    module = types.SimpleNamespace(Pickler=Pickler, Unpickler=Unpickler)
    file = saved([..., layout, rushlight.ones(1)], pickle_module=module)
    assert rushlight.load(file, pickle_module=module) == ["seen", "renamed", rushlight.ones(1)]
    with pytest.raises(RuntimeError, match="allow-list"):
        rushlight.load(file, pickle_module=module, weights_only=True)


def test_checkpoint_that_follows_other_bytes(libraries, saved):
    writer, reader = libraries
    file = io.BytesIO(b"header" + saved(writer.ones(2), writer).getvalue())
    file.seek(6)
    assert reader.load(file).tolist() == [1, 1]


def test_legacy_checkpoints_in_a_row():
    file = io.BytesIO()
    for value in (1, 2):
        torch.save(torch.tensor(value), file, _use_new_zipfile_serialization=False)
    file.seek(0)
    assert [rushlight.load(file).item() for _ in range(2)] == [1, 2]


def test_file_from_the_first_release():
    """Never write this file again: what a release has saved must open for ever."""
    path = pathlib.Path(__file__).with_name("first_release.pt")
    loaded = rushlight.load(path, weights_only=False)
    loaded["view"].neg_()
    assert loaded["base"].tolist() == [[0, -1, 2], [3, -4, 5]]
    assert layout(loaded["half"]) == ("torch.bfloat16", (2,), (1,), 0, [0.5, -2])
    assert loaded["model"](rushlight.tensor([1.0, 2.0])).tolist() == [5.5]
    assert loaded["state"]["0.bias"].tolist() == [0.5]
    assert loaded["plain"] == (rushlight.Size([2]), rushlight.int8, rushlight.device("cuda:1"))
