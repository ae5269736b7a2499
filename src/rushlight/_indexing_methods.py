"""The part of the tensor's table of methods that picks elements out, by index or by order."""

from rushlight._core import marks
from rushlight._core.tensor import TensorBase
from rushlight._methods import copied_back, method
from rushlight._ops import indexing, ordering, scattering, selection, subscripts, written

__calls__ = marks.Calls.INTERNAL


class IndexingMethods(TensorBase):
    """A base of `Tensor`, kept apart only for its length."""

    __slots__ = ()

    # Reading
    __getitem__ = method(subscripts.getitem)
    gather = method(indexing.gather)
    index_select = method(indexing.index_select)
    masked_select = method(indexing.masked_select)
    nonzero = method(indexing.nonzero)
    take = method(indexing.take)
    take_along_dim = method(indexing.take_along_dim)

    # Writing
    __setitem__ = method(subscripts.setitem)
    __delitem__ = method(subscripts.delitem)
    index_put = method(subscripts.index_put)
    index_put_ = method(subscripts.index_put_)
    index_add = method(indexing.index_add)
    index_add_ = method(indexing.index_add_)
    scatter = method(indexing.scatter)
    scatter_ = method(indexing.scatter_)
    scatter_add = method(indexing.scatter_add)
    scatter_add_ = method(indexing.scatter_add_)
    as_strided_scatter = method(scattering.as_strided_scatter)
    index_copy = method(scattering.index_copy)
    index_copy_ = method(scattering.index_copy_)
    index_fill = method(scattering.index_fill)
    index_fill_ = method(scattering.index_fill_)
    put = method(scattering.put)
    put_ = method(scattering.put_)
    index_reduce = method(scattering.index_reduce)
    index_reduce_ = copied_back(scattering.index_reduce, written.by_index)
    masked_scatter = method(scattering.masked_scatter)
    masked_scatter_ = copied_back(scattering.masked_scatter, written.by_mask)
    scatter_reduce = method(scattering.scatter_reduce)
    scatter_reduce_ = copied_back(scattering.scatter_reduce, written.by_scatter)

    # Order
    argsort = method(ordering.argsort)
    max = method(ordering.max)
    median = method(ordering.median)
    min = method(ordering.min)
    sort = method(ordering.sort)
    topk = method(ordering.topk)
    aminmax = method(selection.aminmax)
    cummax = method(selection.cummax)
    cummin = method(selection.cummin)
    kthvalue = method(selection.kthvalue)
    mode = method(selection.mode)
    msort = method(selection.msort)
    nanmedian = method(selection.nanmedian)
    unique = method(selection.unique)
    unique_consecutive = method(selection.unique_consecutive)
