"""Capture: what lies under all the layers in a rehearsal, and writes down each kernel that runs."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Collection, Sequence
from functools import partial
from threading import get_ident
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from minigrad.autodiff.backward import BackwardPass, for_users
from minigrad.autodiff.entry import Entry
from minigrad.compiler import native
from minigrad.compiler.code import unfollowed
from minigrad.compiler.program import (
    Later,
    Node,
    Rows,
    Value,
    check_no_nan,
    compact,
    flattened,
    nested,
    values_in,
)
from minigrad.compiler.symbols import StandIn
from minigrad.core import dtypes, random
from minigrad.core.errors import Unreplayable
from minigrad.core.frames import SourceLine, user_frame
from minigrad.core.layers import Traced, capture, raw
from minigrad.core.op import Op, Tensor, as_tuple
from minigrad.core.ownership import IMMUTABLE
from minigrad.core.state import is_recording, next_number, setting
from minigrad.core.watchers import Watcher, unwatched
from minigrad.kernels.types import Array, Unusual, as_array
from minigrad.ops.arithmetic import mul, pow
from minigrad.ops.sparse import Patches

AFTER_AN_ERROR = "goes on after an error"
_WORTH_REPEATING = 1 << 16  # elements: a larger result is not kept for reuse
_NUMBERS = (np.ndarray, np.generic, float, int, complex)
_ORDERED = ("ravel", "flatten", "reshape")
_PLAIN = {*IMMUTABLE, np.float32, np.float64, np.int64}
_SETTINGS: tuple[Any, ...] = (*IMMUTABLE, np.generic, np.dtype, type, range, Value, Later)


class Capture(Watcher):
    """As a watcher, it sees Variables. `Op.run` then hands it the stand-ins that they hold."""

    def __init__(self, start: SourceLine, expects_no_nan: bool, may_fuse: bool) -> None:
        self.start, self.expects_no_nan = start, expects_no_nan
        self.fuses = (
            may_fuse and expects_no_nan and not native.load()
        )  # which does better with the ops
        self.nodes: list[Node] = []
        self.fixed: frozenset[Value] = frozenset()  # float inputs whose numbers were read
        self.numbers: dict[Value, Any] = {}  # of each float input, this time
        self.options: dict[int, dict[str, Any]] = {}  # each optimizer group, as the call found it
        self.met_unusual = False  # so a fused op gave way, as it need not in another rehearsal
        self.rehearse_kernel: Callable[..., Any] = operator.call  # for a user's op
        self.refusals: list[Unreplayable] = []
        self.first_entry, self.thread = next_number(), get_ident()
        self.strangers: dict[int, tuple[Any, Any, SourceLine]] = {}
        self.known: set[Any] = set()  # the Variables that are inputs, and their entries
        self.made_by: dict[int, Value] = {}  # by number, as an entry would keep what it saved alive
        self._constants: dict[Any, Value] = {}
        self._done: dict[Any, tuple[Node, Any]] = {}
        self._phase, self._errors, self._line = "forward", np.geterr(), start

    @property
    def is_current(self) -> bool:
        """Whether this thread is rehearsing. To any other, a stand-in is just its numbers."""
        return self.thread == get_ident()

    def refuse(self, cause: str, cure: str = "", line: SourceLine | None = None) -> NoReturn:
        """End the rehearsal. With no `cure` the call is plain, but the user has nothing to mend."""
        self.refusals.append(Unreplayable(cause, cure, line))
        raise self.refusals[-1]

    def new_input(self, sample: Any, is_shared: bool = False) -> StandIn:
        """A stand-in for something that each call supplies."""
        value = Value(sample := _sealed(laid_out(sample)))
        if not value.is_array:
            value.floats, self.numbers[value] = frozenset([value]), sample
        return StandIn(self, value, sample, is_shared)

    def new_constant(self, array: Array) -> StandIn:
        """A stand-in for an array that is the same in each call."""
        value = self._constant(array)
        return StandIn(self, value, value.constant)

    def later(self, function: Callable[..., Any], *args: Any) -> Later:
        """An argument that each replay finds afresh, as `function(*args)`."""
        return Later(function, args)

    def rewinder(self) -> Callable[[], None]:
        """A function that takes back the random draws from now on."""
        start = len(self.nodes)

        def rewind() -> None:
            if any(node.is_random for node in self.nodes[start:]):
                self.refuse("draws random numbers in a function that jvp runs twice")

        return rewind

    def forget(self) -> None:
        """Let go of this time's numbers and tape."""
        self._done, self._constants, self.made_by, self.nodes = {}, {}, {}, []

    # The watcher's hooks

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        return (self._process_aside if op.builtin else self._process)(op, args)

    def _process(self, op: Op, args: Sequence[Any]) -> Any:
        for arg in args:
            self.meet(arg)
        out = super().process(op, args)
        for part in (*args, *as_tuple(out)):
            if isinstance(part, Traced) and type(part._tag) is Entry and type(raw(part)) is StandIn:
                self.made_by.setdefault(part._tag.number, raw(part)._value)
        return out

    _process_aside = unfollowed(_process)

    def read(self, value: Traced, way_out: str) -> Array:
        self.meet(value)
        if type(raw(value)) is StandIn and way_out != ".detach()":
            raw(value).read(way_out)
        return super().read(value, way_out)

    def write(self, op: Op | None, args: Sequence[Any]) -> None:
        for arg in args:
            self.meet(arg)
        target = args[0]
        if isinstance(target, Traced) and type(target._value) is np.ndarray:
            target._value = self.new_constant(target._value)
            target._lent = False  # type: ignore[attr-defined]
        super().write(op, args)

    def meet(self, arg: Any) -> None:
        """Note a Variable that is no input. It must be one of the function's own, so must die."""
        variable: Tensor = arg
        if not isinstance(arg, Traced) or arg._layer.level or arg in self.known:
            return
        if (key := id(arg)) not in (strangers := self.strangers):
            reference = weakref.ref(arg, lambda _: strangers.pop(key, None))
            strangers[key] = reference, variable._fields(), _line(user_frame()[0])
        if variable._still_lent():
            self.refuse("uses a Variable's .data", "Work on the Variable, under mg.no_grad()")

    # What the engine calls

    @unfollowed
    def run(self, op: Op, values: list[Any]) -> Any:
        """`Op.run`, with the casts of promotion as steps of their own."""
        varies = StandIn in map(type, values) or op.is_random or not op.builtin
        if not (varies or any(map(_is_symbolic, flattened(values)))):
            return _aside(op.run, values)
        hidden = [] if op.builtin else [v for v in flattened(values) if isinstance(v, Traced)]
        if any(v.requires_grad and is_recording(v._layer.level) for v in hidden):
            self.refuse(f"hides a tracked Variable in an argument of {op.name}")
        samples = [v._sample if type(v) is StandIn else v for v in values]
        positions = op.rules.operands_among(samples)
        narrow = dtypes.promote(samples, positions, op.accepts, not op.exact)
        for p in positions:
            given = as_array(values[p]) if type(values[p]) is StandIn else samples[p]
            values[p] = given if given is None else dtypes.cast(given, samples[p].dtype)
        values.append(out := self.record(op, *values))
        return out if narrow is None else dtypes.rounded(out, narrow)

    @unfollowed
    def run_in_place(self, op: Op, values: list[Any]) -> None:
        """Write down an update, but do not run it: no shape depends on the new numbers."""
        target = values[0]
        if type(target) is not StandIn:
            self.refuse("updates a NumPy array in place", "Keep the values in a Variable")
        if op.differentiable:
            return target.become(self.run(op, values))
        for options in [value for value in values if type(value) is dict]:
            before = self.options.get(id(options), {})
            if any(options[key] is not before.get(key) for key in options):
                self.refuse("makes an optimizer or changes its options", "Do that outside")
        values = [
            Later(_itself, (v,)) if type(v) is dict else nested(self.operand, v) for v in values
        ]
        node = self._node(op, tuple(values), {})
        self.nodes.append(node)
        node.reads = values_in(node.args)
        node.phase, node.out = "update", Value(sample := _sealed(laid_out(target._sample)), node)
        return target.become(StandIn(self, node.out, sample))

    def gradients(
        self, passing: BackwardPass, targets: Collection[Entry], check: bool
    ) -> dict[Entry, Tensor]:
        """Run a backward pass. With `check`, a replay fails if masking could have mattered."""
        for entry, edges in passing.schedule:
            if entry.number < self.first_entry and (
                edges or (entry.slot and entry not in self.known)
            ):
                self.refuse(
                    "sends a gradient back through ops that ran before the call",
                    "Compile those with it, or call backward() outside",
                )
        # What is from outside takes its turn in order of use, since no guard sees its age.
        own = [turn for turn in passing.schedule if turn[0].number >= self.first_entry]
        used = dict.fromkeys([*passing.seeds, *[edge[0] for _, edges in own for edge in edges]])
        outside = dict(passing.schedule[len(own) :])
        passing.schedule = own + [(entry, ()) for entry in used if entry in outside]
        self._line = _line(user_frame()[0])
        found, before, self._phase = {}, self._phase, "backward"

        def run() -> None:
            for entry, g in passing.turns():
                if type(g) is not Patches and entry.number in self.made_by:
                    value = self.operand(as_array(raw(g)))
                    value.gradient_of = value.gradient_of or self.made_by[entry.number]
                if entry in targets:
                    found[entry] = for_users(g)

        try:
            is_ours = all(edge[1].builtin for _, edges in passing.schedule for edge in edges)
            unfollowed(run)() if is_ours and not passing.hooked else run()
            for g in found.values() if check else ():
                for _, part in g.parts() if type(g) is Patches else [(None, g)]:
                    if type(raw(part)) is StandIn or np.isnan(raw(part)).any():
                        self.record(check_no_nan, raw(part))
        finally:
            self._phase = before
        return found

    def step(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """`record`, unless the arguments are all constants."""
        is_needed = any(map(_is_symbolic, flattened(args)))
        return self.record(function, *args) if is_needed else function(*args)

    @unfollowed
    def record(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call `function` on this time's numbers, and add the call to the program."""
        if not self.is_current:
            args, kwargs = nested(lambda a: a._sample if type(a) is StandIn else a, (args, kwargs))
            return function(*args, **kwargs)
        if (same := _left_as_it_is(function, args)) is not None:
            return same.__copy__()
        orders = [x for x in (*args[1:], *kwargs.values()) if type(x) is str and x in ("K", "A")]
        if orders and getattr(function, "name", getattr(function, "__name__", "")) in _ORDERED:
            self.refuse("depends on how an array lies in memory", "Ask for the order C or F")
        samples: dict[Value, Any] = {}
        given: list[StandIn] = []
        key: list[Any] = [function, *kwargs]

        def operand(leaf: Any) -> Any:
            if type(leaf) is StandIn:
                given.append(leaf)
            leaf = leaf if type(leaf) in IMMUTABLE else self.operand(leaf, samples)
            key.append(leaf if type(leaf) is Value else repr(leaf) if type(leaf) in _PLAIN else [])
            return leaf

        node = self._node(function, nested(operand, args), kwargs and nested(operand, kwargs))
        node.reads = list(samples)
        key += map(type, args)
        repeats = not (node.is_random or node.is_users or list in map(type, key))
        if repeats and (done := self._done.get((*key, *map(_outline, node.args)))):
            node, out = done
        else:
            out = self._evaluate(node, samples)
            if repeats and sum([value.size for value in node.results]) < _WORTH_REPEATING:
                self._done[(*key, *map(_outline, node.args))] = node, out
        found = []
        for value, part in zip(node.results, _parts(out), strict=False):
            found.append(StandIn(self, value, _sealed(part), value.root is not value))
            for symbol in given if value.root is not value else ():
                symbol._is_shared |= symbol._value.root is value.root
        if not isinstance(out, tuple | list):
            return found[0] if found else None
        return type(out)(*found) if hasattr(out, "_fields") else type(out)(found)

    def forget_results(self) -> None:
        """Have what is repeated from now on computed again."""
        self._done.clear()

    def _evaluate(self, node: Node, samples: dict[Value, Any]) -> Any:
        out = None
        if node.function is not check_no_nan:
            try:
                run = partial(_aside, _evaluated, node, samples)
                out = self.rehearse_kernel(run, node.function) if node.is_users else run()
            except Exception as error:
                self.met_unusual |= isinstance(error, Unusual)
                # If this is caught, what follows would hold for these numbers alone.
                if not isinstance(error, Unusual):
                    self.refusals.append(Unreplayable(AFTER_AN_ERROR))
                raise
            if not all(isinstance(part, _NUMBERS) for part in _parts(out)):
                self.refuse(f"reads a value through {node.name}", "Use minigrad's functions")
            made = [self._result(node, part, samples) for part in _parts(out)]
            node.out = tuple(made) if isinstance(out, tuple | list) else made[0]
        self.nodes.append(node)
        return out

    def operand(self, leaf: Any, samples: dict[Value, Any] | None = None) -> Any:
        """What stands for `leaf` in a node. Its numbers are added to `samples`."""
        if isinstance(leaf, Traced):
            self.meet(leaf)
            leaf = leaf._numbers()  # type: ignore[attr-defined]
        if type(leaf) is Patches:
            return Rows(leaf.shape, *[self.operand(part, samples) for part in leaf.raw_rows()])
        if type(leaf) is StandIn and leaf._capture is self:
            value, sample = leaf._value, leaf._sample
        elif type(leaf) is StandIn or isinstance(leaf, np.ndarray):
            value = self._constant(as_array(leaf._sample if type(leaf) is StandIn else leaf))
            sample = value.constant
        else:
            return leaf.copy() if hasattr(type(leaf), "tocsr") else leaf  # as it is now
        if samples is not None:
            samples[value] = sample
        return value

    def note_names(self, frame: FrameType) -> None:
        """Give values the names that they have in a frame of the user's."""
        for name, held in frame.f_locals.items() if frame.f_code.co_flags & 1 else ():
            if type(held) is StandIn or isinstance(held, Traced):
                symbol = raw(held)
                if type(symbol) is StandIn and symbol._value.name is None and name.isidentifier():
                    symbol._value.name = name

    # The machinery

    def _node(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node:
        if self._phase == "forward":
            self.note_names(frame := user_frame()[0])
            self._line = _line(frame)
        usual: Any = self._errors if self._phase == "forward" else {}
        errors = dict(sorted(np.geterr().items() - usual.items()))
        node = Node(function, args, kwargs, self._line, self._phase, errors)
        if node.is_users and not all(
            isinstance(leaf, _SETTINGS) or callable(leaf) for leaf in flattened(args)
        ):
            self.refuse(f"gives {node.name} an object", "Pass it numbers, arrays and strings")
        return node

    def _constant(self, array: Array) -> Value:
        core = compact(array)
        key = array.shape, array.dtype, core.shape, core.tobytes()
        if key not in self._constants:
            own = core.copy("K") if core.shape == array.shape else core.copy()
            own = _sealed(own if own.shape == array.shape else np.broadcast_to(own, array.shape))
            value = self._constants[key] = Value(own)
            value.constant, value.floats = own, frozenset()
        return self._constants[key]

    def _result(self, node: Node, sample: Any, samples: dict[Value, Any]) -> Value:
        value = Value(sample, node)
        origins = [source.floats for source in samples]
        if None not in origins and not (node.is_random or node.is_users):
            value.floats = frozenset().union(*filter(None, origins))
        for source, held in samples.items() if value.is_array else ():
            if source.is_array and np.may_share_memory(sample, held):
                value.root = source.root
                steady = node.ignores_values and sum(v.constant is None for v in samples) == 1
                steady &= source.constant is None and value.dtype == source.dtype
                if steady and source.offset is not None:
                    value.offset = source.offset + sample.ctypes.data - held.ctypes.data
                else:
                    value.offset = None
        return value


def laid_out(value: Any) -> Any:
    """An array in C order, as a program takes its inputs; a number as it is."""
    if type(value) is not np.ndarray or (value.flags.c_contiguous and value.flags.aligned):
        return value
    return value.copy()


def _aside(function: Callable[..., Any], *args: Any) -> Any:
    """Call a kernel for real."""
    return setting(capture, None, unwatched, function, *args)


def _evaluated(node: Node, samples: dict[Value, Any]) -> Any:
    def sample(tree: Any) -> Any:
        if type(tree) is Value:
            return samples[tree]
        if type(tree) is Rows:
            return Patches(tree.shape, samples[tree.numbers], samples[tree.values])
        return nested(lambda leaf: samples[leaf] if type(leaf) is Value else leaf, tree)

    function, args = node.function, list(map(sample, node.args))
    # An update was not run, so these numbers may be off: it is for the replay to warn.
    with np.errstate(all="ignore"):
        if not isinstance(function, Op):
            return function(*args, **(node.kwargs and sample(node.kwargs)))
        draws = function.is_random or not function.builtin
        rewind = random.rewinder() if draws else lambda: None
        out = function.kernel(*args)
        rewind()
    return tuple(map(np.asarray, out)) if isinstance(out, tuple) else np.asarray(out)


def _left_as_it_is(function: Any, args: tuple[Any, ...]) -> Any:
    """The `x` of 1·x, with which a backward pass starts, or of x¹, which the rule of x² makes."""
    pairs = [args, args[::-1]] if function in (operator.mul, mul) else []
    for x, ones in [args] if function in (operator.pow, pow) else pairs:
        if type(x) is StandIn and hasattr(x, "dtype") and type(ones) in (np.ndarray, x.dtype.type):
            fits = ones.dtype == x.dtype and np.broadcast_shapes(ones.shape, x.shape) == x.shape
            if fits and x.dtype.kind == "f" and (compact(ones) == 1).all():
                return x
    return None


def _outline(arg: Any) -> Any:
    """How the leaves of an argument are nested."""
    return repr(nested(lambda _: 0, arg)) if isinstance(arg, tuple | list | dict) else None


def _is_symbolic(leaf: Any) -> bool:
    if type(leaf) is Patches:
        return any(map(_is_symbolic, flattened(leaf.parts())))
    return type(leaf) is StandIn or isinstance(leaf, Traced)


def _sealed(sample: Any) -> Any:
    """`sample`, such that NumPy refuses to write to it."""
    if type(sample) is np.ndarray:
        sample = sample.view()
        sample.flags.writeable = False
    return sample


def _parts(out: Any) -> Sequence[Any]:
    return out if isinstance(out, tuple | list) else (out,)


def _line(frame: FrameType) -> SourceLine:
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)


def _itself(value: Any) -> Any:
    return value
