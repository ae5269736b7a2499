"""Derivatives of a function at given tensors, taken on the ordinary tape.

Inputs and outputs are a tensor or a tuple of them. Results have a history only with `create_graph`.
With `strict`, a derivative that is zero for want of any dependence is an error.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rushlight._core import marks
from rushlight._core.batching import Batch
from rushlight._core.dispatch import call
from rushlight._core.kinds import ZERO, innermost, kind_of, unwrap_closed
from rushlight._core.missing import missing_name
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._primitives import copies
from rushlight.autograd._differentiate import Differentiate
from rushlight.autograd._engine import grad
from rushlight.autograd._replayable import replayable
from rushlight.autograd.forward_ad import dual_level, make_dual, unpack_dual
from rushlight.autograd.grad_mode import inference_mode

__calls__ = marks.Calls.FOR_THE_USER  # the function that it is given may be a public one

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Function = Callable[..., Any]
Tensors = Tensor | tuple[Tensor, ...]
_STRATEGIES = ("reverse-mode", "forward-mode")


@replayable
def vjp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and `v` times its Jacobian. `v` may be left out for a single number."""
    with _recording():
        variables = _variables(inputs, create_graph)
        returned = func(*variables)
        outputs = _outputs(returned, strict)
        found = _pulled(outputs, variables, _vector(v, outputs, "output"), create_graph)
        product = _filled(found, variables, "input", create_graph, strict)
    return _result(outputs, returned, create_graph), _result(product, inputs, create_graph)


@replayable
def jvp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and its Jacobian times `v`. `v` may be left out for a single number.

    It differentiates the backward pass, so a custom `Function` needs no `jvp`.
    """
    with _recording():
        variables = _variables(inputs, create_graph)
        vector = _vector(v, variables, "input")
        returned = func(*variables)
        outputs = _outputs(returned, strict)
        seeds = [y.new_zeros(y.shape).requires_grad_(y.requires_grad) for y in outputs]
        gradients = _pulled(outputs, variables, seeds, create_graph=True)
        gradients = _filled(gradients, variables, "input", False, strict)
        found = _pulled(gradients, seeds, vector, create_graph)
        product = _filled(found, outputs, "output", create_graph, strict)
    return _result(outputs, returned, create_graph), _result(product, returned, create_graph)


@replayable
def jacobian(
    func: Function,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivatives of `func`: `result[i][j]` has the shape of output i, then that of input j.

    `vectorize` computes the rows (in "forward-mode", the columns) as one batch, not in a loop.
    """
    if strategy not in _STRATEGIES:
        raise AssertionError(f"the strategy must be one of {_STRATEGIES}, not {strategy!r}")
    with _recording():
        by_mode = _by_rows if strategy == "reverse-mode" else _by_columns
        returned, blocks = by_mode(func, inputs, create_graph, vectorize)
        sources, rows = _tensors(inputs, "the inputs"), []
        for output, row in zip(_tensors(returned, "the function's output"), blocks, strict=True):
            filled = _filled(row, sources, "input", create_graph, strict, output.shape)
            rows.append(filled)
    results = tuple(_result(row, inputs, create_graph) for row in rows)
    return results if isinstance(returned, tuple) else results[0]


@replayable
def hessian(
    func: Function,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a function that returns a single number.

    `result[i][j]` has the shape of input i, then that of input j.
    """
    gradient = _Gradient(func, inputs, strict)
    return jacobian(gradient, inputs, create_graph, strict, vectorize, outer_jacobian_strategy)


@replayable
def vhp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, which is a single number, and `v` times its Hessian."""
    gradient = _Gradient(func, inputs, strict)
    product = vjp(gradient, inputs, v, create_graph, strict)[1]
    return _result([gradient.value], gradient.value, create_graph), product


@replayable
def hvp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)` and its Hessian times `v`. If that is symmetric, `vhp` is cheaper."""
    gradient = _Gradient(func, inputs, strict)
    product = jvp(gradient, inputs, v, create_graph, strict)[1]
    return _result([gradient.value], gradient.value, create_graph), product


class _Gradient:
    """The gradient of a function that returns a single number. It keeps that number."""

    value: Tensor

    def __init__(self, func: Function, inputs: Tensors, strict: bool) -> None:
        self._func, self._inputs, self._strict = func, inputs, strict

    def __call__(self, *arguments: Tensor) -> Any:
        # Forward mode passes duals, which have no history yet.
        variables = [x if x.requires_grad else x.requires_grad_() for x in arguments]
        self.value = self._func(*variables)
        outputs = _outputs(self.value, self._strict)
        if isinstance(self.value, tuple) or self.value.numel() != 1:
            raise RuntimeError(
                "second derivatives need a function that returns one tensor of one element, not "
                f"{getattr(self.value, '_spec_', 'a tuple')}"
            )
        found = _pulled(outputs, variables, [None], create_graph=True)
        return _result(_filled(found, variables, "input", True, self._strict), self._inputs, True)


# Arguments and results


@contextlib.contextmanager
def _recording() -> Iterator[None]:
    """Inside a transform the ordinary tape is out of reach, so the call gets one of its own."""
    with inference_mode(False), Differentiate() if state.stack.levels else contextlib.nullcontext():
        yield


def _tensors(value: Any, subject: str) -> tuple[Tensor, ...]:
    tensors = value if isinstance(value, tuple) else (value,)
    for each in tensors:
        if not isinstance(each, Tensor):
            raise TypeError(
                f"{subject} must be a tensor or a tuple of tensors, but has {type(each).__name__}"
            )
    return tensors


def _sources(inputs: Tensors, create_graph: bool) -> list[Tensor]:
    """New tensors, so that an input is told from the same tensor in another role."""
    tensors = _tensors(inputs, "the inputs")
    return [x.view_as(x) if create_graph else x.detach() for x in tensors]


def _variables(inputs: Tensors, create_graph: bool) -> list[Tensor]:
    # Only a copy belongs to the innermost level; a view stays at its base's.
    sources = [x.clone() if state.stack.levels else x for x in _sources(inputs, create_graph)]
    return [x if x.requires_grad else x.requires_grad_() for x in sources]


def _outputs(returned: Any, strict: bool) -> tuple[Tensor, ...]:
    outputs = _tensors(returned, "the function's output")
    for position, output in enumerate(outputs):
        if strict and not output.requires_grad:
            raise RuntimeError(f"output {position} does not require grad; strict=True forbids that")
    return outputs


def _vector(v: Tensors | None, like: Sequence[Tensor], role: str) -> Sequence[Tensor]:
    if v is None:
        if len(like) != 1 or like[0].numel() != 1:
            raise RuntimeError(f"v can be left out only if the {role} is a single number")
        return [like[0].new_ones(like[0].shape)]
    vector = _tensors(v, "v")
    given, needed = ([tuple(each.shape) for each in group] for group in (vector, like))
    if given != needed:
        raise RuntimeError(f"v needs the shape of each {role}, {needed}, but has {given}")
    return vector


def _filled(
    found: Sequence[Tensor | None],
    like: Sequence[Tensor],
    role: str,
    create_graph: bool,
    strict: bool,
    leading: Sequence[int] = (),
) -> list[Tensor]:
    """The derivatives, with zeros for those that are missing."""
    for position, each in enumerate(found):
        if strict and each is None:
            raise RuntimeError(
                f"{role} {position} is independent of an {'output' if role == 'input' else 'input'}"
                "; give strict=False to get zeros"
            )
        if strict and create_graph and each is not None and not each.requires_grad:
            raise RuntimeError(
                f"the derivative for {role} {position} is independent of the inputs, so it has no "
                "history; give strict=False to accept that"
            )
    return [
        x.new_zeros((*leading, *x.shape)) if each is None else _writable(each)
        for each, x in zip(found, like, strict=True)
    ]


def _writable(tensor: Tensor) -> Tensor:
    inner = innermost(tensor)
    return tensor.clone() if kind_of(inner) is ZERO or inner._spec_.repeats_elements else tensor


def _result(tensors: Sequence[Tensor], like: Any, create_graph: bool) -> Any:
    results = tuple(unwrap_closed(each) if create_graph else each.detach() for each in tensors)
    return results if isinstance(like, tuple) else results[0]


# Passes


def _pulled(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    create_graph: bool,
    **options: bool,
) -> Sequence[Any]:
    """The gradient of each input, or None. Whatever requires no grad is passed over."""
    pairs = [(y, seed) for y, seed in zip(outputs, seeds, strict=True) if y.requires_grad]
    if not pairs or not any(x.requires_grad for x in inputs):
        return [None] * len(inputs)
    (ends, weights), varied = zip(*pairs, strict=True), [x for x in inputs if x.requires_grad]
    found = iter(grad(ends, varied, weights, True, create_graph, allow_unused=True, **options))
    return [next(found) if x.requires_grad else None for x in inputs]


def _basis(tensor: Tensor) -> Tensor:
    size = tensor.numel()
    basis = innermost(tensor).new_zeros(size, size)
    basis.diagonal().fill_(1)
    return basis.view(size, *tensor.shape)


def _stacked(samples: Sequence[Tensor | None]) -> Tensor | None:
    model = next((each for each in samples if each is not None), None)
    if model is None:
        return None
    rows = [(model.new_zeros(model.shape) if x is None else x).unsqueeze(0) for x in samples]
    return call(copies.cat, *rows, 0)


def _by_rows(
    func: Function, inputs: Tensors, create_graph: bool, vectorize: bool
) -> tuple[Any, Sequence[Sequence[Any]]]:
    variables, blocks = _variables(inputs, create_graph), []
    returned = func(*variables)
    for y in _tensors(returned, "the function's output"):
        if vectorize or not y.numel():
            batches = _pulled([y], variables, [_basis(y)], create_graph, is_grads_batched=True)
        else:
            rows = [_pulled([each], variables, [None], create_graph) for each in y.reshape(-1)]
            batches = list(map(_stacked, zip(*rows, strict=True)))
        blocks.append([b if b is None else b.reshape(y.shape + b.shape[1:]) for b in batches])
    return returned, blocks


def _by_columns(
    func: Function, inputs: Tensors, create_graph: bool, vectorize: bool
) -> tuple[Any, Sequence[Sequence[Any]]]:
    sources, blocks = _sources(inputs, create_graph), []
    returned: Any = None

    def pushed(at: int, tangent: Tensor) -> list[Tensor | None]:
        nonlocal returned
        with dual_level():
            arguments = [each.clone() for each in sources]  # as in `_variables`
            arguments[at] = make_dual(sources[at], tangent)
            returned = func(*arguments)
            return [unpack_dual(y).tangent for y in _tensors(returned, "the function's output")]

    for at, x in enumerate(sources):
        if vectorize or not x.numel():
            basis = _basis(x)
            with Batch(x.numel(), randomness="error") as level:
                samples = pushed(at, level.wrap(basis))
            batches = list(map(level.whole, samples))
        else:
            columns = map(functools.partial(pushed, at), _basis(x))
            batches = list(map(_stacked, zip(*columns, strict=True)))
        blocks.append(
            [b if b is None else b.movedim(0, -1).reshape(b.shape[1:] + x.shape) for b in batches]
        )
    return returned, list(zip(*blocks, strict=True))


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
