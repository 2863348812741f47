"""For NumPy, where time goes into calls and temporaries: steps that are quicker done as one."""

import operator
from collections import Counter, defaultdict
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from minigrad.compiler.program import Node, Program, Value
from minigrad.kernels import reduce, softmax, updates
from minigrad.kernels.addressing import check_axes
from minigrad.kernels.blocks import LARGE
from minigrad.kernels.types import Array, Shape
from minigrad.ops import arithmetic, classification, reductions
from minigrad.ops.updates import Options, State, adam_constants, adam_update, adamw_update

_SMALL = 8192  # elements
_LONGEST_DOT = 1024  # terms: longer sums drift in einsum
_MOMENTS = ("exp_avg", "exp_avg_sq")


def with_dot_products(program: Program) -> list[Node]:
    """The body, with each large product that is only summed never made whole."""
    nodes = program.body + program.updates
    uses = Counter([value for node in nodes for value in node.reads] + program.outputs)
    joined: dict[Node, Node | None] = {}
    for node in program.body:
        is_sum = node.function in (reductions.sum, reduce.sum_to_shape) and len(node.reads) == 1
        terms = node.args[0] if is_sum else None
        if type(terms) is not Value or terms.size < LARGE or uses[terms] > 1 or not terms.node:
            continue
        product, out = terms.node, node.out
        if product.function not in (operator.mul, arithmetic.mul) or product.errors != node.errors:
            continue
        is_alike = all(
            type(x) is Value and x.is_array and x.dtype == out.dtype for x in product.args
        )
        is_in_order = out.shape and out.strides == np.empty(out.shape, out.dtype).strides
        is_short = terms.size <= _LONGEST_DOT * out.size
        if is_alike and out.dtype.char in "fd" and is_in_order and is_short:
            if node.function is reduce.sum_to_shape:
                axes = reduce.broadcast_axes(terms.shape, out.shape)
            else:
                axes = check_axes(node.args[1], len(terms.shape))
            both = Node(_dot, (*product.args, axes, out.shape), {}, node.line, reads=product.reads)
            both.out, both.errors = out, node.errors
            joined |= {product: None, node: both}
    return [found for node in program.body if (found := joined.get(node, node))]


def _dot(x: Array, y: Array, axes: tuple[int, ...], shape: Shape) -> Array:
    every = range(max(x.ndim, y.ndim))
    kept = [axis for axis in every if axis not in axes]
    out = np.einsum(x, every[len(every) - x.ndim :], y, every[len(every) - y.ndim :], kept)
    if not np.isfinite(out).all():  # einsum would not warn
        out = reduce.sum(np.multiply(x, y), axes, False)
    return np.ascontiguousarray(out).reshape(shape)


def with_joint_losses(body: list[Node]) -> list[Node]:
    """`body`, with each cross-entropy and its gradient sharing one softmax."""
    losses = {n.args: n for n in body if n.function is classification._cross_entropy}
    joined: dict[Node, Node | None] = {}
    for node in body:
        loss = losses.pop(node.args, None) if node.function is classification.label_errors else None
        if loss is not None and node.out.strides == node.args[0].strides:
            both = Node(_loss_and_errors, node.args, {}, loss.line, reads=node.reads)
            both.out, both.errors = (loss.out, node.out), node.errors
            joined |= {loss: both, node: None}
    return [found for node in body if (found := joined.get(node, node))]


def _loss_and_errors(scores: Array, labels: Array, ignore_index: int) -> tuple[Any, Array]:
    rows, classes = scores.shape
    is_usual = labels.dtype == np.int64 and scores.flags.c_contiguous and ignore_index < 0
    if is_usual and labels.item(labels.view(np.uint64).argmax()) in range(classes):
        errors, at = softmax.softmax(scores, (1,)), np.arange(0, scores.size, classes) + labels
        right = errors.take(at)
        if right.item(right.argmin()) > classification.LEAST_EXACT:
            errors.put(at, right - 1)
            errors /= rows
            return np.asarray(np.add.reduce(np.log(right)) / -rows), errors
    given = scores, labels, ignore_index
    return classification._cross_entropy(*given), classification.label_errors(*given)


def adam_groups(nodes: list[Node]) -> list[list[Node]]:
    """Sets of small Adam updates that have the same options, and that nothing else follows."""
    groups: dict[Any, list[Node]] = defaultdict(list)
    targets = [node.args[0] for node in nodes]
    for node in nodes:
        if node.function in (adam_update, adamw_update) and targets.count(node.args[0]) == 1:
            weights, grad, _, found = node.args
            (options,) = found.args
            decays = options["weight_decay"] and node.function is adam_update
            is_plain = not (options["amsgrad"] or options["maximize"] or decays)
            is_dense = type(grad) is Value and grad.dtype == weights.dtype and grad.is_array
            if is_plain and is_dense and weights.size <= _SMALL and weights.dtype.char in "fd":
                groups[id(options), weights.dtype].append(node)
    return [group for group in groups.values() if len(group) > 1]


class JointAdam:
    """One update for many weights. Their moments become views of two flat arrays."""

    def __init__(self, group: list[Node]) -> None:
        weights, self._update = [node.args[0] for node in group], group[0].function.in_place
        self._decay = "weights" if group[0].function is adamw_update else "gradient"
        edges = [0, *accumulate(value.size for value in weights)]
        self._flat = list(np.zeros((4, edges[-1]), weights[0].dtype))
        self._views = [
            [flat[start:end].reshape(value.shape) for flat in self._flat[:3]]
            for value, (start, end) in zip(weights, pairwise(edges), strict=True)
        ]

    def __call__(self, weights: Any, grads: Any, states: list[State], options: Options) -> None:
        step = states[0]["step"]
        for state, (_, mean, square) in zip(states, self._views, strict=True):
            is_ours = state.get("exp_avg") is mean and state.get("exp_avg_sq") is square
            if not is_ours or state["step"] != step:
                return self._one_by_one(weights, grads, states, options)
        change, means, squares, grad = self._flat
        np.concatenate(grads, None, out=grad)
        change.fill(0)
        *constants, shrink = adam_constants(step + 1, options, self._decay)
        updates.adam(change, grad, means, squares, None, (*constants, 1))
        for array, state, views in zip(weights, states, self._views, strict=True):
            if shrink != 1:
                array *= shrink
            array += views[0]
            state["step"] += 1
        return None

    def _one_by_one(self, weights: Any, grads: Any, states: list[State], options: Options) -> None:
        """For a state that is new, or loaded. Whoever holds the old moments keeps them."""
        for array, grad, state in zip(weights, grads, states, strict=True):
            self._update(array, grad, state, options)
        self._flat[1:3] = [np.concatenate([s[name] for s in states], None) for name in _MOMENTS]
        start = 0
        for array, state, views in zip(weights, states, self._views, strict=True):
            for number, name in enumerate(_MOMENTS, 1):
                part = self._flat[number][start : start + array.size]
                state[name] = views[number] = part.reshape(array.shape)
            start += array.size
