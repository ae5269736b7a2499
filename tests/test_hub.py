"""Downloads, from file URLs."""

import hashlib
import os
import pickle
import zipfile

import pytest

import rushlight
from rushlight import hub
from rushlight.utils import model_zoo


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A checkpoint with its hash in its name."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    rushlight.save({"w": rushlight.ones(1)}, path := tmp_path / "new")
    return path.rename(tmp_path / f"net-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.pth")


def test_download_is_checked_and_kept(source, tmp_path):
    assert hub.load_state_dict_from_url(source.as_uri(), check_hash=True)["w"].item() == 1
    source.unlink()
    assert model_zoo.load_url(source.as_uri(), map_location="meta")["w"].is_meta
    assert hub.get_dir() == str(tmp_path / "home" / "hub")
    assert os.listdir(tmp_path / "home" / "hub" / "checkpoints") == [source.name]


def test_wrong_hash_leaves_nothing(source, tmp_path):
    with pytest.raises(RuntimeError, match="hash"):
        hub.download_url_to_file(source.as_uri(), tmp_path / "copy", hash_prefix="0000")
    assert list(tmp_path.iterdir()) == [source]


def test_zipped_checkpoint_in_a_chosen_folder(source, tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "_chosen_dir", None)
    hub.set_dir(tmp_path / "chosen")
    with zipfile.ZipFile(packed := tmp_path / "net.zip", "w") as archive:
        archive.write(source, "net.pth")
    assert hub.load_state_dict_from_url(packed.as_uri(), file_name="other")["w"].item() == 1
    assert (tmp_path / "chosen" / "checkpoints" / "other").exists()


def test_download_is_held_to_the_allow_list(source):
    rushlight.save(range(2), source)
    with pytest.raises(pickle.UnpicklingError):
        hub.load_state_dict_from_url(source.as_uri())
    assert hub.load_state_dict_from_url(source.as_uri(), weights_only=False) == range(2)
