"""Internal: modes, tensor subclasses and fake tensors."""
