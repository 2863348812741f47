"""A rehearsal: one run of a function on stand-ins, which gives a program and changes nothing."""

from __future__ import annotations

import gc
import inspect
import random as python_random
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import FrameType
from typing import Any

import numpy as np

from minigrad.autodiff.variable import Variable
from minigrad.compiler import arguments, code
from minigrad.compiler.capture import Capture, laid_out
from minigrad.compiler.inputs import Inputs
from minigrad.compiler.outputs import Outputs
from minigrad.compiler.program import Node, Program, nested
from minigrad.compiler.reads import Reads
from minigrad.compiler.script import Script
from minigrad.compiler.symbols import StandIn
from minigrad.core import random
from minigrad.core.errors import Unreplayable
from minigrad.core.frames import SourceLine, user_line
from minigrad.core.layers import capture, raw
from minigrad.core.op import Op
from minigrad.core.state import setting
from minigrad.core.undo import Attributes, Writes
from minigrad.core.watchers import watching
from minigrad.kernels import fast
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.optim.optimizer import Optimizer

_STAGE = threading.RLock()  # stand-ins are put into objects that other threads can reach


class Rehearsal:
    """After `run`, it has a program with its guards; or a `refusal`; or the function's `error`."""

    program: Program
    steps: list[Node]  # all that ran, needed or not
    enter: Callable[..., Any]  # from a call's leaves to the inputs, or None if a guard fails
    leave: Callable[..., Any]  # from the leaves and the outputs to the result

    def __init__(self, f: Callable[..., Any], expects_no_nan: bool, may_fuse: bool = True) -> None:
        self.f, self.start = f, _first_line(f)
        self.capture, self._swaps = Capture(self.start, expects_no_nan, may_fuse), ExitStack()
        self.inputs = Inputs(self.capture, Script(), self._swaps)
        self.reads = Reads(self.inputs.script, self._claims, self.capture.refuse)
        self._is_for_source = not may_fuse  # so no plain call will come to fill a cache
        self.outputs = Outputs(self.inputs, self.reads.seen)
        self.capture.rehearse_kernel = self._rehearse_kernel
        self._kernels_reads = Reads(
            Script(), lambda thing, _: isinstance(thing, Variable), _lose_track
        )
        self.refusal: Unreplayable | None = None
        self.error: Exception | None = None
        self.call: Any = None  # the arguments and the result, with Values for their leaves
        self.result: Any = None
        self._outside: set[int] = set()  # the Variables that it reached other than as arguments

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Rehearsal:
        """Rehearse `f(*args, **kwargs)`."""
        self.args, self.kwargs = args, kwargs
        with _STAGE, self._swaps:
            if gc.isenabled():  # a finalizer would look like something that the function does
                gc.disable()
                self._swaps.callback(gc.enable)
            try:
                perform = partial(setting, capture, self.capture, self._perform)
                setting(fast.is_wanted, False, perform, args, kwargs)
            except Unreplayable:
                pass
            except Exception as error:
                self.error = error
                self.capture.refusals.insert(0, _refusal_for(error, self.start))
            finally:
                self.capture.thread = 0
                self._kernels_reads.undo()
                changes = self.reads.undo()
                refusals = [refusal for refusal in self.capture.refusals if refusal.stands]
                strangers = self._strangers(collect=not (changes or refusals))
        refusals += [Unreplayable(*change) for change in changes + strangers]
        self.refusal = refusals[0] if refusals else None
        if self.refusal is None:
            self._finish()
        return self

    def first_difference(self, other: Rehearsal) -> SourceLine | None:
        """The line at which the program of `other` parts from this one, if it does."""
        if self.capture.met_unusual or other.capture.met_unusual:
            return None
        for mine, other_node in zip(self.program.body, other.program.body, strict=False):
            if mine.name != other_node.name:
                break
            shapes = {tuple(value.shape for value in node.results) for node in (mine, other_node)}
            if mine.may_vary and len(shapes) > 1:
                return None  # the replay will meet it, as ShapeChanged
        lines = [node.line for node in other.program.body + other.program.updates]
        own, others = (r.program.fingerprint(r.result) for r in (self, other))
        for ours, theirs, line in zip(own, others, [*lines, self.start], strict=False):
            if ours != theirs:
                return line
        return None

    @contextmanager
    def all_or_nothing(self, leaves: list[Any]) -> Iterator[None]:
        """If the block raises, put back all the training state that the function reaches."""
        given = [leaf for leaf in leaves if isinstance(leaf, Variable)]
        variables = [v for v in self.inputs.held if id(v) in self._outside] + given
        slots = [variable._slot for variable in variables if variable._slot]
        rewind, writes = random.rewinder(), Writes(Attributes())
        for thing in (*variables, *slots, *(own.state for own in self.inputs.optimizers)):
            writes.keep(thing)
        try:
            yield
        except Exception:
            rewind()
            writes.undo()
            raise

    def _perform(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        leaves: list[Any] = []
        arguments.outline((args, kwargs), leaves)
        self._given = {n: id(leaf) for n, leaf in enumerate(leaves) if isinstance(leaf, Variable)}
        passed = [self._argument(leaf, f"leaves[{n}]") for n, leaf in enumerate(leaves)]
        call = arguments.with_leaves((args, kwargs), iter(passed).__next__)
        self.call = nested(self._as_value, call)
        self.reads.watch_dice(np.random.mtrand._rand, self.start)
        self.reads.reach((self.f, *[x for x in passed if not isinstance(x, Variable)]), self.start)
        refuse = self.capture.refuse if self._is_for_source else self.reads.refuse_call
        following = code.following(self.reads.learn, self._returned, refuse)
        with watching(self.capture, alone=True), following:
            result = self.f(*call[0], **call[1])
        self.reads.reach_imports()
        now: list[Any] = []
        arguments.outline(call, now)
        if list(map(id, now)) != list(map(id, passed)):
            cure = "Return the value, and keep it outside"
            self.capture.refuse("changes a list or dict that it is given", cure, self.start)
        self.result = nested(self._as_value, result)
        self.program = self.outputs.program(result)
        self.outputs._names.clear()

    def _returned(self, frame: FrameType, result: Any) -> None:
        self.capture.note_names(frame)
        if not self._is_for_source:
            self.reads.check_cache(frame, result)

    def _rehearse_kernel(self, run: Callable[[], Any], op: Op) -> Any:
        """A user's kernel runs again in the replay, so what it draws or counts now is put back."""
        reads, dice = self._kernels_reads, python_random.getstate()

        def learn(running: Any, scope: dict[str, Any]) -> None:
            with suppress(LookupError):
                reads.learn(running, scope)

        with suppress(LookupError):
            reads.watch_dice(np.random.mtrand._rand, self.start)
            reads.reach(inspect.unwrap(op), self.start)
        with code.following(learn, lambda *_: None, lambda *_: None):
            out = run()
        python_random.setstate(dice)
        return out

    def _argument(self, leaf: Any, expression: str) -> Any:
        if isinstance(leaf, Variable):
            self.inputs.variable(leaf, expression)
            if getattr(leaf, "__dict__", None):  # so the program is for this very one
                self.reads.reach(leaf, self.start)
        elif arguments.is_numbers(leaf):
            return self.inputs.stand_in(leaf, expression, is_shared=True)
        return leaf

    def _as_value(self, leaf: Any) -> Any:
        is_array = isinstance(leaf, Variable | np.ndarray) or type(leaf) is StandIn
        return self.capture.operand(raw(leaf)) if is_array else leaf

    def _claims(self, thing: Any, line: SourceLine) -> bool:
        """Take over from `Reads` for minigrad's own objects."""
        if isinstance(thing, Variable):
            self._outside.add(id(thing))
            self.inputs.variable(thing, self.inputs.script.refer(thing))
            self.reads.attributes(thing, line)
            self.reads.slot(thing, "name", line)
        elif isinstance(thing, Module):
            inside = [path.partition(".")[0] for path, _ in thing._members(Module | Parameter)]  # type: ignore[arg-type]
            for prefix, module in thing._walk():
                for name, variable in module._members(Variable):
                    self.reads.names.setdefault(id(variable), prefix + name)
            self.reads.attributes(thing, line, {*inside, *thing._buffers})
        elif isinstance(thing, Optimizer):
            self.reads.ignore(vars(thing), "state", "_reminder")
            self.inputs.optimizer(thing)
            self.reads.attributes(thing, line)
        elif type(thing).__module__.startswith("minigrad.compiler") and callable(thing):
            self.reads.reach(thing.__wrapped__, line)
        else:
            return False
        return True

    def _strangers(self, collect: bool) -> list[tuple[str, str, SourceLine]]:
        """The Variables that were no inputs, but are still alive. Each is put back as it was."""
        for generation in (0, 2):  # the run's own garbage is young, and a full collection is slow
            if collect and self.capture.strangers:
                gc.collect(generation)
        found = []
        for reference, fields, line in list(self.capture.strangers.values()):
            if (variable := reference()) is not None:
                variable._set_fields(fields)
                cure = "Pass it in as an argument, or return it"
                found.append(("uses a Variable that lives on where it cannot be seen", cure, line))
        return found

    def _finish(self) -> None:
        """Write the last guards, and make the scripts into functions."""
        script, expressions = self.inputs.script, self.inputs.expressions
        refer = script.refer
        for value in self.capture.fixed:
            now = repr(self.capture.numbers[value])
            script.add(f"if repr({expressions[value]}) != {now!r}: return")
        for number in self._given:  # an argument must not turn out to be another input as well
            if self._given[number] not in self._outside:
                script.add(f"if id(leaves[{number}]) in {refer(self._outside)}: return")
        overlaps, arrays = refer(_overlaps), f"{refer(self.reads.arrays)} + leaves"
        for variable, name, *_, slot in self.inputs.held.values():
            if variable in self.outputs.assigned:  # nor may an array show a write as it happens
                script.add(f"if {name}._lent and {overlaps}({name}._value, {arrays}): return")
            if slot is not None and slot.is_changed_in_place:
                script.add(f"if {overlaps}({name}._slot.value, {arrays}): return")
        found = [expressions[value] for value in self.program.inputs]
        found = [
            f"{x} if {x}.flags.carray else {refer(laid_out)}({x})"
            if value.is_array and x[-1] != ")"
            else x
            for value, x in zip(self.program.inputs, found, strict=True)
        ]
        script.add(f"return [{', '.join(found)}]")
        self.enter = script.function("leaves")
        leaving = self.outputs.script
        leaving.lines[-1:-1] = [f"{refer(repeat)}()" for repeat in self.reads.settings]
        self.leave = leaving.function(f"leaves, {leaving.listed(self.program.outputs)}")
        self.steps = self.capture.nodes
        self.capture.forget()


def _lose_track(*why: Any) -> None:
    raise LookupError(why)


def _overlaps(array: Any, others: list[Any]) -> bool:
    return any(type(x) is np.ndarray and np.may_share_memory(array, x) for x in others)


def _first_line(f: Any) -> SourceLine:
    found = getattr(inspect.unwrap(getattr(f, "forward", f)), "__code__", None)
    if found is None or code.origin(found) != "user":
        return user_line()
    return SourceLine(found.co_filename, found.co_firstlineno)


def _refusal_for(error: Exception, line: SourceLine) -> Unreplayable:
    """If the plain function raises nothing, it was the stand-ins that could not do something."""
    for frame, number in traceback.walk_tb(error.__traceback__):
        if code.origin(frame.f_code) == "user":
            line = SourceLine(frame.f_code.co_filename, number)
    cause = f"does something that needs real numbers ({type(error).__name__}: {error})"
    return Unreplayable(cause, "Do that outside, or in the kernel of an mg.Op", line)
