"""Namespaces that exist only because PyTorch programs import them: thin re-exports.

This folder is on the package's `__path__`, so `compat/utils/` is imported as `rushlight.utils`.
Never import it as `rushlight.compat.utils` at run time, which would load a second copy.
"""
