"""Layers, activations and losses as functions."""

import typing as _typing

from rushlight._core import marks as _marks

__tracing__ = _marks.Tracing.TRUSTED
__calls__ = _marks.Calls.INTERNAL

from rushlight._core.missing import missing_name as _missing_name
from rushlight._core.naming import publish as _publish
from rushlight._subclasses import overrides as _overrides
from rushlight._subclasses.interception import expose as _expose
from rushlight.nn import grad as grad
from rushlight.nn.functional._activations import *
from rushlight.nn.functional._adaptive_pooling import *
from rushlight.nn.functional._attention import *
from rushlight.nn.functional._average_pooling import *
from rushlight.nn.functional._classification import *
from rushlight.nn.functional._convolution import *
from rushlight.nn.functional._grids import *
from rushlight.nn.functional._interpolation import *
from rushlight.nn.functional._layers import *
from rushlight.nn.functional._losses import *
from rushlight.nn.functional._normalization import *
from rushlight.nn.functional._padding import *
from rushlight.nn.functional._pooling import *
from rushlight.nn.functional._rearranging import *

if not _typing.TYPE_CHECKING:
    _expose(globals())
    __getattr__ = _missing_name(__name__)

# These serve the protocol that `_expose` enters functions in, so they come after it.
handle_torch_function = _overrides.handle_torch_function
has_torch_function = _overrides.has_torch_function
has_torch_function_unary = _overrides.has_torch_function_unary
has_torch_function_variadic = _overrides.has_torch_function_variadic
_publish(__name__, [name for name in list(globals()) if "torch_function" in name])
