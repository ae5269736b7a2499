"""The classes such as `cuda.sparse.FloatTensor`, which make COO tensors on a GPU."""

from rushlight import sparse as _sparse
from rushlight._ops.tensor_types import on_gpu as _on_gpu
from rushlight.sparse._construction import SparseType as _SparseType
from rushlight.sparse._construction import legacy_type as _legacy_type

globals().update(
    (name, _legacy_type(_on_gpu(value)))
    for name, value in vars(_sparse).items()
    if isinstance(value, _SparseType)
)
