"""Linear algebra, which `rushlight.linalg` and the top-level package publish."""
