"""Optimizers, and schedules for their learning rates."""

from typing import TYPE_CHECKING

from rushlight._missing import missing_name
from rushlight.optim import lr_scheduler
from rushlight.optim.adam import Adam
from rushlight.optim.adamw import AdamW
from rushlight.optim.lbfgs import LBFGS
from rushlight.optim.optimizer import Optimizer
from rushlight.optim.sgd import SGD

__all__ = ["LBFGS", "SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
