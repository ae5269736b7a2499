"""The names that linear algebra also has outside `linalg`."""

__all__: list[str] = []
