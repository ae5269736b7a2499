"""Fake tensors: they follow the same rules as real ones, and skip the kernel."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from rushlight._core import tensor as tensor_base
from rushlight._core.faking import Faking, beside, fake_kind_of
from rushlight._core.kinds import META, ZERO, Composite, Indirect, Valueless, kind_of, unwrap_closed
from rushlight._core.state import state
from rushlight._core.tensor import Array, Storage, alias, counter_of, is_plain_class, storage_of
from rushlight._subclasses.overriding import INERT
from rushlight.autograd._nodes import Gradients, Node
from rushlight.autograd._paths import follow, path_of
from rushlight.autograd.grad_mode import set_grad_enabled

if TYPE_CHECKING:
    from rushlight._tensor import Tensor
else:
    Tensor = tensor_base._concrete  # bound by now, since this module loads at its first use

_READS_FOR_A_SHAPE = ("nonzero", "unique", "bincount", "counts")


class DataDependentOutputException(RuntimeError):
    """A fake tensor was asked for its values."""


class DynamicOutputShapeException(RuntimeError):
    """The shape of a result depends on the values of a fake tensor."""


class _Fake(Valueless):
    """The kind of one mode's tensors."""

    def __init__(self, mode: FakeTensorMode, accepts_real_operands: bool) -> None:
        super().__init__("a fake tensor", accepts_real_operands)
        self.mode, self.tensor_class = mode, FakeTensor

    def alias(self, tensor: Tensor, cls: type[Tensor] | None) -> Tensor:
        return super().alias(tensor, _also_fake(cls or FakeTensor))

    def values(self, tensor: Tensor, how: str) -> Array:
        try:
            return super().values(tensor, how)
        except RuntimeError as error:
            if any(word in how for word in _READS_FOR_A_SHAPE):
                raise DynamicOutputShapeException(*error.args) from None
            raise DataDependentOutputException(*error.args) from None


@functools.cache
def _also_fake(cls: Any) -> Any:
    """A fake `Parameter` is of both classes. A user's class, which may have handlers, stays."""
    if cls not in INERT or issubclass(cls, FakeTensor):
        return cls
    if is_plain_class(cls):
        return FakeTensor
    fields = {"__slots__": (), "__module__": __name__}
    return type(cls)(f"Fake{cls.__name__}", (cls, FakeTensor), fields)


class _InOwnMode:
    """A method that names a device or makes tensors, and so needs the mode even after it exits."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, tensor: Tensor | None, owner: type) -> Any:
        method = getattr(Tensor, self._name).__get__(tensor, owner)
        if tensor is None or state.stack.fake_kind is not None:
            return method
        return functools.partial(_call_beside, tensor, method)


def _call_beside(tensor: Tensor, method: Any, /, *args: Any, **kwargs: Any) -> Any:
    with beside(tensor):
        return method(*args, **kwargs)


class FakeTensor(Tensor):
    """A tensor with a shape, strides, dtype, device and history, but no values or memory."""

    __slots__ = ()

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        raise TypeError(
            "make a fake tensor by a factory inside FakeTensorMode, or by from_tensor()"
        )

    if not TYPE_CHECKING:
        backward = _InOwnMode()
        cuda = _InOwnMode()
        new_empty = _InOwnMode()
        new_full = _InOwnMode()
        new_ones = _InOwnMode()
        new_zeros = _InOwnMode()
        to = _InOwnMode()
        type_as = _InOwnMode()

    @property
    def fake_mode(self) -> FakeTensorMode:
        """The mode that it belongs to."""
        return self._kind_.mode  # type: ignore[attr-defined]

    @property
    def fake_device(self) -> Any:
        """The device that it stands for, which is also its `device`."""
        return self._spec_.device

    @staticmethod
    def from_tensor(t: Tensor, fake_mode: FakeTensorMode) -> FakeTensor:
        """The same as `fake_mode.from_tensor(t)`."""
        return fake_mode.from_tensor(t)


class FakeTensorMode:
    """Within a `with` block every new tensor is fake, on any device, with or without GPUs.

    A real operand is an error there, unless `allow_non_fake_inputs` is set. Shapes are always
    static, and no operator needs a fallback kernel, so those two options change nothing.
    """

    def __init__(
        self,
        *,
        allow_fallback_kernels: bool = True,
        allow_non_fake_inputs: bool = False,
        shape_env: None = None,
        static_shapes: bool | None = None,
    ) -> None:
        _require_static(shape_env is None and static_shapes is not False)
        self._kind = _Fake(self, allow_non_fake_inputs)
        self._faking, self._converter = Faking(self._kind), _Converter(self._kind)

    @property
    def allow_non_fake_inputs(self) -> bool:
        """Whether a real operand stands for a fake one like it."""
        return self._kind.accepts_real_operands

    @allow_non_fake_inputs.setter
    def allow_non_fake_inputs(self, is_allowed: bool) -> None:
        self._kind.accepts_real_operands = is_allowed

    def __enter__(self) -> Self:
        self._faking.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._faking.__exit__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # as copies of its tensors still belong to it

    def from_tensor(self, tensor: Tensor, *, static_shapes: bool | None = None) -> FakeTensor:
        """The fake that stands for a tensor: always the same one, and aliased as the tensor is."""
        _require_static(static_shapes is not False)
        if not isinstance(tensor, Tensor):
            raise TypeError(f"from_tensor expects a tensor, not {type(tensor).__name__}")
        with self:
            return self._converter.fake_of(unwrap_closed(tensor))  # type: ignore[return-value]

    def is_our_fake(self, t: Any) -> bool:
        """Whether `t` is a fake tensor of this mode."""
        return kind_of(t) is self._kind


def _require_static(is_static: bool) -> None:
    if not is_static:
        raise NotImplementedError("fake tensors with symbolic shapes are not implemented")


class RealHistory(Node):
    """Stands for the history of a real tensor. A fake gradient ends here."""

    __slots__ = ()

    def apply(self, gradient: Any, wanted: Sequence[Any]) -> Gradients:
        return (None,)


@dataclass
class _FakeMemory:
    storage: Storage
    # By the id of a real version counter: that counter, which keeps the id taken, and its fake.
    counters: dict[int, tuple[list[int], list[int]]] = field(default_factory=dict)


class _ByIdentity:
    """A table that keeps no key alive."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Any, Any]] = {}

    def get(self, key: Any) -> Any:
        return self._entries.get(id(key), (None, None))[1]

    def put(self, key: Any, value: Any) -> Any:
        entries, identity = self._entries, id(key)
        is_small = isinstance(key, Storage)  # one without memory, which takes no weak reference
        holder = key if is_small else weakref.ref(key, lambda _: entries.pop(identity, None))
        entries[identity] = holder, value
        return value


class _Converter:
    """Remembers the fake of each tensor and of each stretch of memory, while those live."""

    def __init__(self, kind: _Fake) -> None:
        self._kind, self._fakes, self._memories = kind, _ByIdentity(), _ByIdentity()

    def fake_of(self, real: Tensor) -> Tensor:
        kind = kind_of(real)
        if kind is self._kind:
            return real
        if isinstance(kind, Composite):
            parts = (getattr(real, name) for name in kind.fields)
            fakes = [self.fake_of(x) if isinstance(x, Tensor) else x for x in parts]
            known = self._fakes.get(real)
            if known is None:
                known = self._fakes.put(real, kind.assembled(real._spec_, *fakes))
            return known
        if kind not in (None, META, ZERO) and not isinstance(kind, (_Fake, Indirect)):
            raise NotImplementedError(
                "from_tensor cannot take a wrapper subclass, or a tensor inside a transform; "
                "convert the ordinary tensors that it is made from"
            )
        fake = self._fakes.get(real)
        if fake is None:
            view = self._as_view(real)
            fake = self._fakes.put(real, self._as_base(real) if view is None else view)
            if real._grad is not None:
                fake._grad = self.fake_of(real._grad)
        return fake

    def _as_view(self, real: Tensor) -> Tensor | None:
        view = real._view_
        if view is None or view.base._storage_ is not real._storage_:
            return None
        with set_grad_enabled(view.tracked):
            fake = follow(path_of(view), self.fake_of(view.base))
        # The base may have changed since it was converted.
        is_faithful = (fake._spec_, fake._offset_) == (real._spec_, real._offset_)
        return fake if is_faithful and fake.requires_grad == real.requires_grad else None

    def _as_base(self, real: Tensor) -> Tensor:
        storage, counter = storage_of(real), counter_of(real)
        key = storage if storage.memory is None else storage.memory
        memory = self._memories.get(key) or self._memories.put(
            key, _FakeMemory(Storage(None, storage.nbytes))
        )
        fake = alias(self._kind.new(real._spec_), type(real))
        fake._storage_, fake._offset_ = memory.storage, real._offset_
        fake._counter_ = memory.counters.setdefault(id(counter), (counter, counter.copy()))[1]
        if real.is_leaf:
            return fake.requires_grad_(real.requires_grad)
        fake._node_ = RealHistory((None,), real._spec_)
        return fake


def maybe_get_fake_mode(t: Any) -> FakeTensorMode | None:
    """The mode of a fake tensor, also of one inside a transform; None for anything else."""
    kind = fake_kind_of(t)
    return kind.mode if isinstance(kind, _Fake) else None


def is_fake(x: Any) -> bool:
    """Whether `x` is a fake tensor, also inside a transform."""
    return maybe_get_fake_mode(x) is not None


@contextlib.contextmanager
def unset_fake_temporarily() -> Iterator[FakeTensorMode | None]:
    """Within the block, factories make real tensors again. Gives the mode that was set aside."""
    kind = state.stack.fake_kind
    with Faking(None):
        yield kind.mode if isinstance(kind, _Fake) else None
