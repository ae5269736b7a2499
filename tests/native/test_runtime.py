"""The pool of threads, and the fixed libraries at other widths of vector."""

import os
import platform
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight as rl
from rushlight.native import runtime, toolchain
from tests.compiler.processes import printed, run, shell_script, start
from tests.compiler.replaying import assert_replay_agrees, replayed


def shared_out(x, w, big):
    """Tiles, sums over rows, a blocked product, a loop, a gather and reductions."""
    hidden = (x @ w).tanh()
    batch = big.view(2, 150, 700)
    sums = big.sum(0), big.sum(1), big.sum()
    return (
        x.t() @ hidden,
        hidden.sum(0),
        batch @ batch.mT,
        big.exp(),
        big[big[:, 0].argmax()],
        *sums,
    )


def shared_out_args(seed=0):
    generator = rl.Generator().manual_seed(seed)
    return [rl.randn(shape, generator=generator) for shape in [(9001, 8), (8, 8), (300, 700)]]


def bits(tensors):
    return [each.numpy().tobytes() for each in tensors]


def test_the_number_of_threads_changes_no_bit(set_threads):
    fast = assert_replay_agrees(shared_out, shared_out_args, rtol=1e-4, atol=1e-2)
    args = shared_out_args()
    set_threads(1)
    expected = bits(fast(*args))
    for count in (2, 7, 1) * 5:
        set_threads(count)
        assert bits(fast(*args)) == expected


def test_python_threads_may_replay_at_once(set_threads):
    set_threads(3)
    fast, inputs = replayed(shared_out, shared_out_args), [shared_out_args(n) for n in range(4)]
    expected = [bits(fast(*args)) for args in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda args: bits(fast(*args)), inputs * 5)) == expected * 5


def test_a_failure_on_any_thread_is_noticed(set_threads):
    set_threads(4)
    table, good = rl.randn(10), rl.zeros(400_000, dtype=rl.int64)
    fast = replayed(lambda table, index: table[index], lambda: (table, good))
    for position in (0, 200_000, -1):
        bad = good.clone()
        bad[position] = 10
        with pytest.raises(IndexError):
            fast(table, bad)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_children_replay_and_get_the_same_bits(tmp_path):
    (tmp_path / "work.py").write_text(
        """
import rushlight as rl
from tests.compiler.replaying import body_runs, replayed

def function(x, w):
    return x.t() @ (x @ w).tanh()

rl.set_num_threads(3)
rl.manual_seed(0)
args = rl.randn(9001, 8), rl.randn(8, 8)
fast = replayed(function, lambda: args)

def outcome():
    with body_runs(function) as runs:
        return [fast(*args).tolist() for _ in range(20)], runs
"""
    )
    source = """
        import multiprocessing, work

        expected = work.outcome()
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(pool.apply_async(work.outcome).get(120) == expected == work.outcome())
        print(expected[1])
    """
    assert run(source, cwd=tmp_path) == ["True", "True", "[]"]


ON_ANY_VECTORS = """
    import rushlight as rl
    from rushlight.native import eager, runtime
    from tests.compiler.replaying import assert_replay_agrees
    from tests.native.exact import convolved, whole_numbers

    def step(x, first, second):
        weights = [first.detach().requires_grad_(), second.detach().requires_grad_()]
        hidden = (x @ weights[0]).tanh()
        return hidden.detach(), rl.autograd.grad((hidden @ weights[1]).square().mean(), weights)

    def make_args():
        return rl.randn(1001, 5), rl.randn(5, 37) / 2, rl.randn(37, 21) / 6

    fast = assert_replay_agrees(step, make_args, rtol=1e-4, atol=1e-5)
    print("rows" in str(rl.explain(fast)))

    x, y = whole_numbers(301, 67).t(), whole_numbers(43, 301).t()
    images, w, g = (whole_numbers(*s) for s in [(3, 9, 13, 21), (11, 9, 3, 3), (3, 11, 13, 21)])
    results = lambda: (x @ y, *convolved(rl, images, w, g, padding=1))
    actual = results()
    print(sorted(runtime._libraries), runtime.load().vector_bytes, eager._Compiler.is_missing)
    eager._Compiler.is_missing = True
    rl.testing.assert_close(actual, results(), rtol=0, atol=0)
"""


def test_one_source_serves_narrower_vectors(tmp_path):
    flags = {32: "-mno-avx512f", 16: "-mno-avx -mno-fma"}
    widths = [width for width in flags if width < runtime.load().vector_bytes]
    if platform.machine() != "x86_64" or not widths:
        pytest.skip("needs an x86 CPU with AVX")
    compiler, processes = shlex.join(toolchain.find_compilers()[0]), []
    for width in widths:
        script = shell_script(tmp_path / f"cc{width}", f'exec {compiler} "$@" {flags[width]}')
        processes.append(start(ON_ANY_VECTORS, CC=script))
    for width, process in zip(widths, processes, strict=True):
        assert printed(process) == ["True", f"['core', 'matrices 4', 'windows 4'] {width} False"]
