"""The base class of distributions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

from rushlight._core.geometry import Size
from rushlight._core.state import note_a_new_setting
from rushlight._core.warn import warn
from rushlight._primitives.copies import check
from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.distributions import constraints
from rushlight.distributions._support import Shape
from rushlight.distributions.constraints import Constraint
from rushlight.distributions.utils import lazy_property

__all__ = ["Distribution"]


def _shown_without_reading(value: Any) -> str:
    """A constraint's setting, for a message that is made before anything is known to be wrong."""
    return str(value) if isinstance(value, int | float) else "..."


def _require(*demands: tuple[Constraint, Tensor, str]) -> None:
    """Each is a constraint, a value and a subject. All are queued before the first is read."""
    conditions = [constraint.check(value) for constraint, value, _ in demands]
    for holds, (constraint, _, subject) in zip(conditions, demands, strict=True):
        check(holds, ValueError, f"{subject} {constraint._described(_shown_without_reading)}")


class Distribution:
    """A batch of distributions. The shape of a sample ends in `batch_shape + event_shape`."""

    has_rsample = False
    has_enumerate_support = False
    _validate_args = __debug__

    # A class that states `_per_batch` can be expanded. These attributes, where they are set, are
    # tensors or distributions whose leading dimensions are the batch's.
    _per_batch: tuple[str, ...]
    _for_all_batches: tuple[str, ...] = ()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether parameters and values are checked, where `validate_args` is not given."""
        if value not in (True, False):
            raise ValueError(f"validation is either True or False, not {value!r}")
        note_a_new_setting()
        Distribution._validate_args = value

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()
        super().__init__()

    def _validate_parameters(self) -> None:
        kind, demands = type(self), []
        for name, constraint in self._stated("arg_constraints", {}).items():
            is_derived = name not in vars(self) and isinstance(
                getattr(kind, name, None), lazy_property
            )
            if not is_derived and not constraints.is_dependent(constraint):
                subject = f"parameter {name} of {kind.__name__} has invalid values: it must satisfy"
                demands.append((constraint, getattr(self, name), subject))
        _require(*demands)

    def _stated(self, name: str, otherwise: Any) -> Any:
        try:
            return getattr(self, name)
        except NotImplementedError:
            warn(f"{type(self).__name__} has no `{name}`; give it, or pass validate_args=False")
            return otherwise

    def _validate_sample(self, value: Tensor) -> None:
        """Raise ValueError unless the value has a fitting shape and lies in the support."""
        if not isinstance(value, Tensor):
            raise ValueError(f"the value must be a tensor, not {type(value).__name__}")
        shape, event = value.shape, self._event_shape
        whole = self._batch_shape + event
        pairs = zip(reversed(shape), reversed(whole), strict=False)
        if shape[len(shape) - len(event) :] != event or any(
            a != b and 1 not in (a, b) for a, b in pairs
        ):
            raise ValueError(
                f"a value of shape {list(shape)} does not fit batch_shape "
                f"{list(self._batch_shape)} and event_shape {list(event)}"
            )
        if (support := self._stated("support", None)) is not None:
            _require((support, value, f"a value is outside the support of {type(self).__name__},"))

    def _check(self, value: Tensor) -> None:
        if self._validate_args:
            self._validate_sample(value)

    def _not_implemented(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not implement {name}")

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        """The same distribution over a larger batch, with no parameter copied."""
        owner = next((each for each in type(self).__mro__ if "_per_batch" in vars(each)), None)
        if owner is None:
            raise self._not_implemented("expand")
        new, rank = self._get_checked_instance(owner, _instance), len(self._batch_shape)
        for name in self._per_batch:
            if name in vars(self) or not isinstance(getattr(owner, name, None), lazy_property):
                part = getattr(self, name)
                shape = part.batch_shape if isinstance(part, Distribution) else part.shape
                setattr(new, name, part.expand((*batch_shape, *shape[rank:])))
        for name in self._for_all_batches:
            setattr(new, name, getattr(self, name))
        Distribution.__init__(new, batch_shape, self._event_shape, validate_args=False)
        new._validate_args = self._validate_args
        return new

    def _get_checked_instance(self, cls: Any, _instance: Any = None) -> Self:
        if _instance is None and type(self).__init__ != cls.__init__:
            raise NotImplementedError(
                f"{type(self).__name__} has another __init__ than {cls.__name__}, so it needs an "
                "expand method of its own"
            )
        return self.__new__(type(self)) if _instance is None else _instance

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one sample of one distribution."""
        return self._event_shape

    if TYPE_CHECKING:  # a subclass gives each as a class attribute or as a property
        arg_constraints: ClassVar[dict[str, Constraint]]
        support: Any
    else:

        @property
        def arg_constraints(self):
            """The constraint on each parameter, by name."""
            raise self._not_implemented("arg_constraints")

        @property
        def support(self):
            """The constraint that samples satisfy."""
            raise self._not_implemented("support")

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._not_implemented("mean")

    @property
    def mode(self) -> Tensor:
        """The most probable value."""
        raise self._not_implemented("mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise self._not_implemented("variance")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draw `sample_shape` samples, through which no gradient flows."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draw samples that are differentiable in the parameters."""
        raise self._not_implemented("rsample")

    def sample_n(self, n: int) -> Tensor:
        """The old spelling of `sample((n,))`."""
        warn("sample_n(n) is deprecated; use sample((n,))", FutureWarning)
        return self.sample(Size((n,)))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the mass, at `value`."""
        raise self._not_implemented("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample at or below `value`."""
        raise self._not_implemented("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._not_implemented("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value, along a new first dimension. `expand` repeats it over the batch."""
        raise self._not_implemented("enumerate_support")

    def _enumerated(self, values: Tensor, expand: bool) -> Tensor:
        values = values.view(-1, *[1] * len(self._batch_shape), *self._event_shape)
        return values.expand(-1, *self._batch_shape, *self._event_shape) if expand else values

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise self._not_implemented("entropy")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def __repr__(self) -> str:
        given = ((name, vars(self)[name]) for name in self.arg_constraints if name in vars(self))
        parts = (f"{name}: {x if x.numel() == 1 else x.size()}" for name, x in given)
        return f"{type(self).__name__}({', '.join(parts)})"
