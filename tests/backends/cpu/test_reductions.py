import pytest

import rushlight as rl

CASES = [
    ((70_001,), (0,)),
    ((700, 101), (0,)),
    ((140, 2, 250), (0, 2)),
    ((9, 600), (1,)),
    ((7, 5, 33), (0, 2)),
    ((6, 9, 530), (1,)),
    ((50, 3), (1,)),
]


def reductions(x, dims):
    kept = (x - x.amax(dims, keepdim=True)).exp()
    return kept, kept.sum(dims), (x * 9).long().amin(dims), (x > 0).sum(dims), x.cumsum(dims[0])


def test_maps_fused_into_reductions_give_eagers_values():
    def everything(inputs):
        return [reductions(x, dims) for x, (_, dims) in zip(inputs, CASES, strict=True)]

    fast = rl.compile(everything, fullgraph=True)
    for _ in range(4):
        inputs = [rl.randn(shape) for shape, _ in CASES]
        rl.testing.assert_close(fast(inputs), everything(inputs), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dim", [0, 1])
def test_softmax_takes_three_loops_and_nan_wins_a_maximum(dim):
    fast, x = rl.compile(lambda x: (x * 2).softmax(dim), fullgraph=True), rl.randn(40, 50)
    x[3, 4] = float("nan")
    for _ in range(4):
        rl.testing.assert_close(fast(x), (x * 2).softmax(dim), equal_nan=True)
    assert "in 3 kernels" in str(rl.explain(fast))
