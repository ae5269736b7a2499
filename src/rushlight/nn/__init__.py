"""Neural networks: modules, their parameters, and the same layers as functions."""

import typing as _typing

from rushlight._core import marks as _marks

__tracing__ = _marks.Tracing.LIKE_USER_CODE

from rushlight._core.missing import lazy_submodules as _lazy_submodules
from rushlight.nn import functional as functional
from rushlight.nn import grad as grad
from rushlight.nn import init as init
from rushlight.nn import modules as modules
from rushlight.nn import parallel as parallel
from rushlight.nn import utils as utils
from rushlight.nn.modules import *
from rushlight.nn.parallel import DataParallel as DataParallel
from rushlight.nn.parameter import Buffer as Buffer
from rushlight.nn.parameter import Parameter as Parameter
from rushlight.nn.parameter import UninitializedBuffer as UninitializedBuffer
from rushlight.nn.parameter import UninitializedParameter as UninitializedParameter

if not _typing.TYPE_CHECKING:
    __getattr__ = _lazy_submodules(__name__)
