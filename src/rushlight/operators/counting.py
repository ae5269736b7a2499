"""Operators that count and rank values."""

__all__: list[str] = []
