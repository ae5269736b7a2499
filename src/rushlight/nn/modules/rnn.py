"""Recurrent layers, and their single steps."""

from __future__ import annotations

import itertools
import math
import numbers
from typing import Any

from rushlight import empty
from rushlight._core import marks
from rushlight._core.warn import warn
from rushlight._ops.manipulation import cat, stack
from rushlight._subclasses.overriding import call_as
from rushlight._tensor import Tensor
from rushlight.nn import init
from rushlight.nn.functional import _recurrence
from rushlight.nn.functional._dropout import dropout as apply_dropout
from rushlight.nn.functional._recurrence import Cell, Runs, State, Weights
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils.rnn import PackedSequence

__calls__ = marks.Calls.PAST_OVERRIDES

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}
_DEFAULTS = {
    "proj_size": 0,
    "num_layers": 1,
    "bias": True,
    "batch_first": False,
    "dropout": 0,
    "bidirectional": False,
}


# By autocast's names for them.
_CELLS: dict[str, _recurrence.Cell] = {
    "lstm": _recurrence.lstm_step,
    "gru": _recurrence.gru_step,
    "rnn_tanh": _recurrence.tanh_step,
    "rnn_relu": _recurrence.relu_step,
}


def _draw_parameters(layer: Module, hidden_size: int) -> None:
    bound = 1 / math.sqrt(hidden_size) if hidden_size else 0
    for parameter in layer.parameters():
        init.uniform_(parameter, -bound, bound)


def _advance(step: Cell, input: Tensor, hx: State, *weights: Any) -> State:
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
        _draw_parameters(self, self.hidden_size)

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
        return call_as(f"{kind}_cell", _advance, (_CELLS[kind], input, state, *weights), {})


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


def _require_settings(layer: RNNBase) -> None:
    if layer.mode not in _GATES:
        raise ValueError(f"mode must be one of {', '.join(_GATES)}, not {layer.mode!r}")
    for name, kind in {
        "bias": bool,
        "batch_first": bool,
        "input_size": int,
        "hidden_size": int,
    }.items():
        if not isinstance(getattr(layer, name), kind):
            raise TypeError(f"{name} must be of type {kind.__name__}, not {getattr(layer, name)!r}")
    for name in ("input_size", "hidden_size", "num_layers"):
        if getattr(layer, name) <= 0:
            raise ValueError(f"{name} must be positive, not {getattr(layer, name)}")
    if not 0 <= layer.proj_size < layer.hidden_size:
        raise ValueError(f"proj_size must be 0 or less than hidden_size, not {layer.proj_size}")
    if layer.proj_size and layer.mode != "LSTM":
        raise ValueError("only an LSTM takes proj_size")
    if layer.dropout and layer.num_layers == 1:
        warn("dropout applies only between recurrent layers, so num_layers=1 has none")


class RNNBase(Module):
    """A stack of recurrent layers, with dropout between them.

    The input has shape `(T, N, features)`, `(N, T, features)` with `batch_first`, or
    `(T, features)`, or is a `PackedSequence`. A state has shape `(layers * directions, N, size)`,
    and by default starts as zeros.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        is_number = isinstance(dropout, numbers.Number) and not isinstance(dropout, bool)
        if not is_number or not 0 <= dropout <= 1:
            raise ValueError(f"the dropout probability must be from 0 to 1, not {dropout!r}")
        self.mode, self.input_size, self.hidden_size = mode, input_size, hidden_size
        self.num_layers, self.bias, self.batch_first = num_layers, bias, batch_first
        self.dropout, self.bidirectional, self.proj_size = float(dropout), bidirectional, proj_size
        _require_settings(self)
        self._all_weights: list[list[str]] = []
        for layer in range(num_layers):
            for suffix in ("", "_reverse") if bidirectional else ("",):
                shapes = {f"{role}_l{layer}{suffix}": shape for role, shape in self._shapes(layer)}
                for name, shape in shapes.items():
                    setattr(self, name, Parameter(empty(shape, device=device, dtype=dtype)))
                self._all_weights.append(list(shapes))
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    @property
    def _directions(self) -> int:
        return 2 if self.bidirectional else 1

    def _shapes(self, layer: int) -> list[tuple[str, tuple[int, ...]]]:
        gates, outputs = _GATES[self.mode] * self.hidden_size, self.proj_size or self.hidden_size
        inputs = outputs * self._directions if layer else self.input_size
        shapes: list[tuple[str, tuple[int, ...]]]
        shapes = [("weight_ih", (gates, inputs)), ("weight_hh", (gates, outputs))]
        if self.bias:
            shapes += [("bias_ih", (gates,)), ("bias_hh", (gates,))]
        if self.proj_size:
            shapes.append(("weight_hr", (outputs, self.hidden_size)))
        return shapes

    def reset_parameters(self) -> None:
        """Draw every parameter evenly from within `1 / sqrt(hidden_size)` of 0."""
        _draw_parameters(self, self.hidden_size)

    def flatten_parameters(self) -> None:
        """Nothing to do: no kernel needs the parameters in one block of memory."""

    def _weight(self, name: str) -> Any:
        if name in self._parameters:  # `getattr` would widen the compiler's guards
            return self._parameters[name]
        return getattr(self, name)  # replaced, as by a parametrization

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each direction of each layer."""
        return [[self._weight(name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights(self) -> list[Tensor]:
        return [weight for weights in self.all_weights for weight in weights]

    def extra_repr(self) -> str:
        changed = [name for name, default in _DEFAULTS.items() if getattr(self, name) != default]
        options = "".join(f", {name}={getattr(self, name)}" for name in changed)
        return f"{self.input_size}, {self.hidden_size}{options}"

    def _initial(self, state: State | None, rows: Tensor, batch: tuple[int, ...]) -> State:
        """The checked state, or zeros. `batch` is empty for a single sequence."""
        sizes = [self.proj_size or self.hidden_size] + [self.hidden_size] * (self.mode == "LSTM")
        shapes = [(self.num_layers * self._directions, *batch, size) for size in sizes]
        if state is None:
            return tuple([rows.new_zeros(shape) for shape in shapes])
        if len(state) != len(shapes):
            raise RuntimeError(f"the state of an LSTM is a pair, not {len(state)} tensors")
        for part, shape in zip(state, shapes, strict=True):
            if part.shape != shape:
                raise RuntimeError(f"the hidden state needs shape {shape}, not {tuple(part.shape)}")
        return tuple(state)

    def _through_layers(
        self, rows: Tensor, runs: Runs, initial: State, is_packed: bool = False
    ) -> tuple[Tensor, State]:
        name = "lstm_packed" if is_packed and self.mode == "LSTM" else self.mode.lower()
        return call_as(name, self._scan, (rows, runs, initial, self.all_weights), {})

    def _scan(
        self, rows: Tensor, runs: Runs, hx: State, all_weights: list[list[Tensor]]
    ) -> tuple[Tensor, State]:
        weights = [
            Weights(*each) if self.bias else Weights(each[0], each[1], None, None, *each[2:])
            for each in all_weights
        ]
        dtype = weights[0].weight_ih.dtype
        if rows.dtype is not dtype:
            raise ValueError(f"the input is {rows.dtype}, but the weights are {dtype}")
        if rows.shape[1:] != (self.input_size,):
            raise RuntimeError(f"the input needs {self.input_size} features, not {rows.shape[-1]}")
        if not runs or not runs[0][0]:
            raise RuntimeError("a recurrent layer needs a sequence of at least one step")
        step, finals = _CELLS[self.mode.lower()], []
        for layer in range(self.num_layers):
            if layer:
                rows = apply_dropout(rows, self.dropout, self.training)
            outputs = []
            for direction in range(self._directions):
                at = layer * self._directions + direction
                start = tuple([part[at] for part in hx])
                output, final = _recurrence.through_layer(
                    step, rows, runs, start, weights[at], direction == 1
                )
                outputs.append(output)
                finals.append(final)
            rows = cat(outputs, 1) if self.bidirectional else outputs[0]
        return rows, tuple([stack(parts) for parts in zip(*finals, strict=True)])

    def _run_packed(self, input: PackedSequence, state: State | None) -> tuple[Any, State]:
        sizes = input.batch_sizes.tolist()
        runs = [(len(list(same)), size) for size, same in itertools.groupby(sizes)]
        initial = self._initial(state, input.data, (sizes[0],))
        rows, final = self._through_layers(
            input.data, runs, _reordered(initial, input.sorted_indices), is_packed=True
        )
        return PackedSequence(rows, *input[1:]), _reordered(final, input.unsorted_indices)

    def _run(self, input: Tensor | PackedSequence, state: State | None) -> tuple[Any, State]:
        if isinstance(input, PackedSequence):
            return self._run_packed(input, state)
        if input.ndim == 2:
            initial = tuple([part.unsqueeze(1) for part in self._initial(state, input, ())])
            rows, final = self._through_layers(input, [(input.shape[0], 1)], initial)
            return rows, tuple([part.squeeze(1) for part in final])
        if input.ndim != 3:
            raise ValueError(f"the input needs 2 or 3 dimensions, not shape {tuple(input.shape)}")
        sequence = input.transpose(0, 1) if self.batch_first else input
        time, samples, _ = sequence.shape
        initial = self._initial(state, input, (samples,))
        rows, final = self._through_layers(sequence.flatten(0, 1), [(time, samples)], initial)
        output = rows.view(time, samples, rows.shape[1])
        return output.transpose(0, 1) if self.batch_first else output, final


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple([part.index_select(1, order) for part in state])


class _WithOneState(RNNBase):
    def forward(
        self, input: Tensor | PackedSequence, hx: Tensor | None = None
    ) -> tuple[Any, Tensor]:
        """The last layer's output at every time, and every layer's last state."""
        output, final = self._run(input, None if hx is None else (hx,))
        return output, final[0]


class RNN(_WithOneState):
    """The plain recurrent layer: `tanh` or `relu` of an affine map of the input and the state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
        self.nonlinearity = nonlinearity
        mode = f"RNN_{nonlinearity.upper()}"
        super().__init__(mode, input_size, hidden_size, num_layers, *args, **kwargs)


class GRU(_WithOneState):
    """Gated recurrent units. The weights' rows are for the reset, update and new gates."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class LSTM(RNNBase):
    """Long short-term memory. The weights' rows are for the input, forget, cell and output gates.

    With `proj_size`, the hidden state is projected to that size at every step.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)

    def forward(self, input: Tensor | PackedSequence, hx: State | None = None) -> tuple[Any, State]:
        """The last layer's output at every time, and every layer's last hidden and cell states."""
        return self._run(input, hx)
