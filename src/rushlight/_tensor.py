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
    calculus,
    comparison,
    copying,
    creation,
    in_place,
    indexing,
    interop,
    manipulation,
    pickling,
    pointwise,
    printing,
    products,
    properties,
    reductions,
    sampling,
    sorting,
    sparsity,
    spectral,
    statistics,
    storages,
    subscripts,
    tensor_types,
    views,
)
from rushlight._ops.linalg import decompositions, norms, solvers, top_level
from rushlight._subclasses import classes, conversion, dispatching, interception
from rushlight._subclasses.overriding import add_inert, pass_on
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
        source = tensor_types.construct(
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
        """Whether it is a sparse tensor in the COO layout."""
        return self.layout is layouts.sparse_coo

    @property
    def is_sparse_csr(self) -> builtins.bool:
        """Whether it is a sparse tensor in the CSR layout."""
        return self.layout is layouts.sparse_csr

    # Libraries ask about layouts and devices that no tensor here has.
    is_mkldnn = is_nested = is_quantized = attribute(properties.always_false)
    is_mps = is_xla = is_xpu = attribute(properties.always_false)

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
        return builtins.int(interop.to_number(self))

    def __float__(self) -> builtins.float:
        return builtins.float(interop.to_number(self))

    def __complex__(self) -> complex:
        return complex(interop.to_number(self))

    # Autograd
    requires_grad = attribute(attributes.requires_grad, attributes.requires_grad_)
    grad = attribute(attributes.get_grad, attributes.set_grad, attributes.delete_grad)
    grad_dtype = attribute(attributes.get_grad_dtype, attributes.set_grad_dtype)
    data = attribute(attributes.get_data, attributes.set_data)
    grad_fn = attribute(attributes.grad_fn)
    is_leaf = attribute(attributes.is_leaf)
    output_nr = attribute(properties.output_nr)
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
    is_complex = method(properties.is_complex)
    is_floating_point = method(properties.is_floating_point)
    is_inference = method(properties.is_inference)
    is_nonzero = method(properties.is_nonzero)
    is_same_size = method(properties.is_same_size)
    is_signed = method(properties.is_signed)
    nelement = method(properties.numel)
    numel = method(properties.numel)
    size = method(properties.size)
    stride = method(properties.stride)
    _is_zerotensor = method(properties.is_lazy_zero)

    # Conversion and copying
    clone = method(copying.clone)
    contiguous = method(copying.contiguous)
    copy_ = method(copying.copy_)
    cpu = method(copying.cpu)
    cuda = method(copying.cuda)
    fill_ = method(copying.fill_)
    is_contiguous = method(copying.is_contiguous)
    to = method(copying.to)
    type = method(tensor_types.type_)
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
    __cuda_array_interface__ = attribute(interop.cuda_array_interface)
    data_ptr = method(interop.data_ptr)
    item = method(interop.item)
    numpy = method(interop.numpy)
    storage_offset = method(interop.storage_offset)
    tolist = method(interop.tolist)
    __array__ = method(interop.to_array)
    __array_wrap__ = method(interop.array_wrap)
    __bool__ = method(interop.to_bool)
    __dlpack__ = method(interop.dlpack)
    __dlpack_device__ = method(interop.dlpack_device)
    __index__ = method(interop.to_index)

    # Storage
    is_pinned = method(storages.is_pinned)
    is_set_to = method(storages.is_set_to)
    is_shared = method(storages.is_shared)
    pin_memory = method(storages.pin_memory)
    resize = method(storages.resize)
    resize_ = method(storages.resize_)
    resize_as = method(storages.resize_as)
    resize_as_ = method(storages.resize_as_)
    set_ = method(storages.set_)
    share_memory_ = method(storages.share_memory_)
    storage = method(storages.storage)
    untyped_storage = method(storages.untyped_storage)

    # Creation
    new = method(tensor_types.new)
    new_empty = method(creation.new_empty)
    new_empty_strided = method(creation.new_empty_strided)
    new_full = method(creation.new_full)
    new_ones = method(creation.new_ones)
    new_tensor = method(creation.new_tensor)
    new_zeros = method(creation.new_zeros)

    # Views and shapes
    H = attribute(views.hermitian_transpose)
    T = attribute(views.reversed_dims)
    mH = attribute(views.adjoint)
    mT = attribute(views.matrix_transpose)
    adjoint = method(views.adjoint)
    as_strided = method(views.as_strided)
    as_strided_ = rearranged(views.as_strided)
    broadcast_to = method(views.broadcast_to)
    diagonal = method(views.diagonal)
    diagonal_scatter = method(indexing.diagonal_scatter)
    expand = method(views.expand)
    expand_as = method(views.expand_as)
    flatten = method(views.flatten)
    flip = method(manipulation.flip)
    movedim = moveaxis = method(views.movedim)
    narrow = method(views.narrow)
    narrow_copy = method(copying.narrow_copy)
    permute = method(views.permute)
    ravel = method(views.ravel)
    reshape = method(views.reshape)
    reshape_as = method(views.reshape_as)
    select = method(views.select)
    select_scatter = method(indexing.select_scatter)
    slice_scatter = method(indexing.slice_scatter)
    squeeze = method(views.squeeze)
    squeeze_ = rearranged(views.squeeze)
    swapaxes = method(views.swapaxes)
    swapaxes_ = rearranged(views.swapaxes)
    t = method(views.t)
    t_ = rearranged(views.t)
    transpose = swapdims = method(views.transpose)
    transpose_ = swapdims_ = rearranged(views.transpose)
    unflatten = method(views.unflatten)
    unfold = method(views.unfold)
    unsqueeze = method(views.unsqueeze)
    unsqueeze_ = rearranged(views.unsqueeze)
    view = method(views.view)
    view_as = method(views.view_as)

    # Splitting and rearranging
    chunk = method(views.chunk)
    diag = method(manipulation.diag)
    diag_embed = method(manipulation.diag_embed)
    diagflat = method(manipulation.diagflat)
    dsplit = method(views.dsplit)
    fill_diagonal_ = method(manipulation.fill_diagonal_)
    fliplr = method(manipulation.fliplr)
    flipud = method(manipulation.flipud)
    hsplit = method(views.hsplit)
    repeat = method(manipulation.repeat)
    repeat_interleave = method(manipulation.repeat_interleave)
    roll = method(manipulation.roll)
    rot90 = method(manipulation.rot90)
    split = method(views.split_method)
    split_with_sizes = method(views.split_with_sizes)
    tensor_split = method(views.tensor_split)
    tile = method(manipulation.tile)
    trace = method(manipulation.trace)
    tril = method(manipulation.tril)
    tril_ = copied_back(manipulation.tril, manipulation.written_by_tril)
    triu = method(manipulation.triu)
    triu_ = copied_back(manipulation.triu, manipulation.written_by_triu)
    unbind = method(views.unbind)
    unsafe_chunk = method(views.unsafe_chunk)
    unsafe_split = method(views.unsafe_split)
    unsafe_split_with_sizes = method(views.unsafe_split_with_sizes)
    vsplit = method(views.vsplit)

    # Indexing
    argwhere = method(indexing.argwhere)
    as_strided_scatter = method(indexing.as_strided_scatter)
    gather = method(indexing.gather)
    index_add = method(indexing.index_add)
    index_add_ = method(indexing.index_add_)
    index_copy = method(indexing.index_copy)
    index_copy_ = method(indexing.index_copy_)
    index_fill = method(indexing.index_fill)
    index_fill_ = method(indexing.index_fill_)
    index_put = method(subscripts.index_put)
    index_put_ = method(subscripts.index_put_)
    index_reduce = method(indexing.index_reduce)
    index_reduce_ = copied_back(indexing.index_reduce, indexing.written_by_index)
    index_select = method(indexing.index_select)
    masked_fill = method(indexing.masked_fill)
    masked_fill_ = copied_back(indexing.masked_fill, indexing.written_by_mask)
    masked_scatter = method(indexing.masked_scatter)
    masked_scatter_ = copied_back(indexing.masked_scatter, indexing.written_by_mask)
    masked_select = method(indexing.masked_select)
    nonzero = method(indexing.nonzero)
    nonzero_static = method(indexing.nonzero_static)
    put = method(indexing.put)
    put_ = method(indexing.put_)
    scatter = method(indexing.scatter)
    scatter_ = method(indexing.scatter_)
    scatter_add = method(indexing.scatter_add)
    scatter_add_ = method(indexing.scatter_add_)
    scatter_reduce = method(indexing.scatter_reduce)
    scatter_reduce_ = copied_back(indexing.scatter_reduce, indexing.written_by_scatter)
    take = method(indexing.take)
    take_along_dim = method(indexing.take_along_dim)
    __delitem__ = method(subscripts.delitem)
    __getitem__ = method(subscripts.getitem)
    __setitem__ = method(subscripts.setitem)

    # Random sampling
    bernoulli = method(sampling.bernoulli)
    bernoulli_ = method(sampling.bernoulli_)
    cauchy_ = method(sampling.cauchy_)
    exponential_ = method(sampling.exponential_)
    geometric_ = method(sampling.geometric_)
    log_normal_ = method(sampling.log_normal_)
    multinomial = method(sampling.multinomial)
    normal_ = method(sampling.normal_)
    random_ = method(sampling.random_)
    uniform_ = method(sampling.uniform_)

    # Pointwise
    imag = attribute(views.imag, views.set_imag)
    real = attribute(views.real, views.set_real)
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
    angle = method(pointwise.angle)
    apply_ = method(in_place.apply_)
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
    conj = method(views.conj)
    conj_physical = method(pointwise.conj_physical)
    conj_physical_ = copied_back(pointwise.conj_physical)
    copysign = method(pointwise.copysign)
    copysign_ = inplace(pointwise.copysign)
    cos = method(pointwise.cos)
    cos_ = inplace(pointwise.cos)
    cosh = method(pointwise.cosh)
    cosh_ = inplace(pointwise.cosh)
    deg2rad = method(pointwise.deg2rad)
    deg2rad_ = inplace(pointwise.deg2rad)
    digamma = method(pointwise.digamma)
    digamma_ = inplace(pointwise.digamma)
    div = divide = true_divide = method(pointwise.div)
    div_ = divide_ = true_divide_ = inplace(pointwise.div)
    erf = method(pointwise.erf)
    erf_ = inplace(pointwise.erf)
    erfc = method(pointwise.erfc)
    erfc_ = inplace(pointwise.erfc)
    erfinv = method(pointwise.erfinv)
    erfinv_ = inplace(pointwise.erfinv)
    exp = method(pointwise.exp)
    exp_ = inplace(pointwise.exp)
    exp2 = method(pointwise.exp2)
    exp2_ = inplace(pointwise.exp2)
    expm1 = method(pointwise.expm1)
    expm1_ = inplace(pointwise.expm1)
    float_power = method(pointwise.float_power)
    float_power_ = inplace(pointwise.float_power)
    floor = method(pointwise.floor)
    floor_ = inplace(pointwise.floor)
    floor_divide = method(pointwise.floor_divide)
    floor_divide_ = inplace(pointwise.floor_divide)
    fmod = method(pointwise.fmod)
    fmod_ = inplace(pointwise.fmod)
    frac = method(pointwise.frac)
    frac_ = inplace(pointwise.frac)
    frexp = method(pointwise.frexp)
    gcd = method(pointwise.gcd)
    gcd_ = inplace(pointwise.gcd)
    heaviside = method(pointwise.heaviside)
    heaviside_ = inplace(pointwise.heaviside)
    hypot = method(pointwise.hypot)
    hypot_ = inplace(pointwise.hypot)
    i0 = method(pointwise.i0)
    i0_ = inplace(pointwise.i0)
    igamma = method(pointwise.igamma)
    igamma_ = inplace(pointwise.igamma)
    igammac = method(pointwise.igammac)
    igammac_ = inplace(pointwise.igammac)
    is_conj = method(views.is_conj)
    is_neg = method(views.is_neg)
    lcm = method(pointwise.lcm)
    lcm_ = inplace(pointwise.lcm)
    ldexp = method(pointwise.ldexp)
    ldexp_ = inplace(pointwise.ldexp)
    lerp = method(pointwise.lerp)
    lerp_ = inplace(pointwise.lerp)
    lgamma = method(pointwise.lgamma)
    lgamma_ = inplace(pointwise.lgamma)
    log = method(pointwise.log)
    log_ = inplace(pointwise.log)
    log10 = method(pointwise.log10)
    log10_ = inplace(pointwise.log10)
    log1p = method(pointwise.log1p)
    log1p_ = inplace(pointwise.log1p)
    log2 = method(pointwise.log2)
    log2_ = inplace(pointwise.log2)
    logaddexp = method(pointwise.logaddexp)
    logaddexp2 = method(pointwise.logaddexp2)
    logical_and = method(pointwise.logical_and)
    logical_and_ = copied_back(pointwise.logical_and)
    logical_not = method(pointwise.logical_not)
    logical_not_ = copied_back(pointwise.logical_not)
    logical_or = method(pointwise.logical_or)
    logical_or_ = copied_back(pointwise.logical_or)
    logical_xor = method(pointwise.logical_xor)
    logical_xor_ = copied_back(pointwise.logical_xor)
    logit = method(pointwise.logit)
    logit_ = copied_back(pointwise.logit)
    mul = multiply = method(pointwise.mul)
    mul_ = multiply_ = inplace(pointwise.mul)
    mvlgamma = method(pointwise.mvlgamma)
    mvlgamma_ = copied_back(pointwise.mvlgamma)
    nan_to_num = method(pointwise.nan_to_num)
    nan_to_num_ = copied_back(pointwise.nan_to_num)
    neg = negative = method(pointwise.neg)
    neg_ = negative_ = inplace(pointwise.neg)
    nextafter = method(pointwise.nextafter)
    nextafter_ = copied_back(pointwise.nextafter)
    polygamma = method(pointwise.polygamma_of)
    polygamma_ = inplace(pointwise.polygamma_of)
    positive = method(pointwise.positive)
    pow = method(pointwise.pow)
    pow_ = inplace(pointwise.pow)
    rad2deg = method(pointwise.rad2deg)
    rad2deg_ = inplace(pointwise.rad2deg)
    reciprocal = method(pointwise.reciprocal)
    reciprocal_ = inplace(pointwise.reciprocal)
    relu = method(pointwise.relu)
    relu_ = inplace(pointwise.relu)
    remainder = method(pointwise.remainder)
    remainder_ = inplace(pointwise.remainder)
    resolve_conj = method(views.resolve_conj)
    resolve_neg = method(views.resolve_neg)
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
    signbit = method(pointwise.signbit)
    sin = method(pointwise.sin)
    sin_ = inplace(pointwise.sin)
    sinc = method(pointwise.sinc)
    sinc_ = inplace(pointwise.sinc)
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
    xlogy = method(pointwise.xlogy)
    xlogy_ = inplace(pointwise.xlogy)

    # Comparison
    allclose = method(comparison.allclose)
    eq = method(comparison.eq)
    eq_ = copied_back(comparison.eq)
    equal = method(comparison.equal)
    fmax = method(comparison.fmax)
    fmin = method(comparison.fmin)
    ge = greater_equal = method(comparison.ge)
    ge_ = greater_equal_ = copied_back(comparison.ge)
    gt = greater = method(comparison.gt)
    gt_ = greater_ = copied_back(comparison.gt)
    isclose = method(comparison.isclose)
    isfinite = method(comparison.isfinite)
    isinf = method(comparison.isinf)
    isnan = method(comparison.isnan)
    isneginf = method(comparison.isneginf)
    isposinf = method(comparison.isposinf)
    isreal = method(comparison.isreal)
    le = less_equal = method(comparison.le)
    le_ = less_equal_ = copied_back(comparison.le)
    lt = less = method(comparison.lt)
    lt_ = less_ = copied_back(comparison.lt)
    maximum = method(comparison.maximum)
    minimum = method(comparison.minimum)
    ne = not_equal = method(comparison.ne)
    ne_ = not_equal_ = copied_back(comparison.ne)

    # Sorting and selection
    aminmax = method(reductions.aminmax)
    argsort = method(sorting.argsort)
    cummax = method(reductions.cummax)
    cummin = method(reductions.cummin)
    kthvalue = method(sorting.kthvalue)
    max = method(reductions.max)
    median = method(sorting.median)
    min = method(reductions.min)
    mode = method(sorting.mode)
    msort = method(sorting.msort)
    nanmedian = method(sorting.nanmedian)
    sort = method(sorting.sort)
    topk = method(sorting.topk)
    unique = method(sorting.unique)
    unique_consecutive = method(sorting.unique_consecutive)

    # Reductions and scans
    all = method(reductions.all)
    amax = method(reductions.amax)
    amin = method(reductions.amin)
    any = method(reductions.any)
    argmax = method(reductions.argmax)
    argmin = method(reductions.argmin)
    count_nonzero = method(reductions.count_nonzero)
    cumprod = method(reductions.cumprod)
    cumprod_ = copied_back(reductions.cumprod)
    cumsum = method(reductions.cumsum)
    cumsum_ = copied_back(reductions.cumsum)
    diff = method(calculus.diff)
    dist = method(norms.dist)
    logcumsumexp = method(reductions.logcumsumexp)
    mean = method(reductions.mean)
    nanmean = method(reductions.nanmean)
    nansum = method(reductions.nansum)
    norm = method(norms.norm)
    prod = method(reductions.prod)
    renorm = method(norms.renorm)
    renorm_ = copied_back(norms.renorm)
    sum = method(reductions.sum)
    sum_to_size = method(reductions.sum_to_size)

    # Statistics
    bincount = method(statistics.bincount)
    corrcoef = method(statistics.corrcoef)
    cov = method(statistics.cov)
    histc = method(statistics.histc)
    histogram = method(statistics.histogram)
    log_softmax = method(reductions.log_softmax)
    logsumexp = method(reductions.logsumexp)
    nanquantile = method(statistics.nanquantile)
    quantile = method(statistics.quantile)
    softmax = method(reductions.softmax)
    std = method(statistics.std)
    var = method(statistics.var)

    # Spectral
    istft = method(spectral.istft)
    stft = method(spectral.stft)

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
    cholesky = method(top_level.cholesky)
    cholesky_inverse = method(top_level.cholesky_inverse)
    cholesky_solve = method(top_level.cholesky_solve)
    cross = method(products.cross)
    det = method(top_level.det)
    geqrf = method(decompositions.geqrf)
    inverse = method(top_level.inverse)
    logdet = method(top_level.logdet)
    lu = method(top_level.lu)
    lu_solve = method(top_level.lu_solve)
    matrix_exp = method(solvers.matrix_exp)
    matrix_power = method(solvers.matrix_power)
    orgqr = method(top_level.orgqr)
    ormqr = method(decompositions.ormqr)
    pinverse = method(top_level.pinverse)
    qr = method(top_level.qr)
    slogdet = method(top_level.slogdet)
    svd = method(top_level.svd)
    triangular_solve = method(top_level.triangular_solve)

    # Sparse layouts. A sparse tensor is of a subclass, which overrides these.
    ccol_indices = sparsity.only_for_sparse("ccol_indices")
    coalesce = sparsity.only_for_sparse("coalesce")
    col_indices = sparsity.only_for_sparse("col_indices")
    crow_indices = sparsity.only_for_sparse("crow_indices")
    dense_dim = method(sparsity.dense_dim)
    indices = sparsity.only_for_sparse("indices")
    is_coalesced = sparsity.only_for_sparse("is_coalesced")
    row_indices = sparsity.only_for_sparse("row_indices")
    sparse_dim = method(sparsity.sparse_dim)
    sparse_mask = method(sparsity.sparse_mask)
    to_dense = method(sparsity.to_dense)
    to_sparse = method(sparsity.to_sparse)
    to_sparse_coo = method(sparsity.to_sparse_coo)
    to_sparse_csc = method(sparsity.to_sparse_csc)
    to_sparse_csr = method(sparsity.to_sparse_csr)
    values = sparsity.only_for_sparse("values")
    _coalesced_ = sparsity.only_for_sparse("_coalesced_")
    _indices = sparsity.only_for_sparse("_indices")
    _nnz = sparsity.only_for_sparse("_nnz")
    _values = sparsity.only_for_sparse("_values")

    # Python's operators
    __add__ = infix(pointwise.add)
    __radd__ = infix(pointwise.add)
    __iadd__ = infix(add_)
    __sub__ = infix(pointwise.sub)
    __rsub__ = reflected(pointwise.sub)
    __isub__ = infix(sub_)
    __mul__ = infix(pointwise.mul)
    __rmul__ = infix(pointwise.mul)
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
    __eq__ = infix(comparison.eq)  # type: ignore[assignment]
    __ne__ = infix(comparison.ne)  # type: ignore[assignment]
    __lt__ = infix(comparison.lt)
    __le__ = infix(comparison.le)
    __gt__ = infix(comparison.gt)
    __ge__ = infix(comparison.ge)
    __neg__ = method(pointwise.neg)
    __abs__ = method(pointwise.abs)
    __invert__ = method(pointwise.bitwise_not)
    __hash__ = object.__hash__

    # Printing, copying and pickling
    __copy__ = method(pickling.shallow_copy)
    __deepcopy__ = method(pickling.deep_copy)
    __format__ = method(printing.formatted)
    __reduce__ = method(pickling.reduce_tensor)
    if TYPE_CHECKING:  # as subclasses override it

        def __repr__(self) -> str: ...
    else:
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


interception.expose_methods(Tensor)
add_inert(Tensor)
use_class(Tensor)
pickling.register_for_multiprocessing(Tensor)
