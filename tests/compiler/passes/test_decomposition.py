"""Decompositions that apply only from some size on, which the table's samples do not reach."""

import numpy as np
import pytest
import torch

import rushlight as rl


def convolved(t, x, w, **options):
    return getattr(t.nn.functional, f"conv{x.ndim - 2}d")(x, w, **options)


def complex_product(t, x, y):
    x, y = t.view_as_complex(x), t.view_as_complex(y)
    return (x.conj() * 2j - x.real) @ y.mT


CASES = {
    "real transforms": (
        lambda t, x: (t.fft.rfft2(x), t.fft.irfft(t.complex(x, x.cos()), 21, 1), t.fft.irfft(x)),
        [(20, 15, 32)],
    ),
    "complex transforms": (lambda t, x: (t.fft.fft(x), t.fft.ifft(x, dim=0)), [(20, 15, 17)]),
    "complex products": (lambda t, *xy: [complex_product(t, *xy)], [(3, 9, 5, 2), (3, 6, 5, 2)]),
    "tiny products": (lambda t, x, y: [x.mT @ y], [(40, 3, 2), (40, 3, 4)]),
    "depthwise": (
        lambda t, x, w: [
            convolved(t, x, w, groups=3, padding=(2, 0), dilation=(2, 1)),
            convolved(t, x.flatten(2), w.flatten(2), groups=3, padding=4),
        ],
        [(2, 3, 9, 20), (3, 1, 3, 2)],
    ),
    "strided": (
        lambda t, x, w: [convolved(t, x, w, stride=(2, 3), padding=(1, 2), dilation=(1, 2))],
        [(2, 3, 9, 61), (5, 3, 3, 4)],
    ),
}


def differentiated(t, function, *inputs):
    results = [
        t.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in function(t, *inputs)
    ]
    gradients = t.autograd.grad(sum(each.sin().sum() for each in results), inputs)
    return [each.detach() for each in (*results, *gradients)]


@pytest.mark.parametrize("name", CASES)
def test_built_code_needs_no_eager_kernel_and_agrees_with_pytorch(name):
    (function, shapes), rng = CASES[name], np.random.default_rng(0)
    fast = rl.compile(lambda *inputs: differentiated(rl, function, *inputs), fullgraph=True)
    for _ in range(4):
        arrays = [rng.standard_normal(shape) for shape in shapes]
        ours = fast(*(rl.tensor(each, requires_grad=True) for each in arrays))
    inputs = (torch.tensor(each, requires_grad=True) for each in arrays)
    for actual, expected in zip(ours, differentiated(torch, function, *inputs), strict=True):
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=1e-9, atol=1e-9)
    report = str(rl.explain(fast))
    assert "\nRecording: " in report and "no C form" not in report


def test_the_imaginary_parts_that_irfft_ignores_may_be_nan():
    spectrum, fast = rl.randn(300, 9, dtype=rl.cfloat), rl.compile(lambda x: rl.fft.irfft(x))
    expected = rl.fft.irfft(spectrum)
    spectrum.imag[:, ::8] = float("nan")
    for _ in range(5):
        rl.testing.assert_close(fast(spectrum), expected)
    assert "no C form" not in str(rl.explain(fast))
