"""Puts a reduction in terms that every MPI computes alike.

MPI has no half precision. Open MPI's vector loops saturate sums of 8 and 16 bits, where the loops
for the remainder wrap. Libraries have compared unsigned integers as signed ones, and whether a
maximum keeps a NaN depends on the order of the operands, which differs between the ranks.
"""

from __future__ import annotations

import numpy as np

from rushlight._core.tensor import Array

_MPI_OPS = {"PRODUCT": "PROD", "AVG": "SUM"}
_LOGICAL_OPS = {"SUM": "BOR", "MAX": "BOR", "PRODUCT": "BAND", "MIN": "BAND"}


class Reduction:
    """A `ReduceOp`, by its name, on one dtype. `op` names MPI's operator."""

    def __init__(self, name: str, dtype: np.dtype, ranks: int) -> None:
        self.op = (_LOGICAL_OPS if dtype.kind == "b" else _MPI_OPS).get(name, name)
        self._divisor = ranks if name == "AVG" else 1
        self._wide = dtype
        if self.op in ("BAND", "BOR", "BXOR"):
            self._wide = np.dtype(f"u{dtype.itemsize}")
        elif dtype.itemsize < 4:
            self._wide = np.dtype(np.int32 if dtype.kind in "iu" else np.float32)
        self._compares_keys = self.op in ("MIN", "MAX") and self._wide.kind != "i"

    def operand(self, values: Array) -> Array:
        """What MPI is to combine. It may reuse the memory of `values`."""
        wide = values.astype(self._wide, copy=False)
        if not self._compares_keys:
            return wide
        if wide.dtype.kind == "f":  # the keys of NaNs lie beyond those of the infinities
            wide[np.isnan(wide)] = np.copysign(np.nan, 1 if self.op == "MAX" else -1)
        return self._flipped(wide.view(f"i{wide.itemsize}"))

    def store(self, combined: Array, target: Array) -> None:
        """Write the result that MPI's stands for."""
        if self._compares_keys:
            combined = self._flipped(combined).view(self._wide)
        with np.errstate(all="ignore"):
            if self._divisor != 1:
                combined /= self._divisor
            if combined is not target:
                np.copyto(target, combined, casting="unsafe")

    def _flipped(self, bits: Array) -> Array:
        """Signed integers in the order of the numbers that have these bits, or the reverse."""
        limits = np.iinfo(bits.dtype)
        if self._wide.kind == "u":
            return bits ^ limits.min
        return np.where(bits < 0, bits ^ limits.max, bits)
