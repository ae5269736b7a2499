"""Primitives with several results, such as the factors of a matrix.

Dispatch, the tape and the compiler know one result for each call. So they see one vector, in which
the flattened results follow each other, and only this module packs and unpacks it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._core.batching import batched_spec
from rushlight._core.dispatch import call
from rushlight._core.primitive import Kernel, Params, Plan, Rule, plan_table, remember
from rushlight._core.spec import Spec
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies, views
from rushlight._primitives.families import General


class _Part(NamedTuple):
    """A result, and where it lies in the packed vector."""

    spec: Spec
    start: int
    end: int


_LAYOUTS: dict[Plan, list[_Part]] = plan_table()


def _laid_out(specs: Sequence[Spec]) -> list[_Part]:
    ends = itertools.accumulate((spec.numel for spec in specs), initial=0)
    return [_Part(x, *span) for x, span in zip(specs, itertools.pairwise(ends), strict=True)]


class MultipleResults(General):
    """A primitive that is called as a function, and returns a tuple of tensors.

    It is defined as a `General` is, with a tuple wherever that has a result: from `spec`,
    `compute`, `decompose` and `batch`, and as a derivative rule's gradient and `out`. The gradient
    of an unused result is zeros, and that of an integer one is None. In place of `compute`, `fill`
    takes the plan, the operands and contiguous arrays to write the results to, all of one dtype.
    """

    def __init__(
        self,
        name: str,
        signature: str,
        *,
        spec: Callable[..., Sequence[Spec]],
        derivatives: Sequence[Rule | None],
        batch: Rule,
        compute: Callable[..., Sequence[Array]] | None = None,
        fill: Callable[[Plan, Sequence[Array], list[Array]], None] | None = None,
        decompose: Callable[..., Sequence[Tensor]] | None = None,
        **traits: Any,
    ) -> None:
        self.result_specs = spec
        super().__init__(
            f"{name}_packed",
            signature,
            spec=lambda *arguments: _packed_spec(spec(*arguments)),
            compute=compute and (lambda *arguments: np.concatenate(compute(*arguments), axis=None)),
            specialise=fill and functools.partial(self._filling, fill),
            derivatives=[rule and _UnpackingRule(self, rule) for rule in derivatives],
            batch=batch,
            decompose=decompose and (lambda *arguments: _pack(decompose(*arguments))),
            **traits,
        )
        self.fills = fill is not None

    def layout(self, arguments: Params) -> list[_Part]:
        """The results for a plan's arguments."""
        plan = self.plans.get(arguments)
        if plan in _LAYOUTS:
            return _LAYOUTS[plan]
        parts = _laid_out(self.result_specs(*arguments))
        return remember(_LAYOUTS, plan, parts) if plan else parts

    def _filling(self, fill: Callable[..., None], plan: Plan) -> Kernel:
        parts = self.layout(plan.arguments)

        def kernel(*arrays: Array, out: Array | None = None) -> Array:
            packed = np.empty(plan.spec.shape, plan.spec.numpy) if out is None else out
            fill(plan, arrays, [packed[start:end].reshape(x.shape) for x, start, end in parts])
            return packed

        return kernel

    def __call__(self, *arguments: Any, by: Rule = call) -> tuple[Tensor, ...]:
        """The results, each in memory of its own. `by` is what calls the primitive."""
        packed, parts = by(self, *arguments), self._layout_of_call(arguments)
        return tuple([call(copies.convert, _view(packed, x), x.spec) for x in parts])

    def as_views(self, *arguments: Any, by: Rule = call) -> tuple[Tensor, ...]:
        """The results without a copy and with any strides, for a caller that only reads them."""
        packed, parts = by(self, *arguments), self._layout_of_call(arguments)
        return tuple([_cast(_view(packed, x), x.spec.dtype) for x in parts])

    def _layout_of_call(self, arguments: Params) -> list[_Part]:
        count = len(arguments) - len(self.param_names)
        operands = [x._spec_ if isinstance(x, Tensor) else type(x) for x in arguments[:count]]
        return self.layout((*operands, *arguments[count:]))

    def batch(self, plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
        results = super().batch(plan, size, operands, is_batched)
        if isinstance(results, Tensor):  # the rule called this primitive on the whole batch
            specs = [batched_spec(x.spec, size) for x in self.layout(plan.arguments)]
            results = [_view(results, part) for part in _laid_out(specs)]
        return _pack(results, size)

    def _names_read_by(self, rule: Rule) -> tuple[str, ...]:
        """A rule first gets all that the results' specs depend on, and then what it names."""
        assert isinstance(rule, _UnpackingRule)
        rule.names = super()._names_read_by(rule.rule)
        return *(f"{each}_spec" for each in self.operand_names), *self.param_names, *rule.names


class Apart(dict[int, Tensor]):
    """The gradients of the results that were used, by where they start. It spares packing them."""

    def of(self, part: _Part) -> Tensor:
        if (gradient := self.get(hint(part.start))) is not None:
            return gradient.reshape(part.spec.shape)
        return next(iter(self.values())).new_zeros(()).expand(part.spec.shape)


class _UnpackingRule:
    """A derivative rule on tuples, as one on the packed vector."""

    names: tuple[str, ...]  # what the rule asks for

    def __init__(self, primitive: MultipleResults, rule: Rule) -> None:
        self.primitive, self.rule = primitive, rule

    def __call__(self, g: Tensor | Apart, *arguments: Any) -> Tensor:
        primitive = self.primitive
        count = len(primitive.operand_names)
        end = count + len(primitive.param_names)
        operands, named = list(arguments[:count]), list(arguments[end:])
        if primitive.is_variadic:
            operands += operands.pop()
        parts = primitive.layout((*operands, *arguments[count:end]))
        wide = [(part, dtypes.for_arithmetic(part.spec.dtype)) for part in parts]
        if "out" in self.names:
            at = self.names.index("out")
            named[at] = tuple(_cast(_view(named[at], part), dtype) for part, dtype in wide)
        take = g.of if isinstance(g, Apart) else functools.partial(_view, g)
        gradients = tuple(
            _cast(take(x), dtype) if dtype._differentiable else None for x, dtype in wide
        )
        return self.rule(gradients, *named)


def _cast(x: Tensor, dtype: dtypes.dtype) -> Tensor:
    return x if x._spec_.dtype is dtype else x.to(dtype)


def _packed_dtype(results: Sequence[Spec]) -> dtypes.dtype:
    """Beside integers it has double precision, which holds them exactly up to 2 ** 53."""
    common = functools.reduce(dtypes.promote_types, (spec.dtype for spec in results))
    if common._differentiable and not all(spec.dtype._differentiable for spec in results):
        return dtypes.promote_types(common, dtypes.float64)
    return common


def _packed_spec(results: Sequence[Spec]) -> Spec:
    return results[0].fresh((sum(spec.numel for spec in results),), _packed_dtype(results))


def _pack(results: Sequence[Tensor], *batch: int) -> Tensor:
    dtype, dim = _packed_dtype([each._spec_ for each in results]), len(batch)
    rows = (_cast(x, dtype).reshape(*batch, x.shape[dim:].numel()) for x in results)
    return call(copies.cat, *rows, dim)


def _view(packed: Tensor, part: _Part) -> Tensor:
    """With the result's shape. It is real where that is, but is not cast."""
    spec, start, end = part
    flat = call(views.slice_, packed, 0, start, end, 1)
    shaped = flat if spec.ndim == 1 else call(views.view, flat, spec.shape)
    return shaped.real if packed._spec_.dtype.is_complex and not spec.dtype.is_complex else shaped
