"""The chi-squared distribution."""

from __future__ import annotations

from typing import ClassVar

from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._support import Parameter
from rushlight.distributions.gamma import Gamma

__all__ = ["Chi2"]


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal values."""

    arg_constraints: ClassVar = {"df": constraints.positive}
    _per_batch = Gamma._per_batch

    def __init__(self, df: Parameter, validate_args: bool | None = None) -> None:
        super().__init__(0.5 * df, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        return 2 * self.concentration
