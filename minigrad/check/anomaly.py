"""detect_anomaly: find the op that made the first NaN or infinity.

When sqrt makes a NaN, nobody knows yet whether a `where` will discard it. So each bad element is
followed as a *taint*, and the op that made it is reported as soon as the taint matters: when it is
read, differentiated, lost in a finite value, or still there at the end of the block.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

import numpy as np

from minigrad.autodiff.entry import Entry
from minigrad.autodiff.observers import Call, Observer, Share, Step
from minigrad.autodiff.variable import Variable
from minigrad.check.subject import subscript
from minigrad.core import dtypes
from minigrad.core.frames import SourceLine, user_line
from minigrad.core.layers import Traced, innermost, raw
from minigrad.core.op import Op
from minigrad.core.watchers import watching
from minigrad.kernels.types import Array
from minigrad.ops import order, reductions

_HINTS = {
    "log log2 log10 log1p": "keep its input above 0 with clamp, or use log_softmax or log_sigmoid",
    "sqrt rsqrt": "keep its input above 0 by adding a small epsilon, or use norm",
    "div reciprocal remainder": "a divisor is 0 or tiny; add an epsilon, or mask it with where",
    "exp exp2 expm1 sinh cosh": "it overflowed; logsumexp, softmax and softplus do not",
    "pow cbrt": "a negative base needs a whole exponent, and a root is infinitely steep at 0",
    "asin acos atanh acosh": "its input is at or past the edge of its domain; clamp it",
    "inv solve log_abs_det": "the matrix is singular, or nearly; add a little to its diagonal",
    "general_cross_entropy nll_loss mean": "is it an average over no samples?",
    "astype": "the value is too large for the new dtype",
}
_GENERAL_HINT = "look at the size of its inputs; if they grow step by step, lower the learning rate"
_RANKINGS = (order.top_indices, order.argsort, reductions.argmax, reductions.argmin)
_DEAD = -1  # in a taint, marks an element that is fine


def _message(
    what: str,
    op: str,
    values: Array,
    bad: Array,
    source: SourceLine | None,
    start: str = "finite values",
) -> str:
    first = int(np.flatnonzero(bad)[0])
    place = f" at {subscript(first, bad.shape)}" if bad.ndim else ""
    hint = next((hint for ops, hint in _HINTS.items() if op in ops.split()), _GENERAL_HINT)
    return (
        f"{what} made {values.flat[first]}{place} out of {start} "
        f"({np.count_nonzero(bad)} of {bad.size} elements)\n"
        f"  called at: {source or 'a line outside the detect_anomaly block'}\n  hint: {hint}"
    )


def _not_finite(value: Any) -> Array:
    array = np.asarray(value)
    if dtypes.kind_of(array.dtype) not in ("f", "c"):
        return np.zeros(array.shape, bool)
    return np.asarray(~np.isfinite(dtypes.cast(array, dtypes.working_dtype(array.dtype))))


def _is_nan(value: Any) -> Array:
    return _not_finite(value) & (np.asarray(value) != np.asarray(value))


class _Taint(NamedTuple):
    array: Array  # held, so that its id stays its own
    origins: Array  # for each element, the number of the message about it, or _DEAD


class _Given(NamedTuple):
    """Which elements of a result may owe a bad value to the inputs, as with a mask of -inf."""

    bad: Any = np.False_
    nan: Any = np.False_

    def made(self, values: Array) -> Array:
        """The other bad elements. An infinity may be passed on, but not turned into a NaN."""
        return _not_finite(values) & (~self.bad | (_is_nan(values) & ~self.nan))

    def start(self, made: Array) -> str:
        """What the elements that were `made` came out of."""
        return "an infinity" if (made & self.bad).any() else "finite values"


class _Detector(Observer):
    wants_batched_steps = True

    def __init__(self) -> None:
        self._messages: list[str] = []
        self._taints: dict[int, _Taint] = {}  # by the id of a Variable's array
        self._unused: set[int] = set()  # taints that no op has taken in yet
        self._tainted_entries: dict[Entry, int] = {}
        self._sources: dict[int, SourceLine] = {}  # by entry number
        self._given: dict[int, _Given] = {}  # of the entries whose inputs were not finite
        self._tainted_inputs: dict[int, str] = {}
        self._bad_gradients: dict[Entry, str] = {}

    # Forward

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        with np.errstate(all="ignore" if innermost(args) else None):  # of the rest, NumPy warns
            return super().process(op, args)

    def on_call(self, call: Call) -> None:
        bad = _not_finite(call.out)
        owed = _owed(call, _not_finite)
        given = _Given(owed, _owed(call, _is_nan)) if owed.any() else _Given()
        taints = {
            position: self._taints[id(arg._array)].origins
            for position, arg in enumerate(call.args)
            if isinstance(arg, Variable) and id(arg._array) in self._taints
        }
        if call.entry:
            self._sources[call.entry.number] = call.source
            if given.bad.any():
                self._given[call.entry.number] = given
            if taints:
                first = min(map(_earliest, taints.values()))
                self._tainted_inputs[call.entry.number] = self._messages[first]
        if not (taints or bad.any()) or call.out.dtype == bool or call.op in _RANKINGS:
            return  # it may be making the mask or the index that discards a bad value
        self._unused -= {id(call.args[position]._array) for position in taints}
        origins = self._inherited(call, taints, bad)
        made = given.made(call.out) & (origins == _DEAD)
        if made.any():
            origins = np.where(made, len(self._messages), origins)
            name, start = call.op.name, given.start(made)
            self._messages.append(_message(name, name, call.out, made, call.source, start))
        if (origins != _DEAD).any():
            self._taints[id(call.out)] = _Taint(call.out, origins)
            self._unused.add(id(call.out))
            if call.entry:
                self._tainted_entries[call.entry] = _earliest(origins)

    def _inherited(self, call: Call, taints: dict[int, Array], bad: Array) -> Array:
        """Where the taints of the inputs end up in the result."""
        clean = np.full(call.out.shape, _DEAD)
        if not taints:
            return clean
        op = call.op
        if op.exact and op.routes:  # it moves values, so let it move the taints
            values = list(call.values)
            for position in op.operands(len(values)):
                values[position] = (
                    taints.get(position, np.full(np.shape(values[position]), _DEAD)) + 1
                )
            return op.run(values) - 1
        if op.elementwise:
            origins = clean
            for taint in taints.values():
                is_first = (origins == _DEAD) | ((taint != _DEAD) & (taint < origins))
                origins = np.where(is_first, taint, origins)
            return np.where(bad | (not op.routes), origins, clean)
        first = min(map(_earliest, taints.values()))
        absorbed = any(
            ((t != _DEAD) & ~_not_finite(call.values[p])).any() for p, t in taints.items()
        )
        if not bad.any() and (absorbed or not op.routes):  # max may discard; nothing else here does
            self._raise(first)
        return np.where(bad, first, clean)

    def read(self, value: Traced, way_out: str) -> Array:
        if way_out not in (".detach()", "bool()") and (taint := self._taints.get(id(raw(value)))):
            self._raise(_earliest(taint.origins))
        return super().read(value, way_out)

    def finish(self) -> None:
        """Report any taint that was never discarded."""
        if self._unused:
            self._raise(min(_earliest(self._taints[key].origins) for key in self._unused))

    def _raise(self, message: int) -> NoReturn:
        self._unused.clear()
        raise FloatingPointError(self._messages[message])

    # Backward

    def on_backward(self, root: Entry) -> None:
        if root in self._tainted_entries:
            self._raise(self._tainted_entries[root])
        self._bad_gradients.clear()

    def on_step(self, step: Step) -> None:
        entry = step.entry
        message = self._bad_gradients.pop(entry, None)
        if message and not step.shares and _not_finite(step.gradient).any():
            raise FloatingPointError(message)  # it has reached a leaf without being discarded
        if entry.slot and entry.slot.dtype != entry.dtype:
            rounded = dtypes.cast(step.gradient, entry.slot.dtype)
            if (bad := _not_finite(rounded) & ~_not_finite(step.gradient)).any():
                what = f"rounding a gradient to {entry.slot.dtype}"
                raise FloatingPointError(_message(what, "astype", rounded, bad, user_line()))
        for share in step.shares:
            if _not_finite(share.total).any() and (cause := message or self._cause(step, share)):
                self._bad_gradients.setdefault(share.parent, cause)

    def _cause(self, step: Step, share: Share) -> str | None:
        """Why a share is not finite; or None, if it was so to begin with."""
        entry = step.entry
        inputs = self._given.get(entry.number, _Given())
        bad, nan = (x if x.shape == share.total.shape else x.any() for x in inputs)
        given = _Given(bad | _not_finite(step.gradient).any(), nan | _is_nan(step.gradient).any())
        made = given.made(share.total)
        tainted = self._tainted_inputs.get(entry.number)
        if not made.any() or (tainted and not (made & ~given.bad).any()):
            return tainted
        source = self._sources.get(entry.number)
        return _message(str(share.rule), entry.name, share.total, made, source, given.start(made))


def _earliest(origins: Array) -> int:
    return int(origins[origins != _DEAD].min())


def _owed(call: Call, is_bad: Callable[[Any], Array]) -> Array:
    numbers = [v for v in call.values if isinstance(v, float | np.ndarray | np.generic | list)]
    given = [is_bad(value) for value in numbers]
    if call.op.elementwise:
        return np.any([np.broadcast_to(bad, call.out.shape) for bad in given], 0)
    return np.asarray(any(bad.any() for bad in given))


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise FloatingPointError for the first op, forward or backward, that makes a NaN or infinity.

    Values that were not finite to begin with, and those that a `where` or an index discards, pass.

    >>> with mg.detect_anomaly():  # doctest: +ELLIPSIS
    ...     mg.log(mg.Variable([1.0, 0.0])).sum().backward()
    Traceback (most recent call last):
    FloatingPointError: log made -inf at [1] out of finite values (1 of 2 elements)...
    """
    detector = _Detector()
    with watching(detector):
        yield
    detector.finish()
