"""Internal: PyTorch's functions, written in primitives.

The modules are by subject, much as the sections of PyTorch's documentation are. A module's
`__all__` lists its public functions, which the top-level package exports. Its other functions are
`Tensor` methods, functions of `linalg` or helpers. `foreach` and `settings` load at first use.
"""

from typing import TYPE_CHECKING

from rushlight._core import marks as _marks
from rushlight._core.missing import lazy_submodules

__calls__ = _marks.Calls.INTERNAL

if not TYPE_CHECKING:  # PyTorch keeps the classes of `torch.ops` under this package's name
    __getattr__ = lazy_submodules(
        __name__, {"rushlight._subclasses.aten": "OpOverload OpOverloadPacket"}
    )
