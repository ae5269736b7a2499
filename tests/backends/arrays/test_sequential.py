import pytest
import torch

import rushlight as rl
from rushlight._backends.arrays import sequential
from rushlight._core.generated import Routine

DRAWS = {
    "gamma": lambda t, x: t._standard_gamma(x),
    "poisson": lambda t, x: t.poisson(x),
    "binomial": lambda t, x: t.binomial((3 * x).round(), x.sin().abs()),
}


@pytest.mark.parametrize("name", DRAWS)
def test_the_generated_loop_gives_pythons_bits_and_pytorchs_stream(name, monkeypatch):
    def drawn(t):
        t.manual_seed(3)
        x = t.tensor([0.001 * 1.0012**at for at in range(10001)], dtype=t.float64)
        return [*(DRAWS[name](t, x).tolist() for _ in range(2)), t.randn(3, dtype=x.dtype).tolist()]

    with monkeypatch.context() as patch:
        patch.setattr(sequential, "_OnFloats", None)
        generated = drawn(rl)
    monkeypatch.setattr(Routine, "built", lambda *_: None)
    assert generated == drawn(rl)
    assert generated == [pytest.approx(each, rel=1e-9, abs=1e-300) for each in drawn(torch)]
