import pytest

import rushlight as rl
from rushlight._compiler import tuning
from rushlight.nn import functional as F
from tests.compiler.replaying import assert_sizes_agree


def with_gradients(function):
    def both(*inputs):
        result = function(*inputs)
        leaves = [each for each in inputs if each.requires_grad]
        return result.detach(), rl.autograd.grad(result.sin().sum(), leaves)

    return both


PROGRAMS = {
    "layer_norm": lambda x, w, at: F.layer_norm(x, w.shape, w, w),
    "group_norm": lambda x, w, at: F.group_norm(x.view(len(x), 6, 6), 2, w[:6], w[6:12]),
    "cross_entropy": lambda x, w, at: F.cross_entropy(x * w, at),
    "across_rows": lambda x, w, at: (x.softmax(1) - x.mean(0)).flip(0).softmax(1) * w,
    "halves": lambda x, w, at: (x * w).exp()[:, 18:] / (x * w).exp()[:, :18].sum(1, keepdim=True),
    "messages": lambda x, w, at: (x[at % len(x)] * w).tanh().square().sum(1),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_loops_by_blocks_give_eagers_values_at_any_number_of_rows(name, monkeypatch):
    monkeypatch.setattr(tuning, "MIN_BLOCKED", 2**10)

    def make_args(rows):
        x, w = (rl.randn(*lead, 36, dtype=rl.float64, requires_grad=True) for lead in ([rows], []))
        return x, w, rl.randint(36, (rows,))

    fast = rl.compile(function := with_gradients(PROGRAMS[name]))
    assert assert_sizes_agree(function, make_args, [301, 290, 333, 1000, 7, 129, 64], fast) >= 3
    assert "rows, in blocks" in str(rl.explain(fast))


def test_a_softmax_is_one_launch_and_an_index_in_it_is_checked():
    fast = rl.compile(lambda x, at: x.log_softmax(1).gather(1, at), fullgraph=True)
    x, at = rl.randn(300, 400), rl.randint(400, (300, 1))
    for _ in range(4):
        rl.testing.assert_close(fast(x, at), x.log_softmax(1).gather(1, at))
    assert "in 1 kernel, with 0.0 MiB" in str(rl.explain(fast))
    at[299] = 400
    with pytest.raises((IndexError, RuntimeError), match="400"):
        fast(x, at)
