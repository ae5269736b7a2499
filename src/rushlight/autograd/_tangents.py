"""Where forward mode keeps tangents.

A tangent belongs to a root tensor, and a view takes its own from its root's at each use. A write
gives the root a new tangent and leaves the old one, so a tangent may become a batch, or a subclass,
that the tensor itself is not. Only a tangent that the user holds is written in place, and so the
library lets no other root share its memory.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from threading import get_ident
from typing import Any

from rushlight._core import geometry
from rushlight._core.dispatch import call
from rushlight._core.kinds import ZERO, innermost, kind_of
from rushlight._core.primitive import Plan
from rushlight._core.spec import Spec
from rushlight._core.state import offset_of
from rushlight._core.tensor import Storage, Tensor, storage_of
from rushlight._primitives import copies, views
from rushlight.autograd._paths import MAX_STEPS, Path, follow, laid_out, path_of, shortened
from rushlight.autograd.grad_mode import enable_grad, inference_mode

_NEED_THE_LAYOUT = (views.as_strided, views.view_as_complex)


class _Root:
    __slots__ = ("__weakref__", "given", "is_held", "level", "spec", "tangent")

    def __init__(self, level: Tangents, spec: Spec, tangent: Tensor) -> None:
        self.level, self.spec, self.tangent = level, spec, tangent
        self.is_held = False  # by the user
        self.given: Tensor | None = None  # the user's tangent, even if a copy is in use


class Tangents:
    """One level of forward mode."""

    def __init__(self) -> None:
        self.paused_in: set[int] = set()  # threads
        self._roots: set[weakref.ref[_Root]] = set()  # a WeakSet's callback would be traced
        self._held: dict[int, weakref.ref[Storage]] = {}  # by id
        self._nothing = _Root(self, None, None)  # type: ignore[arg-type]

    @property
    def is_on(self) -> bool:
        return get_ident() not in self.paused_in

    def close(self) -> None:
        """Drop every tangent. One whose history saved its own tensor would else be a cycle."""
        for reference in list(self._roots):
            if (root := reference()) is not None:
                del root.tangent, root.given

    def _link(self, tensor: Any) -> tuple[_Root, Path] | None:
        if not isinstance(tensor, Tensor):
            return None
        link = getattr(tensor, "_dual_", None)
        if link is not None and link[0].level is self:
            return None if link[0] is self._nothing else link
        view = tensor._view_
        # The base may have got its tangent by a write, after the view was made.
        link = view and view.base._storage_ is tensor._storage_ and self._link(view.base)
        return (link[0], link[1] + path_of(view)) if link and view else None

    def has(self, tensor: Any) -> bool:
        return self._link(tensor) is not None

    def of(self, tensor: Any) -> Tensor | None:
        link = self._link(tensor)
        if link is None:
            return None
        root, path = link
        needs_layout = any(primitive in _NEED_THE_LAYOUT for primitive, _ in path)
        if needs_layout and not (root.is_held and _has_room_for(root, path)):
            return follow(path, laid_out(root.tangent, root.spec, path))
        tangent = root.tangent
        for primitive, params in path:
            is_reshape = primitive is views.view
            tangent = tangent.reshape(*params) if is_reshape else call(primitive, tangent, *params)
        return tangent

    def for_user(self, tensor: Any) -> Tensor | None:
        """The tangent with its primal's strides, so that whatever views the one views the other."""
        tangent = self.of(tensor)
        if tangent is None or not tensor._spec_.is_dense:
            return tangent
        spec = tensor._spec_
        return tangent if _has_strides_of(spec, tangent) else laid_out(tangent, spec)

    def hand_out(self, tensor: Tensor, *, is_last_use: bool = False) -> None:
        """Give the root's tangent its own memory and the root's strides, for `for_user` to show.

        After the last use of the level, only the tangents that are handed out need be apart.
        """
        link = self._link(tensor)
        if link is None or (root := link[0]).is_held or _is_zero(root.tangent):
            return
        if not (is_last_use and _has_strides_of(root.spec, root.tangent)) or self._is_held(
            root.tangent
        ):
            root.tangent = _copied(root.tangent, root.spec)
        self._hold(root.tangent)
        root.is_held = True

    def adopt(self, tensor: Tensor, tangent: Tensor) -> None:
        """Make a tensor a root with the user's tangent, or a copy if the two lie differently."""
        if _is_zero(tangent):
            self._add_root(tensor, tangent)
        elif _lie_alike(tensor, tangent):
            self._hold(tangent)
            # Writing a tangent that is its own primal would destroy the value.
            self._add_root(tensor, tangent).is_held = tangent._storage_ is not tensor._storage_
        else:
            self._add_root(tensor, _copied(tangent, tensor._spec_))
        tensor._dual_[0].given = tangent

    def give(self, tensor: Tensor, tangent: Tensor) -> None:
        """Make a tensor a root."""
        self._add_root(tensor, self._apart(tangent))

    def _add_root(self, tensor: Tensor, tangent: Tensor) -> _Root:
        root = _Root(self, tensor._spec_, tangent)
        self._roots.add(weakref.ref(root, self._roots.discard))
        tensor._dual_ = root, []
        return root

    def _hold(self, tangent: Tensor) -> None:
        storage = storage_of(tangent)
        self._held[id(storage)] = weakref.ref(storage)

    def _is_held(self, tangent: Tensor) -> bool:
        reference = tangent._storage_ is not None and self._held.get(id(tangent._storage_))
        return bool(reference and reference() is tangent._storage_)

    def _apart(self, tangent: Tensor) -> Tensor:
        """A rule may pass on its operand's tangent, or a view of it, without a copy."""
        if not self._is_held(tangent):
            return tangent
        with paused(self):
            return _copied(tangent, tangent._spec_)

    def withhold(self, view: Tensor) -> None:
        """Keep a view from taking a tangent from its base."""
        view._dual_ = self._nothing, []

    def pass_to_view(self, plan: Plan, source: Tensor, view: Tensor) -> None:
        link = self._link(source)
        if link is None and getattr(source, "_dual_", (None,))[0] is self._nothing:
            self.withhold(view)
        elif link is not None and plan.primitive.derivatives[0] is not None:
            root, path = link[0], [*link[1], (plan.primitive, plan.params)]
            view._dual_ = root, shortened(path, root.spec) if len(path) > MAX_STEPS else path

    def overwrite(self, target: Tensor, tangent: Tensor) -> None:
        """Give the elements of `target` a new tangent, wherever else they are shown."""
        link = self._link(target)
        if link is None:
            is_root = target._view_ is None or self.has(target._view_.base)  # or it was withheld
            base = target if is_root else target._view_.base  # type: ignore[union-attr]
            self.give(base, tangent.new_zeros(base.shape, dtype=base.dtype))
            link = self._link(target)
        assert link is not None
        root, path = link
        if root.given is not None:  # the offsets chose where this write goes, so a replay must ask
            offset_of(target), offset_of(root.given)
        if path:
            # Adding a zero makes the whole a batch, or a subclass, wherever the part is.
            zero = tangent.new_zeros((), dtype=root.spec.dtype)
            whole = laid_out(root.tangent + zero, root.spec, path)
            follow(path, whole).copy_(tangent)
            tangent = whole
        if not (root.is_held and _was_written(root.tangent, tangent)):
            root.tangent, root.is_held = self._apart(tangent), False


def _is_zero(tangent: Tensor) -> bool:
    return kind_of(innermost(tangent)) is ZERO


def _has_strides_of(spec: Spec, tangent: Tensor) -> bool:
    return geometry.same_layout(spec.shape, tangent._spec_.strides, spec.strides)


def _lie_alike(primal: Tensor, tangent: Tensor) -> bool:
    """Whether two tensors have the same place in storages of one size. A batch's has no size."""
    if not _has_strides_of(primal._spec_, tangent) or primal._offset_ != tangent._offset_:
        return False
    return (
        _is_batch(primal)
        or _is_batch(tangent)
        or storage_of(primal).nbytes == storage_of(tangent).nbytes
    )


def _is_batch(tensor: Tensor) -> bool:
    return innermost(tensor)._spec_.ndim != tensor._spec_.ndim


def _has_room_for(root: _Root, path: Path) -> bool:
    """Whether a path leads through the root's tangent as it does through the root, and stays in."""
    spec, start = root.spec, 0
    if not (spec.is_dense and _has_strides_of(spec, root.tangent)) or _is_batch(root.tangent):
        return False
    for primitive, params in path:
        plan = primitive.plan((spec, *params))
        spec, start = plan.spec, start + plan.shift
        if start < 0 or start + spec.span > root.spec.span:
            return False
    return True


def _copied(tangent: Tensor, spec: Spec) -> Tensor:
    with inference_mode(False), enable_grad():  # it stands for the old one from now on
        return laid_out(tangent, spec.like())


def _was_written(held: Tensor, new: Tensor) -> bool:
    """Write to the user's tangent, unless it cannot stand for the new one.

    It may be a leaf that requires grad, or the new one may be a subclass, a batch or a variable of
    a transform that the old one is not. A refused write changes nothing.
    """
    if not isinstance(innermost(held), type(innermost(new))):
        return False
    try:
        call(copies.copy, held, new, into=held)
    except RuntimeError:
        return False
    return True


@contextlib.contextmanager
def paused(tangents: Tangents | None) -> Iterator[None]:
    """Within the block, results get no tangents at this level."""
    if tangents is None or not tangents.is_on:
        yield
        return
    tangents.paused_in.add(get_ident())
    try:
        yield
    finally:
        tangents.paused_in.discard(get_ident())
