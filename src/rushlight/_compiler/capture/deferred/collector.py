"""Keeps Python's garbage collector from running on account of the tape and the log.

A step makes tens of thousands of small objects that all die when it ends. Each 700 would start a
collection, and those that survive two would bring on a full one, which walks every imported
library. That took a third of a step's time. PyTorch's tape is invisible to the collector.

So the threshold is raised while calls are queued. Tensors in cycles must still be freed promptly,
and get their memory only when a segment runs. So the queue counts those bytes, and collects.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterable

from rushlight._compiler import tuning
from rushlight._core.tensor import Storage


class Collector:
    def __init__(self) -> None:
        self._usual: int | None = None  # the threshold, while it is raised
        self._nbytes = 0
        self._inputs = weakref.WeakSet[Storage]()  # that have been counted

    def hold_back(self, is_held: bool) -> None:
        """A threshold of 0, or one that the program has set meanwhile, stays as it is."""
        first, *others = gc.get_threshold()
        if is_held and self._usual is None and 0 < first < tuning.COLLECTION_THRESHOLD:
            self._usual = first
            gc.set_threshold(tuning.COLLECTION_THRESHOLD, *others)
        elif not is_held and self._usual is not None:
            if first == tuning.COLLECTION_THRESHOLD:
                gc.set_threshold(self._usual, *others)
            self._usual = None

    def note(self, nbytes: int, inputs: Iterable[Storage] = ()) -> None:
        """Count memory that tensors have been given, and that of inputs which are new."""
        for storage in inputs:
            if storage not in self._inputs:
                self._inputs.add(storage)
                nbytes += storage.nbytes
        self._nbytes += nbytes
        if self._nbytes > tuning.UNCOLLECTED_BYTES and self._usual is not None:
            young, middle, _ = gc.get_count()
            if young > self._usual and gc.isenabled():
                self._nbytes = 0
                gc.collect(int(middle >= gc.get_threshold()[1]))
