"""Operators that split tensors, or build larger ones from them."""

__all__: list[str] = []
