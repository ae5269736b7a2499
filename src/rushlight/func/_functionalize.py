"""`functionalize`: a level that turns each write into a new value for the tensors that show it.

y = x + 1; y[0].mul_(2)   ->   y = x + 1; y = select_scatter(y, y[0] * 2, 0, 0)
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, Self

from rushlight._core import mutation, pytree
from rushlight._core.dispatch import call
from rushlight._core.kinds import Beneath, Level, unwrap_closed
from rushlight._core.primitive import Plan, Primitive
from rushlight._core.spec import Spec
from rushlight._core.stack import Handler
from rushlight._core.state import state
from rushlight._core.tensor import Storage, Tensor, counter_of, rebind, storage_of
from rushlight._primitives import copies, views
from rushlight.autograd._differentiate import Differentiate
from rushlight.autograd._function_levels import _has_a_tangent, _requires_grad_at_any_level
from rushlight.autograd._paths import MAX_STEPS, Path
from rushlight.autograd.grad_mode import enable_grad
from rushlight.func._support import Function, released, transformed
from rushlight.func._view_copies import view_copy

_RESHAPES = (views.view, views.squeeze, views.unsqueeze)
_PARTS = (views.slice_, views.select, views.diagonal)


class _Weakly(dict[int, tuple[weakref.ref[Any], weakref.ref[Any]]]):
    """A table by identity that keeps nothing alive. It has no callback, which would be traced."""

    def put(self, key: object, value: object) -> None:
        self[id(key)] = weakref.ref(key), weakref.ref(value)

    def find(self, key: object) -> Any:
        entry = self.get(id(key))
        return entry[1]() if entry and entry[0]() is key else None

    def alive(self) -> list[Any]:
        for dead in [number for number, (key, _) in self.items() if key() is None]:
            del self[dead]
        return [value() for _, value in self.values()]


class _Memory(Storage):
    """The storage of some of the level's tensors. Each wraps a view of `root`, its value now."""

    __slots__ = ("attached", "copies", "is_pinned", "origin", "paths", "root", "wrappers")

    def __init__(self, root: Tensor, origin: Tensor | None, removes_views: bool) -> None:
        super().__init__(None, root._spec_.span)
        self.root, self.origin = root, origin  # which is the argument, if it stands for one
        self.is_pinned = not root._spec_.is_dense  # whether writes must be made where it is
        self.copies = removes_views and not self.is_pinned  # whether copies stand for its views
        self.paths: dict[tuple[Spec, int], Path] = {(root._spec_, 0): []}
        self.wrappers = _Weakly()
        self.attached = _Weakly()  # the views of a root. Any other inner tensor was detached
        self.attached.put(root, root)

    def path_to(self, wrapper: Tensor) -> Path:
        return self.paths[wrapper._spec_, wrapper._offset_]

    def is_attached(self, wrapper: Tensor) -> bool:
        return self.attached.find(wrapper._inner_) is not None

    def shown(self, view: Primitive, x: Tensor, params: tuple[Any, ...]) -> Tensor:
        return call(view_copy, x, view, params) if self.copies else call(view, x, *params)

    def follow(self, path: Path) -> Tensor:
        result = self.root
        for view, params in path:
            result = self.shown(view, result, params)
        return result

    def scattered(self, whole: Tensor, path: Path, part: Tensor) -> Tensor:
        """`whole`, with `part` where the path leads."""
        if not path:
            return part
        (view, params), *rest = path
        if rest:
            part = self.scattered(self.shown(view, whole, params), rest, part)
        if view is views.as_strided:
            whole = call(copies.convert, whole, whole._spec_)  # which starts its storage
            flat = self.shown(view, whole, ((whole._spec_.numel,), (1,), 0))
            flat = call(views.view_scatter, flat, part, view, params)
            return self.shown(view, flat, (whole._spec_.shape, whole._spec_.strides, 0))
        if view in _PARTS:
            return call(views.view_scatter, whole, part, view, params)
        if view is views.permute:
            order = tuple(sorted(range(whole.ndim), key=params[0].__getitem__))
            return self.shown(view, part.contiguous() if self.copies else part, (order,))
        return self.shown(views.view, part.contiguous(), (tuple(whole.shape),))

    def replace(self, root: Tensor) -> None:
        """Call this beneath the level."""
        self.root = root
        for wrapper in [each for each in self.wrappers.alive() if each._storage_ is self]:
            inner = self.follow(self.path_to(wrapper))
            wrapper._inner_ = inner if self.is_attached(wrapper) else inner.detach()
            self.attached.put(inner, inner)

    def pin(self) -> None:
        """Give an argument its new values, and make later writes there. Call this beneath too."""
        had_copies, self.is_pinned, self.copies = self.copies, True, False
        with enable_grad():
            if self.origin is not None and self.root is not self.origin:
                self.replace(self.origin.copy_(self.root))
            elif had_copies:
                self.replace(self.root)


class Functional(Differentiate):
    """To autograd it is a level like `grad`'s, at which nothing requires a gradient to start with.

    Memory that tensors from outside also show is pinned: a result is copied into it at once.
    """

    def __init__(self, removes_views: bool) -> None:
        super().__init__()
        self.allows_grad, self._removes_views = True, removes_views
        self._memories = _Weakly()  # by the storages beneath
        self._arguments: list[_Memory] = []

    def __enter__(self) -> Self:
        return Level.__enter__(self)

    def __exit__(self, *exception: object) -> None:
        Level.__exit__(self)
        for memory in self._arguments:
            if memory.origin is not None and memory.root is not memory.origin:
                with enable_grad():
                    memory.origin.copy_(memory.root)

    def argument(self, tensor: Tensor) -> Tensor:
        if self._memories.find(storage_of(tensor)):
            return self.lift(tensor)
        wrapper = self._new(tensor, tensor)
        self._arguments.append(self._memories.find(storage_of(tensor)))
        return wrapper

    def lift(self, value: Any) -> Any:
        is_from_outside = isinstance(value, Tensor) and not self.owns(value)
        if is_from_outside and (memory := self._memories.find(storage_of(value))):
            with Beneath():
                memory.pin()
        return super().lift(value)

    def alias(self, tensor: Tensor, cls: type[Tensor] | None) -> Tensor:
        self.share_attributes(tensor, result := super().alias(tensor, cls))
        return result

    def share_attributes(self, source: Tensor, target: Tensor) -> None:
        if isinstance(source._storage_, _Memory):
            source._storage_.wrappers.put(target, target)

    def _new(self, root: Tensor, origin: Tensor | None = None) -> Tensor:
        self._memories.put(storage_of(root), memory := _Memory(root, origin, self._removes_views))
        wrapper = self.wrapper(root, root._spec_)
        wrapper._storage_, wrapper._counter_, wrapper._offset_ = memory, [0], 0
        memory.wrappers.put(wrapper, wrapper)
        return wrapper

    def process(
        self, below: Handler, plan: Plan, operands: Sequence[Any], into: Tensor | None
    ) -> Tensor:
        if into is not None and not self.owns(into):
            self.lift(into)
        return super().process(below, plan, operands, into)

    def _beneath(self, plan: Plan, operands: Sequence[Any], into: Tensor | None) -> Tensor:
        shown = operands[0] if plan.is_view else into
        if shown is not None and not isinstance(shown._storage_, _Memory):
            return super()._beneath(plan, operands, into)
        if plan.is_view:
            return self._view(plan, operands[0])
        with Beneath():
            value = call(plan.primitive, *map(self.unwrapped, operands), *plan.params)
            if into is not None:
                return self._write(plan, operands, into, value)
            if self._removes_views and value._spec_ is not plan.spec:  # a copy's strides differ
                value = call(copies.convert, value, plan.spec)
        return self._new(value)

    def _view(self, plan: Plan, source: Tensor) -> Tensor:
        memory, spec, offset = source._storage_, plan.spec, source._offset_ + plan.shift
        assert isinstance(memory, _Memory)
        path = [*memory.path_to(source), (plan.primitive, plan.params)]
        is_simple = all(view in (*_RESHAPES, *_PARTS, views.permute) for view, _ in path)
        is_conj = source.is_conj() or plan.primitive.name == "conj_view"
        is_strided = spec.dtype is memory.root.dtype and not is_conj and not memory.is_pinned
        with Beneath():
            if is_strided and (not is_simple or len(path) > MAX_STEPS):
                start = offset // spec.dtype.itemsize
                path = [(views.as_strided, (spec.shape, spec.strides, start))]
            elif not is_simple:
                memory.pin()
            if memory.copies and plan.primitive is views.as_strided:  # it may reach past `source`
                inner = memory.follow(path)
                inner = inner if memory.is_attached(source) else inner.detach()
            else:
                inner = memory.shown(plan.primitive, self.unwrapped(source), plan.params)
        memory.paths.setdefault((spec, offset), path)
        if memory.is_attached(source):
            memory.attached.put(inner, inner)
        view = self.wrapper(inner, spec)
        view._storage_, view._counter_, view._offset_ = memory, counter_of(source), offset
        memory.wrappers.put(view, view)
        return view

    def _write(self, plan: Plan, operands: Sequence[Any], target: Tensor, value: Tensor) -> Tensor:
        memory = target._storage_
        assert isinstance(memory, _Memory) and target._inner_ is not None
        if not target._spec_.numel and target.shape != value.shape:  # an `out=` that is resized
            value = value.to(target.dtype)
            if memory.origin is not None:
                value = memory.root.resize_(value.shape).copy_(value)
            rebind(target, self.lift(value) if memory.origin is not None else self._new(value))
            return target
        mutation.checked_writer(plan, operands, target)
        root = memory.root
        varies = _requires_grad_at_any_level(root) or _has_a_tangent(root)
        keeps_history = varies and not (state.grad_enabled and memory.is_attached(target))
        if memory.copies and (keeps_history or target._spec_.repeats_elements):
            memory.pin()
        if target._spec_.repeats_elements:  # only a fill gets here
            target._inner_.fill_(self.unwrapped(operands[1]))
        elif memory.is_pinned or keeps_history:
            target._inner_.copy_(value)
        else:
            value = value if memory.is_attached(target) else value.detach()
            new = memory.scattered(root, memory.path_to(target), value.to(target.dtype))
            layout = next(iter(memory.paths))[0]
            memory.replace(new if new._spec_ is layout else call(copies.convert, new, layout))
            self._memories.put(storage_of(memory.root), memory)
        counter_of(target)[0] += 1
        return target


def functionalize(func: Function, *, remove: str = "mutations") -> Function:
    """`func` without writes, as the transforms and modes around it see it.

    Its results and effects are the same. An argument that it wrote to gets one `copy_` at the end.
    With `remove="mutations_and_views"`, they see copies in place of its views too.

    >>> import rushlight as torch
    >>> def one_more(x):
    ...     return torch.ones(()).add_(x)  # which `vmap` refuses, since all samples share the one
    >>> torch.vmap(torch.func.functionalize(one_more))(torch.arange(3.0))
    tensor([1., 2., 3.])
    """
    if remove not in ("mutations", "mutations_and_views"):
        raise RuntimeError(f"remove is 'mutations' or 'mutations_and_views', not {remove!r}")

    @transformed(func)
    def functional(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = pytree.tree_map(unwrap_closed, (args, kwargs))
        with Functional(remove == "mutations_and_views") as level:
            args, kwargs = pytree.tree_map_only(Tensor, level.argument, (args, kwargs))
            result = func(*args, **kwargs)
        return released(result)

    return functional
