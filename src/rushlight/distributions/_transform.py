"""The base class of transforms, and those that only combine or invert others."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._support import Shape
from rushlight.distributions.constraints import Constraint

# By the id of the transform, which its inverse keeps alive. A weak reference held by the transform
# itself could be neither pickled nor guarded by the compiler.
_INVERSES: weakref.WeakValueDictionary[int, Transform] = weakref.WeakValueDictionary()


class Transform:
    """An invertible map with a known Jacobian. Subclasses give `_call` and `_inverse`.

    With `cache_size=1` it remembers its last input and output, and so inverts that pair exactly.
    """

    bijective: Any = False
    domain: Any
    codomain: Any

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, not {cache_size}")
        self._cache_size = cache_size
        self._inv: Any = None
        self._cached_x_y: tuple[Any, Any] = None, None
        super().__init__()

    @property
    def event_dim(self) -> int:
        """How many trailing dimensions are mapped together."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("this transform changes event_dim; ask its domain or its codomain")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse transform."""
        inverse = _INVERSES.get(id(self))
        if inverse is None:
            inverse = _INVERSES[id(self)] = self._inverted()
        return inverse

    def _inverted(self) -> Transform:
        return _InverseTransform(self)

    if TYPE_CHECKING:  # a subclass gives it as a class attribute or as a property
        sign: Any
    else:

        @property
        def sign(self):
            """1 where a scalar transform rises, and -1 where it falls."""
            raise NotImplementedError(f"{type(self).__name__} does not state its sign")

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same transform, with this `cache_size`."""
        if self._cache_size == cache_size:
            return self
        return self._with_cache(cache_size)

    def _with_cache(self, cache_size: int) -> Transform:
        if type(self).__init__ is not Transform.__init__:
            raise NotImplementedError(f"{type(self).__name__} does not implement with_cache")
        return type(self)(cache_size=cache_size)

    def __eq__(self, other: object) -> bool:
        return self is other

    __hash__ = None  # type: ignore[assignment]

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        return self._cached_x_y[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        return self._cached_x_y[0]

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not implement _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not implement _inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """`log |det dy/dx|`, given both the input and the output."""
        raise NotImplementedError(f"{type(self).__name__} does not implement log_abs_det_jacobian")

    def forward_shape(self, shape: Shape) -> Shape:
        """The output's shape for an input of this shape."""
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        """The input's shape for an output of this shape."""
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Fixed(Transform):
    """A transform without parameters, so that all of one class are equal."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)


class _InverseTransform(Transform):
    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    domain = constraints.dependent_property(lambda self: self._inv.codomain, is_discrete=False)
    codomain = constraints.dependent_property(lambda self: self._inv.domain, is_discrete=False)
    bijective = property(lambda self: self._inv.bijective)
    sign = property(lambda self: self._inv.sign)

    @property
    def inv(self) -> Transform:
        return self._inv

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _InverseTransform) and self._inv == other._inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Shape) -> Shape:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._inv.forward_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._inv!r})"


def widened(constraint: Constraint, event_dim: int) -> Constraint:
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra > 0 else constraint
