"""Tensors and autograd with PyTorch's API, and a compiler for whole training steps."""
