"""Attention with several heads."""

__all__: list[str] = []
