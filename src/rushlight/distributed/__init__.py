"""Process groups, collectives and messages between ranks, over MPI."""

from typing import TYPE_CHECKING

from rushlight._core import marks as _marks

__calls__ = _marks.Calls.PAST_OVERRIDES

from rushlight._core.missing import lazy_submodules
from rushlight._core.naming import publish as _publish
from rushlight.distributed import _collectives, _errors, _groups, _messages, _objects, _work
from rushlight.distributed._collectives import *
from rushlight.distributed._errors import *
from rushlight.distributed._exiting import end_job_on_early_error as _end_job_on_early_error
from rushlight.distributed._groups import *
from rushlight.distributed._messages import *
from rushlight.distributed._objects import *
from rushlight.distributed._work import *

__all__: list[str] = []
__all__ += _collectives.__all__
__all__ += _errors.__all__
__all__ += _groups.__all__
__all__ += _messages.__all__
__all__ += _objects.__all__
__all__ += _work.__all__

_end_job_on_early_error()

_rebuild_group = _groups.resolved  # which pickles of the default group call
_publish(__name__, [*__all__, "_rebuild_group"])

if not TYPE_CHECKING:
    __getattr__ = lazy_submodules(__name__)
