"""recompute: keep a function's inputs on the tape, and work out the rest again for backward.

The tape keeps its entries, so masking, sparse gradients and higher derivatives work as ever. Only
the values that the rules saved are let go. They come back by replaying the ops that ran, not the
Python function, so nothing that has changed since can reach them.
"""

import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np

from minigrad.autodiff.reach import is_followed
from minigrad.autodiff.tape import TapeLayer
from minigrad.core import random
from minigrad.core.layers import Layer, Traced, capturing, innermost, on_each_layer, raw
from minigrad.core.op import Op, as_tuple
from minigrad.core.ownership import snapshot
from minigrad.core.rule import Notes, Rule
from minigrad.core.state import current_pause, paused_at
from minigrad.core.watchers import Watcher, unwatched, watching
from minigrad.kernels.types import Array

F = TypeVar("F", bound=Callable[..., Any])


class _Result(NamedTuple):
    """Stands, among a call's arguments, for what an earlier call made."""

    call: int
    part: int


class _Call(NamedTuple):
    op: Op
    args: list[Any]
    rules: list[Rule]
    pause: float
    dice: dict[str, Any] | None  # the generator's state, for a random op
    checksum: int | None  # of the result of a user's op, whose kernel may not repeat itself


def _checksum(out: Any) -> int:
    return zlib.crc32(b"".join(raw(part).tobytes() for part in as_tuple(out)))


class _Program:
    """The ops that one tape took in one call of the function."""

    def __init__(self, tape: Layer) -> None:
        self.traced = tape.level > 0
        self.calls: list[_Call] = []
        self._ready: dict[tuple[int, int], Sequence[Any]] = {}

    def saved(self, call: int, position: int) -> Sequence[Any]:
        """What a rule saved. It is handed out once, so memory falls as the pass goes on."""
        found = self._ready.pop((call, position), None)
        if found is None:
            if capturing():  # or it would hand back the results from before, and so keep them
                capturing().forget_results()
            with np.errstate(all="ignore"):
                ready = unwatched(self._replay, call)
            found, self._ready = ready.pop((call, position)), ready
        return found

    def _replay(self, last: int) -> dict[tuple[int, int], Sequence[Any]]:
        calls = self.calls[: last + 1]
        last_use = {a: n for n, c in enumerate(calls) for a in c.args if type(a) is _Result}
        made: dict[_Result, Any] = {}
        ready: dict[tuple[int, int], Sequence[Any]] = {}
        for number, call in enumerate(calls):
            values = [made[arg] if type(arg) is _Result else arg for arg in call.args]
            pause = max(call.pause, current_pause().level)
            run = partial(paused_at, pause, call.op.run, values, self.traced)
            out = random.drawing_again(call.dice, run) if call.dice else run()
            if call.checksum is not None and call.checksum != _checksum(out):
                raise RuntimeError(
                    f"recompute: {call.op.name} gave another result when it was run again. Draw "
                    "its random numbers outside its kernel, or call it outside recompute"
                )
            ready |= {(number, rule.position): rule.pick(values) for rule in call.rules}
            made |= {_Result(number, n): part for n, part in enumerate(as_tuple(out))}
            made = {key: made[key] for key in made if last_use.get(key, 0) > number}
        return ready


class _Deferred(Sequence[Any]):
    """Takes the place of what a rule saved."""

    def __init__(self, program: _Program, call: int, position: int, saved: Sequence[Any]) -> None:
        self._place = program, call, position
        self.requires_grad = is_followed(saved)
        # A replay does not look at what a kernel stores.
        self._notes = [item for item in saved if type(item) is Notes]

    def __iter__(self) -> Iterator[Any]:
        saved = _Program.saved(*self._place)
        return iter([*saved[:-1], *self._notes] if self._notes else saved)

    def __getitem__(self, index: Any) -> Any:
        return list(iter(self))[index]

    def __len__(self) -> int:
        program, call, position = self._place
        rule = program.calls[call].op.rules[position]
        return len(rule.wishes) + (not rule.trusted)


class _Forgetting(Watcher):
    """Writes down each op that a tape takes, and has the tape let go of its values."""

    def __init__(self) -> None:
        self._programs: dict[Layer, _Program] = {}
        self._made: dict[tuple[Layer, int], tuple[Any, _Result]] = {}  # by the id of a value

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        tape = innermost(args)
        if not isinstance(tape, TapeLayer) or not tape.is_open:
            return super().process(op, args)
        given = [self._argument(tape, arg) for arg in args]
        # A compiled program draws each number once, so there the tape keeps what was drawn.
        if capturing() and (op.is_random or not op.builtin):
            return super().process(op, args)
        dice = random.get_rng_state() if op.is_random else None
        out = super().process(op, args)
        if tape not in self._programs:
            self._programs[tape] = _Program(tape)
        program, parts = self._programs[tape], as_tuple(out)
        number, entry = len(program.calls), _entry_of(tape, out)
        rules, edges = [], list(entry.edges if entry else ())
        for index, (parent, rule, saved) in enumerate(edges):
            if any(isinstance(value, np.ndarray | Traced | list | tuple) for value in saved):
                edges[index] = parent, rule, _Deferred(program, number, rule.position, saved)
                rules.append(rule)
                entry.edges = edges
        checksum = None if op.builtin else _checksum(out)
        program.calls.append(_Call(op, given, rules, current_pause().level, dice, checksum))
        for n, part in enumerate(parts):
            if tape.owns(part):
                self._made[tape, id(part._value)] = weakref.ref(part._value), _Result(number, n)
        return out

    def _argument(self, tape: TapeLayer, arg: Any) -> Any:
        if not tape.owns(arg):
            return snapshot(arg)
        reference, result = self._made.get((tape, id(arg._value)), (lambda: None, None))
        return result if reference() is arg._value else arg._contents()

    def read(self, value: Traced, way_out: str) -> Array:
        if way_out == ".data":
            self._forget(value)
        return super().read(value, way_out)

    def write(self, op: Op | None, args: Sequence[Any]) -> None:
        self._forget(args[0])
        super().write(op, args)

    def _forget(self, value: Any) -> None:
        """`value` may change in place, so from now on it is not what its op made."""
        for part in on_each_layer(value):
            self._made.pop((part._layer, id(part._value)), None)


def _entry_of(tape: TapeLayer, out: Any) -> Any:
    entry = next((part._tag for part in as_tuple(out) if tape.owns(part) and part._tag), None)
    return entry.edges[0][0] if entry and isinstance(out, tuple) else entry


def recompute(f: F) -> F:
    """`f`, keeping only its inputs for the backward pass, which runs its ops again.

    That trades time for memory. Random draws come out the same, and buffers are updated once.

    >>> block = mg.recompute(lambda x: mg.sin(mg.exp(x)))
    >>> print(mg.grad(block)(0.0).round(4))
    0.5403
    """
    if hasattr(f, "_under"):  # a module stays one
        return f._under(recompute)

    @wraps(f, updated=())
    def forgetful(*args: Any, **kwargs: Any) -> Any:
        with watching(_Forgetting()):
            return f(*args, **kwargs)

    return forgetful  # type: ignore[return-value]
