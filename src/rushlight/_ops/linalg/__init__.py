"""Linear algebra, which `rushlight.linalg` and the top-level package publish."""

from rushlight._core import marks

__operators__ = marks.Operators.FOLDED
