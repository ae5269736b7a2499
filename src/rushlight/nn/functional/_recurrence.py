"""The steps of recurrent layers, and the loop over time.

A state is a tuple, of the hidden values and for an LSTM the cell's. A step takes the input's share
of the gates, which is computed for all times at once.

Half precision is computed in float32 and rounded at the end. The gradient of a weight is a sum over
all times, which would otherwise stall after some hundreds of steps.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rushlight._ops.manipulation import cat
from rushlight._primitives.copies import HALVES, widened
from rushlight._tensor import Tensor
from rushlight.nn.functional._layers import linear
from rushlight.nn.functional._sequences import steps_of

State = tuple[Tensor, ...]
Cell = Callable[[Tensor, Tensor, State], State]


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


def tanh_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return ((from_input + from_hidden).tanh(),)


def relu_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return ((from_input + from_hidden).relu(),)


def gru_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    sizes = [2 * state[0].shape[-1], state[0].shape[-1]]
    input_gates, input_news = from_input.split(sizes, -1)
    hidden_gates, hidden_news = from_hidden.split(sizes, -1)
    reset, keep = (input_gates + hidden_gates).sigmoid().chunk(2, -1)
    news = (input_news + reset * hidden_news).tanh()
    return (news + keep * (state[0] - news),)


def lstm_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    write, keep, news, read = (from_input + from_hidden).chunk(4, -1)
    cell = keep.sigmoid() * state[1] + write.sigmoid() * news.tanh()
    return read.sigmoid() * cell.tanh(), cell


def _advance(step: Cell, from_input: Tensor, state: State, weights: Weights) -> State:
    state = step(from_input, linear(state[0], weights.weight_hh, weights.bias_hh), state)
    if weights.weight_hr is None:
        return state
    return linear(state[0], weights.weight_hr), *state[1:]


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


def scan(
    step: Cell, rows: Tensor, sizes: Sequence[int], initial: State, weights: Weights, reverse: bool
) -> tuple[Tensor, State]:
    """One direction of one layer: its outputs, laid out as `rows` is, and each last state.

    `rows` has one time after another, and at time `t` the first `sizes[t]` sequences take part.
    """
    if _are_half(rows, initial, weights):
        initial, weights = tuple(map(widened, initial)), weights.widened()
        output, state = scan(step, widened(rows), sizes, initial, weights, reverse)
        return output.to(rows.dtype), tuple([part.to(rows.dtype) for part in state])
    inputs = steps_of(linear(rows, weights.weight_ih, weights.bias_ih), sizes)
    if reverse:
        inputs.reverse()
    state = tuple([part[: len(inputs[0])] for part in initial])
    outputs, ended = [], []
    for from_input in inputs:
        size, previous = len(from_input), len(state[0])
        if size < previous:
            ended.append([part[size:] for part in state])
            state = tuple([part[:size] for part in state])
        elif size > previous:
            pairs = zip(state, initial, strict=True)
            state = tuple([cat([part, start[previous:size]]) for part, start in pairs])
        state = _advance(step, from_input, state, weights)
        outputs.append(state[0])
    if ended:
        state = tuple([cat(parts) for parts in zip(state, *ended[::-1], strict=True)])
    return cat(outputs[::-1] if reverse else outputs), state
