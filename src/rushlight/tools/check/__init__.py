"""`rushlight check`. The checks themselves are those of `rushlight.testing.check`."""
