"""The ATen operators that no public function stands for, or that take other arguments than it.

A factory or copy also takes `stride`, for a layout that ATen's own arguments cannot express.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.geometry import replaced, wrap_dim
from rushlight._core.kinds import Subclass, kind_of
from rushlight._core.spec import Spec
from rushlight._core.tensor import Tensor
from rushlight._ops import creation, pointwise, products, sampling, subscripts
from rushlight._ops import indexing as indexing_operators
from rushlight._ops import views as views_ops
from rushlight._ops._support import Operand, along, cast, spec_of
from rushlight._primitives import activations, copies, fourier, indexing, matmul, softmax, views
from rushlight._primitives.complex_numbers import conj_view
from rushlight._subclasses.conversion import alias_view
from rushlight._subclasses.overriding import Function

SIGNATURES: dict[str, Function] = {}
Indices = Sequence[Tensor | None]


def _operator(*names: str) -> Callable[[Function], Function]:
    def enter(function: Function) -> Function:
        SIGNATURES.update(dict.fromkeys(names, function))
        return function

    return enter


def _requested(template: Spec, stride: Sequence[int] | None = None, **options: Any) -> Spec:
    spec = creation.requested_spec(template, options)  # type: ignore[arg-type]
    if stride is None:
        return spec
    spec = spec.strided(spec.shape, stride)
    if not spec.is_dense:
        raise NotImplementedError(f"new memory cannot have gaps, as strides {stride} would leave")
    return spec


def _finished(result: Tensor, options: Any) -> Tensor:
    return creation.apply_options(result, options)


def _sized(size: Any, otherwise: dtypes.dtype | None = None, /, **options: Any) -> Spec:
    return _requested(creation.default_spec((), size, otherwise), **options)


# Factories and copies


def _filled(model: Tensor | None, value: Any, template: Spec, options: Any) -> Tensor:
    spec = _requested(template, **options)
    if model is None:
        return _finished(call(copies.full, value, spec), options)
    return _finished(call(copies.full_like, model, value, spec), options)


@_operator("full")
def _full(size: Any, fill_value: Any, **options: Any) -> Tensor:
    return _filled(None, fill_value, _sized(size, dtypes.of_number(fill_value.__class__)), options)


@_operator("new_full")
def _new_full(self: Tensor, size: Any, fill_value: Any, **options: Any) -> Tensor:
    return _filled(self, fill_value, spec_of(self).fresh(size), options)


def _add_fills(name: str, value: int) -> None:
    SIGNATURES[name] = lambda size, **options: _filled(None, value, _sized(size), options)
    SIGNATURES[f"new_{name}"] = lambda self, size, **options: _new_full(
        self, size, value, **options
    )


_add_fills("zeros", 0)
_add_fills("ones", 1)


@_operator("rand")
def _rand(size: Any, *, generator: Any = None, **options: Any) -> Tensor:
    return _finished(sampling._uniform(_sized(size, **options), 0, 1, generator), options)


@_operator("randn")
def _randn(size: Any, *, generator: Any = None, **options: Any) -> Tensor:
    return _normal(0, 1, size, generator=generator, **options)


@_operator("normal")
def _normal(
    mean: Any, std: Any = 1, size: Any = None, *, generator: Any = None, **options: Any
) -> Tensor:
    if size is None:
        return sampling.normal(mean, std, generator=generator, **options)
    drawn = sampling._normal(_sized(size, **options), mean, std, generator)
    return _finished(drawn, options)


@_operator("randint")
def _randint(*args: Any, generator: Any = None, **options: Any) -> Tensor:
    low, high, size = args if len(args) == 3 else (0, *args)
    drawn = sampling._integers(_sized(size, dtypes.int64, **options), (low, high), generator)
    return _finished(drawn, options)


@_operator("_to_copy", "clone")
def _to_copy(self: Tensor, *, non_blocking: bool = False, **options: Any) -> Tensor:
    return call(copies.convert, self, _requested(spec_of(self).like(), **options))


@_operator("copy", "fill")
def _copy(self: Tensor, src: Operand, non_blocking: bool = False, *, out: Any = None) -> Tensor:
    return call(copies.copy, self, src, into=out)


@_operator("fill_")
def _fill_(self: Tensor, value: Operand) -> Tensor:
    return self.fill_(value) if isinstance(value, Tensor) else self.copy_(value)


@_operator("_conj")
def _conj(self: Tensor) -> Tensor:
    return call(conj_view, self) if spec_of(self).dtype.is_complex else self


@_operator("conj_physical")
def _conj_physical(self: Tensor) -> Tensor:
    return call(copies.conj, self) if spec_of(self).dtype.is_complex else self


# Views


@_operator("slice")
def _slice(self: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    if not spec_of(self).ndim:
        raise IndexError("a 0-dim tensor cannot be sliced")
    if step <= 0:
        raise RuntimeError(f"a slice needs a positive step, not {step}")
    dim = wrap_dim(dim, self.ndim)
    return call(views.slice_, self, dim, *slice(start, end, step).indices(self.shape[dim]))


@_operator("squeeze")
def _squeeze(self: Tensor, dim: Any = None) -> Tensor:
    keeps_all = isinstance(dim, (list, tuple)) and not dim
    return call(views.squeeze, self, ()) if keeps_all else views_ops.squeeze(self, dim)


@_operator("as_strided")
def _as_strided(self: Tensor, size: Any, stride: Any, storage_offset: Any = None) -> Tensor:
    """A wrapper's storage is only nominal, so the tensor inside it is left to check the bounds."""
    if not isinstance(kind_of(self), Subclass):
        return views_ops.as_strided(self, size, stride, storage_offset)
    own = self._offset_ // self.dtype.itemsize
    skipped = 0 if storage_offset is None else storage_offset - own
    return call(views.as_strided, self, tuple(size), tuple(stride), skipped)


SIGNATURES["alias"] = lambda self: call(alias_view, self)
SIGNATURES["_unsafe_view"] = views_ops.view

# Indexing


def _consecutive(self: Tensor, indices: Indices) -> tuple[int, list[Any]] | None:
    """The first dimension indexed and the indices, if they are integers with no gap between."""
    dim = next((at for at, each in enumerate(indices) if each is not None), None)
    rest = list(indices[dim:])
    is_plain = all(getattr(each, "dtype", None) in (dtypes.int64, dtypes.int32) for each in rest)
    return (dim, rest) if dim is not None and is_plain and len(indices) <= self.ndim else None


def _key(indices: Indices) -> tuple[Any, ...]:
    return tuple(slice(None) if each is None else each for each in indices)


@_operator("index")
def _index(self: Tensor, indices: Indices) -> Tensor:
    found = _consecutive(self, indices)
    if found is None:
        return subscripts.getitem(self, _key(indices))
    return call(indexing.index, self, *found[1], found[0], True)


@_operator("index_put")
def _index_put(
    self: Tensor, indices: Indices, values: Tensor, accumulate: bool = False, *, out: Any = None
) -> Tensor:
    found = _consecutive(self, indices)
    if found is not None:
        return call(
            indexing.index_put, self, values, *found[1], found[0], True, accumulate, into=out
        )
    put = subscripts.index_put_ if out is self else subscripts.index_put
    result = put(self, _key(indices), values, accumulate)
    return result if out is None or out is self else out.copy_(result)


SIGNATURES["index_put_"] = lambda self, *args, **kwargs: _index_put(self, *args, **kwargs, out=self)


# The public functions of these three names go on to make their result contiguous.


def _add_scatter(name: str, accumulate: bool) -> None:
    @_operator(name)
    def scatter(self: Tensor, dim: int, index: Tensor, *rest: Any, **options: Any) -> Tensor:
        is_plain = [getattr(each, "shape", None) for each in rest] == [index.shape] and not options
        if not (is_plain and self.ndim and index.ndim):
            return getattr(indexing_operators, name)(self, dim, index, *rest, **options)
        return call(indexing.scatter, self, index, *rest, wrap_dim(dim, self.ndim), accumulate)


_add_scatter("scatter", accumulate=False)
_add_scatter("scatter_add", accumulate=True)


@_operator("index_add")
def _index_add(self: Tensor, dim: int, index: Tensor, source: Tensor, **options: Any) -> Tensor:
    dim = wrap_dim(dim, self.ndim)
    fits = index.ndim == 1 and source.shape == replaced(self.shape, dim, index.numel())
    if options or not (self.ndim and fits):
        return indexing_operators.index_add(self, dim, index, source, **options)
    return call(indexing.index_put, self, source, index, dim, False, True)


@_operator("embedding")
def _embedding(weight: Tensor, indices: Tensor, padding_idx: int = -1, *flags: bool) -> Tensor:
    if padding_idx != -1 or any(flags):
        raise NotImplementedError("aten.embedding takes no options here; use functional.embedding")
    return call(indexing.index, weight, indices, 0, False)


# Arithmetic


@_operator("rsub")
def _rsub(self: Tensor, other: Operand, alpha: Any = 1, *, out: Any = None) -> Tensor:
    return pointwise.sub(other, self, alpha=alpha, out=out)


@_operator("matmul")
def _matmul(self: Tensor, other: Tensor, *, out: Any = None) -> Tensor:
    ranks, leading = {spec_of(self).ndim, spec_of(other).ndim}, self.shape[:-2]
    if out is None and len(ranks) == 1 and leading and leading == other.shape[:-2]:
        return call(matmul.matmul, self, other)
    return products.matmul(self, other, out=out)


@_operator("convolution")
def _convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    functional, rank = vars(importlib.import_module("rushlight.nn.functional")), weight.ndim - 2
    if rank not in (1, 2, 3):
        raise RuntimeError(f"a convolution's weight has 3 to 5 dimensions, not {weight.ndim}")
    common = input, weight, bias, stride, padding
    if transposed:
        return functional[f"conv_transpose{rank}d"](*common, output_padding, groups, dilation)
    return functional[f"conv{rank}d"](*common, dilation, groups)


@_operator("elu")
def _elu(
    self: Tensor, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1, *, out: Any = None
) -> Tensor:
    return call(activations.elu, self, scale, alpha * scale, input_scale, into=out)


@_operator("gelu")
def _gelu(self: Tensor, *, approximate: str = "none", out: Any = None) -> Tensor:
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    primitive = activations.gelu if approximate == "none" else activations.gelu_tanh
    return call(primitive, self, into=out)


SIGNATURES["log_sigmoid"] = lambda self, out=None: call(activations.log_sigmoid, self, into=out)


def _add_softmax(name: str, primitive: Any) -> None:
    def operator(self: Tensor, dim: int, half_to_float: bool) -> Tensor:
        self = cast(self, dtypes.float32 if half_to_float else None)
        return along(primitive, self, dim)

    SIGNATURES[name] = operator


_add_softmax("_softmax", softmax.softmax)
_add_softmax("_log_softmax", softmax.log_softmax)


def _transformed_dim(self: Tensor, dim: Sequence[int], normalization: int, onesided: bool) -> int:
    if len(dim) != 1 or normalization or not onesided:
        raise NotImplementedError("this operator takes one dimension and no options; use fft")
    return wrap_dim(dim[0], spec_of(self).ndim)


@_operator("_fft_c2c")
def _fft_c2c(self: Tensor, dim: Sequence[int], normalization: int, forward: bool) -> Tensor:
    return call(
        fourier.transform, self, _transformed_dim(self, dim, normalization, True), not forward
    )


@_operator("_fft_r2c")
def _fft_r2c(self: Tensor, dim: Sequence[int], normalization: int, onesided: bool) -> Tensor:
    return call(fourier.from_real, self, _transformed_dim(self, dim, normalization, onesided))


@_operator("_fft_c2r")
def _fft_c2r(self: Tensor, dim: Sequence[int], normalization: int, last_dim_size: int) -> Tensor:
    along_dim = _transformed_dim(self, dim, normalization, True)
    return call(fourier.to_real, self, along_dim, last_dim_size)
