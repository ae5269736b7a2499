"""The command line and the `torch` alias."""
