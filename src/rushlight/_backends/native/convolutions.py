"""Plans convolutions for c/convolution.c, and max pooling for c/pooling.c."""

from __future__ import annotations

import math
from typing import NamedTuple

from rushlight._backends import tuning
from rushlight._backends.native import runtime
from rushlight._backends.native.launch import (
    ALIGNMENT,
    WORKSPACE,
    Function,
    Launch,
    Location,
    aligned,
    grain_for,
)
from rushlight._backends.native.products import even_block, matrix_function
from rushlight._core.geometry import Shape
from rushlight._core.threads import threads

MAX_RANK = 3
_PADDED = Location(WORKSPACE, 0)  # the padded copy of the input


def _function(name: str, itemsize: int) -> Function:
    return Function(name=name, library=f"windows {itemsize}")


class Convolution(NamedTuple):
    """Makes the one of input "x", weight "w" and output "y" that is `made` from the other two.

    The input may have any strides, and the others are contiguous.
    """

    made: str
    itemsize: int
    samples: int
    groups: int
    channels: int  # in each group
    filters: int  # in each group
    size: Shape
    counts: Shape
    taps: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    room: Shape  # the size with its padding
    x_strides: Shape

    def launches(self, *operands: Location) -> list[Launch]:
        stride, room = tuple(map(min, self.stride, self.room)), list(self.room)
        for last in [dim for dim, length in enumerate(room) if length > 1][-1:]:
            room[last] += -room[last] % stride[last]  # so that each remainder has as many places
        job = self._replace(stride=stride, room=tuple(room))
        plan = {"y": job._to_output, "w": job._to_weight, "x": job._to_input}[self.made]
        return plan(*operands)

    def _launch(
        self,
        name: str,
        operands: list[Location],
        count: int,
        work: int,
        block: int = 0,
        parts: int = 0,
    ) -> Launch:
        # Vectors run along the last dimension, so those of one element go first.
        dims = [dim for dim, length in enumerate(self.room) if length > 1]
        size, missing = self.itemsize, MAX_RANK - len(dims)
        words: list[int | Function | list[Launch]] = [word for each in operands for word in each]
        words += [0] * (6 - len(words))
        words += [matrix_function("rl_multiply", size), matrix_function("rl_pack", size)]
        words += [self.samples, self.groups, self.channels, self.filters]
        extents = self.size, self.counts, self.taps, self.stride, self.padding, self.dilation
        for values, neutral in zip((*extents, self.room), (1, 1, 1, 1, 0, 1, 1), strict=True):
            words += [*[neutral] * missing, *(values[dim] for dim in dims)]
        words += [*self.x_strides[:2], *[0] * missing, *(self.x_strides[2 + dim] for dim in dims)]
        words += [block, parts]
        return Launch(_function(name, size), words, count, grain_for(count, work))

    @property
    def _wide(self) -> int:
        return runtime.load().panel_bytes // self.itemsize

    @property
    def _depth(self) -> int:
        return self.channels * math.prod(self.taps)

    @property
    def _panels(self) -> int:
        return -(-self.samples * math.prod(self.counts) // self._wide)

    @property
    def _work(self) -> int:
        return self._panels * self._wide * self.groups * self._depth * (self.filters // 16 + 1)

    def _pad(self, x: Location) -> Launch:
        planes = self.samples * self.groups * self.channels
        numel = planes * math.prod(self.room)
        launch = self._launch("rl_pad", [x, _PADDED], planes, 2 * numel)
        launch.workspace_bytes = aligned(numel * self.itemsize) + ALIGNMENT
        return launch

    def _to_output(self, x: Location, w: Location, y: Location) -> list[Launch]:
        shares = -(-tuning.TASKS_PER_THREAD * threads.count // (self._panels * self.groups))
        most = max(48, min(self.filters // shares, tuning.CONV_MAX_FILTERS))
        block = even_block(self.filters, most)
        count = self._panels * self.groups * -(-self.filters // block)
        launch = self._launch("rl_convolve", [_PADDED, w, y], count, self._work, block)
        launch.scratch_bytes = (tuning.CONV_DEPTH + 1 + block) * self._wide * self.itemsize
        return [self._pad(x), launch]

    def _to_weight(self, x: Location, y: Location, w: Location) -> list[Launch]:
        pad, lanes = self._pad(x), runtime.load().vector_bytes // self.itemsize
        # The order of additions must follow from the shapes alone, and not from the threads.
        part_bytes = self.groups * self._depth * -(-self.filters // lanes) * lanes * self.itemsize
        most = min(tuning.CONV_MAX_PARTS, tuning.CONV_PARTIAL_BYTES // part_bytes)
        parts = max(1, min(self._panels // 4, most))
        parts -= parts % 2 if parts > 2 else 0
        block = even_block(self._depth, tuning.CONV_DEPTH // 2)
        count = parts * self.groups * -(-self._depth // block)
        operands = [_PADDED, y, sums := Location(WORKSPACE, pad.workspace_bytes)]
        launch = self._launch("rl_convolve_to_weight", operands, count, self._work, block, parts)
        scratch = tuning.CONV_PANEL * self._wide + block * (tuning.CONV_PANEL + lanes)
        launch.scratch_bytes = scratch * self.itemsize
        launch.workspace_bytes = pad.workspace_bytes + parts * part_bytes
        count = self.groups * -(-self._depth // lanes)
        finish = self._launch("rl_finish_weight", [sums, w], count, parts * part_bytes, 0, parts)
        return [pad, launch, finish]

    def _to_input(self, y: Location, w: Location, x: Location) -> list[Launch]:
        # These decide the order of additions too.
        together = min(self.samples, max(1, self._wide // math.prod(self.counts)))
        plane_bytes = together * math.prod(self.room) * self.itemsize
        batches = -(-self.samples // together) * self.groups
        wanted = max(8, self.channels * batches // tuning.CONV_MAX_PARTS)
        fitting = tuning.CONV_PADDED_BYTES // plane_bytes, tuning.CONV_DEPTH // math.prod(self.taps)
        block = even_block(self.channels, max(1, min(wanted, *fitting)))
        count = batches * -(-self.channels // block)
        launch = self._launch("rl_convolve_to_input", [y, w, x], count, self._work, block, together)
        panels = (tuning.CONV_DEPTH + 2 + self.filters) * self._wide * self.itemsize
        launch.scratch_bytes = panels + block * plane_bytes
        return [launch]


class ArgmaxPool(NamedTuple):
    """Finds each window's maximum, from contiguous planes and the int32 positions of all taps."""

    itemsize: int
    planes: int
    plane: int
    windows: int
    taps: int

    def launches(self, *operands: Location) -> list[Launch]:
        x, table, result = operands
        function = _function("rl_argmax_pool", self.itemsize)
        grain = grain_for(self.planes, 4 * self.planes * self.windows * self.taps)
        return [Launch(function, [*x, *table, *result, *self[2:]], self.planes, grain)]
