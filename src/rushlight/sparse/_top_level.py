"""The functions of this package that PyTorch has at its top level."""

from typing import TYPE_CHECKING

from rushlight._subclasses.interception import expose
from rushlight.sparse._construction import (
    sparse_compressed_tensor,
    sparse_coo_tensor,
    sparse_csc_tensor,
    sparse_csr_tensor,
)
from rushlight.sparse._lobpcg import lobpcg
from rushlight.sparse._products import hspmm, smm, spmm
from rushlight.sparse._tensor import OPERATORS

dsmm, hsmm = spmm, hspmm

__all__ = [
    "dsmm", "hsmm", "hspmm", "lobpcg", "smm", "sparse_compressed_tensor", "sparse_coo_tensor",
    "sparse_csc_tensor", "sparse_csr_tensor", "spmm",
]  # fmt: skip

OPERATORS.update({name: globals()[name] for name in __all__})
if not TYPE_CHECKING:
    expose(globals())
