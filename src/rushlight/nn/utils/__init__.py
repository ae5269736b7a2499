"""Functions over a model's parameters and their gradients. Submodules load at their first use."""

import typing as _typing

from rushlight._core.missing import lazy_submodules as _lazy_submodules
from rushlight.nn.utils.clip_grad import *
from rushlight.nn.utils.convert_parameters import *
from rushlight.nn.utils.fusion import *
from rushlight.nn.utils.init import *
from rushlight.nn.utils.spectral_norm import remove_spectral_norm as remove_spectral_norm
from rushlight.nn.utils.spectral_norm import spectral_norm as spectral_norm
from rushlight.nn.utils.weight_norm import remove_weight_norm as remove_weight_norm
from rushlight.nn.utils.weight_norm import weight_norm as weight_norm

if _typing.TYPE_CHECKING:
    from rushlight.nn.utils import parametrizations as parametrizations
    from rushlight.nn.utils import parametrize as parametrize
    from rushlight.nn.utils import prune as prune
    from rushlight.nn.utils import rnn as rnn
    from rushlight.nn.utils import stateless as stateless
else:
    __getattr__ = _lazy_submodules(__name__)
