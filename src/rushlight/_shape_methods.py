"""The part of the tensor's table of methods that views, divides and rearranges it."""

from rushlight._core import marks
from rushlight._core.tensor import TensorBase
from rushlight._methods import attribute, copied_back, method, rearranged
from rushlight._ops import (
    arranging,
    assembling,
    coordinates,
    free_forms,
    resizing,
    shapes,
    splitting,
    written,
)

__calls__ = marks.Calls.INTERNAL


class ShapeMethods(TensorBase):
    """A base of `Tensor`, kept apart only for its length."""

    __slots__ = ()

    # Shapes
    T = attribute(shapes.reversed_dims)
    H = attribute(shapes.hermitian_transpose)
    mT = attribute(shapes.matrix_transpose)
    mH = attribute(shapes.adjoint)
    adjoint = method(shapes.adjoint)
    as_strided = method(shapes.as_strided)
    as_strided_ = rearranged(shapes.as_strided)
    broadcast_to = method(shapes.broadcast_to)
    diagonal = method(shapes.diagonal)
    diagonal_scatter = method(shapes.diagonal_scatter)
    expand = method(shapes.expand)
    expand_as = method(shapes.expand_as)
    flatten = method(shapes.flatten)
    flip = method(shapes.flip)
    movedim = moveaxis = method(shapes.movedim)
    narrow = method(shapes.narrow)
    narrow_copy = method(free_forms.narrow_copy)
    permute = method(shapes.permute)
    ravel = method(shapes.ravel)
    reshape = method(shapes.reshape)
    reshape_as = method(shapes.reshape_as)
    select = method(shapes.select)
    select_scatter = method(shapes.select_scatter)
    slice_scatter = method(shapes.slice_scatter)
    unflatten = method(shapes.unflatten)
    unfold = method(shapes.unfold)
    view = method(shapes.view)
    view_as = method(shapes.view_as)
    squeeze = method(shapes.squeeze)
    squeeze_ = rearranged(shapes.squeeze)
    t = method(shapes.t)
    t_ = rearranged(shapes.t)
    swapaxes = method(shapes.swapaxes)
    swapaxes_ = rearranged(shapes.swapaxes)
    transpose = swapdims = method(shapes.transpose)
    transpose_ = swapdims_ = rearranged(shapes.transpose)
    unsqueeze = method(shapes.unsqueeze)
    unsqueeze_ = rearranged(shapes.unsqueeze)

    # Sizes
    resize = method(resizing.resize)
    resize_ = method(resizing.resize_)
    resize_as = method(resizing.resize_as)
    resize_as_ = method(resizing.resize_as_)

    # Pieces
    chunk = method(splitting.chunk)
    dsplit = method(splitting.dsplit)
    hsplit = method(splitting.hsplit)
    split = method(splitting.split_method)
    split_with_sizes = method(splitting.split_with_sizes)
    tensor_split = method(splitting.tensor_split)
    unbind = method(splitting.unbind)
    unsafe_chunk = method(splitting.unsafe_chunk)
    unsafe_split = method(splitting.unsafe_split)
    unsafe_split_with_sizes = method(splitting.unsafe_split_with_sizes)
    vsplit = method(splitting.vsplit)

    # Arrangements
    diag = method(arranging.diag)
    diag_embed = method(arranging.diag_embed)
    diagflat = method(arranging.diagflat)
    fill_diagonal_ = method(arranging.fill_diagonal_)
    fliplr = method(assembling.fliplr)
    flipud = method(assembling.flipud)
    repeat = method(arranging.repeat)
    repeat_interleave = method(arranging.repeat_interleave)
    roll = method(arranging.roll)
    rot90 = method(assembling.rot90)
    tile = method(arranging.tile)
    trace = method(arranging.trace)
    tril = method(arranging.tril)
    triu = method(arranging.triu)
    tril_ = copied_back(arranging.tril, written.by_tril)
    triu_ = copied_back(arranging.triu, written.by_triu)

    # Coordinates
    argwhere = method(coordinates.argwhere)
    nonzero_static = method(coordinates.nonzero_static)
