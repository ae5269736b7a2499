"""Short-time Fourier transforms, over the options that the samples leave out."""

import numpy as np
import pytest
import torch

import rushlight
from tests.ops.oracle import LIBRARIES, assert_same

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SIGNAL = np.random.default_rng(0).normal(size=(2, 41))


def stft(library, n_fft=8, **options):
    return library.from_numpy(SIGNAL).stft(n_fft, **{"return_complex": True, **options})


@pytest.mark.parametrize(
    "options",
    [
        *({"pad_mode": mode} for mode in ("reflect", "constant", "circular", "replicate")),
        {"n_fft": 7, "hop_length": 3, "win_length": 4},
        {"win_length": 4, "center": False, "align_to_window": True},
    ],
    ids=str,
)
def test_stft(options):
    assert_same(stft(rushlight, **options), stft(torch, **options))


@pytest.mark.parametrize(("n_fft", "hop", "length"), [(8, 2, 41), (9, 4, None), (8, 3, 50)])
def test_istft(n_fft, hop, length):
    def round_trip(t):
        options = {"hop_length": hop, "window": t.hamming_window(n_fft, dtype=t.float64)}
        return stft(t, n_fft, **options).istft(n_fft, length=length, **options)

    expected, actual = map(round_trip, LIBRARIES)
    assert_same(actual, expected, strides=False)
    np.testing.assert_allclose(actual[:, :40].numpy(), SIGNAL[:, :40])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda t: stft(t, return_complex=None), "return_complex"),
        (lambda t: stft(t, 100), "too few"),
        (lambda t: stft(t, 42, center=False), "at least"),
        (lambda t: stft(t, hop_length=0), "hop_length"),
        (lambda t: stft(t, window=t.ones(7)), "window"),
        (lambda t: stft(t, window=t.ones(8).cfloat(), onesided=True), "onesided"),
        (lambda t: stft(t).real.istft(8), "complex"),
        (lambda t: stft(t).istft(10), "frequencies"),
        (lambda t: stft(t).istft(8, window=t.hann_window(8), center=False), "every window"),
        (lambda t: t.hann_window(-1), "length"),
        (lambda t: t.hann_window(4, dtype=t.int64), "floating"),
    ],
)
def test_errors_name_the_cause(call, cause):
    with pytest.raises(RuntimeError):
        call(torch)
    with pytest.raises(RuntimeError, match=cause):
        call(rushlight)
