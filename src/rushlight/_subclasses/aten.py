"""The operators of `ops.aten`, and those of `ops.rushlight`: the primitives themselves."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.interpreters import plan_for
from rushlight._core.primitive import PRIMITIVES, Primitive
from rushlight._core.tensor import Tensor
from rushlight._placeholders import operator_of
from rushlight._primitives.families import Pointwise
from rushlight._subclasses import dispatching, overriding
from rushlight._subclasses.aten_signatures import SIGNATURES
from rushlight._subclasses.interception import LAZY_NAMESPACES, is_operator
from rushlight._subclasses.overriding import Function

# ATen names an overload after its arguments, in these words joined by underscores.
_OVERLOAD_WORDS = {
    "default", "out", "Tensor", "tensor", "Scalar", "ScalarSelf", "ScalarOther", "Self", "self",
    "other", "mode", "int", "ints", "intlist", "IntList", "dim", "dims", "dimname", "float", "low",
    "generator", "start", "step", "end", "src", "value", "reduce", "dtype", "device", "layout",
    "memory", "format", "correction", "stable", "values", "indices", "unary", "min", "max", "sizes",
    "list", "size", "using", "ord", "str", "p", "offset", "weight", "from", "to", "array", "hacked",
    "twin", "two", "vec", "msg",
}  # fmt: skip
# The functions of `nn.functional` whose arguments are ATen's.
_LAYERS = {
    "celu", "conv1d", "conv2d", "conv3d", "dropout", "glu", "hardsigmoid", "hardswish", "hardtanh",
    "layer_norm", "leaky_relu", "linear", "max_pool1d", "max_pool2d", "max_pool3d", "mish",
    "one_hot", "pad", "prelu", "relu6", "selu", "silu", "softplus", "scaled_dot_product_attention",
}  # fmt: skip
_ACTIVATIONS = ("hardtanh", "leaky_relu", "silu", "softplus")
_PAIRWISE = ("complex", "nextafter")  # these primitives neither broadcast nor promote
_VIEWS = {
    "adjoint", "alias", "as_strided", "broadcast_to", "chunk", "detach", "diagonal", "expand",
    "expand_as", "flatten", "imag", "movedim", "narrow", "permute", "real", "reshape", "select",
    "slice", "split", "squeeze", "t", "transpose", "unbind", "unflatten", "unfold", "unsqueeze",
    "view", "view_as", "view_as_complex", "view_as_real",
}  # fmt: skip


class Schema(NamedTuple):
    """What an operator's name says about it."""

    name: str
    overload_name: str
    is_mutable: bool


class _Operator:
    __name__: str
    _run: Function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments = overriding.overriding((*args, *kwargs.values()))
        if arguments or overriding.has_mode():
            return overriding.offer(self, arguments, args, kwargs)
        return self._call(args, kwargs)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return overriding.call_as(_public_name(self.__name__), self._run, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild_operator, (str(self),)


def _public_name(name: str) -> str:
    """Without the namespace and the overload, as `inv` is for `linalg_inv.default`."""
    family, _, rest = (name := name.partition(".")[0]).partition("_")
    return rest if family in LAZY_NAMESPACES else name


class OpOverload(_Operator):
    """One form of an operator, such as `aten.add.Tensor`. This is what a handler is given."""

    def __init__(self, packet: OpOverloadPacket, overload: str) -> None:
        self.overloadpacket = self._overloadpacket = packet
        self.namespace, self._opname, self._overloadname = packet._space, packet.__name__, overload
        self.__name__, self.__module__ = f"{self._opname}.{overload}", packet.__module__
        self.is_view, self._run = self._opname in _VIEWS, packet._run
        is_mutable = self._opname.endswith("_") or overload.endswith("out")
        shown = "" if overload == "default" else overload
        self._schema = Schema(packet._qualified_op_name, shown, is_mutable)

    def name(self) -> str:
        """The qualified name, such as "aten::add.Tensor"."""
        return ".".join(filter(None, self._schema[:2]))

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverload(op='{self.overloadpacket}', overload='{self._overloadname}')>"


class OpOverloadPacket(_Operator):
    """An operator, such as `aten.add`. Its attributes are its overloads, which share one body."""

    def __init__(self, space: str, name: str, run: Function) -> None:
        self._space, self._run, self._qualified_op_name = space, run, f"{space}::{name}"
        self.__name__, self.__module__ = name, f"rushlight.ops.{space}"

    def __getattr__(self, overload: str) -> OpOverload:
        if not _OVERLOAD_WORDS.issuperset(overload.split("_")):
            raise AttributeError(f"the operator {self} has no overload named {overload!r}")
        return vars(self).setdefault(overload, OpOverload(self, overload))

    def __str__(self) -> str:
        return f"{self._space}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverloadPacket(op='{self}')>"


class Namespace:
    """Operators by name. Each is made at its first use, so that there is only ever one."""

    def __init__(self, name: str, find: Callable[[str], Function | None] | None = None) -> None:
        self.__name__, self._find = name, find

    def __repr__(self) -> str:
        return f"<namespace torch.ops.{self.__name__}>"

    def __getattr__(self, name: str) -> OpOverloadPacket:
        if name.startswith("__"):
            raise AttributeError(name)
        if self._find is None:
            raise AttributeError(f"no operator {self.__name__}::{name} has been defined")
        if (run := self._find(name) or operator_of(self.__name__, name)) is None:
            raise AttributeError(f"Rushlight does not provide 'torch.ops.{self.__name__}.{name}'")
        return vars(self).setdefault(name, OpOverloadPacket(self.__name__, name, run))


def _in_place(function: Function) -> Function:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs, out=self)


def _find_primitive(name: str) -> Function | None:
    if name in PRIMITIVES:
        return lambda *arguments, out=None: call(PRIMITIVES[name], *arguments, into=out)
    plain = _find_primitive(name[:-1]) if name.endswith("_") else None
    return plain and _in_place(plain)


def _public(name: str) -> Function | None:
    """The function or method of this name."""
    library = importlib.import_module("rushlight")
    family, _, rest = name.partition("_")
    if family in LAZY_NAMESPACES and hasattr(library, family):
        found = vars(getattr(library, family)).get(rest)
    elif name.removesuffix("_") in _LAYERS:
        found = vars(library.nn.functional).get(name)
    else:
        found = vars(library).get(name) or getattr(library.Tensor, name, None)
    return found if is_operator(name, found) else None


@functools.cache
def is_atens(primitive: Primitive) -> bool:
    """Whether the ATen operator of this primitive's name takes just its operands."""
    name = primitive.name
    is_public = name in vars(importlib.import_module("rushlight")) or name in _ACTIVATIONS
    is_elementwise = isinstance(primitive, Pointwise) or name in _PAIRWISE
    return is_elementwise and is_public and name not in SIGNATURES


def _pointwise(primitive: Primitive, public: Function) -> Function:
    """The primitive itself wherever it applies, since the public function may call several."""

    def run(*args: Any, out: Tensor | None = None, **kwargs: Any) -> Any:
        if not kwargs and len(args) == len(primitive.operand_names) and _accepts(primitive, args):
            return call(primitive, *args, into=out)
        if out is None:
            return public(*args, **kwargs)
        if primitive.name in _ACTIVATIONS:  # these have no `out`
            return out.copy_(public(*args, **kwargs))
        return public(*args, **kwargs, out=out)

    return run


def _accepts(primitive: Primitive, operands: tuple[Any, ...]) -> bool:
    if primitive.name == "pow" and not isinstance(operands[1], Tensor):
        return False  # the public function picks a primitive by the exponent
    if primitive.name in _PAIRWISE:
        first, second = (getattr(each, "_spec_", None) for each in operands)
        if first is None or second is None or not first.is_alike(second):
            return False
        is_wide = first.dtype in (dtypes.float32, dtypes.float64)
        return is_wide or (primitive.name == "nextafter" and first.dtype.is_floating_point)
    try:
        plan_for(primitive, operands, ())
    except (NotImplementedError, TypeError):
        return False
    return True


def _offered(name: str, plainly: Function) -> Function:
    """An operator that is no primitive, and so has to find the handlers by itself."""

    def run(self: Tensor) -> Any:
        if dispatching.is_watched(self):
            return dispatching.offer(getattr(aten, name).default, (self,), {})
        return plainly(self)

    return run


_NO_PRIMITIVES = {"_local_scalar_dense": lambda self: self.item(), "lift_fresh": lambda self: self}


def _find_aten(name: str) -> Function | None:
    if name in SIGNATURES:
        return SIGNATURES[name]
    if name in _NO_PRIMITIVES:
        return _offered(name, _NO_PRIMITIVES[name])
    plain = name.removesuffix("_")
    is_pointwise = plain in PRIMITIVES and is_atens(PRIMITIVES[plain])
    if plain != name and (is_pointwise or plain in ("elu", "gelu", "log_sigmoid")):
        return _in_place(getattr(aten, plain)._run)
    public = _public(name)
    return _pointwise(PRIMITIVES[name], public) if public and is_pointwise else public


def _rebuild_operator(path: str) -> Any:
    space, *names = path.split(".")
    return functools.reduce(getattr, names, namespace(space))


aten = Namespace("aten", _find_aten)
primitives = Namespace("rushlight", _find_primitive)
_NAMESPACES = {"aten": aten, "rushlight": primitives}


def namespace(name: str) -> Namespace:
    """Any other than those two starts empty, for `library` to fill."""
    return _NAMESPACES.setdefault(name, Namespace(name))


_rebuild_operator.__module__ = "rushlight"  # which is how pickles name it
