"""`rushlight install`: packages and their dependencies, except PyTorch."""
