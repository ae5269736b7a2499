"""One source serves every CPU. The other tests run it on this CPU's widest vectors."""

import functools
import importlib
import json
import platform
import re
import subprocess
import sys

import pytest

from rushlight._backends.native import cache, toolchain
from rushlight._backends.native.toolchain import Unit
from tests.compiler.processes import run

CPU_FEATURES = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__

# Builds for the CPU that its arguments name, checks against eager, and prints what it built.
PROGRAM = """
    import json, sys
    import rushlight as rl
    from rushlight._backends.native import eager, runtime, toolchain
    from rushlight.nn import functional as F
    from tests.compiler.replaying import assert_replay_agrees
    from tests.backends.native.exact import convolved, whole_numbers

    built = []

    def build(compiler, units):
        built.extend(units)
        return toolchain._build(compiler, units, sys.argv[1:])

    toolchain.build = build
    rl.manual_seed(0)

    def step(x, labels, wide, *weights):
        first, second = weights = [each.detach().requires_grad_() for each in weights]
        hidden = F.layer_norm((x @ first).tanh(), [37])
        loss = F.cross_entropy(hidden @ second, labels)
        return loss.detach(), rl.autograd.grad(loss, weights), wide.sin().erf().amax(0)

    def make_args():
        x, labels, wide = rl.randn(1001, 5), rl.randint(21, (1001,)), rl.randn(7, 19).double()
        return x, labels, wide, rl.randn(5, 37) / 2, rl.randn(37, 21) / 6

    fast = assert_replay_agrees(step, make_args, rtol=1e-4, atol=1e-5)
    assert "rows" in str(rl.explain(fast))

    x, y = whole_numbers(301, 67).t(), whole_numbers(43, 301).t()
    images, w, g = (whole_numbers(*s) for s in [(3, 9, 13, 21), (11, 9, 3, 3), (3, 11, 13, 21)])
    results = lambda: (x @ y, x.double() @ y.double(), *convolved(rl, images, w, g, padding=1))
    actual = results()
    assert sorted(runtime._libraries) == ["core", "matrices 4", "matrices 8", "windows 4"]
    assert not eager._Compiler.is_missing
    eager._Compiler.is_missing = True
    rl.testing.assert_close(actual, results(), rtol=0, atol=0)
    print(json.dumps([runtime.load().vector_bytes, built]))
"""


@pytest.fixture(scope="module")
def checked_on(tmp_path_factory):
    """Runs the program with these flags, and gives its width of vector and its sources."""

    @functools.cache
    def check(*flags):
        (line,) = run(PROGRAM, *flags, RUSHLIGHT_CACHE_DIR=tmp_path_factory.mktemp("cache"))
        width, units = json.loads(line)
        return width, [Unit(*each) for each in units]

    return check


@pytest.mark.parametrize(
    ("features", "flags", "width"),
    [
        pytest.param(["SSE2"], ["-march=x86-64"], 16, id="SSE2"),
        pytest.param(["AVX2", "FMA3"], ["-march=x86-64", "-mavx2", "-mfma"], 32, id="AVX2"),
    ],
)
def test_narrower_vectors_give_what_eager_gives(checked_on, features, flags, width):
    if not all(CPU_FEATURES.get(name) for name in features):
        pytest.skip(f"needs a CPU with {' and '.join(features)}")
    assert checked_on(*flags)[0] == width


def test_the_same_sources_compile_to_neon(checked_on, tmp_path, monkeypatch):
    """Generated code depends on the CPU only through the width of vector, which SSE2 shares."""
    pytest.importorskip("ziglang")
    if platform.machine() != "x86_64":
        pytest.skip("cross-compiles from x86")
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(tmp_path))
    _, units = checked_on("-march=x86-64")
    zig = [sys.executable, "-m", "ziglang", "cc", "-g0", "-target", "aarch64-linux-gnu"]
    flags = [*toolchain._FLAGS.split(), f"-I{toolchain.C_FOLDER}"]

    def assembly(unit):
        (tmp_path / "unit.c").write_text(unit.source)
        contraction = f"-ffp-contract={'fast' if unit.fuses_multiply_add else 'off'}"
        command = [*zig, *flags, contraction, "-S", "unit.c", "-o", "unit.s"]
        subprocess.run(command, cwd=tmp_path, check=True)
        return (tmp_path / "unit.s").read_text()

    texts = {unit.source: assembly(unit) for unit in units}
    generated = "".join(text for source, text in texts.items() if "RL_KERNEL(kernel_" in source)
    products = "".join(text for text in texts.values() if "\nrl_multiply:" in text)
    for text in (generated, products):
        assert set(re.findall(r"fmla\s+v\d+\.(4s|2d)", text)) == {"4s", "2d"}


def test_another_cpu_does_not_share_built_code(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(toolchain, "fingerprint", toolchain.fingerprint.__wrapped__)
    for has_it, entries in [(False, 1), (True, 2), (False, 2)]:
        monkeypatch.setitem(CPU_FEATURES, "A NEW KIND OF VECTOR", has_it)
        assert cache.library([Unit("int answer(void) { return 42; }", False)]).answer() == 42
        assert len(list(tmp_path.iterdir())) == entries
