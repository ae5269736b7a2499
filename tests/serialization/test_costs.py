"""What `save` and `load` read, hold and can nest."""

import io
import sys
import types
import weakref

import pytest

import rushlight
from rushlight._core import hardware

both_formats = pytest.mark.parametrize("is_zip", [True, False])


class Counting(io.BytesIO):
    count = 0

    def read(self, size=-1):
        self.count += len(data := super().read(size))
        return data

    def readinto(self, buffer):
        self.count += (count := super().readinto(buffer))
        return count


def saved(value, is_zip=True):
    rushlight.save(value, file := Counting(), _use_new_zipfile_serialization=is_zip)
    file.seek(0)
    return file


@both_formats
@pytest.mark.parametrize("where", ["meta", rushlight.device("meta"), {"cpu": "meta"}])
def test_loading_to_meta_reads_no_record(where, is_zip):
    x = rushlight.ones(500, 500)
    whole, column = rushlight.load(file := saved([x, x[:, 3]], is_zip), map_location=where)
    assert file.count < 100_000
    assert (column.is_meta, column.stride(), column.storage_offset()) == (True, (500,), 3)
    assert column.untyped_storage() is whole.untyped_storage()


@both_formats
def test_saving_downloads_each_storage_once_and_holds_one_at_a_time(monkeypatch, is_zip):
    copies = []

    def download(array):
        assert not any(each() is not None for each in copies)
        copies.append(weakref.ref(copy := array.copy()))
        return copy

    tensors = [rushlight.full((4,), number) for number in range(3)]
    with monkeypatch.context() as patch:
        patch.setattr(hardware, "on_host", download)
        file = saved(tensors, is_zip)
    assert ([x[0].item() for x in rushlight.load(file)], len(copies)) == ([0, 1, 2], 3)


NESTINGS = {
    "dict": (lambda x: {"next": x}, lambda x: x["next"], 490),
    "list": (lambda x: [x, 0], lambda x: x[0], 490),
    "tuple": (lambda x: (x,), lambda x: x[0], 980),
    "object": (lambda x: types.SimpleNamespace(next=x), lambda x: x.next, 330),
}


@both_formats
@pytest.mark.parametrize("kind", NESTINGS)
def test_structures_nest_as_deep_as_in_the_c_pickler(kind, is_zip):
    wrap, unwrap, depth = NESTINGS[kind]
    value, limit = rushlight.ones(1), sys.getrecursionlimit()
    for _ in range(depth):
        value = wrap(value)
    value = rushlight.load(saved(value, is_zip), weights_only=kind != "object")
    for _ in range(depth):
        value = unwrap(value)
    assert (value.tolist(), sys.getrecursionlimit()) == ([1], limit)


def test_an_endless_object_is_an_error():
    class Endless:
        def __reduce__(self):
            return list, ([Endless()],)

    limit = sys.getrecursionlimit()
    with pytest.raises(RecursionError):
        saved(Endless())
    assert sys.getrecursionlimit() == limit
