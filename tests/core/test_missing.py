import sys
from types import ModuleType

import pytest

from rushlight._core.missing import missing_name

MESSAGE = r"Rushlight does not provide 'torch\.sample\.Absent'"
DIRECT = "__getattr__ = missing_name(__name__)"
WRAPPED = "def __getattr__(name): return missing_name(__name__)(name)"


@pytest.fixture(params=[DIRECT, WRAPPED, f"__path__ = []\n{DIRECT}"])
def sample(request, monkeypatch):
    module = ModuleType("rushlight.sample")
    module.missing_name = missing_name
    exec(request.param, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return module


def test_attribute(sample):
    assert not hasattr(sample, "Absent")
    with pytest.raises(AttributeError, match=MESSAGE):
        _ = sample.Absent


def test_from_import(sample):
    with pytest.raises(ImportError, match=MESSAGE):
        from rushlight.sample import Absent  # noqa: F401


def test_a_submodule_that_is_still_loading_can_be_imported(sample, monkeypatch):
    loading = ModuleType("rushlight.sample.child")
    monkeypatch.setitem(sys.modules, loading.__name__, loading)
    from rushlight.sample import child

    assert child is loading
