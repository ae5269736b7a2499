"""Runs an operator's kernel on real tensors, or its fake kernel on those without values."""

from __future__ import annotations

import contextvars
import itertools
from collections.abc import Iterator
from typing import Any

from rushlight._core import marks
from rushlight._core.devices import CPU, META
from rushlight._core.faking import beside
from rushlight._core.interpreters import BeneathAutograd
from rushlight._core.kinds import DryRunKind, Valueless, innermost, kind_of
from rushlight._core.spec import Spec
from rushlight._core.state import clean_state, state, using
from rushlight._core.tensor import Tensor, counter_of, storage_of, version_of
from rushlight._subclasses.fake import DynamicOutputShapeException, FakeTensorMode
from rushlight._subclasses.overriding import Autocast
from rushlight.library._definition import EXPLICIT, FAKE, IMPLICIT, Definition, Function, backend_of
from rushlight.library._schema import tensors_in


class FakeContext:
    """What `get_ctx` gives a fake kernel."""

    def __init__(self, name: str, sizes: Iterator[int] | None) -> None:
        self._name, self._sizes = name, sizes

    def new_dynamic_size(self, *, min: int = 0, max: int | None = None) -> int:
        """A size that depends on values. Fake tensors cannot have one, and so this raises there."""
        if min < 0 or (max is not None and max < min):
            raise ValueError(f"no size lies between {min} and {max}")
        if self._sizes is None:
            raise DynamicOutputShapeException(f"a size of {self._name}'s result depends on values")
        return next(self._sizes)

    create_unbacked_symint = new_dynamic_size


_context = contextvars.ContextVar[FakeContext | None]("fake kernel", default=None)


def get_ctx() -> FakeContext | None:
    """The context of the fake kernel that is running, if any."""
    return _context.get()


def backend(definition: Definition, values: list[Any]) -> str:
    """The dispatch key of a call. One without tensors goes by its argument `device`."""
    pairs = zip(definition.schema.arguments, values, strict=True)
    home = next((x for each, x in pairs if each.kind == "Device" and each.length is None), None)
    return backend_of(tensors_in(values), (home or CPU).type)


def real_kernel(definition: Definition, values: list[Any]) -> Function:
    key = backend(definition, values)
    if (kernel := definition.kernel(key, EXPLICIT, IMPLICIT)) is None:
        raise NotImplementedError(
            f"{definition.schema.full_name} has no kernel for {key}; add one with register_kernel"
        )
    return kernel


def lacks_values(definition: Definition, values: list[Any]) -> bool:
    """Whether the call is one for the fake kernel."""
    mode = state.stack.fake_kind
    return (
        (mode is not None and not isinstance(mode, DryRunKind))
        or any(isinstance(kind_of(innermost(each)), Valueless) for each in tensors_in(values))
        or backend(definition, values) == FAKE
    )


@marks.traced_as(marks.Tracing.KERNEL)
def computed(definition: Definition, values: list[Any]) -> list[Any]:
    """The results, by the kernel for these tensors."""
    written = [(each, version_of(each)) for each in definition.schema.written(values)]
    with BeneathAutograd():
        if lacks_values(definition, values):
            results = _faked(definition, values, None)
        else:
            results = definition.run(real_kernel(definition, values), values)
    for tensor, version in written:  # the kernel may have written through NumPy
        counter_of(tensor)[0] = max(version_of(tensor), version + 1)
    if definition.is_opaque:
        require_no_alias(definition, values, results)
    return results


def require_no_alias(definition: Definition, values: list[Any], results: list[Any]) -> None:
    schema = definition.schema
    owners = {
        storage_of(tensor): f"its argument {each.name}"
        for each, value in zip(schema.arguments, values, strict=True)
        for tensor in tensors_in([value])
    }
    for each, result in zip(schema.returns, results, strict=True):
        for tensor in tensors_in([result]) if each.alias_info is None else ():
            if (owner := owners.get(storage_of(tensor))) is not None:
                raise RuntimeError(
                    f"{schema.full_name} returned an alias of {owner}, which its schema does not "
                    "allow; return a clone()"
                )
            owners[storage_of(tensor)] = "another result"


def fake_kernel(definition: Definition) -> Function | None:
    """An operator that only writes needs none of its own."""
    if not definition.schema.returns and FAKE not in definition.kernels:
        return lambda *args, **kwargs: None
    return definition.kernel(FAKE)


def _faked(definition: Definition, values: list[Any], sizes: Iterator[int] | None) -> list[Any]:
    name, kernel = definition.schema.full_name, fake_kernel(definition)
    if kernel is None and not definition.is_opaque:
        kernel = definition.kernel(EXPLICIT, IMPLICIT)
    if kernel is None:
        raise NotImplementedError(
            f"{name} has no fake kernel, so the shapes of its results are known only from values; "
            "add one with register_fake"
        )
    fakes = (each for each in tensors_in(values) if each._array_ is None)
    token = _context.set(FakeContext(name, sizes))
    try:
        with beside(next((x for x in fakes if x._spec_.device is not META), None)):
            return definition.run(kernel, values, "its fake kernel")
    finally:
        _context.reset(token)


@marks.traced_as(marks.Tracing.KERNEL)
def promised(definition: Definition, values: list[Any]) -> tuple[list[Any], list[Any]]:
    """The fake kernel's results, for fakes like these tensors, or with these specs.

    They come twice, with other numbers from `new_dynamic_size`. So a size is dynamic if it differs.
    """
    mode = FakeTensorMode()

    def fake(value: object) -> object:
        if isinstance(value, list):
            return list(map(fake, value))
        spec = getattr(value, "_spec_", value)
        return mode._kind.new(spec) if isinstance(spec, Spec) else value

    autocast, sizes = state.stack.of(Autocast), itertools.count(2)
    with clean_state(), using(Autocast.rank, autocast), mode, BeneathAutograd():
        first = _faked(definition, list(map(fake, values)), sizes)
        if next(sizes) == 2:
            return first, first
        return first, _faked(definition, list(map(fake, values)), sizes)


def description(value: object) -> str:
    """All that a fake kernel promises of a result, but for its strides."""
    if isinstance(value, list):
        return f"[{', '.join(map(description, value))}]"
    spec = value._spec_ if isinstance(value, Tensor) else value
    return f"{spec} on {spec.device}" if isinstance(spec, Spec) else repr(value)


def broken_promise(definition: Definition, real: list[Any], fake: list[Any]) -> RuntimeError:
    returned, promise = (", ".join(map(description, each)) for each in (real, fake))
    return RuntimeError(
        f"the kernel of {definition.schema.full_name} returned {returned}, but its fake kernel "
        f"promised {promise}"
    )
