"""The tensor class: a table of methods."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Iterator
from typing import Any, Self

from rushlight._core import devices, dtypes, layouts, marks, naming
from rushlight._core.geometry import Size
from rushlight._core.tensor import alias, use_class
from rushlight._exchange_methods import ExchangeMethods
from rushlight._indexing_methods import IndexingMethods
from rushlight._matrix_methods import MatrixMethods
from rushlight._methods import (
    attribute,
    converter,
    copied_back,
    infix,
    method,
    reflected,
)
from rushlight._ops import (
    comparing,
    copying,
    creation,
    duplication,
    exchange,
    free_forms,
    legacy,
    norms,
    pointwise,
    printing,
    products,
    queries,
    reductions,
    sampling,
    scans,
    sharing,
    statistics,
)
from rushlight._pointwise_methods import PointwiseMethods
from rushlight._random_methods import RandomMethods
from rushlight._shape_methods import ShapeMethods
from rushlight._subclass_methods import SubclassMethods
from rushlight._subclasses.conversion import with_history_of
from rushlight._subclasses.overriding import pass_on
from rushlight._subclasses.shadowing import TensorMeta
from rushlight.autograd import _attributes as attributes

__calls__ = marks.Calls.INTERNAL


class Tensor(
    PointwiseMethods,
    ShapeMethods,
    IndexingMethods,
    MatrixMethods,
    RandomMethods,
    ExchangeMethods,
    SubclassMethods,
    metaclass=TensorMeta,
):
    """An n-dimensional array that can record how it was computed.

    `tensor()` and the factories are the usual ways to make one. `Tensor(2, 3)` takes sizes and
    `Tensor([1, 2])` takes values, both in the default dtype.
    """

    __slots__ = ()
    __array_priority__ = 1000  # so that `array * tensor` comes here

    def __new__(cls, *args: Any, device: devices.DeviceLike = None) -> Self:
        is_view = len(args) == 1 and isinstance(args[0], Tensor)
        source = legacy.construct(
            args[0].dtype if is_view else dtypes.default.floating, args, device
        )
        return with_history_of(source, alias(source, cls))  # type: ignore[return-value]

    @property
    def shape(self) -> Size:
        """The size of each dimension."""
        return self._spec_.size

    @property
    def ndim(self) -> builtins.int:
        """The number of dimensions."""
        return self._spec_.ndim

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self._spec_.dtype

    @property
    def device(self) -> devices.device:
        """Where the elements are."""
        return self._spec_.device

    @property
    def layout(self) -> layouts.layout:
        """How the elements are stored."""
        return layouts.strided

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the elements are on a GPU."""
        return self._spec_.device.type == "cuda"

    @property
    def is_cpu(self) -> builtins.bool:
        """Whether the elements are in host memory."""
        return self._spec_.device.type == "cpu"

    @property
    def is_meta(self) -> builtins.bool:
        """Whether it is on the device that keeps no values."""
        return self._spec_.device.type == "meta"

    @property
    def _base(self) -> Tensor | None:
        """The tensor that this one is a view of, if any."""
        return None if self._view_ is None else self._view_.base

    def _is_view(self) -> builtins.bool:
        """Whether it has a `_base`."""
        return self._view_ is not None

    @property
    def itemsize(self) -> builtins.int:
        """The size of one element in bytes."""
        return self._spec_.dtype.itemsize

    @property
    def nbytes(self) -> builtins.int:
        """The size of all the elements in bytes, as if none shared memory."""
        return self._spec_.numel * self._spec_.dtype.itemsize

    @property
    def is_sparse(self) -> builtins.bool:
        """Whether only the elements that are not 0 are stored."""
        return self.layout is not layouts.strided

    # Libraries ask about layouts and devices that no tensor here has.
    is_sparse_csr = is_mkldnn = is_nested = is_quantized = attribute(queries.never)
    is_mps = is_xla = is_xpu = attribute(queries.never)

    def dim(self) -> builtins.int:
        """The number of dimensions."""
        return self._spec_.ndim

    ndimension = dim

    def get_device(self) -> builtins.int:
        """The index of the GPU that it is on, or -1."""
        return -1 if self._spec_.device.index is None else self._spec_.device.index

    def record_stream(self, s: Any) -> None:
        """Keep the memory until a stream's work is done. All work is done when its call returns."""
        if not self.is_cuda:
            raise NotImplementedError(
                f"record_stream needs a CUDA tensor, not one on {self.device}"
            )

    def element_size(self) -> builtins.int:
        """The size of one element in bytes."""
        return self._spec_.dtype.itemsize

    def where(self, condition: Tensor, other: Any) -> Tensor:
        """This tensor where `condition` holds, and `other` elsewhere."""
        return pointwise.where(condition, self, other)

    def __len__(self) -> builtins.int:
        if not self._spec_.ndim:
            raise TypeError("a 0-dim tensor has no len()")
        return self._spec_.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not self._spec_.ndim:
            raise TypeError("a 0-dim tensor cannot be iterated over")
        return map(self.__getitem__, range(len(self)))

    def __reversed__(self) -> Tensor:
        return type(self).flip(self, 0) if self._spec_.ndim else self  # an override, as in PyTorch

    def __contains__(self, element: Any) -> builtins.bool:
        return builtins.bool(pass_on(operator.eq, (self, element), None).any())

    def __pos__(self) -> Tensor:
        return self

    def __int__(self) -> builtins.int:
        return builtins.int(exchange.number(self))

    def __float__(self) -> builtins.float:
        return builtins.float(exchange.number(self))

    def __complex__(self) -> complex:
        return complex(exchange.number(self))

    # Autograd
    requires_grad = attribute(attributes.requires_grad, attributes.requires_grad_)
    grad = attribute(attributes.get_grad, attributes.set_grad, attributes.delete_grad)
    grad_dtype = attribute(attributes.get_grad_dtype, attributes.set_grad_dtype)
    data = attribute(attributes.get_data, attributes.set_data)
    grad_fn = attribute(attributes.grad_fn)
    is_leaf = attribute(attributes.is_leaf)
    retains_grad = attribute(attributes.retains_grad)
    _version = attribute(attributes.version)
    backward = method(attributes.backward)
    detach = method(attributes.detach)
    detach_ = method(attributes.detach_)
    register_hook = method(attributes.register_hook)
    register_post_accumulate_grad_hook = method(attributes.register_post_accumulate_grad_hook)
    requires_grad_ = method(attributes.requires_grad_)
    retain_grad = method(attributes.retain_grad)

    # Questions
    is_complex = method(queries.is_complex)
    is_floating_point = method(queries.is_floating_point)
    is_nonzero = method(queries.is_nonzero)
    is_same_size = method(queries.is_same_size)
    is_signed = method(queries.is_signed)
    numel = method(queries.numel)
    size = method(queries.size)
    stride = method(queries.stride)
    nelement = method(queries.numel)
    _is_zerotensor = method(creation.is_lazy_zero)

    # Python and NumPy
    data_ptr = method(exchange.data_ptr)
    item = method(exchange.item)
    numpy = method(exchange.numpy)
    storage_offset = method(exchange.storage_offset)
    tolist = method(exchange.tolist)
    __array__ = method(exchange.to_array)
    __array_wrap__ = method(exchange.array_wrap)
    __bool__ = method(exchange.truth)
    __index__ = method(exchange.as_index)

    # Copies
    apply_ = method(free_forms.apply_)
    clone = method(copying.clone)
    contiguous = method(copying.contiguous)
    cpu = method(copying.cpu)
    cuda = method(copying.cuda)
    copy_ = method(copying.copy_)
    fill_ = method(copying.fill_)
    is_contiguous = method(copying.is_contiguous)
    to = method(copying.to)
    type = method(legacy.type_)
    type_as = method(copying.type_as)
    zero_ = method(copying.zero_)
    new = method(legacy.new)
    new_empty = method(creation.new_empty)
    new_empty_strided = method(creation.new_empty_strided)
    new_full = method(creation.new_full)
    new_ones = method(creation.new_ones)
    new_tensor = method(creation.new_tensor)
    new_zeros = method(creation.new_zeros)
    bool = converter(dtypes.bool_)
    byte = converter(dtypes.uint8)
    char = converter(dtypes.int8)
    short = converter(dtypes.int16)
    int = converter(dtypes.int32)
    long = converter(dtypes.int64)
    half = converter(dtypes.float16)
    bfloat16 = converter(dtypes.bfloat16)
    float = converter(dtypes.float32)
    double = converter(dtypes.float64)
    cfloat = converter(dtypes.complex64)
    cdouble = converter(dtypes.complex128)

    # Reductions and products
    all = method(reductions.all)
    amax = method(reductions.amax)
    amin = method(reductions.amin)
    any = method(reductions.any)
    argmax = method(reductions.argmax)
    argmin = method(reductions.argmin)
    count_nonzero = method(reductions.count_nonzero)
    mean = method(reductions.mean)
    sum = method(reductions.sum)
    sum_to_size = method(reductions.sum_to_size)
    addmm = method(products.addmm)
    bmm = method(products.bmm)
    dot = method(products.dot)
    matmul = method(products.matmul)
    mm = method(products.mm)
    mv = method(products.mv)
    outer = ger = method(products.outer)
    norm = method(norms.norm)
    cumprod = method(scans.cumprod)
    cumsum = method(scans.cumsum)
    diff = method(scans.diff)
    prod = method(scans.prod)
    cumprod_ = copied_back(scans.cumprod)
    cumsum_ = copied_back(scans.cumsum)
    log_softmax = method(statistics.log_softmax)
    logsumexp = method(statistics.logsumexp)
    softmax = method(statistics.softmax)
    std = method(statistics.std)
    var = method(statistics.var)

    # Comparison
    allclose = method(comparing.allclose)
    equal = method(comparing.equal)
    isclose = method(comparing.isclose)

    # Random numbers
    bernoulli = method(sampling.bernoulli)
    bernoulli_ = method(sampling.bernoulli_)
    normal_ = method(sampling.normal_)
    uniform_ = method(sampling.uniform_)

    # Python's protocols
    __repr__ = method(printing.describe)
    __format__ = method(printing.formatted)
    __copy__ = method(duplication.shallow_copy)
    __deepcopy__ = method(duplication.deep_copy)
    __reduce__ = method(duplication.pickled)
    __matmul__ = infix(products.matmul)
    __rmatmul__ = reflected(products.matmul)


use_class(Tensor)
sharing.send_quickly(Tensor)
naming.also_known_from(Tensor, "torch")
