"""Primitives with several results, such as the factors of a matrix.

Dispatch, the tape and the compiler know one result for each call. So they see one vector, in which
the flattened results follow each other, and only this module packs and unpacks it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.batching import batched_spec
from rushlight._core.dispatch import call
from rushlight._core.primitive import Kernel, Plan, Rule
from rushlight._core.spec import Spec
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies, views
from rushlight._primitives.families import General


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

    def _filling(self, fill: Callable[..., None], plan: Plan) -> Kernel:
        specs = self.result_specs(*plan.arguments)
        ends = list(itertools.accumulate(spec.numel for spec in specs))

        def kernel(*arrays: Array, out: Array | None = None) -> Array:
            packed = np.empty(plan.spec.shape, plan.spec.numpy) if out is None else out
            pairs = zip(specs, ends, strict=True)
            fill(plan, arrays, [packed[end - x.numel : end].reshape(x.shape) for x, end in pairs])
            return packed

        return kernel

    def __call__(self, *arguments: Any) -> tuple[Tensor, ...]:
        """The results, each in memory of its own."""
        return tuple(call(copies.convert, *each) for each in self._parts(arguments))

    def as_views(self, *arguments: Any) -> tuple[Tensor, ...]:
        """The results without a copy and with any strides, for a caller that only reads them."""
        return tuple(_cast(part, spec.dtype) for part, spec in self._parts(arguments))

    def _parts(self, arguments: tuple[Any, ...]) -> zip[tuple[Tensor, Spec]]:
        packed, count = call(self, *arguments), len(arguments) - len(self.param_names)
        operands = (x._spec_ if isinstance(x, Tensor) else type(x) for x in arguments[:count])
        specs = self.result_specs(*operands, *arguments[count:])
        return zip(_unpack(packed, specs), specs, strict=True)

    def batch(self, plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
        results = super().batch(plan, size, operands, is_batched)
        if isinstance(results, Tensor):  # the rule called this primitive on the whole batch
            specs = self.result_specs(*plan.arguments)
            results = _unpack(results, [batched_spec(spec, size) for spec in specs])
        return _pack(results, size)

    def _names_read_by(self, rule: Rule) -> tuple[str, ...]:
        """A rule first gets all that the results' specs depend on, and then what it names."""
        assert isinstance(rule, _UnpackingRule)
        rule.names = super()._names_read_by(rule.rule)
        return *(f"{each}_spec" for each in self.operand_names), *self.param_names, *rule.names


class Apart(dict[int, Tensor]):
    """The gradients of the results that were used, by where they start. It spares packing them."""

    def parts(self, specs: Sequence[Spec]) -> list[Tensor]:
        starts = itertools.accumulate((hint(spec.numel) for spec in specs), initial=0)
        zero = next(iter(self.values())).new_zeros(())
        return [
            self[start].reshape(spec.shape) if start in self else zero.expand(spec.shape)
            for spec, start in zip(specs, starts, strict=False)
        ]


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
        specs = primitive.result_specs(*operands, *arguments[count:end])
        wide = [dtypes.for_arithmetic(spec.dtype) for spec in specs]
        if "out" in self.names:
            at = self.names.index("out")
            named[at] = tuple(map(_cast, _unpack(named[at], specs), wide))
        pairs = zip(
            g.parts(specs) if isinstance(g, Apart) else _unpack(g, specs), wide, strict=True
        )
        gradients = tuple(_cast(x, dtype) if dtype._differentiable else None for x, dtype in pairs)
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


def _unpack(packed: Tensor, specs: Sequence[Spec]) -> list[Tensor]:
    """Views with the results' shapes. They are real where those are, but are not cast."""
    parts, ends = [], itertools.accumulate(spec.numel for spec in specs)
    for spec, end in zip(specs, ends, strict=True):
        part = call(views.slice_, packed, 0, end - spec.numel, end, 1).view(spec.shape)
        parts.append(part if spec.dtype.is_complex else part.real)
    return parts
