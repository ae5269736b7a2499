"""Defines operators by their schemas, and registers their kernels and rules."""

from __future__ import annotations

import collections
import contextlib
import functools
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from rushlight._core import dtypes
from rushlight._core.state import note_a_new_setting
from rushlight._core.warn import warn
from rushlight._subclasses import dispatching
from rushlight._subclasses.aten import OpOverload
from rushlight._subclasses.handlers import TorchDispatchMode
from rushlight.amp._casting import cast
from rushlight.amp.autocast_mode import autocast, is_autocast_available
from rushlight.library._definition import (
    BACKWARD,
    EXPLICIT,
    FAKE,
    SETUP_CONTEXT,
    VMAP,
    Definition,
    Function,
    key_named,
)
from rushlight.library._operator import CustomOverload, add_overload, remove_overload
from rushlight.library._schema import parse_schema

F = TypeVar("F", bound=Function)

_BUILT_IN = ("aten", "rushlight")
_definitions = collections.defaultdict[str, Definition](Definition)  # by full name
_operators: dict[str, CustomOverload] = {}
_claimed: set[str] = set()  # the namespaces that have a library of kind DEF
# For what is registered without a library: by the name of a `custom_op`, or else by namespace.
lasting: dict[str, Library] = {}


class Library:
    """Registrations in one namespace. They last as long as this object does.

    `kind` is "DEF" for the one library that owns the namespace, "FRAGMENT" for any other that
    defines operators in it, and "IMPL" for one that only adds kernels.
    """

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "FRAGMENT", "IMPL"):
            raise ValueError(f"a library's kind is 'DEF', 'FRAGMENT' or 'IMPL', not {kind!r}")
        if not ns.isidentifier():
            raise ValueError(f"{ns!r} cannot be the name of a namespace")
        if kind == "DEF" and (ns in _claimed or ns in _BUILT_IN):
            raise RuntimeError(f"{ns} already has a library of kind 'DEF'; use 'FRAGMENT'")
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key
        self._undo = contextlib.ExitStack()
        weakref.finalize(self, self._undo.close).atexit = False
        if kind == "DEF":
            _claimed.add(ns)
            self._undo.callback(_claimed.discard, ns)

    def __repr__(self) -> str:
        return f"Library(kind={self.kind}, ns={self.ns}, dispatch_key={self.dispatch_key})"

    def define(self, schema: str, alias_analysis: str = "", *, tags: object = ()) -> str:
        """Define an operator by a schema such as "scale(Tensor x, float by) -> Tensor"."""
        if self.kind == "IMPL":
            raise RuntimeError("a library of kind 'IMPL' cannot define operators; use 'FRAGMENT'")
        parsed = parse_schema(schema, self.ns)
        full_name, name = parsed.full_name, parsed.name.partition("::")[2]
        if self.ns in _BUILT_IN:
            raise NotImplementedError(
                f"no operator can be added to {self.ns}; use a namespace of your own"
            )
        if full_name in _operators:
            raise RuntimeError(
                f"{full_name} is defined already, as {_operators[full_name]._schema}"
            )
        definition = _definitions[full_name]
        definition.schema, definition.is_opaque = parsed, False
        listed = list(tags) if isinstance(tags, Iterable) else [tags]
        _operators[full_name] = add_overload(definition, listed)
        self._undo.callback(_undefine, full_name)
        return name

    def impl(
        self,
        op_name: str | OpOverload,
        fn: Function,
        dispatch_key: str = "",
        *,
        with_keyset: bool = False,
        allow_override: bool = True,
    ) -> None:
        """Register a kernel. With no key, here or in the library, it is a composite."""
        if with_keyset:
            raise NotImplementedError("Rushlight has no sets of dispatch keys to give a kernel")
        name = op_name if isinstance(op_name, str) else _full_name(op_name)
        if "::" in name and not name.startswith(f"{self.ns}::"):
            raise RuntimeError(f"{name} does not belong to this library's namespace, {self.ns}")
        name = _full_name(name if "::" in name else f"{self.ns}::{name}")
        self._register(name, key_named(dispatch_key or self.dispatch_key), fn, allow_override)

    def _register_fake(self, op_name: str, fn: Function, *, allow_override: bool = True) -> None:
        self.impl(op_name, fn, FAKE, allow_override=allow_override)

    def _register(
        self, name: str, key: object, function: Function, allow_override: bool = True
    ) -> None:
        if not callable(function):
            raise TypeError(f"{name} needs a function for {key}, not {type(function).__name__}")
        if name.partition("::")[0] in _BUILT_IN:
            _refuse_built_in(name, key)
        kernels = _definitions[name].kernels
        if key in kernels and not allow_override:
            raise RuntimeError(f"{name} has a kernel for {key} already")
        note_a_new_setting()
        self._undo.callback(_restore, kernels, key, function, kernels.pop(key, None))
        if function is not fallthrough_kernel:
            kernels[key] = function

    def _destroy(self) -> None:
        """Undo its registrations."""
        self._undo.close()


def _refuse_built_in(name: str, key: object) -> None:
    """Rushlight's operators keep their kernels. Those for a device that it lacks are harmless."""
    if key in ("SparseCPU", "SparseCUDA", "SparseCsrCPU", "SparseCsrCUDA", FAKE):
        warn(f"{name} is built in, and keeps its own kernel for {key}")
    elif (
        not isinstance(key, str)
        or not key[0].isupper()
        or key.endswith(("CPU", "CUDA", "Autograd"))
    ):
        raise NotImplementedError(
            f"{name} is built in, and keeps its kernels and rules; use a TorchDispatchMode"
        )


def _undefine(name: str) -> None:
    remove_overload(_operators.pop(name))
    if not _definitions[name].kernels:
        del _definitions[name]


def _restore(
    kernels: dict[object, Function], key: object, ours: Function, old: Function | None
) -> None:
    if kernels.get(key, ours) is ours:
        kernels.pop(key, None)
        kernels.update({key: old} if old else {})


@contextlib.contextmanager
def _scoped_library(ns: str, kind: str, dispatch_key: str = "") -> Iterator[Library]:
    library = Library(ns, kind, dispatch_key)
    try:
        yield library
    finally:
        library._destroy()


def fallthrough_kernel() -> None:
    """Register this under a key, and calls pass that key by."""
    raise NotImplementedError("fallthrough_kernel is only to be registered, and never called")


def _full_name(op: object) -> str:
    """Of a name, an overload, or the result of `custom_op`."""
    op = getattr(op, "_opoverload", op)
    name = op.name() if isinstance(op, OpOverload) else op
    if not isinstance(name, str) or name.count("::") != 1:
        raise ValueError(
            "an operator is named as 'namespace::name', or given as an overload such as "
            f"ops.namespace.name.default, and not as {op!r}"
        )
    return name.removesuffix(".default")


def operator_of(op: object) -> CustomOverload:
    if (name := _full_name(op)) not in _operators:
        if name.partition("::")[0] in _BUILT_IN:
            _refuse_built_in(name, None)
        raise RuntimeError(f"the operator {name} has not been defined")
    return _operators[name]


def _library(lib: Library | None, name: str) -> Library:
    space = name.partition("::")[0]
    return lib or lasting.get(name) or lasting.setdefault(space, Library(space, "FRAGMENT"))


def _registered(
    op: object,
    keys: Iterable[object],
    func: Function | None,
    lib: Library | None,
    allow_override: bool = True,
) -> Any:
    """Register `func`, or without one give a decorator that does."""
    name = _full_name(op)

    def register(function: F) -> F:
        for key in keys:
            _library(lib, name)._register(name, key, function, allow_override)
        return function

    return register if func is None else register(func)


def define(
    qualname: str | Library, schema: str, *, lib: Library | None = None, tags: object = ()
) -> Any:
    """Define "namespace::name" by a schema without a name, such as "(Tensor x) -> Tensor".

    With a library and a whole schema instead, it decorates the operator's composite kernel.
    """
    if isinstance(qualname, Library):
        name = parse_schema(schema, qualname.ns).full_name
        qualname.define(schema, tags=tags)
        return impl(qualname, name)
    if not schema.lstrip().startswith("("):
        raise ValueError(
            f"the schema of {qualname} must begin with its arguments, unlike {schema!r}"
        )
    _library(lib, name := _full_name(qualname)).define(name + schema, tags=tags)
    return None


def impl(
    qualname: str | Library,
    types: str | Iterable[str],
    func: Function | str | None = None,
    *,
    lib: Library | None = None,
    dispatch_key: str = "",
) -> Any:
    """Register a kernel for types of device, for dispatch keys, or for "default", which is all.

    `impl(library, name, key)` is a decorator for `library.impl`.
    """
    if isinstance(qualname, Library):

        def register(function: F) -> F:
            qualname.impl(str(types), function, str(func or dispatch_key))
            return function

        return register
    assert not isinstance(func, str)
    return _registered(
        qualname, [*map(key_named, [types] if isinstance(types, str) else types)], func, lib
    )


def register_kernel(
    op: object,
    device_types: str | Iterable[str] | None,
    func: Function | None = None,
    /,
    *,
    lib: Library | None = None,
) -> Any:
    """Register the kernel for some types of device, or with None for all that have no other."""
    return impl(_full_name(op), EXPLICIT if device_types is None else device_types, func, lib=lib)


def register_fake(
    op: object,
    func: Function | None = None,
    /,
    *,
    lib: Library | None = None,
    allow_override: bool = True,
    _stacklevel: int = 1,
) -> Any:
    """Register a function that makes empty tensors like the results, and reads no values.

    Fake tensors, the meta device and compiled steps need one. It may come before the definition.
    """
    return _registered(op, [FAKE], func, lib, allow_override)


def register_autograd(
    op: object,
    backward: Function,
    /,
    *,
    setup_context: Function | None = None,
    lib: Library | None = None,
) -> None:
    """Register a `backward` and a `setup_context` like those of a `Function`.

    Higher orders and forward mode come from differentiating `backward`.
    """
    schema = operator_of(op)._schema
    if schema.is_mutable or any(each.alias_info for each in schema.returns):
        raise RuntimeError(
            f"{schema} writes to an argument or returns a view, so it cannot have an autograd "
            "formula; define an operator that returns new tensors"
        )
    if any(each.kwarg_only and each.kind == "Tensor" for each in schema.arguments):
        raise NotImplementedError(
            f"{schema} takes a tensor by keyword only, which gets no gradient"
        )
    _registered(op, [BACKWARD], None, lib)(backward)
    _registered(op, [SETUP_CONTEXT], setup_context or fallthrough_kernel, lib)


def register_vmap(
    op: object, func: Function | None = None, /, *, lib: Library | None = None
) -> Any:
    """Register `func(info, in_dims, *args)`, which gives `(outputs, out_dims)` for a batch."""
    return _registered(operator_of(op), [VMAP], func, lib)


def register_autocast(
    op: object, device_type: str, cast_inputs: dtypes.dtype, /, *, lib: Library | None = None
) -> None:
    """Have autocast on this device cast the floating arguments, and be off in the kernel."""
    if not is_autocast_available(device_type):
        raise ValueError(f"autocast works for 'cpu' and 'cuda', not for {device_type!r}")
    kernel = functools.partial(_with_cast_arguments, operator_of(op), device_type, cast_inputs)
    _registered(op, [f"Autocast{key_named(device_type)}"], kernel, lib)


def _with_cast_arguments(
    operator: Callable[..., object],
    device_type: str,
    dtype: dtypes.dtype,
    /,
    *args: object,
    **kwargs: object,
) -> object:
    with autocast(device_type, enabled=False):
        return operator(*cast(args, device_type, dtype), **cast(kwargs, device_type, dtype))


def register_torch_dispatch(
    op: object,
    torch_dispatch_class: type,
    func: Function | None = None,
    /,
    *,
    lib: Library | None = None,
) -> Any:
    """Register what a mode or a subclass does with this operator, in place of its own handler."""
    cls = torch_dispatch_class
    if not (
        isinstance(cls, type)
        and (issubclass(cls, TorchDispatchMode) or dispatching.dispatches(cls))
    ):
        raise TypeError(f"{cls} is neither a dispatch mode nor a subclass with __torch_dispatch__")
    return _registered(operator_of(op), [cls], func, lib)
