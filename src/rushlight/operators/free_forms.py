"""Functions that stand for a method: in-place and copying forms."""

__all__: list[str] = []
