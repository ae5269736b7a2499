"""An archive that is damaged, or that holds what cannot be read, ends in an error that says so."""

import functools
import io
import pickle
import random

import pytest
import torch

import rushlight
from tests.jit import models
from tests.jit.archives import QUIET, edited
from tests.serialization.test_bad_files import LOAD_ERRORS, mutated

pytestmark = pytest.mark.filterwarnings(*QUIET)


@functools.cache
def archive():
    return torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)).save_to_buffer()


def load(data):
    return rushlight.jit.load(io.BytesIO(data))


def with_statement(statement):
    return edited(
        archive(), ".py", lambda s: s.replace(b"return", f"{statement}\n    return".encode())
    )


def test_only_trusted_files_load(monkeypatch):
    with pytest.raises(RuntimeError, match=r"TorchScript.*jit\.load"):
        rushlight.load(io.BytesIO(archive()))
    with pytest.raises(ValueError, match="TorchScript"):
        rushlight.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(archive()))
    assert rushlight.load(io.BytesIO(archive()), "meta", weights_only=False).weight.is_meta
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(RuntimeError, match="TorchScript"):
        rushlight.load(io.BytesIO(archive()), weights_only=False)


UNREADABLE = {
    "import math": "construct Import",
    "_ = lambda: 1": "construct Lambda",
    "_ = [x for x in input]": "construct ListComp",
    "_ = 9 ** 9": "construct BinOp",
    "torch.add(*input)": "construct Starred",
    "global weight": "construct Global",
    "len(input)": "name len",
    "input.__class__": "attribute '__class__'",
    'getattr(input, "numpy")': "attribute 'numpy'",
    "torch.nn.Linear": "name torch.nn.Linear",
    "CONSTANTS.c9": "name CONSTANTS.c9",
    "torch.made_up(input)": "operator aten::made_up",
    "torch.load(input)": "operator aten::load",
    "ops.vision.nms(input)": "operator vision::nms",
    "isinstance(input, RRef[int])": "type RRef",
}


@pytest.mark.parametrize("statement", UNREADABLE)
def test_what_cannot_be_read_is_named(statement):
    with pytest.raises(NotImplementedError, match=rf"{UNREADABLE[statement]}.* line \d+ of code/"):
        load(with_statement(statement))


def test_unknown_operator_in_a_branch_fails_when_reached():
    model = load(with_statement("if self.training:\n      torch.made_up(input)"))
    assert model.eval()(rushlight.ones(2)).shape == (2,)
    with pytest.raises(NotImplementedError, match="aten::made_up"):
        model.train()(rushlight.ones(2))


def test_users_operators_are_found():
    @rushlight.library.custom_op("archived::clear", mutates_args=())
    def clear(x: rushlight.Tensor) -> rushlight.Tensor:
        return x * 0

    model = load(with_statement("input = ops.archived.clear(input)"))
    assert model(rushlight.ones(2)).equal(model.bias)


@pytest.mark.parametrize(
    ("record", "edit", "cause"),
    [
        (".py", lambda s: s + b"#" * 2**24, "limit"),
        (".py", lambda s: s + b"def (", "cannot parse"),
        (".py", lambda s: s + b"x = " + b"-" * 10**5 + b"1", "cannot parse"),
        (".py", lambda s: s + b"def f(x):\n  return x" + b".bias" * 2000, "cannot (parse|read)"),
        (".py", lambda s: s.replace(b"Linear(", b"Other("), "does not define"),
        (".py", lambda s: s + b"def f(x=torch.ones([99999, 99999])): pass", "within a constant"),
        ("version", lambda _: b"99", "version '99'"),
        ("data/0", lambda s: s[:-1], "has 15 bytes"),
        ("data.pkl", lambda _: b"cos\ngetcwd\n)R.", "os.getcwd"),
        ("data.pkl", lambda _: pickle.dumps(1), "no module"),
        ("constants.pkl", lambda _: pickle.dumps(1), "no tuple"),
    ],
)
def test_damaged_archive(record, edit, cause):
    with pytest.raises(LOAD_ERRORS, match=cause):
        load(edited(archive(), record, edit))


@pytest.mark.parametrize("record", ["", ".py", "data.pkl"])
def test_fuzzed_archives_load_or_raise(record):
    whole, refused = torch.jit.script(models.Language()).save_to_buffer(), 0
    mutate = functools.partial(mutated, rng=random.Random(0))
    for _ in range(100):
        try:
            load(
                edited(whole, "models.py" if record == ".py" else record, mutate)
                if record
                else mutate(whole)
            )
        except LOAD_ERRORS:
            refused += 1
    assert 20 < refused < 100
