"""The layers, a file for each family."""

import typing as _typing

from rushlight._missing import missing_name as _missing_name
from rushlight.nn.modules.activation import *
from rushlight.nn.modules.container import *
from rushlight.nn.modules.linear import *
from rushlight.nn.modules.loss import *
from rushlight.nn.modules.module import *

if not _typing.TYPE_CHECKING:
    __getattr__ = _missing_name(__name__)
