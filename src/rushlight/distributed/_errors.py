"""What can go wrong between ranks."""

__all__ = ["DistBackendError", "DistError", "DistNetworkError", "DistStoreError"]


class DistError(RuntimeError):
    """The ranks could not work together."""


class DistBackendError(DistError):
    """An operation failed: the ranks' calls differ, one of them has ended, or time ran out."""


class DistNetworkError(DistError):
    """The address at which the ranks meet cannot be used."""


class DistStoreError(DistError):
    """Not all ranks arrived at `init_process_group`."""
