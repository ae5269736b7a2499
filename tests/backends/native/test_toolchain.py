"""Whatever compilers a machine has or lacks, results are right and the user is told what to do."""

import shlex
import sys

import pytest

import rushlight as rl
from rushlight._backends.native import cache, runtime, toolchain
from rushlight._backends.native.toolchain import BuildError, Unit
from rushlight._compiler.capture.function import CompileWarning
from tests.compiler.processes import TWO_FUNCTIONS, run, shell_script

ANSWER = [Unit("int answer(void) { return 42; }", False)]
WITHOUT_ZIG = "\n    import sys; sys.modules['ziglang'] = None"


@pytest.fixture
def real():
    """A command that does compile C."""
    return shlex.join(toolchain.find_compilers()[0])


def test_ziglang_serves_where_there_is_no_other_compiler(tmp_path):
    pytest.importorskip("ziglang")
    assert run(TWO_FUNCTIONS, "fullgraph", PATH=tmp_path, CC=None) == ["replayed"]


@pytest.mark.parametrize("mode", ["default", "fullgraph"])
def test_no_compiler_gives_one_warning_and_right_results(tmp_path, mode):
    outcome, warning = run(WITHOUT_ZIG + TWO_FUNCTIONS, mode, PATH=tmp_path, CC=None)
    assert outcome == "eager"
    assert warning.startswith("CompileWarning")
    assert "no C compiler" in warning and "pip install ziglang" in warning


@pytest.mark.parametrize("mode", ["default", "fullgraph"])
def test_a_broken_compiler_gives_one_warning_and_right_results(tmp_path, mode):
    broken = shell_script(tmp_path / "broken", "echo out of order >&2; exit 1")
    outcome, warning = run(TWO_FUNCTIONS, mode, CC=broken)
    assert outcome == "eager"
    for part in ("CompileWarning", "out of order", "unset CC", "pip install ziglang"):
        assert part in warning


@pytest.mark.parametrize(
    "body",
    [
        "exit 0",
        "kill -9 $$",
        r"printf '\377\376'; exit 1",
        "echo nonsense > built.so",
    ],
)
def test_any_misbehaviour_is_a_build_error(tmp_path, monkeypatch, body):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", str(shell_script(tmp_path / "odd", body)))
    with pytest.raises(BuildError):
        cache.library(ANSWER)


@pytest.mark.parametrize("setting", ['cc "-O2', "./not-a-program"])
def test_a_setting_that_cannot_be_run_is_a_build_error(tmp_path, monkeypatch, setting):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "not-a-program").write_bytes(b"\0\1\2")
    (tmp_path / "not-a-program").chmod(0o755)
    monkeypatch.setenv("CC", setting)
    with pytest.raises(BuildError, match="CC"):
        cache.library(ANSWER)


def test_cc_may_be_relative_and_have_spaces_and_flags(tmp_path, monkeypatch, real):
    shell_script(tmp_path / "my tools" / "cc", f'exec {real} "$@"')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", "'./my tools/cc' -DCHOSEN=7")
    assert cache.library([Unit("int answer(void) { return CHOSEN; }", False)]).answer() == 7


def test_a_cc_that_does_not_exist_is_passed_over(monkeypatch):
    monkeypatch.setenv("CC", "a-compiler-from-another-machine")
    assert cache.library(ANSWER).answer() == 42


def test_a_system_compiler_that_does_not_work_is_passed_over(tmp_path, monkeypatch, real):
    """macOS has such a `cc` until its developer tools are installed."""
    shell_script(tmp_path / "cc", "echo no developer tools were found; exit 1")
    shell_script(tmp_path / "clang", f'exec {real} "$@"')
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ziglang", None)
    assert cache.library(ANSWER).answer() == 42
    (tmp_path / "clang").unlink()
    with pytest.raises(BuildError, match=r"no developer tools.*pip install ziglang"):
        cache.library(ANSWER)


def test_a_compiler_need_not_know_this_cpu(tmp_path, monkeypatch, real):
    old = shell_script(tmp_path / "old", f'case "$*" in *=native*) exit 1;; esac; exec {real} "$@"')
    monkeypatch.setenv("CC", str(old))
    assert cache.library(ANSWER).answer() == 42


def test_kernels_are_never_built_for_other_vectors_than_the_runtime(tmp_path, monkeypatch, real):
    if runtime.load().vector_bytes == 16:
        pytest.skip("this CPU has one size of vector")
    flaky = f'case "$*" in *=native*) exit 1;; esac; exec {real} "$@" -mno-avx'
    monkeypatch.setenv("CC", str(shell_script(tmp_path / "flaky", flaky)))
    function = lambda x, w: (x @ w).tanh()
    fast = rl.compile(function)
    with pytest.warns(CompileWarning, match="could not be built") as caught:
        for _ in range(6):
            x, w = rl.randn(40, 37), rl.randn(37, 41)
            rl.testing.assert_close(fast(x, w), function(x, w), rtol=1e-4, atol=1e-4)
    assert len(caught) == 1
