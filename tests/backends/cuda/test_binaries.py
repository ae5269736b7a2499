"""Kernels are built by the real NVRTC, keep denormal numbers, and are kept on disk."""

from unittest import mock

import pytest

import rushlight as rl

nvrtc = pytest.importorskip("cupy.cuda").nvrtc
binaries = pytest.importorskip("rushlight._backends.cuda.binaries")

SOURCE = 'extern "C" __global__ void halve(float *x) { x[0] *= 0.5f; }'


@pytest.fixture
def builds(gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path))
    with (
        mock.patch.object(binaries, "nvrtc", nvrtc),
        mock.patch.object(binaries, "compiled", wraps=binaries.compiled) as compiled,
    ):
        yield compiled


def arithmetic(x):
    return ((x * x + x) / 2 - x.sqrt() * x).abs().where(x > 0, -x).sum()


def test_denormal_numbers_are_kept():
    x = rl.full((3,), 1e-40)
    assert arithmetic(x.cuda()).item() == arithmetic(x).item() > 0


def test_no_arithmetic_in_the_ptx_flushes(emulation, monkeypatch):
    monkeypatch.setattr(emulation.driver, "_built", {})
    arithmetic(rl.ones(3, device="cuda"))
    sources = list(emulation.device.sources)
    ptx = emulation.compile_new_kernels_with_nvrtc()
    assert "mul.rn.f32" in ptx and "sqrt.rn.f32" in ptx and ".ftz" not in ptx
    emulation.device.sources.extend(sources)
    flushing = [each.replace("ftz=false", "ftz=true") for each in binaries.OPTIONS]
    monkeypatch.setattr(binaries, "OPTIONS", flushing)
    assert ".ftz" in emulation.compile_new_kernels_with_nvrtc()


def test_a_gpu_gets_machine_code_if_nvrtc_knows_it_and_else_ptx(builds):
    assert binaries.binary(SOURCE, 90).startswith(b"\x7fELF")
    assert b".target sm_90" in binaries.binary(SOURCE, 99)
    with pytest.raises(RuntimeError, match=r"V100.*\[cuda12\]"):
        binaries.binary(SOURCE, 20)


def test_a_binary_is_built_once_for_its_source_and_gpu(builds):
    first = binaries.binary(SOURCE, 90)
    assert binaries.binary(SOURCE, 90) == first and builds.call_count == 1
    assert binaries.binary(SOURCE, 80) != first != binaries.binary(SOURCE.replace("5", "7"), 90)


@pytest.mark.parametrize(
    "spoil",
    [lambda entry: entry.write_bytes(entry.read_bytes()[:-9]), lambda entry: entry.chmod(0o666)],
    ids=["cut short", "open to others"],
)
def test_an_entry_that_cannot_be_trusted_is_built_again(builds, tmp_path, spoil):
    first = binaries.binary(SOURCE, 90)
    (entry,) = tmp_path.iterdir()
    spoil(entry)
    assert binaries.binary(SOURCE, 90) == first and builds.call_count == 2


def test_kernels_are_built_without_a_cache(builds, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path / "file"))
    assert binaries.binary(SOURCE, 90).startswith(b"\x7fELF")
