"""What a release has saved must open for ever, wherever the library's files have moved since."""

import io
import pathlib
import pickle

import pytest

import rushlight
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


def test_plain_pickle_of_today():
    check(pickle.loads(pickle.dumps(whole_objects.build())))


def global_named(module, name):
    return pickle.loads(f"c{module}\n{name}\n.".encode())


@pytest.mark.parametrize("module", NAMES)
def test_every_name_of_the_first_release_is_found(module):
    assert None not in [global_named(module, name) for name in NAMES[module]]


def test_old_names_lead_to_the_same_thing():
    assert global_named("rushlight.operators.matrices", "cholesky") is rushlight.Tensor.cholesky
    assert global_named("rushlight.operators.factorisations", "qr") is rushlight.linalg.qr
    assert global_named("rushlight.operators.creation", "zeros") is rushlight.zeros
    assert global_named("rushlight.operators.legacy", "type_") is rushlight.Tensor.type
    assert global_named("rushlight.core.devices", "device") is rushlight.device
    with pytest.raises(AttributeError, match="Other"):
        global_named("rushlight._hook_tables", "Other")
    with pytest.raises(ModuleNotFoundError):
        global_named("rushlight.never_there", "RemovableHandle")


@pytest.mark.parametrize(
    ("old_name", "allowed"),
    [
        (b"rushlight._hook_tables\nRemovableHandle", RemovableHandle),
        (b"torch.arrays.lapack\nLinAlgError", rushlight.linalg.LinAlgError),
        (b"rushlight.optim.lr_scheduler._decay\nStepLR", rushlight.optim.lr_scheduler.StepLR),
    ],
)
def test_the_allow_list_knows_a_class_by_its_old_name(old_name, allowed):
    file = io.BytesIO()
    rushlight.save(io.BytesIO, file, _use_new_zipfile_serialization=False)
    data = file.getvalue().replace(b"_io\nBytesIO", old_name)
    with pytest.raises(pickle.UnpicklingError, match="allow-list"):
        rushlight.load(io.BytesIO(data))
    with safe_globals([allowed]):
        assert rushlight.load(io.BytesIO(data)) is allowed


def test_methods_are_named_through_their_class(saved):
    methods = rushlight.Tensor.new_zeros, rushlight.Tensor.retain_grad, rushlight.Tensor.__add__
    assert get_unsafe_globals_in_checkpoint(saved(methods)) == ["builtins.getattr"]
