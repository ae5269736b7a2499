"""Functions of each element that are written in others."""

__all__: list[str] = []
