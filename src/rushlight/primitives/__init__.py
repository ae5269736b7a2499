"""Internal: the operations that are not written in terms of others, a module to a family."""
