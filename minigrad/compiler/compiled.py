"""`compile`: keeping a function's programs, and choosing between a replay and a plain call."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable
from functools import cached_property, update_wrapper
from types import MethodType
from typing import Any

import numpy as np

from minigrad.autodiff import leaks
from minigrad.compiler import arguments, flat, native, source
from minigrad.compiler.capture import AFTER_AN_ERROR
from minigrad.compiler.program import Failed, ShapeChanged
from minigrad.compiler.reads import DICE_MOVED, FILLS_A_CACHE
from minigrad.compiler.rehearsal import Rehearsal
from minigrad.core import random
from minigrad.core.errors import Unreplayable
from minigrad.core.frames import user_frame
from minigrad.core.layers import capturing, first_hook
from minigrad.core.state import is_recording, scope
from minigrad.core.watchers import Watcher, watchers
from minigrad.kernels.types import Unusual
from minigrad.nn.module import Module, Transformed

MOST_PROGRAMS = 32
_FIRST_AUDIT, _AUDIT_GROWTH = 4, 4
_PATIENCE = 8  # calls in a row that may each need a new program
_NANS_IN_A_ROW = 3  # after which a program that expects none is dropped


class ReplayWarning(UserWarning):
    """A compiled function cannot be replayed, so it runs plainly: rightly, but no faster."""


class _Replay:
    """A program, ready to run."""

    def __init__(self, key: Any, rehearsal: Rehearsal) -> None:
        self.key, self.rehearsal, self.enter = key, rehearsal, rehearsal.enter
        self.uses, self.next_audit, self.nans = 0, _FIRST_AUDIT, 0
        self._draws = any(node.is_random or node.is_users for node in rehearsal.program.body)
        self._native = native.replayer(rehearsal.program)

    @cached_property
    def _flat(self) -> Callable[..., Any]:
        return flat.replayer(self.rehearsal.program)

    def outputs(self, inputs: list[Any]) -> Any:
        """Run the program. What native code gives up on, NumPy's kernels have the last word on."""
        rewind = random.rewinder() if self._draws else bool
        if self._native is not None and "raise" not in np.geterr().values():
            try:
                return self._native(*inputs)
            except Failed:
                rewind()
        try:
            return self._flat(*inputs)
        except Failed:
            rewind()
            raise


class Compiled:
    """What `compile` returns. `replays` counts the calls that a stored program served."""

    __wrapped__: Callable[..., Any]

    def __init__(self, f: Callable[..., Any]) -> None:
        if not callable(f):
            raise TypeError(f"compile: expected a function or a module, not {type(f).__name__}")
        update_wrapper(self, f, updated=())
        self.replays = 0
        self._programs: list[_Replay] = []  # the latest to be used is first
        self._misses = self._refusals = self._wait = 0
        self._has_warned = False
        self._lock = threading.RLock()  # a program has one set of buffers

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if scope.get() or capturing() or (isinstance(first_hook(), Watcher) and _is_watched()):
            return self.__wrapped__(*args, **kwargs)
        leaves: list[Any] = []
        key = is_recording(), arguments.outline((args, kwargs) if kwargs else args, leaves)
        with self._lock:
            plain = self._replayed(key, leaves, args, kwargs)
            if type(plain) is tuple:
                return plain[0]
        return plain()

    @property
    def source(self) -> str:
        """What `to_source` gives for the arguments that the latest program was made with."""
        if not self._programs:
            raise RuntimeError("compile: there is no program until a call has made one")
        latest = self._programs[0].rehearsal
        return source.to_source(self.__wrapped__, *latest.args, **latest.kwargs)

    def _replayed(self, key: Any, leaves: list[Any], args: Any, kwargs: Any) -> Any:
        """The result in a tuple, or else a function that makes the plain call."""
        expects_no_nan = True
        while True:
            for replay in self._programs:
                fits = expects_no_nan or not replay.rehearsal.capture.expects_no_nan
                if fits and replay.key == key and (inputs := replay.enter(leaves)) is not None:
                    self._misses, is_stored = 0, True
                    break
            else:
                if not self._is_worth_rehearsing():
                    return lambda: self.__wrapped__(*args, **kwargs)
                rehearsal = Rehearsal(self.__wrapped__, expects_no_nan).run(args, kwargs)
                if rehearsal.refusal or (inputs := rehearsal.enter(leaves)) is None:
                    return self._refused(rehearsal, rehearsal.refusal, leaves, args, kwargs)
                replay, is_stored, self._refusals = _Replay(key, rehearsal), False, 0
                usable = [old for old in self._programs if not old.rehearsal.reads.has_ended()]
                self._programs = [*usable[: MOST_PROGRAMS - 1], replay]
            replay.uses += 1
            if replay.uses == replay.next_audit and not self._audit(replay, args, kwargs):
                self._programs.remove(replay)
                continue
            try:
                outputs = replay.outputs(inputs)
            except Failed as failure:
                cause = failure.__cause__
            else:
                if replay is not self._programs[0] and expects_no_nan:
                    self._programs.sort(key=lambda other: other is not replay)
                self.replays += is_stored
                replay.nans = 0
                return (replay.rehearsal.leave(leaves, *outputs),)
            if not isinstance(cause, Unusual):
                return self._after_failure(replay, cause, leaves, args, kwargs)
            expects_no_nan, replay.nans = False, replay.nans + 1
            if replay.nans == _NANS_IN_A_ROW:
                self._programs.remove(replay)

    def _is_worth_rehearsing(self) -> bool:
        """Rehearsing costs several plain calls, so it gets rarer while it does not pay."""
        if self._wait:
            self._wait -= 1
            return False
        self._misses += 1
        if self._misses >= _PATIENCE:
            self._wait = 2 ** (self._misses - _PATIENCE)
        return True

    def _after_failure(
        self, replay: _Replay, cause: Any, leaves: list[Any], args: Any, kwargs: Any
    ) -> Callable[[], Any]:
        if isinstance(cause, ShapeChanged):
            self._programs.remove(replay)
            cure = "Keep it fixed, as mg.where(mask, x, 0) does in place of x[mask]"
            refusal = Unreplayable("makes a shape that depends on values", cure, cause.args[0])
            return self._refused(replay.rehearsal, refusal, leaves, args, kwargs)
        # The plain function has the right words for the error.
        return replay.rehearsal.all_or_nothing(leaves)(lambda: self.__wrapped__(*args, **kwargs))

    def _refused(
        self, rehearsal: Rehearsal, why: Unreplayable | None, leaves: Any, args: Any, kwargs: Any
    ) -> Callable[[], Any]:
        def plain() -> Any:
            if rehearsal.error is None:
                give_up()
                return self.__wrapped__(*args, **kwargs)
            with rehearsal.all_or_nothing(leaves):
                result = self.__wrapped__(*args, **kwargs)
                give_up()
            return result

        def give_up() -> None:
            self._wait, self._refusals = 4**self._refusals - 1, self._refusals + 1
            if why is not None and why.cure and not self._has_warned:
                name = getattr(self, "__name__", "the function")
                text = f"compile: {name} runs plainly, because it {why.cause}. {why.cure}"
                warnings.warn(f"{text}\n  at {why.line}", ReplayWarning, user_frame()[1])
                self._has_warned = True

        return plain

    def _audit(self, replay: _Replay, args: Any, kwargs: Any) -> bool:
        """Run the function again, in case it reads what no guard sees. False if it cannot tell."""
        replay.next_audit *= _AUDIT_GROWTH
        old = replay.rehearsal
        new = Rehearsal(self.__wrapped__, old.capture.expects_no_nan).run(args, kwargs)
        if new.error is not None:
            return True  # the replay will meet it too
        if new.refusal and new.refusal.cause in (AFTER_AN_ERROR, DICE_MOVED, FILLS_A_CACHE):
            return False  # it may be about this call alone
        line = new.refusal.line if new.refusal else old.first_difference(new)
        if line is not None:
            self._programs.remove(replay)
            raise RuntimeError(
                "compile: the function no longer does what its program does, so it reads something "
                "that no guard can see, and earlier replays may have been wrong. Pass that in as "
                f"an argument\n  at {line}"
            )
        return True

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name  # it has taken the place of its function
        return Compiled, (self.__wrapped__,)


class CompiledModule(Transformed):
    """What `compile` makes of a module."""

    def __init__(self, module: Module) -> None:
        super().__init__(module, compile, ())
        self.compiled = Compiled(module)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.compiled(*args, **kwargs)

    replays = property(lambda self: self.compiled.replays)
    source = property(lambda self: self.compiled.source)


def _is_watched() -> bool:
    return any(not isinstance(watcher, leaks.Follower) for watcher in watchers(Watcher))


def compile(f: Callable[..., Any]) -> Any:
    """A function that gives what `f` gives, by replaying a program of the kernels that `f` ran.

    Variables, gradients, optimizers' state, learning rates, and arrays and floats among the
    arguments are the program's inputs. If anything else that `f` reads changes, it gets another
    program. What cannot be replayed runs plainly, with one warning.

    >>> slope = mg.compile(mg.grad(lambda x: x**3))
    >>> print(slope(1.0), slope(2.0), slope.replays)
    3.0 12.0 1
    """
    return CompiledModule(f) if isinstance(f, Module) else Compiled(f)
