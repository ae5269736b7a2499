"""Layers, activations and losses as functions."""

import typing as _typing

from rushlight._missing import missing_name as _missing_name
from rushlight.nn.functional._activations import *
from rushlight.nn.functional._attention import *
from rushlight.nn.functional._classification import *
from rushlight.nn.functional._convolution import *
from rushlight.nn.functional._layers import *
from rushlight.nn.functional._losses import *
from rushlight.nn.functional._normalization import *
from rushlight.nn.functional._pooling import *
from rushlight.subclasses.interception import expose as _expose

if not _typing.TYPE_CHECKING:
    _expose(globals())
    __getattr__ = _missing_name(__name__)
