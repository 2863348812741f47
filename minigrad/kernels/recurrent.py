"""A recurrent layer over all of time, and its gradients. Only what must go step by step does.

`given` is the input's part of the gates at each time. The result is every state at every time, in
the shape (part of the state, time, ..., hidden size).
"""

from typing import Any

import numpy as np

from minigrad.kernels import reduce
from minigrad.kernels.types import Array, finite


def recurrence(kind: str, given: Array, weight: Array, bias: Any, *start: Array) -> Any:
    """The states, and then the gates and whatever else the gradients need."""
    states = np.empty((len(start), len(given) + 1, *start[0].shape), given.dtype)
    states[:, 0] = start
    kept = _FORWARD[kind](
        given, np.ascontiguousarray(weight.T), 0 if bias is None else bias, *states
    )
    return finite(states[:, 1:].copy()), states, *kept


def recurrence_gradients(
    kind: str, g: Array, kept: Any, given: Array, weight: Array, bias: Any, *start: Array
) -> Any:
    """For `given`, the weight, any bias and each part of the first state."""
    _, states, *own = kept
    for_given, for_linear, *for_start = _BACKWARD[kind](weight, *g, *states, *own)
    rows = for_linear.reshape(-1, len(weight))
    for_weight = rows.T @ states[0, :-1].reshape(len(rows), -1)
    for_bias = [] if bias is None else [reduce.sum(rows, (0,), False)]
    return for_given, for_weight, *for_bias, *for_start


def _gates(x: Array, count: int) -> Array:
    """A view with the gates along a first axis."""
    return np.moveaxis(x.reshape(*x.shape[:-1], count, -1), -2, 0)


def _sigmoid_in_place(x: Array) -> None:
    np.exp(np.negative(x, x), x)
    x += 1
    np.reciprocal(x, x)


def _plain(activation: Any) -> Any:
    def forward(given: Array, weight: Array, bias: Any, h: Array) -> Any:
        for time, part in enumerate(given + bias):
            activation(h[time] @ weight + part, h[time + 1])
        return ()

    return forward


def _plain_backward(slope: Any) -> Any:
    def backward(weight: Array, g: Array, h: Array) -> Any:
        shares, later = slope(h[1:]), 0
        for time in reversed(range(len(g))):
            shares[time] *= g[time] + later
            later = shares[time] @ weight
        return shares, shares, later

    return backward


def _lstm(given: Array, weight: Array, bias: Any, h: Array, c: Array) -> Any:
    gates, new, shown = np.add(given, bias, order="C"), np.empty_like(h[1:]), np.empty_like(h[1:])
    write, forget, raw, read = _gates(gates, 4)
    for time, now in enumerate(gates):
        now += h[time] @ weight
        np.tanh(raw[time], new[time])
        _sigmoid_in_place(now)
        cell = np.add(forget[time] * c[time], write[time] * new[time], c[time + 1])
        np.multiply(read[time], np.tanh(cell, shown[time]), h[time + 1])
    return gates, new, shown


def _lstm_backward(
    weight: Array,
    g: Array,
    g_cell: Array,
    h: Array,
    c: Array,
    gates: Array,
    new: Array,
    shown: Array,
) -> Any:
    write, forget, _, read = _gates(gates, 4)
    shares = gates * (1 - gates)
    parts = _gates(shares, 4)
    parts[0] *= new
    parts[1] *= c[:-1]
    parts[2] = write * (1 - new * new)
    parts[3] *= shown
    to_cell, for_h, for_c = read * (1 - shown * shown), 0, 0
    for time in reversed(range(len(g))):
        for_h = g[time] + for_h
        for_c = for_h * to_cell[time] + g_cell[time] + for_c
        parts[:3, time] *= for_c
        parts[3, time] *= for_h
        for_h, for_c = shares[time] @ weight, for_c * forget[time]
    return shares, shares, for_h, for_c


def _gru(given: Array, weight: Array, bias: Any, h: Array) -> Any:
    size = h.shape[-1]
    gates = np.empty((*h[1:].shape[:-1], 2 * size), h.dtype)
    new, recalled = np.empty_like(h[1:]), np.empty_like(h[1:])
    reset, update = _gates(gates, 2)
    for time, now in enumerate(given):
        own = h[time] @ weight + bias
        _sigmoid_in_place(np.add(now[..., : 2 * size], own[..., : 2 * size], gates[time]))
        recalled[time] = own[..., 2 * size :]
        np.tanh(now[..., 2 * size :] + reset[time] * recalled[time], new[time])
        np.add(new[time], update[time] * (h[time] - new[time]), h[time + 1])
    return gates, new, recalled


def _gru_backward(
    weight: Array, g: Array, h: Array, gates: Array, new: Array, recalled: Array
) -> Any:
    reset, update = _gates(gates, 2)
    to_new = (1 - update) * (1 - new * new)
    factors = to_new * recalled * reset * (1 - reset), (h[:-1] - new) * update * (1 - update)
    shares, later = np.concatenate([*factors, to_new * reset], -1), 0
    parts = _gates(shares, 3)
    for time in reversed(range(len(g))):
        for_h = g[time] + later
        parts[:, time] *= for_h
        to_new[time] *= for_h
        later = shares[time] @ weight + for_h * update[time]
    return np.concatenate([parts[0], parts[1], to_new], -1), shares, later


_FORWARD = {"lstm": _lstm, "gru": _gru, "tanh": _plain(np.tanh)}
_FORWARD["relu"] = _plain(lambda x, out: np.maximum(x, 0, out=out))
_BACKWARD: dict[str, Any] = {"lstm": _lstm_backward, "gru": _gru_backward}
_BACKWARD["tanh"] = _plain_backward(lambda h: 1 - h * h)
_BACKWARD["relu"] = _plain_backward(lambda h: (h != 0).astype(h.dtype))
