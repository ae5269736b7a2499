"""Which of PyTorch's kernels for the CPU are in use."""

__all__ = ["get_cpu_capability"]


def get_cpu_capability() -> str:
    """Always "DEFAULT". Libraries ask so as to reach kernels that only PyTorch has."""
    return "DEFAULT"
