"""Recurrent layers. Each is one formula for a step, in a loop that they share."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from minigrad.core.fusion import Fusion
from minigrad.core.op import Tensor, as_tensor
from minigrad.kernels import recurrent
from minigrad.kernels.types import Shape
from minigrad.nn import init
from minigrad.nn.arguments import (
    check_choice,
    check_fraction,
    check_size,
    layer_input,
    new_parameter,
)
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.ops.activations import relu, sigmoid
from minigrad.ops.joins import concatenate, split, stack
from minigrad.ops.logic import where
from minigrad.ops.network import dropout, linear
from minigrad.ops.notices import provided
from minigrad.ops.slices import take
from minigrad.ops.traits import fresh
from minigrad.ops.unary import tanh

State = tuple[Tensor, ...]  # the hidden state, and for an LSTM the cell state


# Each gives the next state, from the linear maps of this input and of the last hidden state.


def _gru_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    x_reset, x_update, x_new = split(from_input, 3, -1)
    h_reset, h_update, h_new = split(from_hidden, 3, -1)
    reset, update = sigmoid(x_reset + h_reset), sigmoid(x_update + h_update)
    new = tanh(x_new + reset * h_new)
    return (new + update * (state[0] - new),)


def _lstm_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    write, forget, new, read = split(from_input + from_hidden, 4, -1)
    cell = sigmoid(forget) * state[1] + sigmoid(write) * tanh(new)
    return sigmoid(read) * tanh(cell), cell


STEPS: dict[str, Callable[[Tensor, Tensor, State], State]] = {
    "tanh": lambda from_input, from_hidden, _: (tanh(from_input + from_hidden),),
    "relu": lambda from_input, from_hidden, _: (relu(from_input + from_hidden),),
    "gru": _gru_step,
    "lstm": _lstm_step,
}


def _steps(
    kind: str, from_inputs: Tensor, weight: Tensor, bias: Tensor, state: State, order: int = 1
) -> list[State]:
    states = []
    for time in range(len(from_inputs))[::order]:
        state = STEPS[kind](from_inputs[time], linear(state[0], weight, bias), state)
        states.append(state)
    return states


def _op_by_op(kind: str, from_inputs: Tensor, weight: Tensor, bias: Tensor, *state: Any) -> Tensor:
    steps = _steps(kind, from_inputs, weight, bias, state)
    return stack([stack(part) for part in zip(*steps, strict=True)])


_recurrence = Fusion(_op_by_op, recurrent.recurrence, recurrent.recurrence_gradients)


class _Recurrent(Module):
    _gates: ClassVar[int]
    _states: ClassVar[int] = 1
    _kind: str
    weight_ih_l0: Parameter

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        *,
        dtype: Any = None,
    ) -> None:
        check_choice(self, "proj_size", proj_size, 0)
        self.input_size = check_size(self, "input_size", input_size, 1)
        self.hidden_size = check_size(self, "hidden_size", hidden_size, 1)
        self.num_layers = check_size(self, "num_layers", num_layers, 1)
        self.dropout = check_fraction(self, "dropout", dropout)
        if dropout and num_layers == 1:
            raise ValueError(
                f"{type(self).__name__}: dropout acts between layers, so with num_layers=1 it "
                "would do nothing; put an nn.Dropout after this layer"
            )
        self.bias, self.batch_first, self.bidirectional = bias, batch_first, bidirectional
        rows = self._gates * hidden_size
        for layer in range(num_layers):
            width = hidden_size * len(self._directions) if layer else input_size
            shapes: dict[str, Shape] = {
                "weight_ih": (rows, width),
                "weight_hh": (rows, hidden_size),
            }
            if bias:
                shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
            for direction in self._directions:
                for name, shape in shapes.items():
                    setattr(self, f"{name}_l{layer}{direction}", new_parameter(shape, dtype))
        self.reset_parameters()

    @property
    def _directions(self) -> tuple[str, ...]:
        return ("", "_reverse") if self.bidirectional else ("",)

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        init.fan_in_uniform_(self.hidden_size, *self.parameters(recurse=False))

    def forward(self, input: Tensor, hx: Any = None, lengths: Any = None) -> tuple[Tensor, Any]:
        """With `lengths`, each sequence ends there, as if packed, and its later outputs are 0."""
        x = self._time_first(layer_input(input, self.weight_ih_l0))
        if lengths is not None:
            lengths = self._checked_lengths(lengths, x)
            x = where((np.arange(len(x))[:, None] < lengths)[..., None], x, 0)
        starts = self._initial_state(hx, x)
        finals: list[State] = []
        for layer in range(self.num_layers):
            if layer:
                x = dropout(x, self.dropout, self.training)
            outputs = []
            for direction in self._directions:
                start = tuple(part[len(finals)] for part in starts)
                output, final = self._scan(x, start, f"_l{layer}{direction}", lengths)
                outputs.append(output)
                finals.append(final)
            x = concatenate(outputs, -1) if self.bidirectional else outputs[0]
        state = tuple(stack(parts) for parts in zip(*finals, strict=True))
        output = x.swapaxes(0, 1) if self.batch_first and x.ndim == 3 else x
        return fresh(output), state if self._states > 1 else state[0]

    def _scan(self, x: Tensor, state: State, suffix: str, lengths: Any) -> tuple[Tensor, State]:
        """One layer in one direction: its hidden state at each time, and its last state."""
        w_ih, w_hh = getattr(self, f"weight_ih{suffix}"), getattr(self, f"weight_hh{suffix}")
        b_ih, b_hh = (getattr(self, f"bias_{part}{suffix}", None) for part in ("ih", "hh"))
        from_inputs = linear(x, w_ih, b_ih)  # all times in one product
        order = -1 if suffix.endswith("_reverse") else 1
        if lengths is not None:
            times, size = np.arange(len(x))[:, None], from_inputs.shape[1]
            is_inside = times < lengths
            # Each sequence is turned round within its own length, so the padding still comes last.
            places = where(is_inside & (order < 0), lengths - 1 - times, times) * size + np.arange(
                size
            )

            def pick(values: Tensor, at: Tensor) -> Tensor:
                return take(values.reshape((len(x) * size, values.shape[-1])), at, 0)

            from_inputs = pick(from_inputs, places)
            if self._kind == "relu":  # or the state could overflow in the padding
                from_inputs = where(is_inside[..., None], from_inputs, -np.inf)
            states = _recurrence(self._kind, from_inputs, w_hh, b_hh, *state)
            last = tuple(pick(part, (lengths - 1) * size + np.arange(size)) for part in states)
            return where(is_inside[..., None], pick(states[0], places), 0), last
        if _recurrence.suits(from_inputs, w_hh, b_hh, *state):
            states = _recurrence(self._kind, from_inputs[::order], w_hh, b_hh, *state)
            return states[0, ::order].copy(), tuple(states[part, -1] for part in range(len(state)))
        steps = _steps(self._kind, from_inputs, w_hh, b_hh, state, order)
        return stack([hidden for hidden, *_ in steps][::order]), steps[-1]

    def _checked_lengths(self, lengths: Any, x: Tensor) -> Tensor:
        lengths, kind = as_tensor(lengths), type(self).__name__
        if x.ndim != 3 or lengths.shape != x.shape[1:2] or lengths.dtype.kind not in "iu":
            raise ValueError(f"{kind}: lengths must hold an integer for each sequence of a batch")
        message = f"{kind}: each length must be from 1 to {len(x)}"
        return provided(lengths.astype(np.int64), (lengths >= 1) & (lengths <= len(x)), message)

    def _time_first(self, input: Tensor) -> Tensor:
        x = input.swapaxes(0, 1) if self.batch_first and input.ndim == 3 else input
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size or not len(x):
            axes = "batch, time" if self.batch_first else "time, batch"
            raise ValueError(
                f"{type(self).__name__}: the input must have shape ({axes}, {self.input_size}) or "
                f"(time, {self.input_size}), with at least one time, not {input.shape}"
            )
        return x

    def _initial_state(self, hx: Any, x: Tensor) -> State:
        shape = (self.num_layers * len(self._directions), *x.shape[1:-1], self.hidden_size)
        if hx is None:
            return (np.zeros(shape, self.weight_ih_l0.dtype),) * self._states
        if self._states > 1 and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise ValueError(f"{type(self).__name__}: hx must be a pair (h, c), each {shape}")
        state = tuple(layer_input(s, self.weight_ih_l0) for s in (hx if self._states > 1 else [hx]))
        for part in state:
            if part.shape != shape:
                raise ValueError(
                    f"{type(self).__name__}: a state of shape {part.shape} must have the shape "
                    f"(layers · directions, batch, hidden_size), here {shape}"
                )
        return state


class RNN(_Recurrent):
    """h = tanh or relu of a linear map of x and h. Returns (h at every time, the last h).

    The input has shape (time, batch, features), or (batch, time, features) if `batch_first`.
    """

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: Any = None,
    ) -> None:
        self.nonlinearity = check_choice(self, "nonlinearity", nonlinearity, "tanh", "relu")
        options = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *options, dtype=dtype)

    @property
    def _kind(self) -> str:  # type: ignore[override]
        return self.nonlinearity


class GRU(_Recurrent):
    """A gated recurrent unit. It is called as `RNN` is."""

    _gates, _kind = 3, "gru"


class LSTM(_Recurrent):
    """Long short-term memory. It is called as `RNN` is, but its state is a pair (h, c).

    >>> output, (h, c) = mg.nn.LSTM(3, 4, num_layers=2)(np.ones((7, 5, 3)))
    >>> output.shape, h.shape
    ((7, 5, 4), (2, 5, 4))
    """

    _gates, _states, _kind = 4, 2, "lstm"


class _Cell(Module):
    _gates: ClassVar[int]
    _kind: ClassVar[str]

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, *, dtype: Any = None
    ) -> None:
        self.input_size = check_size(self, "input_size", input_size, 1)
        self.hidden_size, self.bias = check_size(self, "hidden_size", hidden_size, 1), bias
        rows = self._gates * hidden_size
        self.weight_ih = new_parameter((rows, input_size), dtype)
        self.weight_hh = new_parameter((rows, hidden_size), dtype)
        self.bias_ih, self.bias_hh = (new_parameter((rows,), dtype) if bias else None for _ in "ih")
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        init.fan_in_uniform_(self.hidden_size, *self.parameters(recurse=False))

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        x, count = layer_input(input, self.weight_ih), 1 + (self._kind == "lstm")
        zeros = np.zeros((*x.shape[:-1], self.hidden_size), self.weight_ih.dtype)
        given = [zeros] * count if hx is None else hx if isinstance(hx, tuple | list) else [hx]
        state = tuple(layer_input(part, self.weight_ih) for part in given)
        if [part.shape for part in state] != [zeros.shape] * count:
            raise ValueError(f"{type(self).__name__}: hx must be {count} of shape {zeros.shape}")
        maps = (
            linear(x, self.weight_ih, self.bias_ih),
            linear(state[0], self.weight_hh, self.bias_hh),
        )
        state = STEPS[self._kind](*maps, state)
        return state if count > 1 else state[0]


class GRUCell(_Cell):
    """One step of a `GRU`: from an input and h to the next h."""

    _gates, _kind = 3, "gru"


class LSTMCell(_Cell):
    """One step of an `LSTM`: from an input and (h, c) to the next (h, c)."""

    _gates, _kind = 4, "lstm"
