"""Views: reshaping, transposing, broadcasting, slicing, splitting, and complex parts."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rushlight._core import conjugation, dtypes, geometry, marks, symbolic
from rushlight._core.dispatch import call, call_beside, views_of
from rushlight._core.geometry import Shape, integers, wrap_dim
from rushlight._core.kinds import Level, open_dry_run
from rushlight._core.spec import Spec
from rushlight._core.state import not_replayable, offset_of, state
from rushlight._core.tensor import Tensor, storage_of
from rushlight._ops._support import Dims, Sizes, can_be_read, spec_of
from rushlight._primitives import copies, indexing, views
from rushlight._primitives.complex_numbers import conj_view
from rushlight.autograd._tape import PrimitiveNode, from_its_base

__role__ = marks.Role.GO_BETWEEN

__all__ = [
    "adjoint", "as_strided", "broadcast_shapes", "broadcast_tensors", "broadcast_to", "chunk",
    "conj", "diagonal", "dsplit", "flatten", "hsplit", "imag", "is_conj", "is_neg", "moveaxis",
    "movedim", "narrow", "permute", "ravel", "real", "reshape", "resolve_conj", "resolve_neg",
    "select", "split", "split_with_sizes", "squeeze", "swapaxes", "swapdims", "t", "tensor_split",
    "transpose", "unbind", "unflatten", "unsafe_chunk", "unsafe_split", "unsafe_split_with_sizes",
    "unsqueeze", "view_as_complex", "view_as_real", "vsplit",
]  # fmt: skip


# Reshaping


def _sizes(positional: tuple[Any, ...], keyword: Any) -> geometry.Shape:
    if keyword is None:
        if not positional:
            raise TypeError("sizes or dimensions are required; give () for none")
        sizes = positional[0] if len(positional) == 1 else positional
        sizes = sizes if type(sizes) is tuple else positional
        for each in sizes:
            if type(each) is not int:
                break
        else:
            return sizes
    return integers(positional if keyword is None else (*positional, keyword))


def view(
    self: Tensor, *shape: Any, size: Sizes | None = None, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The same memory in another shape, or its bytes as another dtype."""
    if shape and dtype is None and size is None:
        for each in shape:
            if type(each) is not int:
                break
        else:
            return call(views.view, self, shape)
    if dtype is None and not (shape and isinstance(shape[0], dtypes.dtype)):
        return call(views.view, self, _sizes(shape, size))
    dtype = dtypes.as_dtype(dtype or shape[0])
    if self._offset_ % dtype.itemsize:
        raise RuntimeError(f"this view starts part of the way through an element of {dtype}")
    return view_as(self, self) if dtype is self.dtype else call(views.view_dtype, self, dtype)


def view_as(self: Tensor, other: Tensor) -> Tensor:
    """A view in the shape of `other`."""
    return call(views.view, self, spec_of(other).shape)


@functools.lru_cache(maxsize=1024)
def _has_view(spec: Spec, shape: Shape) -> bool:
    shape = geometry.infer_shape(shape, spec.numel)
    return geometry.view_strides(spec.shape, spec.strides, shape) is not None


def reshape(input: Tensor, *sizes: Sizes, shape: Sizes | None = None) -> Tensor:
    """The same elements in another shape: a view if there is one, else a copy."""
    spec, wanted = spec_of(input), _sizes(sizes, shape)
    if not (spec.is_contiguous or _has_view(spec, wanted)):
        input = call(copies.convert, input, spec.fresh())
    return call(views.view, input, wanted)


def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    """The same elements in the shape of `other`."""
    return reshape(self, spec_of(other).shape)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim` into one."""
    shape = spec_of(input).shape
    start, end = wrap_dim(start_dim, len(shape)), wrap_dim(end_dim, len(shape))
    if start > end:
        raise RuntimeError(f"flatten cannot start at dimension {start} and end at {end}")
    if start == end and shape:
        return input
    return reshape(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


def ravel(input: Tensor) -> Tensor:
    """All the elements as a contiguous vector: a view if they already lie that way."""
    return view(input.contiguous(), -1)


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several."""
    shape = spec_of(input).shape
    if not shape:
        raise RuntimeError("a 0-dim tensor cannot be unflattened")
    dim = wrap_dim(dim, len(shape))
    parts = geometry.infer_shape(integers((sizes,)), shape[dim])
    return view(input, geometry.replaced(shape, dim, *parts))


def unsqueeze(input: Tensor, dim: int | None = None) -> Tensor:
    """A view with a new dimension of size 1 at `dim`."""
    return call(views.unsqueeze, input, operator.index(dim))  # type: ignore[arg-type]


def squeeze(input: Tensor, *dims: Any, dim: Dims = None) -> Tensor:
    """A view without the dimensions of size 1: all of them, or those among `dim`."""
    ndim = spec_of(input).ndim
    named = _sizes(dims, dim) if dims or dim is not None else None
    return call(views.squeeze, input, () if named == () else geometry.wrap_dims(named, ndim))


# Transposing


def permute(input: Tensor, *order: Sizes, dims: Sizes | None = None) -> Tensor:
    """A view with the dimensions in another order."""
    return call(views.permute, input, _sizes(order, dims))


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with two dimensions swapped."""
    ndim = spec_of(input).ndim
    order, first, second = list(range(ndim)), wrap_dim(dim0, ndim), wrap_dim(dim1, ndim)
    if ndim:
        order[first], order[second] = second, first
    return call(views.permute, input, tuple(order))


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`, with NumPy's name."""
    return transpose(input, axis0, axis1)


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix, as a view."""
    if spec_of(input).ndim > 2:
        raise RuntimeError(f"t() needs at most 2 dimensions, not {input.ndim}; use transpose()")
    return reversed_dims(input)


def reversed_dims(self: Tensor) -> Tensor:
    """A view with the dimensions in reverse order."""
    return call(views.permute, self, self._spec_.dims[::-1])


def matrix_transpose(self: Tensor) -> Tensor:
    """A view with the last two dimensions swapped."""
    ndim = spec_of(self).ndim
    if ndim == 2:
        return call(views.permute, self, (1, 0))
    if ndim < 2:
        raise RuntimeError(f"a matrix transpose needs at least 2 dimensions, not {ndim}")
    return call(views.permute, self, (*range(ndim - 2), ndim - 1, ndim - 2))


def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    return matrix_transpose(input).conj()


def hermitian_transpose(self: Tensor) -> Tensor:
    """The conjugate transpose of a matrix."""
    if self._spec_.ndim not in (0, 2):
        raise RuntimeError(f"H needs a matrix, not {self._spec_}; for a batch of them use mH")
    return reversed_dims(self).conj()


def movedim(input: Tensor, source: Sizes, destination: Sizes) -> Tensor:
    """A view with the dimensions `source` at the positions `destination`."""
    ndim = spec_of(input).ndim
    moved, places = (
        [wrap_dim(d, ndim) for d in integers((dims,))] for dims in (source, destination)
    )
    if not len(moved) == len(places) == len(set(moved)) == len(set(places)):
        raise RuntimeError(
            f"movedim needs equally many distinct dims, not {source} and {destination}"
        )
    order = [dim for dim in range(ndim) if dim not in moved]
    for place, dim in sorted(zip(places, moved, strict=True)) if ndim else ():
        order.insert(place, dim)
    return permute(input, order)


moveaxis = movedim
swapdims = transpose


# Broadcasting


def expand(self: Tensor, *sizes: Sizes, size: Sizes | None = None) -> Tensor:
    """A view that repeats dimensions of size 1, and adds new ones in front. -1 keeps a size."""
    return call(views.expand, self, _sizes(sizes, size))


def expand_as(self: Tensor, other: Tensor) -> Tensor:
    """A view expanded to the shape of `other`."""
    return call(views.expand, self, spec_of(other).shape)


def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """A view expanded to `size`."""
    return expand(input, size)


def broadcast_shapes(*shapes: Sizes) -> geometry.Size:
    """The shape that tensors of these shapes broadcast to."""
    listed = [integers((shape,)) for shape in shapes]
    if any(size < 0 for shape in listed for size in shape):
        raise ValueError(f"shapes {listed} have a negative size")
    return geometry.Size(geometry.broadcast(*listed))


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all expanded to one shape."""
    shape = geometry.broadcast(*(spec_of(tensor).shape for tensor in tensors))
    return tuple(expand(tensor, shape) for tensor in tensors)


# Slicing


@dataclass(eq=False)
class _WriteThrough:
    """Repeats writes between a source and its selected copy, whose storage keeps this alive."""

    source: Tensor
    position: Tensor
    dim: int
    copy: weakref.ref[Tensor]
    levels: tuple[Level, ...]
    is_writing: bool = False

    def __call__(self, written: Tensor, is_the_copy: bool) -> None:
        if self.is_writing or state.stack.levels[: len(self.levels)] != self.levels:
            return
        self.is_writing = True
        try:
            if is_the_copy:
                self._write_back(written)
            elif (copy := self.copy()) is not None:
                call(copies.copy, copy, self._picked(), into=copy)
            else:
                not_replayable(
                    "writes a tensor while only an alias of a part that it picked is left"
                )
        finally:
            self.is_writing = False

    def _picked(self) -> Tensor:
        return call(indexing.index, self.source, self.position, self.dim, True)

    def _write_back(self, written: Tensor) -> None:
        if (copy := self.copy()) is None:  # only an alias of it is left, such as its `data`
            copy, spec = self._picked(), written._spec_
            start = written._offset_ // spec.dtype.itemsize
            call(views.as_strided, copy, spec.shape, spec.strides, start).copy_(written)
        params = self.dim, True, False
        call(indexing.index_put, self.source, copy, self.position, *params, into=self.source)


def select_dynamic(source: Tensor, dim: int, position: Tensor) -> Tensor:
    """Select at a position that cannot be read, because it is batched or being recorded.

    No view can start at an unknown offset, so the result is a copy that acts as a view: a write to
    either of the two is repeated in the other.
    """
    copy = call(indexing.index, source, position, dim, True)
    link = _WriteThrough(source, position.clone(), dim, weakref.ref(copy), state.stack.levels)
    storage_of(copy).on_write = {link: lambda written: link(written, True)}
    storage = storage_of(source)
    storage.on_write = listeners = getattr(storage, "on_write", {})
    reference = weakref.ref(link, listeners.pop)
    listeners[reference] = lambda written: (alive := reference()) and alive(written, False)
    return copy


def select(input: Tensor, dim: int, index: int | Tensor) -> Tensor:
    """A view of one position along `dim`, without that dimension."""
    if isinstance(index, Tensor) and index.dtype._kind == "i" and not can_be_read(index):
        if index.numel() != 1:
            raise TypeError(f"select needs one integer as its index, not {index._spec_}")
        input.size(dim)  # a 0-dim tensor has none
        position = index.view(()).to(input.device, dtypes.int64)
        return select_dynamic(input, wrap_dim(dim, input.ndim), position)
    return call(views.select, input, operator.index(dim), symbolic.index(index))


def slice_params(input: Tensor, dim: int, bounds: slice) -> tuple[int, int, int, int]:
    shape = spec_of(input).shape
    if not shape:
        raise IndexError("a 0-dim tensor cannot be sliced")
    dim = wrap_dim(dim, len(shape))
    if bounds.step is not None and operator.index(bounds.step) <= 0:
        raise ValueError("a slice's step must be greater than zero; use flip() to reverse")
    return dim, *geometry.bounds_of(bounds, shape[dim])


def _narrow_dynamic(input: Tensor, dim: int, start: Tensor, length: int) -> Tensor:
    size, start = input._spec_.shape[dim], start.to(input.device, dtypes.int64)
    if not 0 <= length <= size:
        raise RuntimeError(f"length {length} does not fit a dimension of size {size}")
    message = "start is out of range for dimension {} of size {}"
    copies.check((start >= -size) & (start <= size), IndexError, message, dim, size)
    start = (start + size).where(start < 0, start)
    message = "length {} from this start does not fit a dimension of size {}"
    copies.check(start <= size - length, RuntimeError, message, length, size)
    steps = call_beside(start, copies.arange, length, input.device)
    return select_dynamic(input, dim, start + steps)


def narrow(input: Tensor, dim: int, start: int | Tensor, length: int) -> Tensor:
    """A view of `length` positions along `dim`, from `start`."""
    if not spec_of(input).ndim:
        raise RuntimeError("a 0-dim tensor cannot be narrowed")
    dim, length = wrap_dim(dim, input.ndim), symbolic.index(length)
    if isinstance(start, Tensor):
        if start.ndim or start.dtype._kind != "i":
            raise RuntimeError(f"narrow needs a 0-dim integer as its start, not {start._spec_}")
        if not can_be_read(start):
            return _narrow_dynamic(input, dim, start, length)
    size, start = input._spec_.shape[dim], symbolic.index(start)
    if not -size <= start <= size:
        raise IndexError(f"start {start} is out of range for dimension {dim} of size {size}")
    start += size if start < 0 else 0
    if not 0 <= length <= size - start:
        raise RuntimeError(f"length {length} from {start} does not fit a dimension of size {size}")
    return call(views.slice_, input, dim, start, start + length, 1)


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of a diagonal of two dimensions, which becomes the last dimension."""
    return call(views.diagonal, input, *integers((offset, dim1, dim2)))


def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of every window of `size` along a dimension, `step` apart, in a new last one."""
    return call(views.unfold, self, *integers((wrap_dim(dimension, self.ndim), size, step)))


def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A view of the tensor's storage with any sizes and strides that stay inside it."""
    spec, shape, strides = spec_of(input), integers((size,)), integers((stride,))
    own = input._offset_ // spec.dtype.itemsize if storage_offset is None else offset_of(input)
    first = own if storage_offset is None else symbolic.index(storage_offset)
    if len(shape) != len(strides) or min((*shape, *strides, first)) < 0:
        raise RuntimeError(
            "as_strided needs as many strides as sizes, and no negative size, stride or offset; "
            f"got {shape}, {strides} and {first}"
        )
    needed, held = geometry.extent(shape, strides), storage_of(input).nbytes
    if needed and (first + needed) * spec.dtype.itemsize > held:
        raise RuntimeError(
            f"sizes {shape}, strides {strides} and offset {first} reach beyond a storage of "
            f"{held // spec.dtype.itemsize} elements"
        )
    # It may show elements that `input` does not, whose gradient would be lost on the way.
    return from_its_base(call(views.as_strided, input, shape, strides, first - own))


# Splitting


def _length_to_divide(name: str, input: Tensor, dim: int) -> int:
    if not spec_of(input).ndim:
        raise RuntimeError(f"{name} needs a tensor with at least one dimension")
    return input._spec_.shape[wrap_dim(dim, input.ndim)]


def split(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces: of one size, the last perhaps shorter, or of listed sizes."""
    length = _length_to_divide("split", tensor, dim)
    if isinstance(split_size_or_sections, (tuple, list)):
        sizes = list(integers((split_size_or_sections,)))
        if sum(sizes) != length or any(size < 0 for size in sizes):
            raise RuntimeError(f"split sizes {sizes} must be non-negative and sum to {length}")
    else:
        size = symbolic.index(split_size_or_sections)
        if size < 0 or (length and not size):
            raise RuntimeError(
                f"a dimension of size {length} cannot be split into pieces of {size}"
            )
        sizes, rest = [], length
        while rest > size:
            sizes.append(size)
            rest -= size
        sizes.append(rest)
    pieces, start = [], 0
    for size in sizes:
        pieces.append(narrow(tensor, dim, start, size))
        start += size
    return _numbered(pieces)


def _numbered(pieces: list[Tensor]) -> tuple[Tensor, ...]:
    for index, piece in enumerate(pieces):
        if isinstance(piece._node_, PrimitiveNode):
            piece._node_.index = index
    return tuple(pieces)


def split_method(self: Tensor, split_size: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces: of one size, the last perhaps shorter, or of listed sizes."""
    return split(self, split_size, dim)


split_method.__name__ = split_method.__qualname__ = "split"


def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces of the listed sizes."""
    if not isinstance(split_sizes, (tuple, list)):
        raise TypeError(f"split_sizes must be a list of sizes, not {type(split_sizes).__name__}")
    return split(input, split_sizes, dim)


def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """As `split` with one size. Autograd follows writes to these views too."""
    return split(input, symbolic.index(split_size), dim)


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of at most `chunks` pieces of equal size, the last perhaps shorter."""
    length = _length_to_divide("chunk", input, dim)
    if chunks <= 0:
        raise RuntimeError(f"chunks must be positive, not {chunks}")
    return split(input, -(-length // chunks) if length else [0] * chunks, dim)


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """A view of each position along `dim`."""
    positions, dim = range(input.size(dim)), operator.index(dim)
    return _numbered(views_of(views.select, input, zip(itertools.repeat(dim), positions)))


def tensor_split(
    input: Tensor,
    indices_or_sections: Any = None,
    dim: int = 0,
    *,
    sections: int | None = None,
    indices: Sequence[int] | None = None,
    tensor_indices_or_sections: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """Views of so many nearly equal pieces along `dim`, or of those between listed positions."""
    spellings = indices_or_sections, sections, indices, tensor_indices_or_sections
    given: list[Any] = [each for each in spellings if each is not None]
    if len(given) != 1:
        raise TypeError("tensor_split takes either a number of sections or the split points")
    if not spec_of(input).ndim:
        raise RuntimeError("tensor_split needs a tensor with at least one dimension")
    points, length = given[0], input.size(dim)
    if isinstance(points, Tensor):
        if not points.is_cpu:
            raise RuntimeError(
                f"tensor_split reads its split points, so they must be on the cpu, not on device "
                f"{points.device}. Move them with .to('cpu')"
            )
        if points.ndim > 1 or points.dtype is not dtypes.int64:
            raise RuntimeError(f"split points are an int64 scalar or vector, not {points._spec_}")
        points = points.tolist()
    if not isinstance(points, (tuple, list, range)):
        if operator.index(points) <= 0:
            raise RuntimeError(f"tensor_split needs a positive number of sections, not {points}")
        size, longer = divmod(length, points)
        points = [
            piece * size + symbolic.computed(min, piece, longer) for piece in range(1, points)
        ]
    bounds = itertools.pairwise((0, *integers((points,)), length))
    return tuple(call(views.slice_, input, *slice_params(input, dim, slice(*b))) for b in bounds)


def _split_evenly(name: str, input: Tensor, dim: int, points: Any) -> tuple[Tensor, ...]:
    if spec_of(input).ndim < (needed := {"hsplit": 1, "vsplit": 2, "dsplit": 3}[name]):
        raise RuntimeError(f"{name} needs {needed} or more dimensions, not {input._spec_}")
    if not isinstance(points, (tuple, list)):
        points, length = operator.index(points), input.shape[dim]
        if points <= 0 or length % points:
            raise RuntimeError(f"{name} cannot divide a size of {length} into {points} equal parts")
    return tensor_split(input, points, dim)


def hsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """As `tensor_split`, of the columns or of a vector. A number of sections must divide them."""
    return _split_evenly("hsplit", input, int(spec_of(input).ndim > 1), indices_or_sections)


def vsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """As `hsplit`, along dimension 0."""
    return _split_evenly("vsplit", input, 0, indices_or_sections)


def dsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """As `hsplit`, along dimension 2."""
    return _split_evenly("dsplit", input, 2, indices_or_sections)


# PyTorch's forms that skip a check on writes, which costs nothing here.
unsafe_chunk = chunk
unsafe_split_with_sizes = split_with_sizes


# Parts of complex numbers


def view_as_real(input: Tensor) -> Tensor:
    """A view of a complex tensor with a last dimension for the real and imaginary parts."""
    return call(views.view_as_real, input)


def view_as_complex(input: Tensor) -> Tensor:
    """A view of pairs in the last dimension as complex numbers."""
    pair = 2 * spec_of(input).dtype.itemsize
    if input._offset_ % pair:
        raise RuntimeError("view_as_complex needs an even storage offset")
    return call(views.view_as_complex, input)


def conj(input: Tensor) -> Tensor:
    """A view of the complex conjugate. A real tensor is returned as it is."""
    if not spec_of(input).dtype.is_complex:
        return input
    return call(copies.conj if _is_part_of_an_operator() or open_dry_run() else conj_view, input)


def _is_part_of_an_operator() -> bool:
    """Whether an operator or a rule called `conj`. It gets a copy, so no result is such a view."""
    return marks.calls_of(marks.caller_behind(sys._getframe())) is marks.Calls.INTERNAL


def is_conj(input: Tensor) -> bool:
    """Whether it is a view that shows the conjugates of the numbers in its memory."""
    return spec_of(input).dtype.is_complex and conjugation.stored_dtype(input) is not None


def is_neg(input: Tensor) -> bool:
    """Whether it is a view of the parts of such conjugates, as their `imag` is."""
    return not spec_of(input).dtype.is_complex and conjugation.stored_dtype(input) is not None


def resolve_conj(input: Tensor) -> Tensor:
    """An ordinary copy of a conjugate view. Any other tensor is returned as it is."""
    return call(copies.convert, input, input._spec_.like()) if is_conj(input) else input


def resolve_neg(input: Tensor) -> Tensor:
    """An ordinary copy of a negated view. Any other tensor is returned as it is."""
    return call(copies.convert, input, input._spec_.like()) if is_neg(input) else input


def real(input: Tensor) -> Tensor:
    """A view of the real parts."""
    if is_conj(input):
        input = call(conj_view, input)
    return (
        call(views.view_as_real, input).select(-1, 0) if spec_of(input).dtype.is_complex else input
    )


def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts."""
    return call(views.view_as_real, input).select(-1, 1)


def set_real(self: Tensor, value: Tensor | float) -> None:
    real(self)[...] = value


def set_imag(self: Tensor, value: Tensor | float) -> None:
    imag(self)[...] = value
