"""The layers, a file for each family."""

import typing as _typing

from rushlight._core.missing import explain_missing_names_in as _explain_missing_names_in
from rushlight._core.missing import missing_name as _missing_name
from rushlight._core.naming import evaluate_annotations as _evaluate_annotations
from rushlight.nn.modules.activation import *
from rushlight.nn.modules.batchnorm import *
from rushlight.nn.modules.channelshuffle import *
from rushlight.nn.modules.container import *
from rushlight.nn.modules.conv import *
from rushlight.nn.modules.dropout import *
from rushlight.nn.modules.flatten import *
from rushlight.nn.modules.fold import *
from rushlight.nn.modules.instancenorm import *
from rushlight.nn.modules.lazy import *
from rushlight.nn.modules.linear import *
from rushlight.nn.modules.loss import *
from rushlight.nn.modules.module import *
from rushlight.nn.modules.normalization import *
from rushlight.nn.modules.padding import *
from rushlight.nn.modules.pixelshuffle import *
from rushlight.nn.modules.pooling import *
from rushlight.nn.modules.rnn import *
from rushlight.nn.modules.sparse import *
from rushlight.nn.modules.transformer import *
from rushlight.nn.modules.upsampling import *

if not _typing.TYPE_CHECKING:
    __all__ = [name for name in globals() if name[0].isupper()]
    __getattr__ = _missing_name(__name__)
    _explain_missing_names_in(__name__)
    # Libraries ask for the type hints of a layer, and evaluate them with their own globals.
    for _cls in {cls: None for name in __all__ for cls in globals()[name].__mro__[::-1]}:
        _evaluate_annotations(_cls)
