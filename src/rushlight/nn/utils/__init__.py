"""Functions over a model's parameters and their gradients."""

import typing as _typing

from rushlight._missing import missing_name as _missing_name
from rushlight.nn.utils.clip_grad import *
from rushlight.nn.utils.convert_parameters import *

if not _typing.TYPE_CHECKING:
    __getattr__ = _missing_name(__name__)
