"""Tensors and autograd with PyTorch's API, and a compiler for whole training steps."""

import importlib as _importlib
import os as _os
import types as _types
import typing as _typing
from math import e, inf, nan, pi

from rushlight import autograd, cuda, return_types
from rushlight._backends.arrays.generator import Generator, default_generator
from rushlight._core import deferral as _deferral
from rushlight._core import naming as _naming
from rushlight._core import saved_names as _saved_names
from rushlight._core.devices import device
from rushlight._core.dtypes import (
    bfloat16,
    can_cast,
    complex32,
    complex64,
    complex128,
    dtype,
    finfo,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float8_e5m2,
    float8_e5m2fnuz,
    float8_e8m0fnu,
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
    uint16,
    uint32,
    uint64,
)
from rushlight._core.dtypes import bool_ as _bool
from rushlight._core.geometry import Size
from rushlight._core.layouts import (
    channels_last,
    channels_last_3d,
    contiguous_format,
    layout,
    memory_format,
    preserve_format,
    sparse_bsc,
    sparse_bsr,
    sparse_coo,
    sparse_csc,
    sparse_csr,
    strided,
)
from rushlight._core.missing import is_submodule as _is_submodule
from rushlight._core.missing import lazy_submodules as _lazy_submodules
from rushlight._core.threads import get_num_threads, set_num_threads
from rushlight._ops.calculus import *
from rushlight._ops.comparison import *
from rushlight._ops.copying import *
from rushlight._ops.creation import *
from rushlight._ops.creation import lazy_zeros as _efficientzerotensor
from rushlight._ops.in_place import *
from rushlight._ops.indexing import *
from rushlight._ops.interop import *
from rushlight._ops.linalg.decompositions import *
from rushlight._ops.linalg.norms import *
from rushlight._ops.linalg.solvers import *
from rushlight._ops.linalg.top_level import *
from rushlight._ops.manipulation import *
from rushlight._ops.pickling import _rebuild_storage, _rebuild_tensor
from rushlight._ops.pickling import set_attributes as _rebuild_attributes
from rushlight._ops.pointwise import *
from rushlight._ops.printing import *
from rushlight._ops.products import *
from rushlight._ops.properties import *
from rushlight._ops.reductions import *
from rushlight._ops.sampling import *
from rushlight._ops.segments import *
from rushlight._ops.sorting import *
from rushlight._ops.spectral import *
from rushlight._ops.statistics import *
from rushlight._ops.storage_classes import *
from rushlight._ops.storage_classes import _unpickled as _rebuild_untyped_storage
from rushlight._ops.storage_classes import typed as _rebuild_typed_storage
from rushlight._ops.storages import *
from rushlight._ops.subscripts import *
from rushlight._ops.tensor_types import *
from rushlight._ops.views import *
from rushlight._subclasses import interception as _interception
from rushlight._tensor import Tensor
from rushlight._version import __version__
from rushlight.autograd._anomaly import is_anomaly_enabled
from rushlight.autograd._attributes import detach
from rushlight.autograd.grad_mode import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    is_inference_mode_enabled,
    no_grad,
    set_grad_enabled,
)

bool, short, int, long = _bool, int16, int32, int64
half, float, double = float16, float32, float64
chalf, cfloat, cdouble = complex32, complex64, complex128

# These load at first use, which keeps `import rushlight` short.
_LAZY_MODULES = (
    "amp", "backends", "compiler", "distributed", "distributions", "fft", "func", "futures",
    "fx", "library", "linalg", "nn", "ops", "optim", "overrides", "serialization", "signal",
    "sparse", "special", "testing", "utils",
)  # fmt: skip
_LAZY_NAMES = {
    "compile": "compiler._compile",
    "deferred": "_compiler.capture.deferred.scope",
    "explain": "compiler._compile",
    "get_device_module": "accelerator",
    "load": "serialization",
    "save": "serialization",
    "Stream": "cuda",
    "vmap": "func",
    "install_alias": "_tools.alias",
    "_rebuild_operator": "_subclasses.aten",
    "_rebuild_wrapper": "_subclasses.wrappers",
}
# Searched in turn for any other name.
_LAZY_HOMES = (
    "_ops.settings", "_ops.checks", "amp.autocast_mode", "nn._top_level", "nn._top_level_layers",
    "sparse._top_level",
)  # fmt: skip

if _typing.TYPE_CHECKING:
    from rushlight import (
        _C,
        _ops,
        _subclasses,
        amp,
        backends,
        compiler,
        distributed,
        distributions,
        fft,
        func,
        futures,
        fx,
        jit,
        library,
        linalg,
        nn,
        ops,
        optim,
        overrides,
        serialization,
        signal,
        sparse,
        special,
        testing,
        utils,
    )
    from rushlight._compiler.capture.deferred.scope import deferred
    from rushlight._ops.checks import *
    from rushlight._ops.settings import *
    from rushlight._tools.alias import install_alias
    from rushlight.accelerator import get_device_module
    from rushlight.amp.autocast_mode import *
    from rushlight.compiler._compile import compile, explain
    from rushlight.func import vmap
    from rushlight.nn._top_level import *
    from rushlight.nn._top_level_layers import *
    from rushlight.serialization import load, save
    from rushlight.sparse._top_level import *
else:
    _PUBLIC_MODULES = ("autograd", "cuda", "return_types", *_LAZY_MODULES)
    __all__ = [
        name
        for name, value in list(globals().items())
        if not name.startswith("_") and not isinstance(value, _types.ModuleType)
    ]
    _interception.expose(globals(), __all__)
    _interception.expose(vars(autograd), ("backward", "grad"), builtins=())
    # Plain pickles call the `_rebuild` functions, which therefore keep their names and parameters.
    _naming.publish(__name__, list(globals()))
    _naming.also_known_from(Tensor, "torch")

    def _take(name: str, module: _types.ModuleType) -> object:
        value = globals().setdefault(name, getattr(module, name))
        _naming.publish(__name__, [name])
        return value

    def __dir__() -> list[str]:
        return [*__all__, *_PUBLIC_MODULES, *(x for x in _LAZY_NAMES if x[0] != "_"), "__version__"]

    def __getattr__(name: str) -> object:
        if name in _LAZY_NAMES:
            return _take(name, _importlib.import_module(f"{__name__}.{_LAZY_NAMES[name]}"))
        if name in ("__config__", "__future__"):
            return _importlib.import_module(f"{__name__}.{name}")
        if name == "has_cuda":
            return cuda.is_available()
        if name.startswith("_foreach_"):
            return _take(name, _importlib.import_module(f"{__name__}._ops.foreach"))
        if not name.startswith("__") and not _is_submodule(__name__, name):
            for path in _LAZY_HOMES:
                if name in (module := _importlib.import_module(f"{__name__}.{path}")).__all__:
                    return _take(name, module)
        return _lazy_submodules(__name__)(name)

    if _os.environ.get(_deferral.VARIABLE, "0") not in ("", "0"):
        _importlib.import_module(f"{__name__}._compiler.capture.deferred.warmup").begin_warmup()
