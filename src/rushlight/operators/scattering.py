"""Operators that write or combine elements at the places that an index names."""

__all__: list[str] = []
