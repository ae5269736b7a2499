"""A sparse tensor: a record of dense indices and values.

It has no history of its own. Derivatives, batches and devices are those of its values, so every
transform follows an operator that is written in them.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeGuard, TypeVar

from rushlight._core import layouts
from rushlight._core.kinds import Composite
from rushlight._core.primitive import Operand, Plan
from rushlight._core.spec import Spec
from rushlight._ops._support import into
from rushlight._subclasses import overriding
from rushlight._subclasses.interception import _with_pytorchs_names
from rushlight._subclasses.shadowing import TensorMeta
from rushlight._tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

# By a method's name, or a function's path from the top of the package.
OPERATORS: dict[str, Callable[..., Any]] = {}
# These need no more than the spec, or go on to the methods that are overridden.
_INHERITED = {
    "__len__", "device", "dim", "dtype", "element_size", "get_device", "is_complex", "is_conj",
    "is_cpu", "is_cuda", "is_floating_point", "is_meta", "is_mkldnn", "is_mps",
    "is_neg", "is_nested", "is_quantized", "is_same_size", "is_signed", "is_sparse",
    "is_sparse_csr", "is_xla", "is_xpu", "itemsize", "ndim", "numel", "result_type", "shape",
    "size", "sparse_mask", "to_sparse", "to_sparse_coo", "to_sparse_csc", "to_sparse_csr",
    "typename", "_base", "_is_view", "_is_zerotensor",
    "grad",  # of a dense tensor, which is given a sparse one
}  # fmt: skip
_FIELDS = ("_indices_", "_is_coalesced_", "_pointers_", "_values_", "_unstored_", "_origin_")
_PROPERTIES = {each: name for name, each in vars(Tensor).items() if isinstance(each, property)}


class Origin(enum.Enum):
    """Where the derivatives by a tensor's unstored elements go."""

    SELF = enum.auto()  # it is a leaf
    LEAF = enum.auto()  # to sparse leaves only
    DENSE = enum.auto()  # to a dense tensor


class _Unguarded(TensorMeta):
    """The library's own code must see this class's overrides, whatever is assigned to it later."""

    __setattr__ = type.__setattr__  # type: ignore[assignment]


class SparseTensor(Tensor, metaclass=_Unguarded):
    """A tensor in the COO, CSR or CSC layout. `sparse_coo_tensor` and its like make one."""

    __slots__ = (*_FIELDS, "_write_back_")
    _kind_: Layout
    _indices_: Tensor  # COO: a row for each sparse dimension. CSR: the columns. CSC: the rows.
    _pointers_: Tensor | None  # where each row of CSR starts, or each column of CSC
    _values_: Tensor  # never an object that the user holds, so that it can become a leaf
    _is_coalesced_: bool  # whether the positions are in order, and each is there once
    _unstored_: Tensor | None  # zeros with the history of the other elements: see `_unstored.py`
    _origin_: Origin
    # Set on a `data` or a leaf's `grad`: it passes new parts on to the owner, and gives them back.
    _write_back_: Callable[[SparseTensor], SparseTensor]

    @property
    def layout(self) -> layouts.layout:
        """How the elements are stored."""
        return self._kind_.layout

    @classmethod
    def _handle(
        cls, func: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if not all(issubclass(each, Tensor) for each in types):
            return NotImplemented
        name = _name_of(func)
        if name in OPERATORS:
            return _run(name, *args, **(kwargs or {}))
        if name not in _INHERITED and not name.startswith("sparse."):
            refuse(name)
        with overriding.DisableTorchFunctionSubclass():
            return overriding.pass_on(func, args, kwargs)


# Unlike the library's other classes of tensors, it is offered each call that it takes part in.
overriding.INERT.discard(SparseTensor)
overriding.PLAIN_OPERANDS.discard(SparseTensor)
SparseTensor.__torch_function__ = vars(SparseTensor)["_handle"]


def _name_of(func: Any) -> str:
    if isinstance(owner := getattr(func, "__self__", None), property):
        return _PROPERTIES.get(owner, "this attribute")
    path = ".".join([*func.__module__.split(".")[1:], func.__name__])
    return path.split(".")[2] if path.startswith("ops.aten.") else path.removeprefix("_tensor.")


def refuse(what: str) -> NoReturn:
    raise NotImplementedError(f"{what} is not implemented for sparse tensors; use to_dense() first")


def _run(name: str, /, *args: Any, out: Tensor | None = None, **kwargs: Any) -> Any:
    kwargs = kwargs and _with_pytorchs_names(OPERATORS[name], kwargs)
    result = overriding.call_as(name.rpartition(".")[2], OPERATORS[name], args, kwargs)
    if out is None:
        return result
    if is_sparse(out) or is_sparse(result):
        refuse(f"{name} with out=")
    return into(out, result)


def implements(names: str) -> Callable[[F], F]:
    """Have a function serve for the functions and methods of these names."""

    def register(function: F) -> F:
        for name in names.split():
            OPERATORS[name] = function
            if name in vars(Tensor) and not name.startswith("__"):
                setattr(SparseTensor, name, _method(name))
        return function

    return register


def _method(name: str) -> Callable[..., Any]:
    """The library's own calls pass `__torch_function__` by, so they must find a method."""

    @functools.wraps(getattr(Tensor, name), updated=())
    def method(*args: Any, **kwargs: Any) -> Any:
        return _run(name, *args, **kwargs)

    return method


class Layout(Composite):
    """The kind of the tensors of one layout. No primitive takes them."""

    tensor_class = SparseTensor
    fields = _FIELDS

    def __init__(self, layout: layouts.layout) -> None:
        self.layout = layout

    def assembled(self, spec: Spec, *fields: Any) -> SparseTensor:
        tensor = object.__new__(SparseTensor)
        tensor._array_ = None  # type: ignore[assignment]
        tensor._spec_, tensor._kind_, tensor._offset_ = spec, self, 0
        tensor._storage_ = tensor._counter_ = tensor._inner_ = tensor._view_ = tensor._grad = None
        tensor._unstored_, tensor._origin_ = None, Origin.SELF
        for name, value in zip(self.fields, fields, strict=False):
            setattr(tensor, name, value)
        return tensor

    def over(self, tensor: Any, values: Tensor) -> Tensor:
        return over(tensor, values)

    def alias(self, tensor: Any, cls: type[Tensor] | None) -> Tensor:
        if cls not in (None, SparseTensor):
            refuse(f"becoming a {getattr(cls, '__name__', cls)}")
        return over(tensor, tensor._values_.detach())

    def apply(self, plan: Plan, operands: Sequence[Operand], into: Tensor | None) -> Tensor:
        refuse(plan.primitive.name)

    def values(self, tensor: Tensor, how: str) -> NoReturn:
        refuse(how)


COO, CSR, CSC = map(Layout, (layouts.sparse_coo, layouts.sparse_csr, layouts.sparse_csc))


def kind_for(layout: layouts.layout) -> Layout:
    for kind in (COO, CSR, CSC):
        if kind.layout is layout:
            return kind
    raise NotImplementedError(f"the sparse layouts are COO, CSR and CSC; {layout} is not one")


def is_sparse(value: object) -> TypeGuard[SparseTensor]:
    """Whether it has any of the sparse layouts."""
    return type(value) is SparseTensor


def coo(
    indices: Tensor, values: Tensor, shape: Sequence[int], is_coalesced: bool = False
) -> SparseTensor:
    """A COO tensor of these very parts, unchecked."""
    is_coalesced = is_coalesced or bool(len(values) < 2)
    return COO.assembled(values._spec_.fresh(shape), indices, is_coalesced, None, values)


def compressed(
    kind: Layout, pointers: Tensor, indices: Tensor, values: Tensor, shape: Sequence[int]
) -> SparseTensor:
    """A CSR or CSC tensor of these very parts, unchecked."""
    return kind.assembled(values._spec_.fresh(shape), indices, True, pointers, values)


def over(x: SparseTensor, values: Tensor) -> SparseTensor:
    """A tensor that shares the indices of `x`."""
    spec = values._spec_.fresh(x.shape)
    return x._kind_.assembled(spec, x._indices_, x._is_coalesced_, x._pointers_, values)


def with_values(x: SparseTensor, values: Tensor) -> SparseTensor:
    """A tensor with a copy of the indices of `x`, on the device of the values."""
    result = over(x, values)
    result._indices_ = x._indices_.to(values.device, copy=True)
    if x._pointers_ is not None:
        result._pointers_ = x._pointers_.to(values.device, copy=True)
    return result


def viewed(values: Tensor) -> Tensor:
    """The same memory and derivatives, as another object."""
    return values.view(values.shape)


def indexed_dims(x: SparseTensor) -> int:
    """How many dimensions are not dense: the sparse ones, and a compressed tensor's batch."""
    return len(x._indices_) if x._kind_ is COO else x._indices_.ndim + 1


def require_layout(name: str, x: object, *kinds: Layout) -> None:
    if not is_sparse(x) or x._kind_ not in kinds:
        wanted = " or ".join(repr(kind.layout) for kind in kinds)
        found = x.layout if isinstance(x, Tensor) else type(x).__name__
        raise RuntimeError(f"{name} needs a tensor of layout {wanted}, not {found}")
