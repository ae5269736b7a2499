"""The class `Tensor`: its properties, and the table that makes operators its methods."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from rushlight._core import devices, dtypes, layouts, marks
from rushlight._core.geometry import Size
from rushlight._core.tensor import TensorBase, alias, use_class
from rushlight._method_adapters import (
    attribute,
    converter,
    copied_back,
    infix,
    inplace,
    method,
    rearranged,
    reflected,
)
from rushlight._ops import (
    arranging,
    assembling,
    buffers,
    comparing,
    coordinates,
    copying,
    counting,
    creation,
    distances,
    draws,
    duplication,
    elementwise,
    exchange,
    free_forms,
    indexing,
    legacy,
    matrices,
    norms,
    ordering,
    pointwise,
    printing,
    products,
    queries,
    reductions,
    resizing,
    sampling,
    scans,
    scattering,
    selection,
    shapes,
    sharing,
    signals,
    special_functions,
    splitting,
    statistics,
    storages,
    subscripts,
    written,
)
from rushlight._subclasses import classes, conversion, dispatching
from rushlight._subclasses.overriding import INERT, pass_on
from rushlight._subclasses.shadowing import TensorMeta
from rushlight.autograd import _attributes as attributes

__calls__ = marks.Calls.INTERNAL


class Tensor(TensorBase, metaclass=TensorMeta):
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
        return conversion.with_history_of(source, alias(source, cls))  # type: ignore[return-value]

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

    # Properties
    is_complex = method(queries.is_complex)
    is_floating_point = method(queries.is_floating_point)
    is_nonzero = method(queries.is_nonzero)
    is_same_size = method(queries.is_same_size)
    is_signed = method(queries.is_signed)
    nelement = method(queries.numel)
    numel = method(queries.numel)
    size = method(queries.size)
    stride = method(queries.stride)
    _is_zerotensor = method(creation.is_lazy_zero)

    # Conversion and copying
    clone = method(copying.clone)
    contiguous = method(copying.contiguous)
    copy_ = method(copying.copy_)
    cpu = method(copying.cpu)
    cuda = method(copying.cuda)
    fill_ = method(copying.fill_)
    is_contiguous = method(copying.is_contiguous)
    to = method(copying.to)
    type = method(legacy.type_)
    type_as = method(copying.type_as)
    zero_ = method(copying.zero_)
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

    # Python numbers, NumPy and DLPack
    __cuda_array_interface__ = attribute(buffers.cuda_array_interface)
    data_ptr = method(exchange.data_ptr)
    item = method(exchange.item)
    numpy = method(exchange.numpy)
    storage_offset = method(exchange.storage_offset)
    tolist = method(exchange.tolist)
    __array__ = method(exchange.to_array)
    __array_wrap__ = method(exchange.array_wrap)
    __bool__ = method(exchange.truth)
    __dlpack__ = method(buffers.dlpack)
    __dlpack_device__ = method(buffers.dlpack_device)
    __index__ = method(exchange.as_index)

    # Storage
    is_pinned = method(storages.is_pinned)
    is_set_to = method(storages.is_set_to)
    is_shared = method(storages.is_shared)
    pin_memory = method(storages.pin_memory)
    resize = method(resizing.resize)
    resize_ = method(resizing.resize_)
    resize_as = method(resizing.resize_as)
    resize_as_ = method(resizing.resize_as_)
    set_ = method(storages.set_)
    share_memory_ = method(storages.share_memory_)
    storage = method(storages.storage)
    untyped_storage = method(storages.untyped_storage)

    # Creation
    new = method(legacy.new)
    new_empty = method(creation.new_empty)
    new_empty_strided = method(creation.new_empty_strided)
    new_full = method(creation.new_full)
    new_ones = method(creation.new_ones)
    new_tensor = method(creation.new_tensor)
    new_zeros = method(creation.new_zeros)

    # Views and shapes
    H = attribute(shapes.hermitian_transpose)
    T = attribute(shapes.reversed_dims)
    mH = attribute(shapes.adjoint)
    mT = attribute(shapes.matrix_transpose)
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
    squeeze = method(shapes.squeeze)
    squeeze_ = rearranged(shapes.squeeze)
    swapaxes = method(shapes.swapaxes)
    swapaxes_ = rearranged(shapes.swapaxes)
    t = method(shapes.t)
    t_ = rearranged(shapes.t)
    transpose = swapdims = method(shapes.transpose)
    transpose_ = swapdims_ = rearranged(shapes.transpose)
    unflatten = method(shapes.unflatten)
    unfold = method(shapes.unfold)
    unsqueeze = method(shapes.unsqueeze)
    unsqueeze_ = rearranged(shapes.unsqueeze)
    view = method(shapes.view)
    view_as = method(shapes.view_as)

    # Splitting and rearranging
    chunk = method(splitting.chunk)
    diag = method(arranging.diag)
    diag_embed = method(arranging.diag_embed)
    diagflat = method(arranging.diagflat)
    dsplit = method(splitting.dsplit)
    fill_diagonal_ = method(arranging.fill_diagonal_)
    fliplr = method(assembling.fliplr)
    flipud = method(assembling.flipud)
    hsplit = method(splitting.hsplit)
    repeat = method(arranging.repeat)
    repeat_interleave = method(arranging.repeat_interleave)
    roll = method(arranging.roll)
    rot90 = method(assembling.rot90)
    split = method(splitting.split_method)
    split_with_sizes = method(splitting.split_with_sizes)
    tensor_split = method(splitting.tensor_split)
    tile = method(arranging.tile)
    trace = method(arranging.trace)
    tril = method(arranging.tril)
    tril_ = copied_back(arranging.tril, written.by_tril)
    triu = method(arranging.triu)
    triu_ = copied_back(arranging.triu, written.by_triu)
    unbind = method(splitting.unbind)
    unsafe_chunk = method(splitting.unsafe_chunk)
    unsafe_split = method(splitting.unsafe_split)
    unsafe_split_with_sizes = method(splitting.unsafe_split_with_sizes)
    vsplit = method(splitting.vsplit)

    # Indexing
    argwhere = method(coordinates.argwhere)
    as_strided_scatter = method(scattering.as_strided_scatter)
    gather = method(indexing.gather)
    index_add = method(indexing.index_add)
    index_add_ = method(indexing.index_add_)
    index_copy = method(scattering.index_copy)
    index_copy_ = method(scattering.index_copy_)
    index_fill = method(scattering.index_fill)
    index_fill_ = method(scattering.index_fill_)
    index_put = method(subscripts.index_put)
    index_put_ = method(subscripts.index_put_)
    index_reduce = method(scattering.index_reduce)
    index_reduce_ = copied_back(scattering.index_reduce, written.by_index)
    index_select = method(indexing.index_select)
    masked_fill = method(pointwise.masked_fill)
    masked_fill_ = copied_back(pointwise.masked_fill, written.by_mask)
    masked_scatter = method(scattering.masked_scatter)
    masked_scatter_ = copied_back(scattering.masked_scatter, written.by_mask)
    masked_select = method(indexing.masked_select)
    nonzero = method(indexing.nonzero)
    nonzero_static = method(coordinates.nonzero_static)
    put = method(scattering.put)
    put_ = method(scattering.put_)
    scatter = method(indexing.scatter)
    scatter_ = method(indexing.scatter_)
    scatter_add = method(indexing.scatter_add)
    scatter_add_ = method(indexing.scatter_add_)
    scatter_reduce = method(scattering.scatter_reduce)
    scatter_reduce_ = copied_back(scattering.scatter_reduce, written.by_scatter)
    take = method(indexing.take)
    take_along_dim = method(indexing.take_along_dim)
    __delitem__ = method(subscripts.delitem)
    __getitem__ = method(subscripts.getitem)
    __setitem__ = method(subscripts.setitem)

    # Random sampling
    bernoulli = method(sampling.bernoulli)
    bernoulli_ = method(sampling.bernoulli_)
    cauchy_ = method(draws.cauchy_)
    exponential_ = method(draws.exponential_)
    geometric_ = method(draws.geometric_)
    log_normal_ = method(draws.log_normal_)
    multinomial = method(draws.multinomial)
    normal_ = method(sampling.normal_)
    random_ = method(draws.random_)
    uniform_ = method(sampling.uniform_)

    # Pointwise
    imag = attribute(pointwise.imag)
    real = attribute(pointwise.real)
    abs = absolute = method(pointwise.abs)
    abs_ = absolute_ = inplace(pointwise.abs)
    acos = arccos = method(pointwise.acos)
    acos_ = arccos_ = inplace(pointwise.acos)
    acosh = arccosh = method(pointwise.acosh)
    acosh_ = arccosh_ = inplace(pointwise.acosh)
    add = method(pointwise.add)
    add_ = inplace(pointwise.add)
    addcdiv = method(pointwise.addcdiv)
    addcdiv_ = inplace(pointwise.addcdiv)
    addcmul = method(pointwise.addcmul)
    addcmul_ = inplace(pointwise.addcmul)
    angle = method(elementwise.angle)
    apply_ = method(free_forms.apply_)
    asin = arcsin = method(pointwise.asin)
    asin_ = arcsin_ = inplace(pointwise.asin)
    asinh = arcsinh = method(pointwise.asinh)
    asinh_ = arcsinh_ = inplace(pointwise.asinh)
    atan = arctan = method(pointwise.atan)
    atan_ = arctan_ = inplace(pointwise.atan)
    atan2 = arctan2 = method(pointwise.atan2)
    atan2_ = arctan2_ = inplace(pointwise.atan2)
    atanh = arctanh = method(pointwise.atanh)
    atanh_ = arctanh_ = inplace(pointwise.atanh)
    bitwise_and = method(pointwise.bitwise_and)
    bitwise_and_ = inplace(pointwise.bitwise_and)
    bitwise_left_shift = method(pointwise.bitwise_left_shift)
    bitwise_left_shift_ = inplace(pointwise.bitwise_left_shift)
    bitwise_not = method(pointwise.bitwise_not)
    bitwise_not_ = inplace(pointwise.bitwise_not)
    bitwise_or = method(pointwise.bitwise_or)
    bitwise_or_ = inplace(pointwise.bitwise_or)
    bitwise_right_shift = method(pointwise.bitwise_right_shift)
    bitwise_right_shift_ = inplace(pointwise.bitwise_right_shift)
    bitwise_xor = method(pointwise.bitwise_xor)
    bitwise_xor_ = inplace(pointwise.bitwise_xor)
    ceil = method(pointwise.ceil)
    ceil_ = inplace(pointwise.ceil)
    clamp = method(pointwise.clamp)
    clamp_ = copied_back(pointwise.clamp)
    clamp_max = method(pointwise.clamp_max)
    clamp_max_ = inplace(pointwise.clamp_max)
    clamp_min = method(pointwise.clamp_min)
    clamp_min_ = inplace(pointwise.clamp_min)
    clip = method(pointwise.clip)
    clip_ = copied_back(pointwise.clip)
    conj = method(pointwise.conj)
    conj_physical = method(elementwise.conj_physical)
    conj_physical_ = copied_back(elementwise.conj_physical)
    copysign = method(pointwise.copysign)
    copysign_ = inplace(pointwise.copysign)
    cos = method(pointwise.cos)
    cos_ = inplace(pointwise.cos)
    cosh = method(pointwise.cosh)
    cosh_ = inplace(pointwise.cosh)
    deg2rad = method(elementwise.deg2rad)
    deg2rad_ = inplace(elementwise.deg2rad)
    digamma = method(special_functions.digamma)
    digamma_ = inplace(special_functions.digamma)
    div = divide = true_divide = method(pointwise.div)
    div_ = divide_ = true_divide_ = inplace(pointwise.div)
    erf = method(pointwise.erf)
    erf_ = inplace(pointwise.erf)
    erfc = method(pointwise.erfc)
    erfc_ = inplace(pointwise.erfc)
    erfinv = method(special_functions.erfinv)
    erfinv_ = inplace(special_functions.erfinv)
    exp = method(pointwise.exp)
    exp_ = inplace(pointwise.exp)
    exp2 = method(pointwise.exp2)
    exp2_ = inplace(pointwise.exp2)
    expm1 = method(pointwise.expm1)
    expm1_ = inplace(pointwise.expm1)
    float_power = method(elementwise.float_power)
    float_power_ = inplace(elementwise.float_power)
    floor = method(pointwise.floor)
    floor_ = inplace(pointwise.floor)
    floor_divide = method(pointwise.floor_divide)
    floor_divide_ = inplace(pointwise.floor_divide)
    fmod = method(pointwise.fmod)
    fmod_ = inplace(pointwise.fmod)
    frac = method(elementwise.frac)
    frac_ = inplace(elementwise.frac)
    frexp = method(elementwise.frexp)
    gcd = method(elementwise.gcd)
    gcd_ = inplace(elementwise.gcd)
    heaviside = method(elementwise.heaviside)
    heaviside_ = inplace(elementwise.heaviside)
    hypot = method(pointwise.hypot)
    hypot_ = inplace(pointwise.hypot)
    i0 = method(special_functions.i0)
    i0_ = inplace(special_functions.i0)
    igamma = method(special_functions.igamma)
    igamma_ = inplace(special_functions.igamma)
    igammac = method(special_functions.igammac)
    igammac_ = inplace(special_functions.igammac)
    is_conj = method(pointwise.is_conj)
    is_neg = method(pointwise.is_neg)
    lcm = method(elementwise.lcm)
    lcm_ = inplace(elementwise.lcm)
    ldexp = method(elementwise.ldexp)
    ldexp_ = inplace(elementwise.ldexp)
    lerp = method(pointwise.lerp)
    lerp_ = inplace(pointwise.lerp)
    lgamma = method(special_functions.lgamma)
    lgamma_ = inplace(special_functions.lgamma)
    log = method(pointwise.log)
    log_ = inplace(pointwise.log)
    log10 = method(pointwise.log10)
    log10_ = inplace(pointwise.log10)
    log1p = method(pointwise.log1p)
    log1p_ = inplace(pointwise.log1p)
    log2 = method(pointwise.log2)
    log2_ = inplace(pointwise.log2)
    logaddexp = method(pointwise.logaddexp)
    logaddexp2 = method(elementwise.logaddexp2)
    logical_and = method(pointwise.logical_and)
    logical_and_ = copied_back(pointwise.logical_and)
    logical_not = method(pointwise.logical_not)
    logical_not_ = copied_back(pointwise.logical_not)
    logical_or = method(pointwise.logical_or)
    logical_or_ = copied_back(pointwise.logical_or)
    logical_xor = method(pointwise.logical_xor)
    logical_xor_ = copied_back(pointwise.logical_xor)
    logit = method(special_functions.logit)
    logit_ = copied_back(special_functions.logit)
    mul = multiply = method(pointwise.mul)
    mul_ = multiply_ = inplace(pointwise.mul)
    mvlgamma = method(special_functions.mvlgamma)
    mvlgamma_ = copied_back(special_functions.mvlgamma)
    nan_to_num = method(pointwise.nan_to_num)
    nan_to_num_ = copied_back(pointwise.nan_to_num)
    neg = negative = method(pointwise.neg)
    neg_ = negative_ = inplace(pointwise.neg)
    nextafter = method(pointwise.nextafter)
    nextafter_ = copied_back(pointwise.nextafter)
    polygamma = method(special_functions.polygamma_of)
    polygamma_ = inplace(special_functions.polygamma_of)
    positive = method(elementwise.positive)
    pow = method(pointwise.pow)
    pow_ = inplace(pointwise.pow)
    rad2deg = method(elementwise.rad2deg)
    rad2deg_ = inplace(elementwise.rad2deg)
    reciprocal = method(pointwise.reciprocal)
    reciprocal_ = inplace(pointwise.reciprocal)
    relu = method(pointwise.relu)
    relu_ = inplace(pointwise.relu)
    remainder = method(pointwise.remainder)
    remainder_ = inplace(pointwise.remainder)
    resolve_conj = method(pointwise.resolve_conj)
    resolve_neg = method(pointwise.resolve_neg)
    round = method(pointwise.round)
    round_ = copied_back(pointwise.round)
    rsqrt = method(pointwise.rsqrt)
    rsqrt_ = inplace(pointwise.rsqrt)
    sgn = method(pointwise.sgn)
    sgn_ = copied_back(pointwise.sgn)
    sigmoid = method(pointwise.sigmoid)
    sigmoid_ = inplace(pointwise.sigmoid)
    sign = method(pointwise.sign)
    sign_ = inplace(pointwise.sign)
    signbit = method(elementwise.signbit)
    sin = method(pointwise.sin)
    sin_ = inplace(pointwise.sin)
    sinc = method(special_functions.sinc)
    sinc_ = inplace(special_functions.sinc)
    sinh = method(pointwise.sinh)
    sinh_ = inplace(pointwise.sinh)
    sqrt = method(pointwise.sqrt)
    sqrt_ = inplace(pointwise.sqrt)
    square = method(pointwise.square)
    square_ = inplace(pointwise.square)
    sub = subtract = method(pointwise.sub)
    sub_ = subtract_ = inplace(pointwise.sub)
    tan = method(pointwise.tan)
    tan_ = inplace(pointwise.tan)
    tanh = method(pointwise.tanh)
    tanh_ = inplace(pointwise.tanh)
    trunc = fix = method(pointwise.trunc)
    trunc_ = fix_ = inplace(pointwise.trunc)
    xlogy = method(special_functions.xlogy)
    xlogy_ = inplace(special_functions.xlogy)

    # Comparison
    allclose = method(comparing.allclose)
    eq = method(pointwise.eq)
    eq_ = copied_back(pointwise.eq)
    equal = method(comparing.equal)
    fmax = method(pointwise.fmax)
    fmin = method(pointwise.fmin)
    ge = greater_equal = method(pointwise.ge)
    ge_ = greater_equal_ = copied_back(pointwise.ge)
    gt = greater = method(pointwise.gt)
    gt_ = greater_ = copied_back(pointwise.gt)
    isclose = method(comparing.isclose)
    isfinite = method(pointwise.isfinite)
    isinf = method(pointwise.isinf)
    isnan = method(pointwise.isnan)
    isneginf = method(elementwise.isneginf)
    isposinf = method(elementwise.isposinf)
    isreal = method(elementwise.isreal)
    le = less_equal = method(pointwise.le)
    le_ = less_equal_ = copied_back(pointwise.le)
    lt = less = method(pointwise.lt)
    lt_ = less_ = copied_back(pointwise.lt)
    maximum = method(pointwise.maximum)
    minimum = method(pointwise.minimum)
    ne = not_equal = method(pointwise.ne)
    ne_ = not_equal_ = copied_back(pointwise.ne)

    # Sorting and selection
    aminmax = method(selection.aminmax)
    argsort = method(ordering.argsort)
    cummax = method(selection.cummax)
    cummin = method(selection.cummin)
    kthvalue = method(selection.kthvalue)
    max = method(ordering.max)
    median = method(ordering.median)
    min = method(ordering.min)
    mode = method(selection.mode)
    msort = method(selection.msort)
    nanmedian = method(selection.nanmedian)
    sort = method(ordering.sort)
    topk = method(ordering.topk)
    unique = method(selection.unique)
    unique_consecutive = method(selection.unique_consecutive)

    # Reductions and scans
    all = method(reductions.all)
    amax = method(reductions.amax)
    amin = method(reductions.amin)
    any = method(reductions.any)
    argmax = method(reductions.argmax)
    argmin = method(reductions.argmin)
    count_nonzero = method(reductions.count_nonzero)
    cumprod = method(scans.cumprod)
    cumprod_ = copied_back(scans.cumprod)
    cumsum = method(scans.cumsum)
    cumsum_ = copied_back(scans.cumsum)
    diff = method(scans.diff)
    dist = method(distances.dist)
    logcumsumexp = method(scans.logcumsumexp)
    mean = method(reductions.mean)
    nanmean = method(reductions.nanmean)
    nansum = method(reductions.nansum)
    norm = method(norms.norm)
    prod = method(scans.prod)
    renorm = method(norms.renorm)
    renorm_ = copied_back(norms.renorm)
    sum = method(reductions.sum)
    sum_to_size = method(reductions.sum_to_size)

    # Statistics
    bincount = method(counting.bincount)
    corrcoef = method(statistics.corrcoef)
    cov = method(statistics.cov)
    histc = method(counting.histc)
    histogram = method(counting.histogram)
    log_softmax = method(statistics.log_softmax)
    logsumexp = method(statistics.logsumexp)
    nanquantile = method(counting.nanquantile)
    quantile = method(counting.quantile)
    softmax = method(statistics.softmax)
    std = method(statistics.std)
    var = method(statistics.var)

    # Spectral
    istft = method(signals.istft)
    stft = method(signals.stft)

    # Matrix products
    addbmm = method(products.addbmm)
    addbmm_ = copied_back(products.addbmm)
    addmm = method(products.addmm)
    addmm_ = copied_back(products.addmm)
    addmv = method(products.addmv)
    addmv_ = copied_back(products.addmv)
    addr = method(products.addr)
    addr_ = copied_back(products.addr)
    baddbmm = method(products.baddbmm)
    baddbmm_ = copied_back(products.baddbmm)
    bmm = method(products.bmm)
    dot = method(products.dot)
    inner = method(products.inner)
    kron = method(products.kron)
    matmul = method(products.matmul)
    mm = method(products.mm)
    mv = method(products.mv)
    outer = ger = method(products.outer)
    vdot = method(products.vdot)

    # Linear algebra
    cholesky = method(matrices.cholesky)
    cholesky_inverse = method(matrices.cholesky_inverse)
    cholesky_solve = method(matrices.cholesky_solve)
    cross = method(matrices.cross)
    det = method(matrices.det)
    geqrf = method(matrices.geqrf)
    inverse = method(matrices.inverse)
    logdet = method(matrices.logdet)
    lu = method(matrices.lu)
    lu_solve = method(matrices.lu_solve)
    matrix_exp = method(matrices.matrix_exp)
    matrix_power = method(matrices.matrix_power)
    orgqr = method(matrices.orgqr)
    ormqr = method(matrices.ormqr)
    pinverse = method(matrices.pinverse)
    qr = method(matrices.qr)
    slogdet = method(matrices.slogdet)
    svd = method(matrices.svd)
    triangular_solve = method(matrices.triangular_solve)

    # Python's operators
    __add__ = infix(pointwise.add)
    __radd__ = reflected(pointwise.add)
    __iadd__ = infix(add_)
    __sub__ = infix(pointwise.sub)
    __rsub__ = reflected(pointwise.sub)
    __isub__ = infix(sub_)
    __mul__ = infix(pointwise.mul)
    __rmul__ = reflected(pointwise.mul)
    __imul__ = infix(mul_)
    __truediv__ = infix(pointwise.div)
    __rtruediv__ = reflected(pointwise.div)
    __itruediv__ = infix(div_)
    __div__ = infix(pointwise.div)
    __rdiv__ = reflected(pointwise.div)
    __floordiv__ = infix(pointwise.floor_divide)
    __rfloordiv__ = reflected(pointwise.floor_divide)
    __ifloordiv__ = infix(floor_divide_)
    __mod__ = infix(pointwise.remainder)
    __rmod__ = reflected(pointwise.remainder)
    __imod__ = infix(remainder_)
    __pow__ = infix(pointwise.pow)
    __rpow__ = reflected(pointwise.pow)
    __ipow__ = infix(pow_)
    __matmul__ = infix(products.matmul)
    __rmatmul__ = reflected(products.matmul)
    __and__ = infix(pointwise.bitwise_and)
    __rand__ = reflected(pointwise.bitwise_and)
    __iand__ = infix(bitwise_and_)
    __or__ = infix(pointwise.bitwise_or)
    __ror__ = reflected(pointwise.bitwise_or)
    __ior__ = infix(bitwise_or_)
    __xor__ = infix(pointwise.bitwise_xor)
    __rxor__ = reflected(pointwise.bitwise_xor)
    __ixor__ = infix(bitwise_xor_)
    __lshift__ = infix(pointwise.bitwise_left_shift)
    __rlshift__ = reflected(pointwise.bitwise_left_shift)
    __ilshift__ = infix(bitwise_left_shift_)
    __rshift__ = infix(pointwise.bitwise_right_shift)
    __rrshift__ = reflected(pointwise.bitwise_right_shift)
    __irshift__ = infix(bitwise_right_shift_)
    __eq__ = infix(pointwise.eq)  # type: ignore[assignment]
    __ne__ = infix(pointwise.ne)  # type: ignore[assignment]
    __lt__ = infix(pointwise.lt)
    __le__ = infix(pointwise.le)
    __gt__ = infix(pointwise.gt)
    __ge__ = infix(pointwise.ge)
    __neg__ = method(pointwise.neg)
    __abs__ = method(pointwise.abs)
    __invert__ = method(pointwise.bitwise_not)
    __hash__ = object.__hash__

    # Printing, copying and pickling
    __copy__ = method(duplication.shallow_copy)
    __deepcopy__ = method(duplication.deep_copy)
    __format__ = method(printing.formatted)
    __reduce__ = method(duplication.pickled)
    __repr__ = method(printing.describe)

    # Subclassing
    as_subclass = method(conversion.as_subclass)
    _make_subclass = staticmethod(conversion.make_subclass)
    __torch_dispatch__: Any = staticmethod(dispatching.no_handler)
    __torch_function__: Any = classmethod(classes.keep_class)

    if not TYPE_CHECKING:
        __class__ = property(builtins.type, classes.change_class)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        classes.prepare(cls)

    @staticmethod
    def _make_wrapper_subclass(
        cls: builtins.type[Tensor],
        size: Sequence[builtins.int],
        strides: Sequence[builtins.int] | None = None,
        storage_offset: builtins.int | None = None,
        memory_format: layouts.memory_format | None = None,
        dtype: dtypes.dtype | None = None,
        layout: layouts.layout | None = layouts.strided,
        device: devices.DeviceLike = None,
        pin_memory: builtins.bool = False,
        requires_grad: builtins.bool = False,
    ) -> Tensor:
        """A tensor of the class `cls` without values, whose `__torch_dispatch__` does the work."""
        from rushlight._subclasses import wrappers  # slow to import, and seldom needed

        if layout not in (None, layouts.strided) or pin_memory:
            raise NotImplementedError("only strided tensors in unpinned memory are implemented")
        wrapper = wrappers.make_wrapper(
            cls, size, strides, storage_offset, memory_format, dtype, device
        )
        return wrapper.requires_grad_(requires_grad)


INERT.add(Tensor)
use_class(Tensor)
sharing.send_quickly(Tensor)
