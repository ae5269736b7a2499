import pytest
import torch

import rushlight as rl
from rushlight._core import generated

DRAWS = {
    "single": lambda t, n: t.rand(n),
    "double": lambda t, n: t.rand(n, dtype=t.float64),
    "integers": lambda t, n: t.randint(-3, 1000, (n,)),
    "wide integers": lambda t, n: t.randint(2**40, (n,)),
    "order": lambda t, n: t.randperm(n),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_long_draws_and_the_state_after_them_are_pytorchs(draw, monkeypatch):
    def drawn(library):
        library.manual_seed(3)
        values = [draw(library, count).tolist() for count in (624 * 20, 9001, 1, 624 * 16 - 266)]
        return values, library.get_rng_state().tolist()

    monkeypatch.setattr(generated, "ROUTINE_CALLS", 1)
    assert drawn(rl) == drawn(torch)
