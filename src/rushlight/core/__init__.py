"""Internal: dtypes, devices, specs, the tensor's fields, primitives and their dispatch."""
