"""Where forward mode keeps tangents.

A tangent belongs to a root tensor, and a view takes its own from its root's at each use. A write
gives the root a new tangent and never changes the old one, so a tangent may become a batch, or a
subclass, that the tensor itself is not.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from threading import get_ident
from typing import Any

from rushlight.autograd.grad_mode import enable_grad
from rushlight.autograd.paths import MAX_STEPS, Path, follow, laid_out, path_of, shortened
from rushlight.core import geometry
from rushlight.core.dispatch import call
from rushlight.core.primitive import Plan
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Tensor
from rushlight.primitives import views

_NEED_THE_LAYOUT = (views.as_strided, views.view_as_complex)


class _Root:
    __slots__ = ("__weakref__", "level", "spec", "tangent")

    def __init__(self, level: Tangents, spec: Spec, tangent: Tensor) -> None:
        self.level, self.spec, self.tangent = level, spec, tangent


class Tangents:
    """One level of forward mode."""

    def __init__(self) -> None:
        self.paused_in: set[int] = set()  # threads
        self._roots: set[weakref.ref[_Root]] = set()  # a WeakSet's callback would be traced
        self._nothing = _Root(self, None, None)  # type: ignore[arg-type]

    @property
    def is_on(self) -> bool:
        return get_ident() not in self.paused_in

    def close(self) -> None:
        """Drop every tangent. One whose history saved its own tensor would else be a cycle."""
        for reference in list(self._roots):
            if (root := reference()) is not None:
                del root.tangent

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
        if any(primitive in _NEED_THE_LAYOUT for primitive, _ in path):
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
        is_alike = geometry.same_layout(spec.shape, tangent._spec_.strides, spec.strides)
        return tangent if is_alike else laid_out(tangent, spec)

    def lay_out(self, tensor: Tensor) -> None:
        """Give the root's tangent the root's strides, so that `for_user` shows it and no copy."""
        link = self._link(tensor)
        if link is not None and (spec := link[0].spec).is_dense:
            root = link[0]
            if not geometry.same_layout(spec.shape, root.tangent._spec_.strides, spec.strides):
                with enable_grad():  # it stands for the old one from now on
                    root.tangent = laid_out(root.tangent, spec)

    def give(self, tensor: Tensor, tangent: Tensor) -> None:
        """Make a tensor a root."""
        root = _Root(self, tensor._spec_, tangent)
        self._roots.add(weakref.ref(root, self._roots.discard))
        tensor._dual_ = root, []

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
        if path:
            # Adding a zero makes the whole a batch, or a subclass, wherever the part is.
            zero = tangent.new_zeros((), dtype=root.spec.dtype)
            whole = laid_out(root.tangent + zero, root.spec, path)
            follow(path, whole).copy_(tangent)
            tangent = whole
        root.tangent = tangent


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
