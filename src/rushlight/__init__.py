"""Tensors and autograd with PyTorch's API, and a compiler for whole training steps."""

import importlib as _importlib
import os as _os
import types as _types
import typing as _typing
from math import e, inf, nan, pi

from rushlight import _saved_names, autograd, cuda
from rushlight._missing import is_submodule as _is_submodule
from rushlight._missing import lazy_submodules as _lazy_submodules
from rushlight._tensor import Tensor
from rushlight._version import __version__
from rushlight.arrays.generator import Generator, default_generator
from rushlight.autograd.anomaly import is_anomaly_enabled
from rushlight.autograd.attributes import detach
from rushlight.autograd.grad_mode import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    is_inference_mode_enabled,
    no_grad,
    set_grad_enabled,
)
from rushlight.core import deferral as _deferral
from rushlight.core.devices import device
from rushlight.core.dtypes import (
    bfloat16,
    can_cast,
    complex32,
    complex64,
    complex128,
    dtype,
    finfo,
    float16,
    float32,
    float64,
    iinfo,
    int8,
    int16,
    int32,
    int64,
    promote_types,
    uint8,
)
from rushlight.core.dtypes import bool_ as _bool
from rushlight.core.geometry import Size
from rushlight.core.layouts import (
    channels_last,
    channels_last_3d,
    contiguous_format,
    layout,
    memory_format,
    preserve_format,
    sparse_coo,
    strided,
)
from rushlight.core.threads import get_num_threads, set_num_threads
from rushlight.operators import return_types
from rushlight.operators.aliases import *
from rushlight.operators.arranging import *
from rushlight.operators.assembling import *
from rushlight.operators.comparing import *
from rushlight.operators.contraction import *
from rushlight.operators.copying import *
from rushlight.operators.counting import *
from rushlight.operators.creation import *
from rushlight.operators.creation import lazy_zeros as _efficientzerotensor
from rushlight.operators.differences import *
from rushlight.operators.distances import *
from rushlight.operators.draws import *
from rushlight.operators.elementwise import *
from rushlight.operators.exchange import *
from rushlight.operators.free_forms import *
from rushlight.operators.indexing import *
from rushlight.operators.legacy import *
from rushlight.operators.matrices import *
from rushlight.operators.norms import *
from rushlight.operators.ordering import *
from rushlight.operators.pointwise import *
from rushlight.operators.printing import *
from rushlight.operators.products import *
from rushlight.operators.queries import *
from rushlight.operators.reductions import *
from rushlight.operators.sampling import *
from rushlight.operators.scans import *
from rushlight.operators.scattering import *
from rushlight.operators.selection import *
from rushlight.operators.shapes import *
from rushlight.operators.signals import *
from rushlight.operators.special_functions import *
from rushlight.operators.statistics import *
from rushlight.operators.storages import *
from rushlight.operators.subscripts import *
from rushlight.subclasses import interception as _interception

bool, short, int, long = _bool, int16, int32, int64
half, float, double = float16, float32, float64
chalf, cfloat, cdouble = complex32, complex64, complex128

__path__.append(_os.path.join(__path__[0], "compat"))  # `compat/utils` is `rushlight.utils`

# These load at first use, which keeps `import rushlight` short.
_LAZY_MODULES = (
    "amp", "backends", "compiler", "distributed", "distributions", "fft", "func", "linalg", "nn",
    "ops", "optim", "overrides", "serialization", "signal", "special", "testing", "utils",
)  # fmt: skip
_LAZY_NAMES = {
    "compile": "_compile",
    "deferred": "_compiler.capture.deferred.scope",
    "explain": "_compile",
    "load": "serialization",
    "save": "serialization",
    "Stream": "cuda",
    "vmap": "func",
    "install_alias": "tools.alias",
}
# Searched in turn for any other name.
_LAZY_HOMES = ("_hints", "amp.autocast_mode", "nn._top_level", "nn._top_level_layers")

if _typing.TYPE_CHECKING:
    from rushlight import (
        amp,
        compiler,
        distributed,
        distributions,
        fft,
        func,
        linalg,
        nn,
        optim,
        serialization,
        signal,
        special,
        testing,
    )
    from rushlight._compile import compile, explain
    from rushlight._compiler.capture.deferred.scope import deferred
    from rushlight.amp.autocast_mode import *
    from rushlight.compat import _C, _ops, _subclasses, backends, jit, ops, overrides, utils
    from rushlight.compat._hints import *
    from rushlight.func import vmap
    from rushlight.nn._top_level import *
    from rushlight.nn._top_level_layers import *
    from rushlight.serialization import load, save
    from rushlight.tools.alias import install_alias
else:
    _PUBLIC_MODULES = ("autograd", "cuda", "return_types", *_LAZY_MODULES)
    __all__ = [
        name
        for name, value in list(globals().items())
        if not name.startswith("_") and not isinstance(value, _types.ModuleType)
    ]
    _interception.expose(globals(), __all__)
    _interception.expose(vars(autograd), ("backward", "grad"))
    for _name in globals().keys() & _interception.LAZY_NAMESPACES:
        _interception.expose(vars(globals()[_name]))

    def __dir__() -> list[str]:
        return [*__all__, *_PUBLIC_MODULES, *_LAZY_NAMES, "__version__"]

    def __getattr__(name: str) -> object:
        if name in _interception.LAZY_NAMESPACES:
            return _interception.load_namespace(f"{__name__}.{name}")
        if name in _LAZY_NAMES:
            module = _importlib.import_module(f"{__name__}.{_LAZY_NAMES[name]}")
            return globals().setdefault(name, getattr(module, name))
        if name == "has_cuda":
            return cuda.is_available()
        if name.startswith("_foreach_"):
            return getattr(_importlib.import_module(f"{__name__}._foreach"), name)
        if not name.startswith("__") and not _is_submodule(__name__, name):
            for path in _LAZY_HOMES:
                if name in (module := _importlib.import_module(f"{__name__}.{path}")).__all__:
                    return globals().setdefault(name, getattr(module, name))
        return _lazy_submodules(__name__)(name)

    if _os.environ.get(_deferral.VARIABLE, "0") not in ("", "0"):
        _importlib.import_module(
            f"{__name__}._compiler.capture.deferred.scope"
        ).defer_whole_program()
