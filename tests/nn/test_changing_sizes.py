"""What models do with their sizes needs one recording, even when sizes cross or change parity."""

import pytest

import rushlight as rl
from rushlight import func, nn
from rushlight.nn import functional as F
from rushlight.testing import assert_close
from tests.compiler.replaying import body_runs
from tests.samples import leaves

RECORDED = [(7, 10), (9, 15), (8, 19), (11, 13)]
REPLAYED = [(14, 8), (70, 72), (10, 17)]


def sizes_as_arguments():
    def program(x):
        rows, columns = len(x), x.shape[1]
        numbers = rl.tensor(rows), rl.tensor(1 / rows), rl.tensor(x.shape), rl.full((2,), columns)
        draws = rl.randint(rows, (columns,)), rl.empty(rows).uniform_(-1 / rows, 1 / rows)
        pieces = x.chunk(2), x.tensor_split(2, 1), x.split(columns - 2, 1)
        sums = x.add(x, alpha=1 / rows), x.std(0), rl.einsum("ij,kj,kl->il", x, x, x)
        others = x.tril(rows // 2), x.kthvalue(columns - 1), rl.linspace(0, rows, columns)
        return numbers, draws, pieces, sums, others, func.jacfwd(rl.sin)(x[0])

    return program


def layers():
    convolution, norm = nn.Conv2d(2, 4, 3, 2, 1).double(), nn.GroupNorm(2, 4).double()
    attention = nn.MultiheadAttention(4, 2, batch_first=True).double()

    def program(x):
        image = F.interpolate(rl.stack([x, x.cos()])[None], scale_factor=1.5, mode="bilinear")
        features = F.interpolate(F.avg_pool2d(norm(convolution(image)), 2), x.shape)
        tokens = features[0].permute(1, 2, 0)
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1], dtype=x.dtype)
        scores = attention(tokens, tokens, tokens, attn_mask=mask)[0].mean(1)
        return F.cross_entropy(scores @ scores.T, rl.arange(len(x)), label_smoothing=0.1)

    return program


@pytest.mark.parametrize("make", [sizes_as_arguments, layers])
def test_new_sizes_replay(make):
    program = make()

    def step(x):
        results = leaves(program(x))
        loss = sum(each.square().sum() for each in results if each.requires_grad)
        return [each.detach() for each in results], rl.autograd.grad(loss, x)

    def outcome(function, shape):
        rl.manual_seed(0)
        return function(rl.randn(shape, dtype=rl.float64, requires_grad=True))

    fast = rl.compile(step, fullgraph=True)
    for shape in RECORDED:
        outcome(fast, shape)
    for shape in REPLAYED:
        with body_runs(step) as runs:
            actual = outcome(fast, shape)
        assert not runs, shape
        assert_close(actual, outcome(step, shape))


def test_a_size_that_the_dtype_cannot_hold_is_refused_as_in_eager_code():
    fast = rl.compile(lambda x: rl.tensor(len(x), dtype=rl.uint8), fullgraph=True)
    assert [fast(rl.ones(size)).item() for size in range(250, 256)] == [*range(250, 256)]
    with pytest.raises(RuntimeError, match="overflow"):
        fast(rl.ones(256))
