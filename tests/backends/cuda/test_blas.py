"""Large products go to cuBLAS, inside a step's graph."""

import pytest

import rushlight as rl
from rushlight._backends import tuning
from rushlight._backends.cuda.schedule import GemmCall
from rushlight._compiler.capture.function import compiled_behind
from rushlight.testing import assert_close
from tests.compiler.replaying import assert_sizes_agree, replayed


@pytest.fixture(autouse=True)
def all_products_are_large(monkeypatch):
    for name in ("MIN_CUBLAS", "MIN_EAGER_CUBLAS", "MIN_HALF_CUBLAS", "MIN_CUBLAS_FACE"):
        monkeypatch.setattr(tuning, name, 1)


def whole_numbers(*shape):
    return rl.randint(-3, 4, shape).float()


@pytest.mark.parametrize(
    "dtype", [rl.float16, rl.bfloat16, rl.float32, rl.float64, rl.complex64, rl.complex128]
)
def test_products_of_any_layout_and_dtype(dtype):
    x, y = (
        whole_numbers(2, 3, 14, 14).to(dtype) * (1 + 1j if dtype.is_complex else 1) for _ in "xy"
    )
    views = [
        lambda x: x[0, 1, :7, :5],
        lambda x: x[1, :, 1:6, 1:8].mT,
        lambda x: x[:, 1:, :7, :10:2],
        lambda x: x[0, 0, :1, :5].expand(7, 5),
    ]
    for left, right in zip(views, [*views[:1], *views[:1], *views[2:3], *views[1:2]], strict=True):
        product = lambda x, y: left(x) @ right(y).mT  # noqa: B023
        assert_close(product(x.cuda(), y.cuda()).cpu(), product(x, y), rtol=0, atol=0)


def test_an_eager_product_is_one_call_with_no_copy(emulation):
    x, counts = whole_numbers(9, 11).bfloat16().cuda(), emulation.device.counts
    x @ x.T
    before = counts.copy()
    x @ x.T
    assert counts - before == {"products": 1, "allocations": 1}


def test_the_graph_holds_products_whose_inputs_and_results_move():
    weight = whole_numbers(6, 6).cuda()

    def function(x):
        hidden = (x @ weight).relu()
        weight.add_((hidden.T @ x).sign())
        return hidden, hidden @ weight

    fast, kept = replayed(function, lambda: [whole_numbers(8, 6).cuda()]), []
    for _ in range(4):
        x, before = whole_numbers(8, 6).cuda(), weight.clone()
        kept.append((x, fast(x), weight.clone()))
        weight.copy_(before)
        assert_close((x, function(x), weight), kept[-1], rtol=0, atol=0)
    launches = compiled_behind(fast).cache.entries[0].executable.plan.launches
    assert sum(isinstance(each, GemmCall) for each in launches) == 3
    assert "in one CUDA graph" in rl.explain(fast)


def test_sizes_may_change():
    weight = whole_numbers(6, 6).cuda()
    function = lambda x: (x @ weight).relu().T @ x + 1
    make_args = lambda rows: [whole_numbers(rows, 6).cuda()]
    assert assert_sizes_agree(function, make_args, [20, 31, 25, 300, 9, 64]) >= 3
