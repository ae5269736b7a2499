"""The steps of recurrent layers, and the loop over time.

A state is a tuple, of the hidden values and for an LSTM the cell's. A step takes the input's share
of the gates, which is computed for all times at once.

Half precision is computed in float32 and rounded at the end. The gradient of a weight is a sum over
all times, which would otherwise stall after some hundreds of steps.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rushlight._core import deferral, dtypes
from rushlight._core.generated import generator
from rushlight._core.state import state as thread
from rushlight._core.symbolic import hint
from rushlight._ops.manipulation import cat, stack
from rushlight._primitives.copies import HALVES, widened
from rushlight._tensor import Tensor
from rushlight.autograd._loops import Recurrence, can_loop, scan
from rushlight.nn.functional._layers import linear

State = tuple[Tensor, ...]
Cell = Callable[[Tensor, Tensor, State], State]
Runs = Sequence[tuple[int, int]]  # stretches of time: their steps, and how many sequences take part

_LOOPED = dtypes.float32, dtypes.float64
_MIN_EAGER_STEPS = 16  # from which plain eager code builds the loop's body


class Weights:
    """The parameters of one direction of one layer."""

    def __init__(
        self,
        weight_ih: Tensor,
        weight_hh: Tensor,
        bias_ih: Tensor | None = None,
        bias_hh: Tensor | None = None,
        weight_hr: Tensor | None = None,
    ) -> None:
        self.weight_ih, self.weight_hh, self.weight_hr = weight_ih, weight_hh, weight_hr
        self.bias_ih, self.bias_hh = bias_ih, bias_hh

    def tensors(self) -> tuple[Tensor | None, ...]:
        return self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh, self.weight_hr

    def widened(self) -> Weights:
        return Weights(*map(widened, self.tensors()))  # type: ignore[arg-type]


@dataclass(frozen=True)
class _OnSum:
    """A step that needs only the sum of the two shares of its gates."""

    from_gates: Callable[[Tensor, State], State]

    def __call__(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        return self.from_gates(from_input + from_hidden, state)


tanh_step = _OnSum(lambda gates, state: (gates.tanh(),))
relu_step = _OnSum(lambda gates, state: (gates.relu(),))


def gru_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    sizes = [2 * state[0].shape[-1], state[0].shape[-1]]
    input_gates, input_news = from_input.split(sizes, -1)
    hidden_gates, hidden_news = from_hidden.split(sizes, -1)
    reset, keep = (input_gates + hidden_gates).sigmoid().chunk(2, -1)
    news = (input_news + reset * hidden_news).tanh()
    return (news + keep * (state[0] - news),)


@_OnSum
def lstm_step(gates: Tensor, state: State) -> State:
    write, keep, news, read = gates.chunk(4, -1)
    cell = keep.sigmoid() * state[1] + write.sigmoid() * news.tanh()
    return read.sigmoid() * cell.tanh(), cell


def _advance(step: Cell, from_input: Tensor, state: State, weights: Weights) -> State:
    state = step(from_input, linear(state[0], weights.weight_hh, weights.bias_hh), state)
    if weights.weight_hr is None:
        return state
    return linear(state[0], weights.weight_hr), *state[1:]


@dataclass(frozen=True)
class _Body:
    """Takes the state, the input's share of the gates, any bias and projection, and the state's."""

    step: Cell
    parts: int  # of the state
    has_bias: bool
    has_projection: bool

    def __call__(self, *tensors: Tensor) -> State:
        from_input, *shared, product = tensors[self.parts :]
        from_hidden = product + shared[0] if self.has_bias else product
        if isinstance(self.step, _OnSum):  # the loop has added the input's share
            first, *rest = self.step.from_gates(from_hidden, tensors[: self.parts])
        else:
            first, *rest = self.step(from_input, from_hidden, tensors[: self.parts])
        return first @ shared[-1].mT if self.has_projection else first, *rest


def _over_time(
    step: Cell, inputs: Tensor, state: State, weights: Weights, reverse: bool
) -> tuple[Tensor, State]:
    """The outputs and the last state, for the input's share of the gates at each time."""
    bias = None if weights.bias_hh is None else weights.bias_hh.unsqueeze(0)
    shared = [x for x in (bias, weights.weight_hr, weights.weight_hh) if x is not None]
    operands = [*state, inputs, *shared]
    is_compiled = deferral.listener is not None or thread.stack.recorder is not None
    is_uniform = inputs.dtype in _LOOPED and all(x.dtype is inputs.dtype for x in operands)
    is_long = inputs.shape[0] >= (2 if is_compiled else _MIN_EAGER_STEPS)
    if is_long and is_uniform and can_loop(*operands) and not generator().has_failed:
        body = _Body(step, len(state), bias is not None, weights.weight_hr is not None)
        widths = frozenset(hint(each.shape[-1]) for each in operands)
        is_sliced = tuple([at == len(state) for at in range(len(operands))])
        addend = len(state) if isinstance(step, _OnSum) else None
        loop = Recurrence(body, (), widths, len(state), is_sliced, reverse, True, addend)
        if is_compiled:  # then built code makes the copy that the loop would
            operands[-1] = operands[-1].mT.contiguous().mT
        states = scan.as_views(*operands, loop)
        return states[0].clone(), tuple([part[0 if reverse else -1] for part in states[:-1]])
    outputs = []
    for from_input in inputs.unbind()[:: -1 if reverse else 1]:
        state = _advance(step, from_input, state, weights)
        outputs.append(state[0])
    return stack(outputs[::-1] if reverse else outputs), state


def _are_half(input: Tensor, state: State, weights: Weights) -> bool:
    if input.dtype not in HALVES:
        return False
    return {x.dtype for x in (*state, *weights.tensors()) if x is not None} == {input.dtype}


def one_step(step: Cell, input: Tensor, state: State, weights: Weights) -> State:
    """A cell, for one sample or a batch."""
    if input.shape[-1:] != weights.weight_ih.shape[1:]:
        raise RuntimeError(
            f"the input needs {weights.weight_ih.shape[1]} features, not shape {tuple(input.shape)}"
        )
    shape = (*input.shape[:-1], weights.weight_hh.shape[1])
    for part in state:
        if part.shape != shape:
            raise RuntimeError(f"the hidden state needs shape {shape}, not {tuple(part.shape)}")
    if _are_half(input, state, weights):
        state = one_step(step, widened(input), tuple(map(widened, state)), weights.widened())
        return tuple([part.to(input.dtype) for part in state])
    return _advance(step, linear(input, weights.weight_ih, weights.bias_ih), state, weights)


def through_layer(
    step: Cell, rows: Tensor, runs: Runs, initial: State, weights: Weights, reverse: bool
) -> tuple[Tensor, State]:
    """One direction of one layer: its outputs, laid out as `rows` is, and each last state.

    `rows` has one time after another, and at each time the first few sequences take part.
    """
    if _are_half(rows, initial, weights):
        initial, weights = tuple(map(widened, initial)), weights.widened()
        output, state = through_layer(step, widened(rows), runs, initial, weights, reverse)
        return output.to(rows.dtype), tuple([part.to(rows.dtype) for part in state])
    if isinstance(step, _OnSum) and weights.bias_ih is not None and weights.bias_hh is not None:
        bias = weights.bias_ih + weights.bias_hh  # once, and not at every time
        weights = Weights(weights.weight_ih, weights.weight_hh, bias, None, weights.weight_hr)
    gates = linear(rows, weights.weight_ih, weights.bias_ih)
    parts = gates.split([steps * size for steps, size in runs]) if len(runs) > 1 else [gates]
    stretches = [x.unflatten(0, run) for x, run in zip(parts, runs, strict=True)]
    if reverse:
        stretches.reverse()
    state = tuple([part[: stretches[0].shape[1]] for part in initial])
    outputs, ended = [], []
    for inputs in stretches:
        size, previous = inputs.shape[1], state[0].shape[0]
        if size < previous:
            ended.append([part[size:] for part in state])
            state = tuple([part[:size] for part in state])
        elif size > previous:
            pairs = zip(state, initial, strict=True)
            state = tuple([cat([part, start[previous:size]]) for part, start in pairs])
        output, state = _over_time(step, inputs, state, weights, reverse)
        outputs.append(output.flatten(0, 1))
    if ended:
        state = tuple([cat(parts) for parts in zip(state, *ended[::-1], strict=True)])
    return cat(outputs[::-1] if reverse else outputs) if len(runs) > 1 else outputs[0], state
