import pytest

import rushlight as rl
from tests.compiler.replaying import assert_sizes_agree


def gated(x, w, b):
    first, second = (x * b[:40]).sigmoid()[:, :16], (x[:, 16:] - 1).tanh()
    return rl.cat([first, second], 1) @ w, first.sum(0), second


PROGRAMS = {
    "activated": lambda x, w, b: (x @ w + b).tanh(),
    "gated": gated,
    "kept": lambda x, w, b: ((y := x.sin()), (z := y @ w), z.softmax(1) * b),
    "strided": lambda x, w, b: (x[::2, 3:36] @ w[:33, 5:]).exp().sum(1),
    "across_rows": lambda x, w, b: ((x - x.mean(0)) @ w).flip(0) * b,
    "making_its_weight": lambda x, w, b: (x.cos() @ (w * x.sum(0)[:, None] / len(x))).sin(),
}


def arguments(dtype, is_transposed=False):
    def make(rows):
        w = rl.randn(70, 40, dtype=dtype).T if is_transposed else rl.randn(40, 70, dtype=dtype)
        return rl.randn(rows, 40, dtype=dtype), w / 7, rl.randn(70, dtype=dtype)

    return make


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_lone_product_runs_in_blocks_at_any_number_of_rows(name):
    fast, sizes = rl.compile(PROGRAMS[name]), [64, 70, 50, 33, 1000, 13, 2, 98]
    assert assert_sizes_agree(PROGRAMS[name], arguments(rl.float64), sizes, fast) >= 3
    assert "rows, in blocks" in (report := str(rl.explain(fast))) and "at a time" not in report


@pytest.mark.parametrize(("rows", "is_tiled"), [(64, True), (1001, False)])
def test_a_transposed_weight_is_copied_if_there_are_many_rows(rows, is_tiled):
    fast = rl.compile(function := PROGRAMS["activated"])
    assert assert_sizes_agree(function, arguments(rl.float32, True), [rows] * 4, fast)
    assert ("at a time" in str(rl.explain(fast))) is is_tiled


def test_two_products_in_a_row_share_tiles():
    function = lambda x, w, b: (x @ w + b).tanh() @ w.T
    assert assert_sizes_agree(
        function, arguments(rl.float64), [99] * 4, fast := rl.compile(function)
    )
    assert "at a time" in str(rl.explain(fast))
