"""Plans the launches of matrix products for c/product.c."""

from __future__ import annotations

import math
from typing import NamedTuple

from rushlight._backends import tuning
from rushlight._backends.native import launch, runtime
from rushlight._backends.native.launch import Function, Launch, Location, aligned, grain_for
from rushlight._core.geometry import Shape
from rushlight._core.threads import threads

MAX_SCRATCH = (tuning.PACKED_ROWS * 8 + tuning.PRODUCT_TASK_BYTES) * tuning.PRODUCT_DEPTH


def matrix_function(name: str, itemsize: int) -> Function:
    return Function(name=name, library=f"matrices {itemsize}")


def even_block(size: int, largest: int, multiple: int = 1) -> int:
    """The block size that covers `size` in as few blocks as `largest` does, most evenly."""
    blocks = -(-size // largest)
    return -(-size // (blocks * multiple)) * multiple


def packing_bytes(columns: int, itemsize: int) -> int:
    """The scratch memory of a task."""
    panel = runtime.load().panel_bytes // itemsize
    return (tuning.PACKED_ROWS + -(-columns // panel) * panel) * tuning.PRODUCT_DEPTH * itemsize


class AddParts(NamedTuple):
    """The sum of arrays that start `stride` elements apart. It reads up to a vector too far."""

    itemsize: int
    parts: int
    stride: int
    numel: int

    def launches(self, *operands: Location) -> list[Launch]:
        (parts, result), add = operands, matrix_function("rl_add_parts", self.itemsize)
        grain = aligned(grain_for(self.numel, self.numel * self.parts))
        return [Launch(add, [*parts, *result, self.parts, self.stride], self.numel, grain)]


class Product(NamedTuple):
    """The product of two operands with any strides and the same leading dimensions."""

    itemsize: int
    shape: Shape  # of the result
    depth: int
    left_strides: Shape
    right_strides: Shape
    is_parallel: bool = True  # or else the work of one thread, which has no workspace
    is_split: bool | None = None  # whether it is split-K, if that has been decided already
    is_one_task: bool = False  # which takes no notice of `start` and `stop`

    @property
    def splits(self) -> int:
        """Into how many parts the depth is split. Threads must not decide the order of sums."""
        numel = math.prod(self.shape)
        is_small = self.is_parallel and len(self.shape) == 2 and numel <= tuning.MAX_SPLIT_RESULT
        if not is_small or self.is_split is False:
            return 1
        most = min(self.depth // tuning.MIN_SPLIT_DEPTH, tuning.MAX_SPLITS)
        return max(1, min(most, numel * self.depth // tuning.MIN_PRODUCT_TASK))

    def launches(self, *operands: Location) -> list[Launch]:
        left, right, result = operands
        (*batch, rows, columns), depth, size = self.shape, self.depth, self.itemsize
        a, b = self.left_strides, self.right_strides
        if columns == 1 < rows:  # its transpose fills the vectors, and lies in memory the same way
            left, right, rows, columns = right, left, columns, rows
            a, b = (*b[:-2], b[-1], b[-2]), (*a[:-2], a[-1], a[-2])
        splits = self.splits
        is_split = self.is_split or splits > 1
        matrices, work = math.prod(batch) * splits, math.prod(self.shape) * depth
        tall, wide = self._block(rows, columns, matrices, work)
        sizes = [rows, columns, depth, *a[-2:], *b[-2:], tall, wide, splits, len(batch)]
        for dim, length in enumerate(batch):
            sizes += [length, a[dim], b[dim]]
        count = matrices * -(-rows // tall) * -(-columns // wide)
        target = Location(launch.WORKSPACE, 0) if is_split else result
        product = Launch(
            matrix_function("rl_product", size),
            [*left, *right, *target, *sizes],
            count,
            grain_for(count, work // 4),
            scratch_bytes=packing_bytes(wide, size),
            workspace_bytes=is_split * (splits * rows * columns * size + launch.ALIGNMENT),
        )
        if not is_split:
            return [product]
        total = AddParts(size, splits, rows * columns, rows * columns)
        return [product, *total.launches(target, result)]

    def _block(self, rows: int, columns: int, matrices: int, work: int) -> tuple[int, int]:
        """The largest block that leaves each thread a few tasks."""
        if self.is_one_task:
            return rows, columns
        panel = runtime.load().panel_bytes // self.itemsize
        tall = even_block(rows, tuning.PRODUCT_TASK_ROWS, 6)
        wide = even_block(columns, tuning.PRODUCT_TASK_BYTES // self.itemsize, panel)
        tasks = tuning.TASKS_PER_THREAD * threads.count * self.is_parallel
        wanted = min(tasks, work // tuning.MIN_PRODUCT_TASK)
        while matrices * -(-rows // tall) * -(-columns // wide) < wanted:
            if wide > panel and (2 * wide >= tall or tall <= 12):
                wide = even_block(wide, -(-wide // 2), panel)
            elif tall > 12:
                tall = even_block(tall, -(-tall // 2), 6)
            else:
                break
        return tall, wide
