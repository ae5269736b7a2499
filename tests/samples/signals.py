"""Fourier transforms in several dimensions, short-time transforms and windows."""

from tests.samples.table import PRECISE, Named, T, add, case, only, positive

SINGLE_AND_DOUBLE = only("float32", "float64")


def fft(names):
    return " ".join(f"fft.{name}" for name in names.split())


add(fft("hfft ihfft"), case(T(2, 4), 5, norm="ortho"), has_strides=False)
add(fft("fft2 ifft2 rfft2 irfft2 hfft2 ihfft2"), case(T(2, 3)), has_strides=False)
add(
    fft("fftn ifftn rfftn irfftn hfftn ihfftn"),
    case(T(3, 2, 2), (3, 2), (2, 0), "forward"),
    has_strides=False,
)
add(fft("fftshift ifftshift"), case(T(2, 3)), case(T(2, 3), 1), has_strides=False)

add(
    "stft",
    case(T(2, 7), 4, 2, window=positive(4), return_complex=True),
    case(T(7), 4, 1, 3, positive(3), False, normalized=True, onesided=False, return_complex=False),
    dtypes=PRECISE,
    has_strides=False,
)
add(
    "istft",
    case(T(2, 3, 3, dtype="complex128"), 4, 2, window=positive(4)),
    case(T(4, 3, dtype="complex128"), 4, 3, center=False, length=11, return_complex=True),
    dtypes=only("float64"),
    has_strides=False,
)
add(
    "bartlett_window blackman_window hamming_window hann_window kaiser_window",
    case(5),
    case(4, False, dtype=Named("float64")),
)
