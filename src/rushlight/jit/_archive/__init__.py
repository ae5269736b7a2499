"""The archives that PyTorch's `jit.save` writes: Python-like source, and pickles of its objects."""
