"""An operator's rules under autograd, forward mode and `vmap`, from what its user registered.

Each call goes down the levels as a custom `Function` does. That knows only flat arguments and
results, so lists of tensors are spread out for it, and gathered again for the user's functions.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import pytree
from rushlight._core.batching import Batch
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._ops.manipulation import stack
from rushlight._primitives.copies import check
from rushlight.autograd import _engine as engine
from rushlight.autograd._function_levels import VmapInfo, _has_a_tangent, applied
from rushlight.autograd._function_node import FunctionCtx, listed
from rushlight.autograd.function import observed
from rushlight.func import vjp
from rushlight.library import _kernels as kernels
from rushlight.library._definition import BACKWARD, EXPLICIT, SETUP_CONTEXT, VMAP, Definition
from rushlight.library._schema import Argument, FunctionSchema

Lengths = tuple[int | None, ...]  # of each value that is a list of tensors
Step = Callable[[list[Any]], list[Any]]  # from a value for each argument to one for each result


def _spread(declared: Sequence[Argument], values: Sequence[Any]) -> tuple[list[Any], Lengths]:
    lengths = tuple(
        len(value) if each.is_tensor_list and value is not None else None
        for each, value in zip(declared, values, strict=True)
    )
    pairs = zip(values, lengths, strict=True)
    return [x for value, length in pairs for x in ([value] if length is None else value)], lengths


def _gathered(flat: Sequence[Any], lengths: Lengths) -> list[Any]:
    items = iter(flat)
    return [next(items) if n is None else [next(items) for _ in range(n)] for n in lengths]


def through_levels(
    definition: Definition, values: list[Any], again: Step, beneath: Step
) -> list[Any]:
    """The results with their history. `again` is the whole call, for the level under a `vmap`."""
    rules = _Rules(definition, values, again, beneath)
    outputs = rules.apply(*_spread(definition.schema.arguments, values)[0])
    return _gathered(outputs, rules.outputs)


class _Rules:
    """Stands for a `Function`. Its results end with the arguments whose history a write ends."""

    outputs: Lengths

    def __init__(self, definition: Definition, values: list[Any], again: Step, beneath: Step):
        self._definition, self._schema = definition, definition.schema
        self._again, self._beneath, self.__name__ = again, beneath, self._schema.full_name
        flat, self._inputs = _spread(self._schema.arguments, values)
        written = {id(each) for each in self._schema.written(values) if not each.is_leaf}
        self._dirty = [at for at, each in enumerate(flat) if id(each) in written]
        self._has_tangent = list(map(_has_a_tangent, flat))
        depths = enumerate(state.stack.levels, 1)
        self._last_differentiating = max(
            (n for n, x in depths if not isinstance(x, Batch)), default=0
        )

    @property
    def recipe(self) -> tuple[FunctionSchema, list[Any]]:
        """For `rushlight check`: the schema, and the kernel, backward and `setup_context`."""
        find = self._definition.kernel
        return self._schema, [find("CPU", EXPLICIT), find(BACKWARD), find(SETUP_CONTEXT)]

    def apply(self, *args: Any) -> Any:
        return (observed if self._definition.kernel(BACKWARD) else applied)(self, args, {})

    def _defines(self, name: str) -> bool:
        return True

    def _flat_results(self, results: list[Any], args: Sequence[Any]) -> tuple[Any, ...]:
        flat, self.outputs = _spread(self._schema.returns, results)
        return *flat, *(args[at] for at in self._dirty)

    def _run(self, ctx: FunctionCtx, args: Sequence[Any], kwargs: object) -> tuple[Any, ...]:
        results = self._flat_results(self._beneath(_gathered(args, self._inputs)), args)
        self._save(ctx, args, results)
        return results

    def _by_argument(self, flags: Sequence[bool]) -> Any:
        return self._schema.split(_gathered(flags, self._inputs))[0]

    def setup_context(self, ctx: FunctionCtx, args: Sequence[Any], results: Sequence[Any]) -> None:
        """After `vmap`'s rule. The calls that it made have their own contexts."""
        if len(state.stack.levels) < self._last_differentiating:
            self._save(ctx, args, results)

    def _save(self, ctx: FunctionCtx, args: Sequence[Any], results: Sequence[Any]) -> None:
        ctx.mark_dirty(*(args[at] for at in self._dirty))
        flags, setup = ctx.needs_input_grad, self._definition.kernel(SETUP_CONTEXT)
        varying = [x or y for x, y in zip(flags, self._has_tangent, strict=True)]
        if setup is not None and any(varying):
            inputs, keywords = self._schema.split(_gathered(args, self._inputs))
            output = self._schema.returned(_gathered(results, self.outputs))
            ctx.needs_input_grad = self._by_argument(varying)
            extra = {"keyword_only_inputs": keywords} if keywords else {}
            setup(ctx=ctx, inputs=inputs, output=output, **extra)
            ctx.needs_input_grad = flags
        if any(self._has_tangent):
            moving = [x if y else None for x, y in zip(args, self._has_tangent, strict=True)]
            outputs = [each if isinstance(each, Tensor) else None for each in results]
            ctx.save_for_forward(*moving, *outputs, *ctx.saved_tensors)

    def backward(self, ctx: FunctionCtx, *gradients: Any) -> list[Any]:
        name, flags = self.__name__, ctx.needs_input_grad
        if (backward := self._definition.kernel(BACKWARD)) is None:
            raise RuntimeError(
                f"{name} has no autograd formula, so it cannot be differentiated; add one with "
                "register_autograd"
            )
        ctx.needs_input_grad = self._by_argument(flags)
        try:
            returned = backward(ctx, *_gathered(gradients, self.outputs))
        finally:
            ctx.needs_input_grad = flags
        is_for_a_list = self._inputs[0] is not None and not isinstance(returned, tuple)
        found = [returned] if is_for_a_list else listed(returned)
        flat: list[Any] = []
        for each, length in zip(self._schema.arguments, self._inputs, strict=True):
            if not found and each.kind == "Tensor" and not each.defaults:
                raise RuntimeError(f"the backward of {name} returned no gradient for {each.name}")
            gradient = found.pop(0) if found else None
            if length is None:
                is_empty = all(each is None for each in pytree.tree_leaves(gradient))
                flat.append(None if is_empty else gradient)
            elif gradient is None:
                flat += [None] * length
            elif isinstance(gradient, (list, tuple)) and len(gradient) == length:
                flat += gradient
            else:
                raise RuntimeError(
                    f"the backward of {name} must return a list of {length} for {each.name}"
                )
        return flat + found

    def jvp(self, ctx: FunctionCtx, *tangents: Any) -> list[Any]:
        """The backward is linear in its gradients, so its own backward is the forward rule."""
        if self._schema.is_mutable:
            self.backward(ctx)  # which raises, since such an operator cannot have a formula
        kept, count = ctx.saved_tensors, len(tangents)
        end = count + sum(1 if n is None else n for n in self.outputs) + len(self._dirty)
        inputs, outputs = kept[:count], kept[count:end]
        ctx.save_for_backward(*kept[end:])
        pairs = zip(inputs, tangents, strict=True)
        ctx.needs_input_grad = tuple(x is not None and t is not None for x, t in pairs)
        ones = {
            at: y.new_ones(y.shape)
            for at, y in enumerate(outputs)
            if y is not None and y.dtype._differentiable
        }

        def pulled(gradients: dict[int, Tensor]) -> dict[int, Tensor]:
            zeros = [y if y is None else y.new_zeros(y.shape) for y in outputs]
            found = self.backward(ctx, *(gradients.get(at, y) for at, y in enumerate(zeros)))
            return {
                at: self._linear(found[at], inputs[at])
                for at, is_needed in enumerate(ctx.needs_input_grad)
                if is_needed and found[at] is not None
            }

        if not ones:
            return [None] * len(outputs)
        reached, transposed = vjp(pulled, ones)[:2]
        (found,) = transposed({at: tangents[at] for at in reached})
        return [found.get(at) for at in range(len(outputs))]

    def _linear(self, gradient: Tensor, x: Tensor) -> Tensor:
        gradient = engine.validated(gradient, x._spec_, f"the backward of {self.__name__}")
        if not gradient.requires_grad:
            message = f"forward mode differentiates the backward of {self.__name__}, which detaches"
            check(
                gradient == 0, RuntimeError, f"{message} its gradient or computes outside Rushlight"
            )
        return gradient

    def vmap(self, info: VmapInfo, in_dims: tuple[Any, ...], *args: Any) -> tuple[Any, Any]:
        values, dims = _gathered(args, self._inputs), _gathered(in_dims, self._inputs)
        if VMAP in self._definition.kernels:
            results, out_dims = self._by_its_rule(info, dims, values)
        else:
            results = self._by_a_loop(info.batch_size, in_dims, args)
            out_dims = [0] * len(_spread(self._schema.returns, results)[0])
        return self._flat_results(results, args), (*out_dims, *(in_dims[at] for at in self._dirty))

    def _by_its_rule(
        self, info: VmapInfo, dims: list[Any], values: list[Any]
    ) -> tuple[list[Any], list[Any]]:
        schema = self._schema
        args, kwargs = schema.split(values)
        returned = self._definition.kernels[VMAP](info, schema.split(dims)[0], *args, **kwargs)
        if not isinstance(returned, tuple) or len(returned) != 2:
            raise RuntimeError(f"the vmap rule of {self.__name__} must return (outputs, out_dims)")
        results = schema.results_of(returned[0], "its vmap rule")
        flat, out_dims = _spread(schema.returns, results)[0], pytree.tree_leaves(returned[1])
        out_dims = (
            pytree.broadcast_prefix(returned[1], pytree.tree_structure(returned[0])) or out_dims
        )
        if flat and len(out_dims) != len(flat):
            raise RuntimeError(f"the vmap rule of {self.__name__} needs an out_dim for each output")
        return results, out_dims[: len(flat)]

    def _by_a_loop(self, size: int, in_dims: Sequence[Any], args: Sequence[Any]) -> list[Any]:
        is_batch = [
            dim == 0 and isinstance(x, Tensor) for x, dim in zip(args, in_dims, strict=True)
        ]
        shared = _gathered(
            [None if y else x for x, y in zip(args, is_batch, strict=True)], self._inputs
        )
        if self._schema.written(shared):
            raise RuntimeError(
                f"under vmap, {self.__name__} cannot write to a tensor that all samples share"
            )

        def sample(pick: Callable[[Tensor], object]) -> list[Any]:
            return _gathered(
                [pick(x) if y else x for x, y in zip(args, is_batch, strict=True)], self._inputs
            )

        if not size:
            model = args[is_batch.index(True)]
            fakes, _ = kernels.promised(
                self._definition, sample(lambda x: x._spec_.fresh(x.shape[1:]))
            )
            return pytree.tree_map_only(
                Tensor,
                lambda y: model.new_zeros((0, *y.shape), dtype=y.dtype, device=y.device),
                fakes,
            )
        rows = [self._again(sample(operator.itemgetter(at))) for at in range(size)]
        if len(found := {", ".join(map(kernels.description, row)) for row in rows}) > 1:
            raise RuntimeError(
                f"under vmap, {self.__name__} must give all samples results of one kind, but it "
                f"returned {' and '.join(sorted(found)[:2])}"
            )
        return pytree.tree_map(lambda *ys: stack(ys) if isinstance(ys[0], Tensor) else ys[0], *rows)
