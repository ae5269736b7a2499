"""Discrete Fourier transforms."""

from typing import TYPE_CHECKING

from rushlight._missing import missing_name
from rushlight.fft._transforms import fft, fftfreq, ifft, irfft, rfft, rfftfreq

__all__ = ["fft", "fftfreq", "ifft", "irfft", "rfft", "rfftfreq"]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
