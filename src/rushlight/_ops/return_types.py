"""The named pairs that `max`, `sort` and their like return."""

from __future__ import annotations

from typing import NamedTuple

from rushlight._core.tensor import Tensor
from rushlight._ops import matrix_results
from rushlight._ops.matrix_results import *  # noqa: F403

__all__ = [
    "aminmax",
    "cummax",
    "cummin",
    "frexp",
    "kthvalue",
    "max",
    "median",
    "min",
    "mode",
    "nanmedian",
    "sort",
    "topk",
]
__all__ += matrix_results.__all__


class Selection(NamedTuple):
    """Some elements, and their positions along a dimension."""

    values: Tensor
    indices: Tensor

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"torch.return_types.{name}(\nvalues={self.values!r},\nindices={self.indices!r})"


class max(Selection):
    """The result of `max` along a dimension."""


class min(Selection):
    """The result of `min` along a dimension."""


class median(Selection):
    """The result of `median` along a dimension."""


class sort(Selection):
    """The result of `sort`."""


class topk(Selection):
    """The result of `topk`."""


class cummax(Selection):
    """The result of `cummax`."""


class cummin(Selection):
    """The result of `cummin`."""


class kthvalue(Selection):
    """The result of `kthvalue`."""


class mode(Selection):
    """The result of `mode`."""


class nanmedian(Selection):
    """The result of `nanmedian` along a dimension."""


class aminmax(NamedTuple):
    """The result of `aminmax`."""

    min: Tensor
    max: Tensor

    def __repr__(self) -> str:
        return f"torch.return_types.aminmax(\nmin={self.min!r},\nmax={self.max!r})"


class frexp(NamedTuple):
    """The result of `frexp`."""

    mantissa: Tensor
    exponent: Tensor

    def __repr__(self) -> str:
        fields = f"mantissa={self.mantissa!r},\nexponent={self.exponent!r}"
        return f"torch.return_types.frexp(\n{fields})"
