"""Linear algebra."""

from typing import TYPE_CHECKING

from rushlight._missing import missing_name
from rushlight.operators.norms import matrix_norm, vector_norm
from rushlight.operators.norms import vector_or_matrix_norm as norm
from rushlight.operators.products import matmul

__all__ = ["matmul", "matrix_norm", "norm", "vector_norm"]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
