"""Neural networks: modules, their parameters, and the same layers as functions."""

import typing as _typing

from rushlight._missing import missing_name as _missing_name
from rushlight.nn import functional as functional
from rushlight.nn import init as init
from rushlight.nn import utils as utils
from rushlight.nn.modules import *
from rushlight.nn.parameter import Parameter as Parameter

if not _typing.TYPE_CHECKING:
    __getattr__ = _missing_name(__name__)
