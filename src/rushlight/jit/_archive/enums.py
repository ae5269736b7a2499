"""The numbers by which TorchScript knows dtypes, layouts and memory formats."""

from __future__ import annotations

from collections.abc import Callable

import rushlight


class Numbering:
    """Between one kind of constant and its numbers. Whatever is no number passes as it is."""

    def __init__(self, kind: str, names: dict[int, str]) -> None:
        self._kind = kind
        known = vars(rushlight)
        self._constants = {number: known[name] for number, name in names.items() if name in known}
        self.numbers: dict[object, int] = {value: key for key, value in self._constants.items()}

    def constant(self, number: object) -> object:
        if type(number) is not int:
            return number
        if number not in self._constants:
            raise NotImplementedError(f"Rushlight has no {self._kind} of number {number}")
        return self._constants[number]


DTYPES = Numbering("dtype", {
    0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32",
    7: "float64", 9: "complex64", 10: "complex128", 11: "bool", 15: "bfloat16", 23: "float8_e5m2",
    24: "float8_e4m3fn", 25: "float8_e5m2fnuz", 26: "float8_e4m3fnuz", 27: "uint16", 28: "uint32",
    29: "uint64",
})  # fmt: skip
LAYOUTS = Numbering("layout", {0: "strided", 1: "sparse_coo", 2: "sparse_csr"})
FORMATS = Numbering(
    "memory format",
    {0: "contiguous_format", 1: "preserve_format", 2: "channels_last", 3: "channels_last_3d"},
)

KEYWORDS: dict[str, Callable[[object], object]] = {
    "dtype": DTYPES.constant,
    "layout": LAYOUTS.constant,
    "memory_format": FORMATS.constant,
}
