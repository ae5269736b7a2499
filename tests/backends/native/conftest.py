import pytest

import rushlight as rl
from rushlight._backends.native import eager
from rushlight._core.primitive import forget_plans


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(0)


@pytest.fixture
def set_threads():
    before = rl.get_num_threads()
    yield rl.set_num_threads
    rl.set_num_threads(before)


@pytest.fixture
def native_runs(monkeypatch):
    """The jobs that eager calls give to C."""
    jobs, call = [], eager.EagerKernel.__call__

    def spy(kernel, *arrays):
        result = call(kernel, *arrays)
        assert not eager._Compiler.is_missing
        jobs.append(kernel._job)
        return result

    monkeypatch.setattr(eager.EagerKernel, "__call__", spy)
    return jobs


@pytest.fixture
def always_native(monkeypatch, native_runs):
    """Small eager calls run in C too."""
    for name in ("matmul", "convolution", "pooling"):
        monkeypatch.setattr(f"rushlight._primitives.{name}._MIN_NATIVE", 0)
    monkeypatch.setattr("rushlight._primitives.matmul._MIN_MATRIX", 0)
    forget_plans()
    yield
    forget_plans()
    assert native_runs
