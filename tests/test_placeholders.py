"""Names that only have to exist: they serve an import, and raise when they are used."""

import abc
import importlib
import pickle
import sys
import typing

import pytest

import rushlight
from rushlight import _placeholders, nn
from rushlight._placeholders import only_exists

MODULES = [name for name in _placeholders._table() if not name.endswith((".*", ".ops.aten"))]


def listed(module):
    return [entry[1] for entry in map(_placeholders._ENTRY.match, words(module)) if entry]


def words(module):
    return _placeholders._table()[module].split()


def test_every_entry_resolves_and_hides_nothing_real():
    assert len(MODULES) > 100
    for name in MODULES:
        module = importlib.import_module(name)
        for each in listed(name):
            value = _placeholders.value_of(name, each)
            is_submodule = sys.modules.get(f"{name}.{each}") is getattr(module, each)
            assert is_submodule or getattr(module, each) is value, f"{name}.{each} is real"
        assert not hasattr(module, "no_such_name")


@pytest.mark.parametrize("module", ["", ".cuda", ".onnx", ".ao.quantization", ".distributed.fsdp"])
def test_pytorch_has_the_names(module):
    theirs = importlib.import_module(f"torch{module}")
    assert [name for name in listed(f"rushlight{module}") if not hasattr(theirs, name)] == []


def test_a_name_serves_as_a_type():
    from rushlight.distributed.tensor import DTensor

    def annotated(x: DTensor | None, y: list[DTensor[int]]): ...

    assert typing.get_type_hints(annotated) == {"x": DTensor | None, "y": list[DTensor]}
    assert not isinstance(rushlight.ones(1), DTensor)
    assert DTensor is rushlight.distributed._tensor.DTensor
    assert pickle.loads(pickle.dumps(DTensor)) is DTensor


def test_every_use_names_the_feature():
    from rushlight.ao.quantization import QuantStub

    class Extended(QuantStub, nn.Module, abc.ABC, option=True): ...

    saved = QuantStub.__new__(QuantStub)
    saved.training = True
    for use in (QuantStub, Extended, lambda: pickle.loads(pickle.dumps(saved))):
        with pytest.raises(NotImplementedError, match=r"torch\.ao\.quantization\.QuantStub"):
            use()
    with pytest.raises(NotImplementedError, match=r"torch\.onnx\.export"):
        rushlight.onnx.export(nn.ReLU(), (), "model.onnx")
    with pytest.raises(NotImplementedError, match=r"DTensor\.from_local"):
        rushlight.distributed.tensor.DTensor.from_local(rushlight.ones(1))
    with pytest.raises(NotImplementedError, match=r"aten\._pin_memory"):
        rushlight.ops.aten._pin_memory.default(rushlight.ones(1))


def test_enumerations_have_members_and_errors_can_be_caught():
    from rushlight.distributed.fsdp import ShardingStrategy

    assert ShardingStrategy.NO_SHARD is ShardingStrategy.NO_SHARD
    assert ShardingStrategy.NO_SHARD is not ShardingStrategy.FULL_SHARD
    assert issubclass(rushlight.cuda.CudaError, RuntimeError)
    assert issubclass(rushlight.serialization.SourceChangeWarning, Warning)


def test_declarations_for_absent_features_are_accepted():
    from rushlight.distributed.tensor import Shard
    from rushlight.onnx.symbolic_helper import parse_args

    assert isinstance(Shard(0), Shard)
    assert parse_args("v")(len) is len
    assert rushlight.distributed.rpc.api._require_initialized(len) is len


def test_probes_find_no_feature_that_would_then_fail():
    for name in MODULES:
        if "is_available" in listed(name):
            assert importlib.import_module(name).is_available() is False
    assert not rushlight.onnx.is_in_onnx_export()
    assert not hasattr(rushlight, "_grouped_mm")
    assert not hasattr(nn.functional, "grouped_mm")
    assert not hasattr(rushlight.linalg, "sum")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("torch.onnx.export", True),
        ("torch.distributed.tensor.DTensor.from_local", True),
        ("torch.ops.aten._pin_memory.default", True),
        ("torch.onnx", False),
        ("torch.onnx.is_in_onnx_export", False),
        ("torch.onnx.no_such_name", False),
        ("torch.nn.modules.conv._pair", False),
        ("torch.ops.aten.add", False),
        ("torch.relu", False),
    ],
)
def test_only_exists(name, expected):
    assert only_exists(name) is expected


def test_real_names_are_found_where_pytorch_happens_to_hold_them():
    from rushlight.cuda.amp.grad_scaler import GradScaler
    from rushlight.distributions.multivariate_normal import Distribution
    from rushlight.nn.modules.conv import LazyConv2d, _pair, _size_2_t

    assert (_pair(3), _size_2_t) == ((3, 3), int | tuple[int, int])
    assert (LazyConv2d, GradScaler) == (nn.LazyConv2d, rushlight.cuda.amp.GradScaler)
    assert Distribution is rushlight.distributions.Distribution
    assert rushlight._C._fft.fft_rfft is rushlight.fft.rfft
    assert rushlight._C._nn.gelu is nn.functional.gelu
    assert not hasattr(nn.modules.utils, "no_such_name")
