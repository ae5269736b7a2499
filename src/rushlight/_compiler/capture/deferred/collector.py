"""Keeps Python's garbage collector from running on account of the tape and the log.

A step makes tens of thousands of small objects that all die when it ends. Each 700 would start a
collection, and those that survive two would bring on a full one, which walks every imported
library. That took a third of a step's time. PyTorch's tape is invisible to the collector.

So the threshold is raised while calls are queued, and the collector catches up between steps.
Tensors in cycles must not pile up within a step either, so it also does once they may hold much.
Full collections are made rarer too: the plans of new sizes outlive their step, and are no garbage.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterable

from rushlight._compiler import tuning
from rushlight._core.tensor import Storage

_RAISED = tuning.COLLECTION_THRESHOLD


class Collector:
    def __init__(self) -> None:
        self._usual: tuple[int, int, int] | None = None  # the thresholds, while they are raised
        self._nbytes = 0
        self._inputs = weakref.WeakSet[Storage]()  # that have been counted

    def hold_back(self, is_held: bool) -> None:
        """A threshold of 0, or one that the program has set meanwhile, stays as it is."""
        first, second, third = gc.get_threshold()
        if is_held and self._usual is None and 0 < first < _RAISED:
            self._usual = first, second, third
            gc.set_threshold(_RAISED, second, max(third, tuning.FULL_COLLECTION_THRESHOLD))
        elif not is_held and self._usual is not None:
            if first == _RAISED:
                gc.set_threshold(*self._usual)
            self._usual = None

    def note(self, nbytes: int, inputs: Iterable[Storage] = ()) -> None:
        """Count memory that tensors have been given, and that of inputs which are new."""
        for storage in inputs:
            if storage not in self._inputs:
                self._inputs.add(storage)
                nbytes += storage.nbytes
        self._nbytes += nbytes
        if self._nbytes > tuning.UNCOLLECTED_BYTES:
            self.catch_up()

    def catch_up(self) -> None:
        """Let Python make the collection that is due, of whichever generation it chooses."""
        usual = self._usual[0] if self._usual else 0
        if usual and gc.get_count()[0] > usual and gc.get_threshold()[0] == _RAISED:
            self._nbytes = 0
            gc.set_threshold(usual)
            Collector()  # any new container starts it
            gc.set_threshold(usual if self._usual is None else _RAISED)
