"""A tensor's memory as an object."""

__all__: list[str] = []
