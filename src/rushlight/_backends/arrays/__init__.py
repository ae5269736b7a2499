"""Internal: memory for tensors, and the helpers that kernels share."""
