"""Devices, mapping, and how a file is replaced."""

import io
import os
import subprocess
import sys
import threading
import zipfile

import pytest
import torch

import rushlight
from rushlight import serialization
from rushlight._core.gpus import registered


@pytest.mark.parametrize(
    ("map_location", "expected"),
    [
        (None, ["cpu", "cuda:1"]),
        ("cpu", ["cpu", "cpu"]),
        ("meta", ["meta", "meta"]),
        (rushlight.device("cuda"), ["cuda:0", "cuda:0"]),
        ({"cuda:1": "cuda:0"}, ["cpu", "cuda:0"]),
        (lambda storage, tag: storage, ["cpu", "cpu"]),
        (lambda storage, tag: storage.cuda(1) if tag == "cpu" else None, ["cuda:1", "cuda:1"]),
        (serialization.default_restore_location, ["cpu", "cuda:1"]),
    ],
)
def test_map_location(gpus, saved, map_location, expected):
    file = saved([rushlight.ones(2), rushlight.ones(2, device="cuda:1")])
    loaded = rushlight.load(file, map_location)
    assert [serialization.location_tag(x.untyped_storage()) for x in loaded] == expected
    assert rushlight.cuda.memory_allocated(1) == 512 * expected.count("cuda:1")
    assert all(x.is_meta or x.tolist() == [1, 1] for x in loaded)


def test_gpu_checkpoint_without_a_gpu(gpus, saved):
    data = saved(rushlight.ones(2, device="cuda")).getvalue()
    registered.clear()
    with pytest.raises(RuntimeError, match="map_location='cpu'"):
        rushlight.load(io.BytesIO(data))
    for reader in (rushlight, torch):
        assert reader.load(io.BytesIO(data), map_location="cpu").tolist() == [1, 1]


def test_mmap_is_aligned_private_and_survives_a_save(libraries, tmp_path):
    (writer, reader), path = libraries, tmp_path / "mapped.pt"
    writer.save([writer.arange(5.0), writer.ones(3, dtype=writer.int8), writer.ones(0)], path)
    x, y, _ = reader.load(path, mmap=True)
    x.add_(1)
    assert (x.data_ptr() % 64, y.data_ptr() % 64, reader.load(path)[0][0].item()) == (0, 0, 0)
    rushlight.save(None, path)
    assert (x.tolist(), y.tolist()) == ([1, 2, 3, 4, 5], [1, 1, 1])


def test_mmap_needs_a_path_and_the_zip_format(tmp_path):
    with pytest.raises(ValueError, match="path"):
        rushlight.load(io.BytesIO(), mmap=True)
    rushlight.save(1, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(RuntimeError, match="zip"):
        rushlight.load(tmp_path / "old.pt", mmap=True)


def test_records_with_64_bit_sizes(monkeypatch, tmp_path):
    monkeypatch.setattr(serialization._zip_format, "_WIDE_FROM", 8)
    serialization.save(rushlight.arange(4), tmp_path / "wide.pt")
    for reader in (rushlight, torch):
        x = reader.load(tmp_path / "wide.pt", mmap=True)
        assert (x.tolist(), x.data_ptr() % 64) == ([0, 1, 2, 3], 0)


def test_archives_that_were_compressed_or_have_no_checksums():
    plain, packed = io.BytesIO(), io.BytesIO()
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(torch.ones(2), plain)
    finally:
        torch.serialization.set_crc32_options(True)
    assert rushlight.load(io.BytesIO(plain.getvalue())).tolist() == [1, 1]
    rushlight.save(rushlight.zeros(9999), plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as to:
        for name in source.namelist():
            to.writestr(name, source.read(name))
    assert rushlight.load(io.BytesIO(packed.getvalue())).tolist() == [0] * 9999


def test_disk_that_fills_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("no space left")

    rushlight.save("old", path := tmp_path / "model.pt")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="no space"):
        rushlight.save("new", path)
    assert (list(tmp_path.iterdir()), rushlight.load(path)) == ([path], "old")


def test_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    writer = threading.Thread(target=rushlight.save, args=(rushlight.ones(1), path))
    writer.start()
    data = path.read_bytes()
    writer.join()
    assert (path.is_fifo(), rushlight.load(io.BytesIO(data)).item()) == (True, 1)


def test_same_object_gives_the_same_bytes(saved):
    first, second = (saved({"w": rushlight.ones(2)}).getvalue() for _ in range(2))
    assert first == second
    assert saved(1, pickle_protocol=serialization.DEFAULT_PROTOCOL).read() == saved(1).read()


def test_files_are_the_same_under_the_alias(tmp_path):
    torch.save(torch.nn.Linear(1, 1), tmp_path / "in.pt")
    (tmp_path / "resave.py").write_text(
        "import torch\n"
        "model = torch.load('in.pt', weights_only=False)\n"
        "torch.save([model, torch.__version__, torch.Tensor, torch.ones(1)], 'out.pt')\n"
    )
    subprocess.run(
        [sys.executable, "-m", "rushlight", "run", "resave.py"], cwd=tmp_path, check=True
    )
    assert b"crushlight" not in (tmp_path / "out.pt").read_bytes()  # c starts a global
    loaded = torch.load(tmp_path / "out.pt", weights_only=False)
    assert list(map(type, loaded)) == [torch.nn.Linear, str, type(torch.Tensor), torch.Tensor]
