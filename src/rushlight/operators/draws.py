"""Random draws from distributions beyond the uniform and the normal."""

__all__: list[str] = []
