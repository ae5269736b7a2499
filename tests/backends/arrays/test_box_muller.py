import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight._backends.arrays import box_muller
from rushlight._core import generated


def drawn(library):
    library.manual_seed(5)
    values = [library.randn(count).numpy() for count in (16, 17, 623, 1024, 50_003)]
    return np.concatenate(values), library.get_rng_state().tolist()


def test_the_generated_loop_gives_numpys_bits_and_pytorchs_stream(monkeypatch):
    monkeypatch.setattr(generated, "ROUTINE_CALLS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(box_muller, "transform", None)
        values, state = drawn(rl)
    monkeypatch.setattr(generated.Routine, "built", lambda *_: None)
    assert values.tobytes() == drawn(rl)[0].tobytes()
    expected, expected_state = drawn(torch)
    assert state == expected_state
    np.testing.assert_allclose(values, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("side", [0, 1])
def test_it_is_accurate_over_the_whole_range(side):
    ends = np.concatenate([np.arange(4096), 2**24 - 1 - np.arange(4096)])
    numbers = np.concatenate([ends, np.arange(0, 2**24, 64)]).astype(np.float32) * 2**-24
    uniform = np.full((len(numbers) // 8, 2, 8), 0.3, np.float32)
    uniform[:, side] = numbers.reshape(-1, 8)
    radius = np.sqrt(-2 * np.log1p(-uniform[:, 0].astype(float)))
    angle = (uniform[:, 1] * np.float32(2 * np.pi)).astype(float)
    box_muller.transform(uniform.reshape(-1))
    expected = np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1)
    np.testing.assert_allclose(uniform, expected, rtol=4e-7, atol=1e-12)
