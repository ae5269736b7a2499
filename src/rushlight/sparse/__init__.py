"""Sparse tensors in the COO, CSR and CSC layouts, and the operators that only they have."""

from typing import TYPE_CHECKING

from rushlight._core import marks as _marks

__calls__ = _marks.Calls.INTERNAL

from rushlight._core.missing import missing_name as _missing_name
from rushlight._core.naming import publish as _publish
from rushlight._ops import tensor_types as _dense
from rushlight._subclasses.interception import expose as _expose
from rushlight.sparse import _gradients, _shapes  # noqa: F401 - they register their operators
from rushlight.sparse._construction import check_sparse_tensor_invariants, spdiags
from rushlight.sparse._construction import legacy_type as _legacy_type
from rushlight.sparse._objects import _rebuild  # noqa: F401 - pickles call it
from rushlight.sparse._products import addmm, mm, sampled_addmm
from rushlight.sparse._reductions import log_softmax, softmax, sum

BFloat16Tensor = _legacy_type(_dense.BFloat16Tensor)
ByteTensor = _legacy_type(_dense.ByteTensor)
CharTensor = _legacy_type(_dense.CharTensor)
DoubleTensor = _legacy_type(_dense.DoubleTensor)
FloatTensor = _legacy_type(_dense.FloatTensor)
HalfTensor = _legacy_type(_dense.HalfTensor)
IntTensor = _legacy_type(_dense.IntTensor)
LongTensor = _legacy_type(_dense.LongTensor)
ShortTensor = _legacy_type(_dense.ShortTensor)

__all__ = [
    "addmm", "check_sparse_tensor_invariants", "log_softmax", "mm", "sampled_addmm", "softmax",
    "spdiags", "sum",
]  # fmt: skip

if not TYPE_CHECKING:
    _expose(globals())
    _publish(__name__, __all__)
    __getattr__ = _missing_name(__name__)
