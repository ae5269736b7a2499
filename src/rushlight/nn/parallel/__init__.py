"""Splitting a batch over several GPUs."""

from typing import TYPE_CHECKING

from rushlight._core.missing import explain_missing_names_in, lazy_submodules
from rushlight.nn.parallel.data_parallel import DataParallel, data_parallel
from rushlight.nn.parallel.distributed import DistributedDataParallel
from rushlight.nn.parallel.parallel_apply import parallel_apply
from rushlight.nn.parallel.replicate import replicate
from rushlight.nn.parallel.scatter_gather import gather, scatter

__all__ = [
    "DataParallel",
    "DistributedDataParallel",
    "data_parallel",
    "gather",
    "parallel_apply",
    "replicate",
    "scatter",
]

if not TYPE_CHECKING:
    __getattr__ = lazy_submodules(__name__)
    explain_missing_names_in(__name__)
