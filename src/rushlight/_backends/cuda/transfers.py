"""Copies of arrays to a GPU, from it and within it."""

from __future__ import annotations

import functools

import numpy as np

from rushlight._backends.arrays import host
from rushlight._backends.cuda import driver
from rushlight._backends.cuda.direct import EagerProgram
from rushlight._backends.cuda.lowering import GpuLowering
from rushlight._compiler.executable import Run
from rushlight._compiler.ir.graph import GraphBuilder, Store, Window
from rushlight._core import devices, dtypes, geometry, hardware
from rushlight._core.hardware import address_of, data_of, memory_of
from rushlight._core.spec import Spec, make_spec
from rushlight._core.tensor import Array, Storage

_NOTHING = np.empty(0, np.uint8)  # for the numbers and the keys


def spec_of(array: Array) -> Spec:
    memory, size = memory_of(array), array.itemsize
    home = devices.CPU if memory is None else memory.device_of_block
    strides = [stride // size for stride in array.strides]
    return make_spec(array.shape, dtypes.from_numpy(array.dtype), home, strides)


def to_host(array: Array) -> Array:
    if array.size == 1 and (block := memory_of(array)) is not None:  # such as a loss
        value = np.empty(array.shape, array.dtype)
        with driver.on(block.device_of_block):
            driver.download(data_of(value), data_of(array) + block.shift, array.itemsize)
        return value
    spec = spec_of(array)
    memory = np.empty(spec.span, np.uint8)
    with driver.on(spec.device):
        driver.download(data_of(memory), address_of(array), spec.span)
    return Storage(memory).window(spec, 0)


def assign(target: Array, source: Array) -> None:
    """Copy to a GPU, broadcast and cast. Another GPU's values pass through the host."""
    written, block = spec_of(target), memory_of(source)
    if block is None or block.device_of_block is not written.device:
        source, block = hardware.on_host(source), None
        if min(source.strides, default=0) < 0 or 2 * source.nbytes < _span(source):
            source = source.copy()
    elif -written.span < address_of(target) - address_of(source) < _span(source):  # they overlap
        assign(apart := hardware.allocate(spec_of(source).like()), source)
        source = apart
    read = spec_of(source)
    is_alike = (read.shape, read.dtype) == (written.shape, written.dtype) and written.is_dense
    if is_alike and geometry.same_layout(read.shape, read.strides, written.strides):
        with driver.on(written.device):
            move = driver.upload if block is None else driver.copy
            move(address_of(target), address_of(source), written.span)
            if block is None and driver.is_pinned(address_of(source)):
                driver.wait()
    else:
        _copy_program(written, read).run([target, source, _NOTHING, _NOTHING], Run())


def _span(array: Array) -> int:
    return geometry.extent(array.shape, array.strides) - 1 + array.itemsize


@functools.lru_cache(1024)
def _copy_program(written: Spec, read: Spec) -> EagerProgram:
    builder = GraphBuilder()
    target, source = builder.input(written.span), builder.input(read.span)
    strides = geometry.broadcast_strides(read.shape, read.strides, written.shape)
    expanded = read.strided(written.shape, strides)
    store = Store(Window(target, 0, written), Window(source, 0, expanded))
    graph = builder.finish([], [(target, builder.add(store))])
    return EagerProgram(GpuLowering(graph).lower(), 4, written.device)


def copied(values: Array, spec: Spec) -> Array:
    """A copy with this spec, wherever the values are."""
    if spec.device not in hardware.devices or not spec.numel:
        return host.copied(hardware.on_host(values), spec)
    assign(result := hardware.allocate(spec), values)
    return result
