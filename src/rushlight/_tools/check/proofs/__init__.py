"""Scripts in plain PyTorch that show a fault: the call as `source`, and then a demonstration."""
