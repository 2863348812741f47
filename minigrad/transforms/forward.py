"""Forward mode: the layer that carries a tangent beside each value, and keeps no history.

It needs no rules of its own. A linear op is its own derivative, an elementwise rule is its own
transpose, and any other rule is linear in `g`, so it can be transposed on the spot.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from operator import add
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minigrad.autodiff import kinks, results
from minigrad.autodiff.backward import BackwardPass
from minigrad.autodiff.entry import new_entry, new_leaf
from minigrad.autodiff.leaks import Leak
from minigrad.autodiff.masking import as_marks, live_elements
from minigrad.autodiff.owner import Owner, constant
from minigrad.autodiff.tape import TapeLayer
from minigrad.autodiff.tripwires import generic
from minigrad.core import dtypes, random
from minigrad.core.errors import RuleError
from minigrad.core.layers import Traced, apply, raw, surely_all
from minigrad.core.op import Op, Tensor, as_tensor, as_tuple
from minigrad.core.rule import Outline
from minigrad.core.state import is_recording, scope, setting, unrecorded
from minigrad.core.watchers import unwatched
from minigrad.kernels.types import as_array
from minigrad.ops.complex_parts import conjugated, real
from minigrad.ops.logic import where
from minigrad.ops.notices import alarm, doubted, postponed
from minigrad.ops.shape import broadcast_to
from minigrad.ops.sparse import dense
from minigrad.transforms.calls import bare
from minigrad.transforms.gradients import pull_back

_NO_ENTRY = new_leaf(np.zeros(()))

# Whether there is trouble, by its message and by whether it counts only where the rate is NaN.
Alarms: TypeAlias = dict[tuple[str, bool], Tensor]


class Tangent(NamedTuple):
    """A value's rate of change. Its troubles matter only if it reaches the result."""

    rate: Tensor
    live: Tensor | None = None  # False where the value does not depend on the inputs at all
    error: RuleError | None = None
    leak: Leak | None = None
    alarms: Alarms | None = None


class Seed(Tangent):
    """The tangent of an input. No op made it, so it is a leaf, as it would be on the tape."""

    op = None


class ForwardLayer(Owner):
    """A value's tag is its Tangent."""

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        values = [arg._contents() if self.owns(arg) else arg for arg in args]
        tangents = {p: arg._tag for p, arg in enumerate(args) if self.owns(arg) and arg._tag}
        out = op.run(values, traced=True)
        if not (tangents and op.differentiable and is_recording(self.level)):
            return constant(out)
        if not results.has_gradient(op, out):
            return constant(out)
        parts = as_tuple(out)
        error = next((t.error for t in tangents.values() if t.error), None)
        leak = next((t.leak for t in tangents.values() if t.leak), None)
        raised: list[tuple[Tensor, str]] = [(values[1], values[2])] if op is doubted else []
        try:
            if error:
                raise error
            with np.errstate(all="ignore"):
                waiting = raised if op.builtin else None  # a user's rule may run other transforms
                rate, live = setting(postponed, waiting, _tangent, op, values, tangents)
                for position, tangent in tangents.items() if op.rules.kinks else ():
                    rate = kinks.watched_forward(op, values, position, tangent.rate, rate)
        except RuleError as failure:
            rate, live, error = None, None, failure
        alarms = _joined(tangents, raised, op is doubted)
        if not isinstance(out, tuple):
            return self._paired(out, Tangent(rate, live, error, leak, alarms))
        outlines = [Outline(part.shape, dtypes.working_dtype(part.dtype)) for part in parts]
        rates = [None] * len(parts) if rate is None else results.cut_apart(rate, outlines)
        return tuple(
            self._paired(part, Tangent(rate, None, error, leak, alarms))
            for part, rate in zip(parts, rates, strict=True)
        )

    def _paired(self, value: Tensor, tangent: Tangent) -> Any:
        if not results.is_inexact(value):
            return constant(value)
        if tangent.rate is not None:
            rate = dtypes.cast(tangent.rate, dtypes.working_dtype(value.dtype))
            rate = rate._frozen() if isinstance(rate, Traced) else as_array(rate)
            tangent = Tangent(rate, *tangent[1:])
        return self.wrap(value, tangent)

    def rate_of(self, result: Tensor) -> Tensor:
        """The tangent of one of the function's results. Now its troubles matter."""
        dtype = result.dtype if dtypes.is_inexact(result.dtype) else dtypes.FLOAT64
        if not self.owns(result) or result._tag is None:
            return np.zeros(result.shape, dtype)
        rate, _, error, leak, alarms = result._tag
        if error:
            raise error
        if leak:
            leak.warn()
        for (message, needs_nan), trouble in (alarms or {}).items():
            rate = rate + alarm(trouble & (rate != rate) if needs_nan else trouble, message)
        return dtypes.cast(rate, dtype)

    def doubt(self, value: Traced, leak: Leak) -> None:
        """Note that `value` was made with a number that left the tape."""
        value._tag = value._tag._replace(leak=leak)


def _joined(
    tangents: dict[int, Tangent], raised: list[tuple[Tensor, str]], needs_nan: bool
) -> Alarms | None:
    """The alarms of the inputs, and those that the op has `raised`."""
    found = [pair for t in tangents.values() if t.alarms for pair in t.alarms.items()]
    for trouble, message in raised:
        if not surely_all(~raw(trouble)):
            found.append(((message, needs_nan), trouble.any()))
    alarms: Alarms = {}
    for key, trouble in found:
        alarms[key] = trouble if alarms.get(key, trouble) is trouble else alarms[key] | trouble
    return alarms or None


def _tangent(
    op: Op, values: list[Any], tangents: dict[int, Tangent]
) -> tuple[Tensor, Tensor | None]:
    """The result's rate, and its live elements. As on the tape, what is discarded counts as 0."""
    out = values[-1]
    if op.elementwise and not op.linear and not isinstance(out, tuple):
        terms = [_elementwise(op, values, p, tangent) for p, tangent in tangents.items()]
        masks: list[Any] = [live for _, live in terms]
        live = None if any(mask is None for mask in masks) else reduce(lambda a, b: a | b, masks)
        return reduce(add, [rate for rate, _ in terms]), live
    rates = {p: tangent.rate for p, tangent in tangents.items()}
    if not op.linear or not op.exact:
        rates = {p: _without_discards(op, values, p, rate) for p, rate in rates.items()}
    rate = _pushed(op, values, rates)
    if not op.routes or isinstance(out, tuple) or surely_all(rate):
        return rate, None
    marks = {p: as_marks(tangent.live, tangent.rate) for p, tangent in tangents.items()}
    return rate, _live(lambda: _pushed(op, values, marks))


def _live(marks: Callable[[], Tensor]) -> Tensor | None:
    """No derivative is lost in finding these, so no watcher is told."""
    return unwatched(unrecorded, lambda: live_elements(marks()))


def _run_rule(
    op: Op, values: list[Any], position: int, g: Tensor, passing: BackwardPass | None = None
) -> Tensor:
    """The share of one input, as a backward pass would find it."""
    rule = op.rules[position]
    edge = _NO_ENTRY, rule, rule.pick(values)
    return dense((passing or BackwardPass([], {})).share(_NO_ENTRY, edge, g))


def _elementwise(
    op: Op, values: list[Any], position: int, tangent: Tangent
) -> tuple[Tensor, Tensor | None]:
    out, rate, live = values[-1], tangent.rate, tangent.live
    rate = rate if rate.shape == out.shape else broadcast_to(rate, out.shape)
    is_complex = out.dtype.kind == "c"
    # abs and angle are not their own transposes, nor is a user's rule that takes a conjugate.
    if (is_complex and not op.builtin) or (rate.dtype.kind == "c" and not is_complex):
        share = _run_rule(op, values, position, np.ones(out.shape, _working(out)))
        term = real(share * rate)
        if is_complex:
            turned = _run_rule(op, values, position, np.full(out.shape, 1j, _working(out)))
            term = term - 1j * real(turned * rate)
    else:
        rate = dtypes.cast(rate, _working(out))
        share = _run_rule(op, values, position, rate)
        if not op.builtin:
            _check_linear(op, values, rate, {position: share})
        term = real(share) if share.dtype.kind == "c" and not is_complex else share
    if share.shape != out.shape and not op.builtin:  # it has undone the broadcasting itself
        term = _transposed(op, values, {position: tangent.rate})
    if op.routes:
        marks = as_marks(live, Outline(out.shape, _working(out)))
        live = _live(lambda: _run_rule(op, values, position, marks))
    term = term if term.shape == out.shape else broadcast_to(term, out.shape)
    return (term, None) if live is None else (where(live, term, 0), broadcast_to(live, out.shape))


def _working(value: Tensor) -> Any:
    return dtypes.working_dtype(value.dtype)


def _without_discards(op: Op, values: list[Any], position: int, rate: Tensor) -> Tensor:
    """`rate`, with zeros at the elements that the op takes no notice of."""
    rule, out = op.rules[position], values[-1]
    if uses := op.rules.uses.get(rule.input):
        live = _live(lambda: rule.ask(uses, rule.pick(values)))
    elif op.routes and op.linear is not True and not isinstance(out, tuple):
        ones = np.ones(out.shape, _working(out))
        live = _live(lambda: _run_rule(op, values, position, ones))
    else:
        return rate
    return rate if live is None or live.ndim > rate.ndim else where(live, rate, 0)


def _pushed(op: Op, values: list[Any], rates: dict[int, Tensor]) -> Tensor:
    """The Jacobian of the op at `values`, times the `rates` of its inputs."""
    *args, out = values
    operands = op.operands(len(args))
    if isinstance(out, tuple):
        return _transposed(op, values, rates)
    if op.linear is True and rates.keys() <= set(operands):
        for p in operands:
            if args[p] is not None:
                args[p] = rates[p] if p in rates else np.zeros(args[p].shape, _working(out))
        return apply(op, args)
    named = op.linear if isinstance(op.linear, Sequence) else ()
    factors = [p for p in operands if op.label(p).partition("[")[0] in named]
    rest = [p for p in operands if p not in factors and args[p] is not None]
    if rest and not op.builtin:  # only in ours is that known to be a bias
        factors = []
    args = [None if p in rest else arg for p, arg in enumerate(args)]
    terms = [apply(op, [*args[:p], rates[p], *args[p + 1 :]]) for p in rates if p in factors]
    if others := {p: rate for p, rate in rates.items() if p not in factors}:
        terms.append(_transposed(op, values, others))
    return reduce(add, terms)


def _transposed(op: Op, values: list[Any], rates: dict[int, Tensor]) -> Tensor:
    """Record the rules on a tape of their own, and send the rates back from their shares to `g`."""
    parts = [p for p in as_tuple(values[-1]) if results.is_inexact(p)]
    shape = (sum(p.size for p in parts),) if isinstance(values[-1], tuple) else parts[0].shape
    tape, dtype = TapeLayer(), np.result_type(*map(_working, parts))
    entry = new_entry(None, [], shape, dtype)
    # Any g would do. But some of our rules warn of one that is not 0, and a user's may stop early.
    probe = (np.zeros if op.builtin else generic)(shape, dtype)
    g, passing, running = tape.wrap(probe, entry), BackwardPass([], {}), scope.get()
    inner = running and running._replace(tape=tape)  # for a rule that takes a derivative itself
    shares = {p: setting(scope, inner, _run_rule, op, values, p, g, passing) for p in rates}
    seeds = [  # each in the shape that its input was broadcast to, if it was
        (share._tag, broadcast_to(conjugated(rates[p]), share.shape))
        for p, share in shares.items()
        if tape.owns(share)
    ]
    if not op.builtin:
        _check_linear(op, values, probe, shares)
    return conjugated(bare(pull_back(seeds, [(entry, dtype)], tape)[0]))


def _check_linear(op: Op, values: list[Any], g: Tensor, shares: dict[int, Tensor]) -> None:
    """A rule that clips `g` or looks at its sign is no Jacobian, so it has no transpose."""

    def compare(position: int, turned: Tensor) -> None:
        alarm(
            abs(turned + 2 * shares[position]) > 0.01 * abs(turned) + 1e-30,
            f"jvp: {op.rules[position]} is not linear in g, so it does not say how a tangent "
            "goes through the op. Use vjp or grad",
        )

    g, passing, rewind = as_tensor(-2 * g), BackwardPass([], {}), random.rewinder()
    with suppress(RuleError):  # a rule may use up what its kernel left for it
        for position in shares:
            unwatched(unrecorded, compare, position, _run_rule(op, values, position, g, passing))
    rewind()
