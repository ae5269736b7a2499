import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight._core import dtypes

UNSIGNED = ["uint16", "uint32", "uint64"]
FLOAT8 = sorted(each._name for each in dtypes.FLOAT8)
VALUES = [0.0, 1e-9, 0.3, -1.0, 17.0, 300.0, 470.0, 1e6, float("inf"), float("nan")]


@pytest.mark.parametrize("name", FLOAT8)
def test_float8_rounds_and_saturates_as_in_pytorch(name):
    def outcome(t, dtype):
        limits = t.finfo(dtype)
        doubles = t.tensor(VALUES, dtype=t.float64).to(dtype)
        filled = t.zeros(2, dtype=dtype).copy_(t.tensor([1e4, 3.0]))
        joined = t.cat([t.tensor(VALUES).to(dtype), doubles, filled, t.tensor([1e5], dtype=dtype)])
        return [*joined.float().tolist(), limits.min, limits.max, limits.tiny, dtype.is_signed]

    expected = outcome(torch, getattr(torch, name))
    np.testing.assert_array_equal(outcome(rl, getattr(dtypes, name)), expected)


def test_a_gradient_passes_through_float8():
    x = rl.tensor([0.3, 500.0], requires_grad=True)
    rounded = rl.compile(lambda x: x.to(dtypes.float8_e4m3fn).float())
    for _ in range(4):
        (rounded(x) * 2).sum().backward()
    assert (rounded(x).tolist(), x.grad.tolist()) == ([0.3125, 448], [8, 8])


@pytest.mark.parametrize("name", UNSIGNED)
def test_unsigned_integers(name):
    def outcome(t, dtype):
        x = t.from_numpy(np.array([1, 40000, 3], name))
        results = x.sum(), x * 2, x * 0.5, x == 3, x.clone(), x[[2, 0]], x.to(t.int32), x & x
        shown = [(str(each.dtype), each.tolist()) for each in results]
        return shown, x.dtype is dtype, repr(x), x.type(), t.iinfo(dtype).max, x.numpy().dtype

    assert outcome(rl, getattr(dtypes, name)) == outcome(torch, getattr(torch, name))


@pytest.mark.parametrize("name", [*UNSIGNED, *FLOAT8])
def test_they_do_not_mix_with_other_integers(name):
    with pytest.raises(RuntimeError, match="no common dtype"):
        rl.ones(2, dtype=getattr(dtypes, name)) * rl.ones(2, dtype=rl.int64)


def test_built_code_follows_the_default_dtype():
    counts, told = rl.arange(2**19), []
    try:
        with rl.deferred():
            for dtype in [rl.float32, rl.float64, rl.float32]:
                rl.set_default_dtype(dtype)
                for _ in range(8):
                    scaled = (counts + 1) * 0.1
                    rl._core.deferral.end_step()
                told.append(scaled[0].item())
    finally:
        rl.set_default_dtype(rl.float32)
    assert told == [np.float32(0.1).item(), 0.1, np.float32(0.1).item()]


@pytest.mark.parametrize("name", [*UNSIGNED, *FLOAT8])
def test_built_code_moves_them(name):
    def step(x):
        wide = x.repeat(3000)
        joined = rl.cat([wide.flip(0), rl.full((2,), 7, dtype=x.dtype), x[[2, 0]]])
        joined[:2].fill_(3)
        picked = rl.where(wide == wide[0], joined[:9000], wide)
        return joined, picked, wide.float() + 1, (wide.float() * 2).to(x.dtype), wide.double()

    compiled = rl.compile(step)
    for first in range(1, 6):
        x = rl.tensor([first, 40, 2]).to(getattr(dtypes, name))
        for actual, expected in zip(compiled(x), step(x), strict=True):
            assert actual.dtype is expected.dtype and actual.tolist() == expected.tolist()


@pytest.mark.parametrize("name", FLOAT8)
def test_float8_over_a_buffer(name):
    ours, theirs = (
        t.frombuffer(bytearray(range(8)), dtype=getattr(t, name))[1:] for t in (rl, torch)
    )
    assert ours.float().tolist() == theirs.float().tolist()
    assert rl.finfo(ours.dtype).resolution == torch.finfo(theirs.dtype).resolution


def test_quantized_dtypes_only_exist():
    with pytest.raises(NotImplementedError, match="qint8"):
        rl.zeros(2, dtype=rl.qint8)
