"""A damaged, foreign or untrusted file ends in an error that names the cause."""

import argparse
import gzip
import io
import pickle
import random
import zipfile

import numpy as np
import pytest
import torch

import rushlight
from rushlight import serialization

LOAD_ERRORS = (RuntimeError, pickle.UnpicklingError, EOFError)


def zipped(value):
    rushlight.save(value, file := io.BytesIO())
    return file.getvalue()


def with_pickle(checkpoint, edit):
    """The archive with another pickle, under a checksum that is right."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(checkpoint)) as source, zipfile.ZipFile(out, "w") as target:
        for name in source.namelist():
            target.writestr(name, (edit if name.endswith(".pkl") else bytes)(source.read(name)))
    return io.BytesIO(out.getvalue())


def by_numpy(save):
    save(file := io.BytesIO(), np.ones(2))
    return file.getvalue()


FOREIGN = {
    "empty": b"",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
    "safetensors": (2).to_bytes(8, "little") + b"{}",
    "web page": b"\n<!DOCTYPE html>",
    "NumPy array": by_numpy(np.save),
    "NumPy archive": by_numpy(np.savez),
    "compressed": gzip.compress(b"abc"),
    "plain pickle": pickle.dumps({}),
    "starts with": b"hello",
    "cut short": zipped(1)[:-1],
}


@pytest.mark.parametrize("cause", FOREIGN)
def test_foreign_file(cause):
    with pytest.raises(LOAD_ERRORS, match=cause):
        rushlight.load(io.BytesIO(FOREIGN[cause]))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"K\x07\x85", b"K\x08\x85", "outside its storage"),
        (b"QK\x00", b"QK\x01", "outside its storage"),
        (b"K\x01\x85", b"J\xff\xff\xff\xff\x85", "negative"),
        (b"K\x07t", b"\x8a\x06\0\0\0\0\0\x10t", "has 28 bytes"),
        (b"FloatStorage", b"QInt8Storage", "does not provide"),
    ],
)
def test_inconsistent_file(old, new, cause):
    file = with_pickle(zipped(rushlight.ones(7)), lambda data: data.replace(old, new))
    with pytest.raises(LOAD_ERRORS, match=cause):
        rushlight.load(file)


def test_changed_value_fails_the_checksum():
    data = zipped(rushlight.tensor(list(b"values"), dtype=rushlight.uint8))
    with pytest.raises(RuntimeError, match="checksum"):
        rushlight.load(io.BytesIO(data.replace(b"values", b"valued")))


def test_file_cut_anywhere(saved):
    whole = saved({"w": rushlight.ones(3)}).getvalue()
    for length in range(len(whole)):
        with pytest.raises(LOAD_ERRORS):
            rushlight.load(io.BytesIO(whole[:length]))


REFUSED = {
    "a function": b"cos\ngetcwd\n)R.",
    "a function of the library": b"ctorch\nmanual_seed\nK\x01\x85R.",
    "a path through attributes": b"\x80\x04ctorch\nsave.__globals__\n.",
    "the command line": b"ctorch.__main__\nmain\n.",
    "a call of a class that may only be named": b"ctorch\nFloatTensor\nK\x01\x85R.",
    "the old way to call": b"(K\x01itorch\nFloatStorage\n.",
    "a change to a dtype": b"ctorch\nfloat32\n}Vnote\nK\x01sb.",
    "a change to a class": b"ctorch\nTensor\nN}Vnote\nK\x01s\x86b.",
    "a large allocation": b"c__builtin__\nbytearray\nJ\xff\xff\xff\x7f\x85R.",
    "a false length": b"\x80\x05\x96\xff\xff\xff\xff\xff\0\0\0.",
    "another codec": b"c_codecs\nencode\nVa\nVrot13\n\x86R.",
}


@pytest.mark.parametrize("what", REFUSED)
def test_allow_list_refuses(what):
    with pytest.raises((pickle.UnpicklingError, EOFError)):
        rushlight.load(with_pickle(zipped(1), lambda _: REFUSED[what]))
    assert not any(hasattr(each, "note") for each in (rushlight.float32, rushlight.Tensor))


def test_attributes_cannot_replace_a_tensors_fields(saved):
    x = rushlight.ones(2)
    vars(x)["_offset_"] = 400
    assert rushlight.load(saved(x)).storage_offset() == 0


def test_additions_to_the_allow_list(saved):
    data = saved([argparse.Namespace(lr=1), torch.nn.ReLU()], torch).getvalue()
    unsafe = serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data))
    assert unsafe == ["argparse.Namespace", "torch.nn.modules.activation.ReLU"]
    serialization.add_safe_globals([rushlight.nn.ReLU])
    try:
        with serialization.safe_globals([(argparse.Namespace, unsafe[0]), rushlight.nn.ReLU]):
            options, layer = rushlight.load(io.BytesIO(data))
        assert (options.lr, type(layer)) == (1, rushlight.nn.ReLU)
        assert serialization.get_safe_globals() == [rushlight.nn.ReLU]
        with pytest.raises(pickle.UnpicklingError, match=r"argparse\.Namespace"):
            rushlight.load(io.BytesIO(data))
    finally:
        serialization.clear_safe_globals()
    assert serialization.get_safe_globals() == []


def test_variables_that_set_the_default(saved, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    assert rushlight.load(saved(range(2))) == range(2)
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(pickle.UnpicklingError, match="range"):
        rushlight.load(saved(range(2)), weights_only=False)


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, other, length = rng.randrange(len(data)), rng.randrange(len(data)), rng.randint(1, 8)
        data[at : at + rng.choice([0, 1, 1, length])] = rng.choice(
            [b"", rng.randbytes(1), b"\xff" * length, data[other : other + length]]
        )
    return bytes(data)


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_fuzzed_files_load_or_raise(saved, is_zip):
    base, rng = rushlight.arange(6.0), random.Random(0)
    state = rushlight.nn.Linear(2, 1).state_dict(keep_vars=True)
    whole = saved([state, base[1::2], base.long(), {1}, b"a", rushlight.Size([1])]).getvalue()
    refused = 0
    for attempt in range(800):
        if is_zip and attempt % 2:
            file = with_pickle(whole, lambda data: mutated(data, rng))
        else:
            file = io.BytesIO(mutated(whole, rng))
        try:
            rushlight.load(file)
        except LOAD_ERRORS:
            refused += 1
    assert 400 < refused < 800
