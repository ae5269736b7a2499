"""Prepares modules for the transforms."""

from __future__ import annotations

from rushlight.nn.modules.batchnorm import _BatchNorm
from rushlight.nn.modules.module import Module


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Stop every batch norm from keeping running statistics, which `vmap` could not update."""
    for module in root.modules():
        if isinstance(module, _BatchNorm) and module.track_running_stats:
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
