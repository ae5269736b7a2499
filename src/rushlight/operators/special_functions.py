"""The special functions that also have a name at the top level."""

__all__: list[str] = []
