"""Derivatives estimated from samples."""

__all__: list[str] = []
