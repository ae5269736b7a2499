"""What a release has saved must open for ever, wherever the library's files have moved since."""

import io
import pathlib
import pickle
import sys

import pytest

import rushlight
from rushlight._core.saved_names import HOMES, present_name
from rushlight.serialization import get_unsafe_globals_in_checkpoint, safe_globals
from rushlight.testing import assert_close
from rushlight.utils.hooks import RemovableHandle
from tests.serialization import whole_objects

FOLDER = pathlib.Path(__file__).parent
LINES = (FOLDER / "saved_names.txt").read_text().splitlines()[1:]
NAMES = {f"rushlight.{module}": names for module, *names in map(str.split, LINES)}


def check(loaded):
    x = loaded["x"]
    for name, module in loaded["modules"].items():
        assert_close(module(x), loaded["results"][name])
        module.load_state_dict(module.state_dict())
    assert loaded["modules"]["compiled"]._compile_settings.max_variants == 3
    assert loaded["lazy"](x).shape == (3, 4)
    hooked, handle = loaded["hook"]
    assert_close(hooked(x), 2 * x)
    handle.remove()
    assert type(handle) is RemovableHandle
    trained, optimizer, scheduler = loaded["training"]
    before = trained.bias.detach().clone()
    trained(x).sum().backward()
    optimizer.step()
    scheduler.step()
    assert_close(trained.bias.detach(), before - 0.25)
    assert optimizer.param_groups[0]["lr"] == 0.125
    assert loaded["keys"].missing_keys == ["weight", "bias"]
    assert_close(loaded["distribution"].loc, x)
    assert_close(loaded["inverse"](x.exp()), x)
    assert loaded["constraint"].check(x.exp()).all()
    assert loaded["generator"].initial_seed() == 1
    assert loaded["storage"].tolist() == [1, 2]
    fresh = whole_objects.build()
    assert (loaded["constants"], loaded["functions"]) == (fresh["constants"], fresh["functions"])


def test_whole_objects_from_the_first_release():
    """Never write this file again."""
    check(rushlight.load(FOLDER / "first_release_whole.pt", weights_only=False))


def test_plain_pickle_from_the_first_release():
    """Never write this file again."""
    check(pickle.loads((FOLDER / "first_release_whole.pickle").read_bytes()))


def test_whole_objects_of_today(saved):
    check(rushlight.load(saved(whole_objects.build()), weights_only=False))


@pytest.mark.parametrize("module", NAMES)
def test_every_saved_name_is_found(module):
    for name in NAMES[module]:
        found = pickle.loads(f"c{module}\n{name}\n.".encode())
        home, respelled = present_name(module, name)
        assert found is getattr(sys.modules[home], respelled)


def test_new_files_hold_only_names_that_last(saved):
    for full in get_unsafe_globals_in_checkpoint(saved(whole_objects.build())):
        module, _, name = full.rpartition(".")
        root, _, path = module.partition(".")
        if root == "rushlight":
            assert name in NAMES.get(module, ()), full
        elif root == "torch":
            assert path not in HOMES, full
            assert "._" not in full, full


def test_methods_are_named_through_their_class(saved):
    methods = rushlight.Tensor.new_zeros, rushlight.Tensor.retain_grad
    assert get_unsafe_globals_in_checkpoint(saved(methods)) == ["builtins.getattr"]


@pytest.fixture
def moved(monkeypatch):
    """As if the handle had been `rushlight.gone.away.Handle` in the first release."""
    for key in [key for key, home in HOMES.items() if RemovableHandle.__module__.endswith(home)]:
        monkeypatch.delitem(HOMES, key)
    home = RemovableHandle.__module__.partition(".")[2]
    monkeypatch.setitem(HOMES, "gone.away:Handle", f"{home}:RemovableHandle")
    yield
    vars(rushlight).pop("gone", None)
    for name in ("rushlight.gone", "rushlight.gone.away"):
        sys.modules.pop(name, None)


@pytest.mark.usefixtures("moved")
def test_what_has_moved_keeps_its_name_in_files(saved):
    data = saved(RemovableHandle({})).getvalue()
    assert get_unsafe_globals_in_checkpoint(io.BytesIO(data)) == ["rushlight.gone.away.Handle"]
    assert type(rushlight.load(io.BytesIO(data), weights_only=False)) is RemovableHandle
    with pytest.raises(pickle.UnpicklingError, match="allow-list"):
        rushlight.load(io.BytesIO(data))
    with safe_globals([RemovableHandle]):
        assert type(rushlight.load(io.BytesIO(data))) is RemovableHandle


@pytest.mark.usefixtures("moved")
def test_plain_pickle_finds_what_has_moved():
    assert pickle.loads(b"crushlight.gone.away\nHandle\n.") is RemovableHandle
    with pytest.raises(AttributeError):
        pickle.loads(b"crushlight.gone.away\nOther\n.")
    with pytest.raises(ModuleNotFoundError):
        pickle.loads(b"crushlight.gone.elsewhere\nHandle\n.")
