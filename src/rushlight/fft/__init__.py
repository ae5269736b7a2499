"""Discrete Fourier transforms."""

from typing import TYPE_CHECKING

from rushlight._core import marks as _marks

__calls__ = _marks.Calls.INTERNAL
__operators__ = _marks.Operators.FOLDED

from rushlight._core.missing import missing_name
from rushlight._core.naming import publish as _publish
from rushlight._subclasses.interception import expose as _expose
from rushlight.fft._frequencies import fftfreq, fftshift, ifftshift, rfftfreq
from rushlight.fft._transforms import (
    fft,
    fft2,
    fftn,
    hfft,
    hfft2,
    hfftn,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    ihfft2,
    ihfftn,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2",
    "ifftn", "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2",
    "rfftfreq", "rfftn",
]  # fmt: skip

_expose(globals())
_publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
