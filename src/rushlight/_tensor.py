"""The tensor class: a table of methods."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from typing import Any, Self

from rushlight._methods import (
    attribute,
    converter,
    copied_back,
    infix,
    inplace,
    method,
    rearranged,
    reflected,
)
from rushlight.autograd import attributes
from rushlight.core import devices, dtypes, layouts
from rushlight.core.geometry import Size
from rushlight.core.tensor_base import TensorBase, alias
from rushlight.operators import (
    arranging,
    comparing,
    copying,
    creation,
    exchange,
    indexing,
    norms,
    ordering,
    pointwise,
    products,
    queries,
    reductions,
    sampling,
    scans,
    shapes,
    statistics,
    subscripts,
)


class Tensor(TensorBase):
    """An n-dimensional array that can record how it was computed.

    `tensor()` and the factories are the usual ways to make one. `Tensor(2, 3)` takes sizes and
    `Tensor([1, 2])` takes values, both in the default dtype.
    """

    __slots__ = ()
    __array_priority__ = 1000  # so that `array * tensor` comes here

    def __new__(cls, *args: Any, device: devices.DeviceLike = None) -> Self:
        if len(args) == 1 and isinstance(args[0], Tensor):
            source = args[0].view_as(args[0])
        elif len(args) == 1 and hasattr(args[0], "__len__") and not isinstance(args[0], Size):
            source = exchange.tensor(args[0], dtypes.default.floating, device)
        else:
            source = creation.empty(*args or (0,), device=device)
        result = alias(source, cls)
        result._node, result._view = source._node, source._view
        return result  # type: ignore[return-value]

    @property
    def shape(self) -> Size:
        """The size of each dimension."""
        return self._spec.size

    @property
    def ndim(self) -> builtins.int:
        """The number of dimensions."""
        return self._spec.ndim

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self._spec.dtype

    @property
    def device(self) -> devices.device:
        """Where the elements are."""
        return self._spec.device

    @property
    def layout(self) -> layouts.layout:
        """How the elements are stored."""
        return layouts.strided

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the elements are on a GPU."""
        return self._spec.device.type == "cuda"

    @property
    def is_sparse(self) -> builtins.bool:
        """Whether only the elements that are not 0 are stored."""
        return self.layout is not layouts.strided

    def dim(self) -> builtins.int:
        """The number of dimensions."""
        return self._spec.ndim

    ndimension = dim

    def element_size(self) -> builtins.int:
        """The size of one element in bytes."""
        return self._spec.dtype.itemsize

    def cpu(self) -> Tensor:
        """The tensor in host memory; itself if it already is."""
        return self.to("cpu")

    def where(self, condition: Tensor, other: Any) -> Tensor:
        """This tensor where `condition` holds, and `other` elsewhere."""
        return pointwise.where(condition, self, other)

    def __len__(self) -> builtins.int:
        if not self._spec.ndim:
            raise TypeError("a 0-dim tensor has no len()")
        return self._spec.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not self._spec.ndim:
            raise TypeError("a 0-dim tensor cannot be iterated over")
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, element: Any) -> builtins.bool:
        return builtins.bool((self == element).any())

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
    numel = method(queries.numel)
    size = method(queries.size)
    stride = method(queries.stride)
    nelement = method(queries.numel)

    # Python and NumPy
    data_ptr = method(exchange.data_ptr)
    item = method(exchange.item)
    numpy = method(exchange.numpy)
    storage_offset = method(exchange.storage_offset)
    tolist = method(exchange.tolist)
    __array__ = method(exchange.to_array)
    __bool__ = method(exchange.truth)
    __index__ = method(exchange.as_index)

    # Copies
    clone = method(copying.clone)
    contiguous = method(copying.contiguous)
    copy_ = method(copying.copy_)
    fill_ = method(copying.fill_)
    is_contiguous = method(copying.is_contiguous)
    to = method(copying.to)
    type_as = method(copying.type_as)
    zero_ = method(copying.zero_)
    new_empty = method(creation.new_empty)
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

    # Shapes
    T = attribute(shapes.reversed_dims)
    mT = attribute(shapes.matrix_transpose)
    mH = attribute(shapes.adjoint)
    adjoint = method(shapes.adjoint)
    as_strided = method(shapes.as_strided)
    broadcast_to = method(shapes.broadcast_to)
    chunk = method(shapes.chunk)
    diagonal = method(shapes.diagonal)
    diagonal_scatter = method(shapes.diagonal_scatter)
    expand = method(shapes.expand)
    expand_as = method(shapes.expand_as)
    flatten = method(shapes.flatten)
    flip = method(shapes.flip)
    movedim = method(shapes.movedim)
    narrow = method(shapes.narrow)
    permute = method(shapes.permute)
    reshape = method(shapes.reshape)
    reshape_as = method(shapes.reshape_as)
    select = method(shapes.select)
    select_scatter = method(shapes.select_scatter)
    slice_scatter = method(shapes.slice_scatter)
    split = method(shapes.split)
    unbind = method(shapes.unbind)
    unflatten = method(shapes.unflatten)
    unfold = method(shapes.unfold)
    view = method(shapes.view)
    view_as = method(shapes.view_as)
    squeeze = method(shapes.squeeze)
    squeeze_ = rearranged(shapes.squeeze)
    t = method(shapes.t)
    t_ = rearranged(shapes.t)
    transpose = method(shapes.transpose)
    transpose_ = rearranged(shapes.transpose)
    unsqueeze = method(shapes.unsqueeze)
    unsqueeze_ = rearranged(shapes.unsqueeze)

    # Indexing
    __getitem__ = method(subscripts.getitem)
    __setitem__ = method(subscripts.setitem)
    index_put = method(subscripts.index_put)
    index_put_ = method(subscripts.index_put_)
    gather = method(indexing.gather)
    index_add = method(indexing.index_add)
    index_add_ = method(indexing.index_add_)
    index_select = method(indexing.index_select)
    nonzero = method(indexing.nonzero)
    scatter = method(indexing.scatter)
    scatter_ = method(indexing.scatter_)
    scatter_add = method(indexing.scatter_add)
    scatter_add_ = method(indexing.scatter_add_)

    # Pointwise
    real = attribute(pointwise.real)
    imag = attribute(pointwise.imag)
    conj = method(pointwise.conj)
    isfinite = method(pointwise.isfinite)
    isinf = method(pointwise.isinf)
    isnan = method(pointwise.isnan)
    maximum = method(pointwise.maximum)
    minimum = method(pointwise.minimum)
    abs = method(pointwise.abs)
    abs_ = inplace(pointwise.abs)
    acos = method(pointwise.acos)
    acos_ = inplace(pointwise.acos)
    add = method(pointwise.add)
    add_ = inplace(pointwise.add)
    addcdiv = method(pointwise.addcdiv)
    addcdiv_ = inplace(pointwise.addcdiv)
    addcmul = method(pointwise.addcmul)
    addcmul_ = inplace(pointwise.addcmul)
    asin = method(pointwise.asin)
    asin_ = inplace(pointwise.asin)
    atan = method(pointwise.atan)
    atan_ = inplace(pointwise.atan)
    atan2 = method(pointwise.atan2)
    atan2_ = inplace(pointwise.atan2)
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
    cos = method(pointwise.cos)
    cos_ = inplace(pointwise.cos)
    cosh = method(pointwise.cosh)
    cosh_ = inplace(pointwise.cosh)
    div = method(pointwise.div)
    div_ = inplace(pointwise.div)
    eq = method(pointwise.eq)
    eq_ = inplace(pointwise.eq)
    erf = method(pointwise.erf)
    erf_ = inplace(pointwise.erf)
    exp = method(pointwise.exp)
    exp_ = inplace(pointwise.exp)
    expm1 = method(pointwise.expm1)
    expm1_ = inplace(pointwise.expm1)
    floor = method(pointwise.floor)
    floor_ = inplace(pointwise.floor)
    floor_divide = method(pointwise.floor_divide)
    floor_divide_ = inplace(pointwise.floor_divide)
    fmod = method(pointwise.fmod)
    fmod_ = inplace(pointwise.fmod)
    ge = method(pointwise.ge)
    ge_ = inplace(pointwise.ge)
    gt = method(pointwise.gt)
    gt_ = inplace(pointwise.gt)
    le = method(pointwise.le)
    le_ = inplace(pointwise.le)
    lerp = method(pointwise.lerp)
    lerp_ = inplace(pointwise.lerp)
    log = method(pointwise.log)
    log_ = inplace(pointwise.log)
    log10 = method(pointwise.log10)
    log10_ = inplace(pointwise.log10)
    log1p = method(pointwise.log1p)
    log1p_ = inplace(pointwise.log1p)
    log2 = method(pointwise.log2)
    log2_ = inplace(pointwise.log2)
    logical_and = method(pointwise.logical_and)
    logical_and_ = copied_back(pointwise.logical_and)
    logical_not = method(pointwise.logical_not)
    logical_not_ = inplace(pointwise.logical_not)
    logical_or = method(pointwise.logical_or)
    logical_or_ = copied_back(pointwise.logical_or)
    logical_xor = method(pointwise.logical_xor)
    logical_xor_ = copied_back(pointwise.logical_xor)
    lt = method(pointwise.lt)
    lt_ = inplace(pointwise.lt)
    masked_fill = method(pointwise.masked_fill)
    masked_fill_ = copied_back(pointwise.masked_fill)
    mul = method(pointwise.mul)
    mul_ = inplace(pointwise.mul)
    nan_to_num = method(pointwise.nan_to_num)
    nan_to_num_ = copied_back(pointwise.nan_to_num)
    ne = method(pointwise.ne)
    ne_ = inplace(pointwise.ne)
    neg = method(pointwise.neg)
    neg_ = inplace(pointwise.neg)
    pow = method(pointwise.pow)
    pow_ = inplace(pointwise.pow)
    reciprocal = method(pointwise.reciprocal)
    reciprocal_ = inplace(pointwise.reciprocal)
    relu = method(pointwise.relu)
    relu_ = inplace(pointwise.relu)
    remainder = method(pointwise.remainder)
    remainder_ = inplace(pointwise.remainder)
    round = method(pointwise.round)
    round_ = copied_back(pointwise.round)
    rsqrt = method(pointwise.rsqrt)
    rsqrt_ = inplace(pointwise.rsqrt)
    sigmoid = method(pointwise.sigmoid)
    sigmoid_ = inplace(pointwise.sigmoid)
    sign = method(pointwise.sign)
    sign_ = inplace(pointwise.sign)
    sin = method(pointwise.sin)
    sin_ = inplace(pointwise.sin)
    sinh = method(pointwise.sinh)
    sinh_ = inplace(pointwise.sinh)
    sqrt = method(pointwise.sqrt)
    sqrt_ = inplace(pointwise.sqrt)
    square = method(pointwise.square)
    square_ = inplace(pointwise.square)
    sub = method(pointwise.sub)
    sub_ = inplace(pointwise.sub)
    tan = method(pointwise.tan)
    tan_ = inplace(pointwise.tan)
    tanh = method(pointwise.tanh)
    tanh_ = inplace(pointwise.tanh)
    trunc = method(pointwise.trunc)
    trunc_ = inplace(pointwise.trunc)

    # Reductions and products
    all = method(reductions.all)
    amax = method(reductions.amax)
    amin = method(reductions.amin)
    any = method(reductions.any)
    argmax = method(reductions.argmax)
    argmin = method(reductions.argmin)
    mean = method(reductions.mean)
    sum = method(reductions.sum)
    sum_to_size = method(reductions.sum_to_size)
    addmm = method(products.addmm)
    bmm = method(products.bmm)
    dot = method(products.dot)
    matmul = method(products.matmul)
    mm = method(products.mm)
    mv = method(products.mv)
    outer = method(products.outer)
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

    # Order and comparison
    argsort = method(ordering.argsort)
    max = method(ordering.max)
    median = method(ordering.median)
    min = method(ordering.min)
    sort = method(ordering.sort)
    topk = method(ordering.topk)
    allclose = method(comparing.allclose)
    equal = method(comparing.equal)
    isclose = method(comparing.isclose)

    # Arrangements
    diag = method(arranging.diag)
    diag_embed = method(arranging.diag_embed)
    repeat = method(arranging.repeat)
    repeat_interleave = method(arranging.repeat_interleave)
    roll = method(arranging.roll)
    tile = method(arranging.tile)
    trace = method(arranging.trace)
    tril = method(arranging.tril)
    triu = method(arranging.triu)
    tril_ = copied_back(arranging.tril)
    triu_ = copied_back(arranging.triu)

    # Random numbers
    bernoulli = method(sampling.bernoulli)
    bernoulli_ = method(sampling.bernoulli_)
    normal_ = method(sampling.normal_)
    uniform_ = method(sampling.uniform_)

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
    __floordiv__ = infix(pointwise.floor_divide)
    __rfloordiv__ = reflected(pointwise.floor_divide)
    __ifloordiv__ = infix(floor_divide_)
    __mod__ = infix(pointwise.remainder)
    __rmod__ = reflected(pointwise.remainder)
    __imod__ = infix(remainder_)
    __pow__ = infix(pointwise.pow)
    __rpow__ = reflected(pointwise.pow)
    __ipow__ = infix(pow_)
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
    __matmul__ = infix(products.matmul)
    __rmatmul__ = reflected(products.matmul)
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


TensorBase._concrete = Tensor
