"""The tensor operators of an archive that no public function takes the arguments of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight._core.devices import device as Device
from rushlight._subclasses.aten import aten
from rushlight._tensor import Tensor
from rushlight.jit._archive.enums import DTYPES, FORMATS, LAYOUTS
from rushlight.jit._archive.values import Function

Tensors = Sequence[Tensor]
_dtype: Function = DTYPES.constant


def _to(self: Tensor, *args: Any, **options: Any) -> Tensor:
    """The first arguments are a device, a dtype, both or a tensor; then come flags and a format."""
    names = ["non_blocking", "copy", "memory_format"]
    if args and isinstance(args[0], Tensor):
        args = args[0].device, args[0].dtype, *args[1:]
    if args and type(args[0]) is not bool:
        is_placed = isinstance(args[0], (Device, str)) or (
            args[0] is None and len(args) > 1 and type(args[1]) is not bool
        )
        names = ["device", "dtype", *names] if is_placed else ["dtype", *names]
    options.update(zip(names, args, strict=False))
    if options.pop("layout", None) not in (None, self.layout) or options.pop("pin_memory", None):
        raise NotImplementedError("TorchScript's `to` cannot change a layout, or pin memory, here")
    options["dtype"] = _dtype(options.get("dtype"))
    options["memory_format"] = FORMATS.constant(options.get("memory_format"))
    return self.to(**{name: value for name, value in options.items() if value is not None})


def _property(name: str) -> Function:
    return lambda self: getattr(self, name)


def _writable_pieces(function: Function) -> Function:
    """Copies, since a traced recurrent cell writes to one gate after it has saved another."""
    return lambda *args: [each.clone() for each in function(*args)]


def _sizes(name: str) -> Function:
    def run(self: Tensor, dim: int | None = None) -> object:
        sizes = self.shape if name == "size" else self.stride()
        return list(sizes) if dim is None else sizes[dim]

    return run


def _with_dtype_third(function: Function) -> Function:
    return lambda self, dim, dtype=None: function(self, dim, dtype=_dtype(dtype))


def _grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> list[Tensor | None]:
    flags = retain_graph, create_graph, True, allow_unused
    return list(rushlight.autograd.grad(outputs, inputs, grad_outputs or None, *flags))


def _uniques(find: Function, self: Tensor, inverse: bool, counts: bool, dim: Any) -> Tensors:
    """Always three results. Those that were not asked for are empty."""
    found = find(self, return_inverse=True, return_counts=True, dim=dim)
    return found[0], found[1] if inverse else found[2][:0], found[2] if counts else found[2][:0]


def _unique(
    self: Tensor, sorted: bool = True, inverse: bool = False, counts: bool = False, dim: Any = None
) -> Tensors:
    return _uniques(rushlight.unique, self, inverse, counts, dim)


def _unique_consecutive(
    self: Tensor, inverse: bool = False, counts: bool = False, dim: int | None = None
) -> Tensors:
    return _uniques(rushlight.unique_consecutive, self, inverse, counts, dim)


def _cdist(x1: Tensor, x2: Tensor, p: float = 2.0, mode: int | None = None) -> Tensor:
    use = "use_mm_for_euclid_dist"
    return rushlight.cdist(x1, x2, p, (f"{use}_if_necessary", use, f"donot_{use}")[mode or 0])


def _norm(
    self: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, **options: Any
) -> Tensor:
    return rushlight.norm(self, 2 if p is None else p, dim or None, keepdim, **options)


def _nuclear_norm(self: Tensor, *args: Any) -> Tensor:
    has_dims = args and isinstance(args[0], list)
    return _norm(self, "nuc", *args) if has_dims else _norm(self, "nuc", None, *args)


def _stft(self: Tensor, *args: Any) -> Tensor:
    if not any(isinstance(each, str) for each in args):  # the overload that pads nothing
        args = *args[:4], *[None] * (4 - len(args)), False, "reflect", *args[4:]
    return rushlight.stft(self, *args)


def _generator(*, device: Device | None = None, seed: int | None = None) -> object:
    generator = rushlight.Generator(device or "cpu")
    return generator if seed is None else generator.manual_seed(seed)


def _manual_seed(*args: Any) -> object:
    return args[0].manual_seed(args[1]) if len(args) == 2 else rushlight.manual_seed(*args)


def _as_list(function: Function) -> Function:
    return lambda *args, **options: list(function(*args, **options))


def _with_alpha(function: Function) -> Function:
    """Where `other` is a number, `alpha` comes by position."""
    return lambda self, other, alpha=1, **options: function(self, other, alpha=alpha, **options)


def _unpacking(function: Function) -> Function:
    return lambda tensors: function(*tensors)


def _sparse(name: str) -> Function:
    """A function of `sparse`, which loads only for an archive that calls one."""
    return lambda *args, **options: getattr(rushlight.sparse, name)(*args, **options)


def _sparse_constructor(name: str) -> Function:
    """A trace repeats the layout that the name already gives."""
    return lambda *args, layout=None, **options: getattr(rushlight, name)(*args, **options)


_GIVE_LISTS = """
    broadcast_shapes chunk dsplit gradient hsplit meshgrid split split_with_sizes
    tensor_split unbind vsplit
"""
_SCALED = "add", "sub", "subtract"
_AS_IN_ATEN = "index index_put index_put_ rsub slice"

ATEN: dict[str, Function] = {
    **{name: _as_list(getattr(rushlight, name)) for name in _GIVE_LISTS.split()},
    **{name: getattr(aten, name) for name in _AS_IN_ATEN.split()},
    **{name: _property(name) for name in ("is_leaf", "mH", "mT", "output_nr", "_version")},
    **{f"{sym}{name}": _sizes(name) for name in ("size", "stride") for sym in ("", "sym_")},
    **{
        name: _unpacking(getattr(rushlight, name))
        for name in ("block_diag", "cartesian_prod", "chain_matmul")
    },
    **{name: _with_alpha(getattr(rushlight, name)) for name in _SCALED},
    **{f"{name}_": _with_alpha(getattr(Tensor, f"{name}_")) for name in _SCALED},
    **{f"_sparse_{name}": _sparse(name) for name in ("addmm", "mm", "sum")},
    **{f"_sparse_{x}": _with_dtype_third(_sparse(x)) for x in ("log_softmax", "softmax")},
    **{
        name: _sparse_constructor(name)
        for name in ("sparse_coo_tensor", "sparse_csc_tensor", "sparse_csr_tensor")
    },
    "Generator": _generator,
    "Size": list,
    "_infer_size": _as_list(rushlight.broadcast_shapes),
    "_lu_with_info": lambda self, pivot=True, checks=True: rushlight.lu(self, pivot, True),
    "_shape_as_tensor": lambda self: rushlight.tensor(self.shape, dtype=rushlight.int64),
    "_unique": lambda self, sorted=True, inverse=False: _unique(self, sorted, inverse)[:2],
    "_unique2": _unique,
    "backward": rushlight.autograd.backward,
    "broadcast_tensors": _as_list(_unpacking(rushlight.broadcast_tensors)),
    "can_cast": lambda source, target: rushlight.can_cast(_dtype(source), _dtype(target)),
    "cdist": _cdist,
    "cpu": Tensor.cpu,
    "cuda": Tensor.cuda,
    "device": Device,
    "einsum": lambda *args, path=None: rushlight.einsum(*args),  # a path only orders the products
    "expand": lambda self, size, implicit=False: self.expand(size),
    "frobenius_norm": lambda self, dim=None, keepdim=False: _norm(self, 2, dim, keepdim),
    "grad": _grad,
    "has_torch_function": lambda *args: False,
    "is_autocast_cpu_enabled": lambda: rushlight.is_autocast_enabled("cpu"),
    "is_autocast_enabled": rushlight.is_autocast_enabled,
    "is_contiguous": lambda self, memory_format=0: self.is_contiguous(
        memory_format=FORMATS.constant(memory_format)
    ),
    "is_grad_enabled": rushlight.is_grad_enabled,
    "lift_fresh": lambda self: self,
    "log_softmax": _with_dtype_third(rushlight.log_softmax),
    "manual_seed": _manual_seed,
    "matrix_H": _property("H"),
    "nonzero_numpy": lambda self: list(self.nonzero(as_tuple=True)),
    "norm": _norm,
    "nuclear_norm": _nuclear_norm,
    "numpy_T": lambda self: self.permute(list(range(self.ndim))[::-1]),
    "promote_types": lambda *pair: DTYPES.numbers[rushlight.promote_types(*map(_dtype, pair))],
    "result_type": lambda *pair: DTYPES.numbers[rushlight.result_type(*pair)],
    "set_grad_enabled": rushlight.set_grad_enabled,
    "softmax": _with_dtype_third(rushlight.softmax),
    "sparse_sampled_addmm": _sparse("sampled_addmm"),
    "special_softmax": _with_dtype_third(rushlight.softmax),
    "stft": _stft,
    "tensordot": lambda self, other, *dims: rushlight.tensordot(self, other, dims),
    "to": _to,
    "unique_consecutive": _unique_consecutive,
    "unique_dim": lambda self, dim, sorted=True, inverse=False, counts=False: _unique(
        self, sorted, inverse, counts, dim
    ),
    "unsafe_chunk": _writable_pieces(rushlight.chunk),
    "unsafe_split": _writable_pieces(rushlight.split),
    "view": lambda self, size: self.view(_dtype(size)),
    "where": lambda *args, **options: (
        list(rushlight.where(*args)) if len(args) == 1 else rushlight.where(*args, **options)
    ),
}

_PROPERTIES = """
    data device grad is_cpu is_cuda is_meta is_quantized is_sparse itemsize nbytes requires_grad
"""
_ABSENT_KINDS = "is_ipu is_maia is_mkldnn is_mps is_mtia is_vulkan is_xla is_xpu"

PRIM: dict[str, Function] = {
    **{name: _property(name) for name in _PROPERTIES.split()},
    **dict.fromkeys(_ABSENT_KINDS.split(), lambda self: False),
    "NumToTensor": lambda number: rushlight.tensor(
        number, dtype=rushlight.float64 if isinstance(number, float) else None, device="cpu"
    ),
    "dtype": lambda self: DTYPES.numbers[self.dtype],
    "is_sparse_csr": lambda self: LAYOUTS.numbers[self.layout] == 2,
    "layout": lambda self: LAYOUTS.numbers[self.layout],
    "tolist": lambda self, *form: self.tolist(),
}


def _is_integral(value: Any) -> bool:
    if isinstance(value, Tensor):
        return not (value.is_floating_point() or value.is_complex())
    return isinstance(value, int)


def _old_division(divide: Function) -> Function:
    def run(self: Tensor, other: Any, **options: Any) -> Tensor:
        if _is_integral(self) and _is_integral(other):
            options.setdefault("rounding_mode", "trunc")
        return divide(self, other, **options)

    return run


def _old_range(function: Function) -> Function:
    return lambda start, end, steps=None, *args, **options: function(
        start, end, 100 if steps is None else steps, *args, **options
    )


# The operators whose meaning has changed: the archive version that changed it, and the old one.
OUTDATED: dict[str, tuple[int, Function]] = {
    "div": (4, _old_division(rushlight.div)),
    "div_": (4, _old_division(Tensor.div_)),
    "full": (5, lambda size, value, **options: rushlight.full(size, value * 1.0, **options)),
    "linspace": (8, _old_range(rushlight.linspace)),
    "logspace": (9, _old_range(rushlight.logspace)),
}
