"""Layers, activations and losses as functions."""

import typing as _typing

from rushlight._core import marks as _marks

__tracing__ = _marks.Tracing.TRUSTED
__calls__ = _marks.Calls.INTERNAL
__operators__ = _marks.Operators.FOLDED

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

# PyTorch writes these in C++, and the others in Python.
_BUILTINS = """
    adaptive_avg_pool1d avg_pool1d avg_pool2d avg_pool3d bilinear celu_ channel_shuffle conv1d
    conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d cosine_similarity
    elu_ gelu hardshrink hardtanh_ leaky_relu_ linear logsigmoid native_channel_shuffle one_hot
    pairwise_distance pdist pixel_shuffle pixel_unshuffle prelu relu_ rrelu_
    scaled_dot_product_attention selu_ softplus softshrink threshold_
""".split()  # noqa: SIM905

if not _typing.TYPE_CHECKING:
    _expose(globals(), builtins=_BUILTINS)
    __getattr__ = _missing_name(__name__)

# These serve the protocol that `_expose` enters functions in, so they come after it.
handle_torch_function = _overrides.handle_torch_function
has_torch_function = _overrides.has_torch_function
has_torch_function_unary = _overrides.has_torch_function_unary
has_torch_function_variadic = _overrides.has_torch_function_variadic
_publish(__name__, [name for name in list(globals()) if "torch_function" in name])
