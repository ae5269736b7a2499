"""Operators that choose elements by their rank."""

__all__: list[str] = []
