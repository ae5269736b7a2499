"""Datasets, samplers, and the loader that makes batches of them."""

from typing import TYPE_CHECKING

from rushlight._core.missing import explain_missing_names_in, missing_name
from rushlight._core.naming import publish as _publish

from . import dataset, sampler
from .dataloader import DataLoader, default_collate, default_convert, get_worker_info
from .dataset import *
from .distributed import DistributedSampler
from .sampler import *

__all__ = [
    "DataLoader",
    "DistributedSampler",
    "default_collate",
    "default_convert",
    "get_worker_info",
]
__all__ += dataset.__all__
__all__ += sampler.__all__


_publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
    explain_missing_names_in(__name__)
