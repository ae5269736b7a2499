"""Single steps of the recurrent layers."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import marks
from rushlight._ops.creation import empty
from rushlight._tensor import Tensor
from rushlight.amp.autocast_mode import call_as
from rushlight.nn import init
from rushlight.nn.functional import _recurrence
from rushlight.nn.functional._recurrence import State, Step, Weights
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__calls__ = marks.Calls.PAST_OVERRIDES

# By autocast's names for them.
STEPS = {
    "lstm": _recurrence.lstm_step,
    "gru": _recurrence.gru_step,
    "rnn_tanh": _recurrence.tanh_step,
    "rnn_relu": _recurrence.relu_step,
}


def draw_parameters(layer: Module, hidden_size: int) -> None:
    bound = 1 / math.sqrt(hidden_size) if hidden_size else 0
    for parameter in layer.parameters():
        init.uniform_(parameter, -bound, bound)


def _advance(step: Step, input: Tensor, hx: State, *weights: Any) -> State:
    return _recurrence.one_step(step, input, hx, Weights(*weights))


class RNNCellBase(Module):
    """The parameters of a cell with `num_chunks` gates."""

    weight_ih: Parameter
    weight_hh: Parameter
    bias_ih: Parameter | None
    bias_hh: Parameter | None

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        gates = num_chunks * hidden_size
        self.weight_ih = Parameter(empty(gates, input_size, device=device, dtype=dtype))
        self.weight_hh = Parameter(empty(gates, hidden_size, device=device, dtype=dtype))
        for name in ("bias_ih", "bias_hh"):
            offsets = Parameter(empty(gates, device=device, dtype=dtype)) if bias else None
            self.register_parameter(name, offsets)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw every parameter evenly from within `1 / sqrt(hidden_size)` of 0."""
        draw_parameters(self, self.hidden_size)

    def extra_repr(self) -> str:
        sizes = f"{self.input_size}, {self.hidden_size}"
        return sizes if self.bias is True else f"{sizes}, bias={self.bias}"

    def _step(self, kind: str, input: Tensor, state: State | None, parts: int = 1) -> State:
        for each in (input, *(state or ())):
            if each.ndim not in (1, 2):
                raise ValueError(f"a cell takes vectors or matrices, not shape {tuple(each.shape)}")
        if state is None:
            state = (input.new_zeros(*input.shape[:-1], self.hidden_size),) * parts
        weights = self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh
        return call_as(f"{kind}_cell", _advance, STEPS[kind], input, state, *weights)


class RNNCell(RNNCellBase):
    """One step of `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        """The next hidden state."""
        if self.nonlinearity not in ("tanh", "relu"):
            raise RuntimeError(f"nonlinearity must be 'tanh' or 'relu', not {self.nonlinearity!r}")
        return self._step(f"rnn_{self.nonlinearity}", input, None if hx is None else (hx,))[0]

    def extra_repr(self) -> str:
        changed = "" if self.nonlinearity == "tanh" else f", nonlinearity={self.nonlinearity}"
        return super().extra_repr() + changed


class GRUCell(RNNCellBase):
    """One step of `GRU`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        """The next hidden state."""
        return self._step("gru", input, None if hx is None else (hx,))[0]


class LSTMCell(RNNCellBase):
    """One step of `LSTM`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> State:
        """The next hidden and cell states."""
        return self._step("lstm", input, None if hx is None else (hx[0], hx[1]), 2)
