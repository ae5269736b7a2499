"""Optimizers, and schedules for their learning rates."""

from typing import TYPE_CHECKING

from rushlight._core import marks as _marks

__tracing__ = _marks.Tracing.STEPS_OPTIMIZER

from rushlight._core.missing import explain_missing_names_in, lazy_submodules
from rushlight._core.naming import publish as _publish
from rushlight.optim import lr_scheduler
from rushlight.optim._adafactor import Adafactor
from rushlight.optim._muon import Muon
from rushlight.optim.adadelta import Adadelta
from rushlight.optim.adagrad import Adagrad
from rushlight.optim.adam import Adam
from rushlight.optim.adamax import Adamax
from rushlight.optim.adamw import AdamW
from rushlight.optim.asgd import ASGD
from rushlight.optim.lbfgs import LBFGS
from rushlight.optim.nadam import NAdam
from rushlight.optim.optimizer import Optimizer
from rushlight.optim.radam import RAdam
from rushlight.optim.rmsprop import RMSprop
from rushlight.optim.rprop import Rprop
from rushlight.optim.sgd import SGD
from rushlight.optim.sparse_adam import SparseAdam

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SparseAdam",
    "lr_scheduler",
    "swa_utils",
]
_publish(__name__, ["Adafactor", "Muon"])

if TYPE_CHECKING:
    from rushlight.optim import swa_utils
else:
    __getattr__ = lazy_submodules(__name__)
    explain_missing_names_in(__name__)
