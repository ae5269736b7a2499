"""Distances between sets of vectors."""

__all__: list[str] = []
