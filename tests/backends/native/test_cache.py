"""The cache saves builds, and nothing that happens to it costs more than a build."""

import errno
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from rushlight._backends import tuning
from rushlight._backends.native import cache, toolchain
from rushlight._backends.native.toolchain import Unit
from tests.compiler.processes import TWO_FUNCTIONS, printed, run, start

FORBID_BUILDS = """
    from rushlight._backends.native import toolchain
    toolchain.build = lambda *_: exit("something was built")"""


def answer(number=42):
    return cache.library([Unit(f"int answer(void) {{ return {number}; }}", False)]).answer()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path / "new" / "cache"))
    return tmp_path / "new" / "cache"


@pytest.fixture
def builds(monkeypatch):
    made, build = [], toolchain.build
    monkeypatch.setattr(toolchain, "build", lambda *args: made.append(args) or build(*args))
    return made


def test_processes_fill_one_cache_at_once_and_the_next_builds_nothing(folder):
    racers = [start(TWO_FUNCTIONS, PYTHONHASHSEED=seed) for seed in (1, 2)]
    assert [printed(each) for each in racers] == [["replayed"]] * 2
    assert {each.suffix for each in folder.iterdir()} == {".lib"}
    assert run(FORBID_BUILDS + TWO_FUNCTIONS, PYTHONHASHSEED=3) == ["replayed"]


def test_threads_write_one_entry_at_once(folder):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(answer, [1, 2] * 6)) == [1, 2] * 6
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[:20], id="part of the digest"),
        pytest.param(lambda content: content[: len(content) // 2], id="truncated"),
        pytest.param(lambda content: content[::-1], id="garbage"),
        pytest.param(lambda content: content[:-1] + bytes([content[-1] ^ 1]), id="one bit"),
    ],
)
def test_a_damaged_entry_is_built_again_and_mended(folder, builds, damage):
    answer()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (answer(), answer(), len(builds)) == (42, 42, 2)


def test_an_entry_under_another_name_is_not_believed(folder):
    answer(1), answer(2)
    first, second = folder.iterdir()
    second.write_bytes(first.read_bytes())
    assert (answer(1), answer(2)) == (1, 2)


def test_loaded_code_survives_damage_to_its_entry(folder):
    library = cache.library([Unit("int answer(void) { return 5; }", False)])
    (entry,) = folder.iterdir()
    os.truncate(entry, 0)
    assert library.answer() == 5


def test_a_folder_in_place_of_an_entry(folder):
    answer()
    (entry,) = folder.iterdir()
    entry.unlink()
    entry.mkdir()
    assert answer() == 42
    assert list(folder.iterdir()) == [entry]


@pytest.mark.parametrize("is_parent", [False, True])
def test_a_file_in_place_of_the_folder(folder, is_parent):
    file = folder.parent if is_parent else folder
    file.parent.mkdir(exist_ok=True)
    file.write_text("precious")
    assert answer() == 42
    assert file.read_text() == "precious"


def test_a_read_only_cache_is_still_read(folder, builds):
    answer(1)
    folder.chmod(0o500)
    try:
        assert (answer(1), answer(2), len(builds)) == (1, 2, 2)
    finally:
        folder.chmod(0o700)


@pytest.mark.parametrize(
    ("module", "name", "code"),
    [(tempfile, "mkstemp", errno.EROFS), (os, "replace", errno.ENOSPC)],
)
def test_a_write_that_fails_leaves_nothing(folder, monkeypatch, module, name, code):
    def fail(*args, **kwargs):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(module, name, fail)
    assert answer() == 42
    assert not list(folder.iterdir())


def test_the_oldest_entries_make_room_and_other_files_stay(folder, builds, monkeypatch):
    answer(1)
    (oldest,) = folder.iterdir()
    (other := folder / "notes.lib").write_bytes(oldest.read_bytes())
    for each in (oldest, other):
        os.utime(each, (0, 0))
    monkeypatch.setattr(tuning, "MAX_CACHE_BYTES", oldest.stat().st_size * 5 // 2)
    assert [answer(number) for number in (2, 3, 2, 3)] == [2, 3, 2, 3]
    assert (oldest.exists(), other.exists(), len(builds)) == (False, True, 3)


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is a convention of Linux")
def test_the_environment_chooses_the_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for variable, value, expected in [
        ("RUSHLIGHT_CACHE_DIR", "", ".cache/rushlight"),
        ("XDG_CACHE_HOME", tmp_path / "xdg", "xdg/rushlight"),
        ("RUSHLIGHT_CACHE_DIR", tmp_path / "chosen", "chosen"),
    ]:
        monkeypatch.setenv(variable, str(value))
        assert answer() == 42
        assert len(list((tmp_path / expected).iterdir())) == 1
        assert (tmp_path / expected).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("change", ["group writes", "all write", "owner", "link", "pipe"])
def test_an_entry_that_another_user_could_have_written_is_built_again(folder, builds, change):
    answer()
    (entry,) = folder.iterdir()
    if change == "owner":
        if os.geteuid():
            pytest.skip("only root can give a file away")
        os.chown(entry, 12345, -1)
    elif change == "link":
        entry.symlink_to(entry.rename(folder / "elsewhere"))
    elif change == "pipe":
        entry.unlink()
        os.mkfifo(entry, 0o600)
    else:
        entry.chmod(0o620 if change == "group writes" else 0o602)
    assert (answer(), answer(), len(builds)) == (42, 42, 2)


@pytest.mark.parametrize("is_parent", [False, True])
@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_a_folder_that_others_can_change_is_not_used(folder, builds, is_parent, mode):
    answer(1)
    (folder.parent if is_parent else folder).chmod(mode)
    with pytest.warns(UserWarning, match="RUSHLIGHT_CACHE_DIR") as caught:
        assert (answer(1), answer(2)) == (1, 2)
    assert (len(builds), len(caught), len(list(folder.iterdir()))) == (3, 1, 1)


def test_a_cache_is_private_whatever_the_umask_and_may_lie_in_a_sticky_folder(folder, builds):
    folder.parent.parent.chmod(0o1777)
    umask = os.umask(0)
    try:
        assert (answer(), answer(), len(builds)) == (42, 42, 1)
    finally:
        os.umask(umask)


def test_code_is_not_built_or_loaded_where_others_could_swap_it(folder, tmp_path, monkeypatch):
    (unsafe := tmp_path / "unsafe").mkdir()
    unsafe.chmod(0o777)
    os.utime(unsafe, (0, 0))
    monkeypatch.setattr(tempfile, "tempdir", str(unsafe))
    assert (answer(), unsafe.stat().st_mtime) == (42, 0)
