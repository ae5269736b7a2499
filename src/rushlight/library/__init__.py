"""Operators that users define. They work under every transform, and in compiled steps."""

from typing import TYPE_CHECKING

from rushlight._core.missing import lazy_submodules
from rushlight._core.naming import publish as _publish
from rushlight.library._custom_op import CustomOpDef, custom_op
from rushlight.library._inference import infer_schema
from rushlight.library._kernels import get_ctx
from rushlight.library._registration import (
    Library,
    _scoped_library,
    define,
    fallthrough_kernel,
    impl,
    register_autocast,
    register_autograd,
    register_fake,
    register_kernel,
    register_torch_dispatch,
    register_vmap,
)

impl_abstract = register_fake

__all__ = [
    "CustomOpDef",
    "Library",
    "_scoped_library",
    "custom_op",
    "define",
    "fallthrough_kernel",
    "get_ctx",
    "impl",
    "impl_abstract",
    "infer_schema",
    "opcheck",
    "register_autocast",
    "register_autograd",
    "register_fake",
    "register_kernel",
    "register_torch_dispatch",
    "register_vmap",
]

_publish(__name__, [name for name in __all__ if name in globals()])

if TYPE_CHECKING:
    from rushlight.library._opcheck import opcheck
else:  # it loads the compiler
    __getattr__ = lazy_submodules(__name__, {f"{__name__}._opcheck": "OpCheckError opcheck"})
