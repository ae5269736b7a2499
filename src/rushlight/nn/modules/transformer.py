"""The transformer and its layers."""

__all__: list[str] = []
