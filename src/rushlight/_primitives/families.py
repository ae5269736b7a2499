"""The kinds of primitive. A family supplies the rules that all its members share."""

from __future__ import annotations

import enum
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._backends.arrays import blas, broadcasting, host
from rushlight._core import dtypes, generated, placement
from rushlight._core.batching import with_sample_rank
from rushlight._core.devices import CPU, device
from rushlight._core.dispatch import call
from rushlight._core.primitive import Kernel, Params, Plan, Primitive, Rule
from rushlight._core.scalars import Expression, Formula
from rushlight._core.spec import Spec, broadcast_spec, common_dtype
from rushlight._core.tensor import Array
from rushlight._primitives.batching import BatchRule, Vectorized

Scalar = Callable[..., Expression]
_KIND_NAMES = {"b": "boolean", "i": "integer", "f": "floating", "c": "complex"}


def require_tensors(name: str, *operands: Spec | type) -> None:
    for operand in operands:
        if not isinstance(operand, Spec):
            raise TypeError(f"{name} expects a tensor, not {operand.__name__}")


def require_kind(name: str, dtype: dtypes.dtype, kinds: str) -> None:
    """`kinds` has a letter for each of boolean, integer, floating and complex that is accepted."""
    if dtype._kind not in kinds:
        accepted = " or ".join(_KIND_NAMES[kind] for kind in kinds)
        raise NotImplementedError(f"{name} works on {accepted} tensors, not on {dtype}")


class General(Primitive):
    """A primitive with its own rules.

    `spec` takes the operands' specs and the parameters, raises every error that needs no values,
    and returns the result's spec. `compute` takes arrays and the parameters. It must return new
    memory, in any dtype and layout. `update`, if given, does the same in place in the first
    operand. Operands named in `numbers` need not be tensors.

    `batch` is its rule under `vmap`; `batching` has the usual ones.
    """

    def __init__(
        self,
        name: str,
        signature: str,
        *,
        spec: Callable[..., Spec],
        derivatives: Sequence[Rule | None],
        batch: BatchRule,
        compute: Rule | None = None,
        specialise: Callable[[Plan], Kernel] | None = None,
        update: Rule | None = None,
        numbers: str = "",
        **traits: Any,
    ) -> None:
        if compute is None and specialise is None and update is None:
            raise TypeError(f"primitive {name} has no kernel")
        if not callable(batch):
            raise TypeError(f"primitive {name} has no batching rule")
        super().__init__(name, signature, derivatives, **traits)
        if isinstance(batch, Vectorized) and (unknown := set(batch.updates) - {*self.param_names}):
            raise TypeError(f"the batching rule of {name} names {sorted(unknown)}, which it lacks")
        self._spec, self._compute, self._update = spec, compute, update
        self._batch = batch
        self._specialise = specialise  # makes a kernel whose result already has the plan's spec
        self._numbers = {self.operand_names.index(operand) for operand in numbers.split()}

    def prepare(self, plan: Plan) -> None:
        for at, spec in enumerate(plan.operands):
            if type(spec) is not Spec and at not in self._numbers:
                require_tensors(self.name, spec)
        plan.spec = self._spec(*plan.arguments)

    def specialise(self, plan: Plan) -> Kernel:
        kernel = self._kernel(plan)
        return blas.with_fitting_threads(kernel, plan) if self.calls_blas else kernel

    def _kernel(self, plan: Plan) -> Kernel:
        spec, compute, update, params = plan.spec, self._compute, self._update, plan.params
        if self._specialise is not None:
            return self._specialise(plan)
        if compute is not None:
            conform = host.conformer(spec)
            return lambda *arrays: conform(compute(*(arrays + params)))
        assert update is not None

        def update_a_copy(first: Array, *others: Any) -> Array:
            result = first.copy() if spec.is_contiguous else host.copied(first, spec)
            update(result, *(others + params))
            return result

        return update_a_copy

    def writer(self, plan: Plan, target: Spec, is_first_operand: bool) -> Rule:
        update, params = self._update, plan.params
        if update is not None and is_first_operand:
            return lambda target, _, *arrays: update(target, *arrays, *params)
        return _compute_and_copy(plan)

    def batch(self, plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Any:
        return self._batch(plan, size, operands, is_batched)


def _compute_and_copy(plan: Plan) -> Rule:
    return lambda target, *arrays: host.assign(target, plan.kernel(*arrays))


class ViewOf(Primitive):
    """A primitive that shows its operand's memory another way, and so has no kernel.

    `layout` returns the view's spec and how many of the operand's elements it skips. `batched`
    takes the spec of a batch, that of one sample's view and the parameters, and gives the
    parameters for the whole batch. A view that may add dimensions in front gives `sample_rank`,
    which takes the specs of a sample and of its view, and says how many the samples need first.
    """

    is_view = True

    def __init__(
        self,
        name: str,
        params: str,
        *,
        layout: Callable[..., tuple[Spec, int]],
        transpose: Rule | None,
        batched: Callable[..., tuple[Any, ...]],
        sample_rank: Callable[[Spec, Spec], int] = lambda x, view: x.ndim,
    ) -> None:
        super().__init__(name, f"x; {params}", [transpose])
        self._layout, self.batched, self._sample_rank = layout, batched, sample_rank

    def batch(self, plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Any:
        batch = with_sample_rank(operands[0], self._sample_rank(plan.operands[0], plan.spec))
        result = call(self, batch, *self.batched(batch._spec_, plan.spec, *plan.params))
        return result if result.ndim == plan.spec.ndim + 1 else result.squeeze(1)

    def prepare(self, plan: Plan) -> None:
        if type(plan.operands[0]) is not Spec:
            require_tensors(self.name, *plan.operands)
        plan.spec, skipped = self._layout(*plan.arguments)
        plan.shift = skipped * plan.operands[0].dtype.itemsize


class Promote(enum.Enum):
    """How a pointwise result's dtype follows from its operands' common dtype."""

    COMMON = enum.auto()
    TO_FLOAT = enum.auto()
    TO_BOOL = enum.auto()
    TO_REAL = enum.auto()


class Pointwise(Primitive):
    """A primitive that broadcasts and promotes its operands, which may be numbers.

    `compute` gets arrays of one dtype, never a half-precision one. A derivative multiplies its
    first argument by the slope, so it serves reverse and forward mode; conjugation is added here.
    `scalar` is the formula for generated code, for the dtype kinds in `scalar_kinds`. The first
    `conditions` operands are boolean and take no part in promotion. With `takes_out`, `compute`
    can put its last step into `out`, as a ufunc can.
    """

    def __init__(
        self,
        name: str,
        signature: str,
        compute: Rule,
        *derivatives: Rule | None,
        promote: Promote = Promote.COMMON,
        kinds: str = "bifc",
        scalar: Scalar | None = None,
        scalar_kinds: str = "bif",
        conditions: int = 0,
        takes_out: bool = False,
        **traits: Any,
    ) -> None:
        if promote is Promote.TO_BOOL or "f" not in kinds:
            derivatives = (None,) * len(signature.split(","))
        everyone = dict.fromkeys(signature.replace(",", " ").split(), placement.cpu_scalar)
        traits.setdefault("elsewhere", everyone)
        traits.setdefault("is_generated", scalar is not None)
        super().__init__(name, signature, derivatives, **traits)
        self.compute, self.promote = compute, promote
        self.kinds, self.conditions = kinds, conditions
        self.formula = scalar and Formula(scalar, len(self.operand_names))
        self.scalar_kinds = scalar_kinds
        self._takes_out = takes_out or isinstance(compute, np.ufunc)

    def home(self, specs: Sequence[Spec]) -> device:
        away = [spec for spec in specs if spec.device is not CPU]
        return ([spec for spec in away if spec.ndim] or away or specs)[0].device

    def batch(self, plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Any:
        """Broadcasts. A batch of scalars is first cast and moved as a scalar would be."""
        common, spec = plan.common, plan.spec
        for position, operand in enumerate(operands):
            if is_batched[position]:
                dtype = dtypes.bool_ if position < self.conditions else common
                if operand._spec_.dtype is not dtype or operand._spec_.device is not spec.device:
                    operand = operand.to(device=spec.device, dtype=dtype)
                operands[position] = with_sample_rank(operand, spec.ndim)
        return call(self, *operands)

    def prepare(self, plan: Plan) -> None:
        specs = [operand for operand in plan.operands if isinstance(operand, Spec)]
        if self.conditions or not specs:
            require_tensors(self.name, *plan.operands[: self.conditions or 1])
        for condition in plan.operands[: self.conditions]:
            if condition.dtype is not dtypes.bool_:
                raise RuntimeError(f"{self.name} needs a boolean condition, not {condition.dtype}")
        common = common_dtype(plan.operands[self.conditions :])
        if self.promote is Promote.TO_FLOAT:
            common = dtypes.to_floating(common)
        result = plan.common = common
        require_kind(self.name, common, self.kinds)
        if self.promote is Promote.TO_BOOL:
            result = dtypes.bool_
        elif self.promote is Promote.TO_REAL:
            result = common.to_real()
        spec = broadcast_spec(specs, result)
        plan.spec = spec if len(specs) == 1 else spec.on(self.home(specs))

    def specialise(self, plan: Plan) -> Kernel:
        specs, common = [each for each in plan.operands if isinstance(each, Spec)], plan.common
        compute, spec, conform = self.compute, plan.spec, host.conformer(plan.spec)
        if cast := self._caster(plan, common):
            return lambda *arrays: conform(compute(*cast(arrays)))
        if isinstance(compute, np.ufunc) and spec.ndim:
            if spec.is_contiguous:
                if not all(each.is_contiguous for each in specs):
                    return functools.partial(compute, order="C")
                if len(specs) == 2 and spec.dtype is common:
                    return broadcasting.by_repeating(compute, specs[0], specs[1], spec) or compute
                return compute
            if all(each is spec for each in specs):  # a ufunc keeps its operands' layout
                return compute
        if spec.is_contiguous:
            dtype = spec.numpy
            return lambda *arrays: np.asarray(compute(*arrays), dtype, "C")
        return lambda *arrays: conform(compute(*arrays))

    def without_numbers(self, plan: Plan, operands: Params) -> tuple[Plan, Params]:
        """For a call that is to be repeated: the same with its numbers converted beforehand."""
        common, is_number = plan.common, [each in (int, float) for each in plan.operands]
        is_usual = type(self).specialise is Pointwise.specialise
        if not (is_usual and any(is_number) and dtypes.for_arithmetic(common) is common):
            return plan, operands
        specs, arrays = list(plan.operands), list(operands)
        for at in itertools.compress(itertools.count(), is_number):
            specs[at], arrays[at] = (
                plan.spec.fresh((), common),
                host.number_array(arrays[at], common),
            )
        other = self.plan(tuple(specs))
        return (other, tuple(arrays)) if other.spec is plan.spec else (plan, operands)

    def _caster(self, plan: Plan, common: dtypes.dtype) -> Rule | None:
        """What turns the operands into arrays for `compute`, unless they all are already."""
        is_wide = dtypes.for_arithmetic(common) is common
        # A ufunc gives a Python number its array's floating dtype by itself.
        takes_numbers = common._differentiable and isinstance(self.compute, np.ufunc)
        casts = [
            (position, self._cast(operand, common))
            for position, operand in enumerate(plan.operands)
            if position >= self.conditions
            and not (is_wide and isinstance(operand, Spec) and operand.dtype is common)
        ]
        if not casts or (
            is_wide and takes_numbers and all(plan.operands[at] in (int, float) for at, _ in casts)
        ):
            return None

        def cast_all(operands: Sequence[Any]) -> list[Array]:
            arrays = list(operands)
            for position, cast in casts:
                arrays[position] = cast(arrays[position])
            return arrays

        return cast_all

    def _cast(self, operand: Spec | type, common: dtypes.dtype) -> Callable[[Any], Array]:
        wide = dtypes.for_arithmetic(common)
        # A scalar keeps its digits in half-precision arithmetic, but is compared as a half.
        is_scalar = not getattr(operand, "ndim", 0)
        first = wide if is_scalar and self.promote is not Promote.TO_BOOL else common
        is_plain = isinstance(operand, Spec) or (wide._differentiable and operand in (int, float))
        if is_plain and first in (wide, getattr(operand, "dtype", None)):
            return lambda value: np.asarray(value, wide._numpy)
        if isinstance(operand, Spec):
            return lambda array: np.asarray(np.asarray(array, first._numpy), wide._numpy)
        return lambda number: np.asarray(host.number_array(number, first), wide._numpy)

    def is_exact(self, plan: Plan) -> bool:
        return self.formula is not None and not (self.formula.is_costly or plan.common.is_complex)

    def writer(self, plan: Plan, target: Spec, is_first_operand: bool) -> Rule:
        if plan.generated_work and target is plan.spec:
            return generated.writer_for(plan, self._numpy_writer(plan, target))
        if plan.generated_work and not self.is_exact(plan):
            return _compute_and_copy(plan)
        return self._numpy_writer(plan, target)

    def _numpy_writer(self, plan: Plan, target: Spec) -> Rule:
        compute, common = self.compute, plan.common
        is_wide = dtypes.for_arithmetic(common) is common
        if not (self._takes_out and is_wide and target.dtype is plan.spec.dtype):
            return _compute_and_copy(plan)
        if cast := self._caster(plan, common):
            return lambda target, *arrays: compute(*cast(arrays), out=target)
        if len(plan.operands) == 2:
            return lambda target, x, y: compute(x, y, out=target)
        return lambda target, *arrays: compute(*arrays, out=target)

    def pull_back(self, rule: Rule, gradient: Any, arguments: Sequence[Any]) -> Any:
        if gradient._spec_.dtype.is_complex:
            return rule(gradient.conj(), *arguments).conj()
        result = rule(gradient, *arguments)
        return result.conj() if self.promote is Promote.TO_REAL else result
