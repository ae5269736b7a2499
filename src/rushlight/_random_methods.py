"""The methods of a tensor that draw random numbers."""

from rushlight._core import marks
from rushlight._core.tensor import TensorBase
from rushlight._methods import method
from rushlight._ops import draws

__calls__ = marks.Calls.INTERNAL


class RandomMethods(TensorBase):
    __slots__ = ()

    cauchy_ = method(draws.cauchy_)
    exponential_ = method(draws.exponential_)
    geometric_ = method(draws.geometric_)
    log_normal_ = method(draws.log_normal_)
    multinomial = method(draws.multinomial)
    random_ = method(draws.random_)
