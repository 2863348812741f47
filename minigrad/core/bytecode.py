"""What the running code will do next with a value. It needs no source, so a REPL is served too."""

import dis
from collections.abc import Sequence
from itertools import takewhile
from types import CodeType, FrameType

_ARITHMETIC = {"+", "-", "*", "/", "//", "**", "@"}  # not %, which also formats
# By instruction, how many values lie above the one that is indexed. 3.14 has BINARY_OP "[]".
_INDEXING = {"BINARY_SUBSCR": 1, "STORE_SUBSCR": 1, "[]": 1, "BINARY_SLICE": 2, "STORE_SLICE": 2}
_STORES = ("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")
_LOADS = ("LOAD_FAST", "LOAD_NAME", "LOAD_GLOBAL", "LOAD_DEREF")
_ENDS = ("RETURN", "RAISE", "RERAISE", "YIELD", "DELETE")

_MOST_KEPT = 256
_verdicts: dict[tuple[int, int], tuple[CodeType, type[Exception] | None]] = {}


def error_from_none(frame: FrameType, attribute: str) -> type[Exception] | None:
    """What `frame` is sure to raise, if the `attribute` that it is reading turns out to be None."""
    key = id(code := frame.f_code), frame.f_lasti  # hashing the code itself is slow
    if (known := _verdicts.get(key)) is None:
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        done = sum(step.offset <= frame.f_lasti for step in steps)
        is_reading = steps[done - 1].opname == "LOAD_ATTR" and steps[done - 1].argval == attribute
        ahead = list(takewhile(_goes_straight_on, steps[done:])) if is_reading else []
        if len(_verdicts) >= _MOST_KEPT:
            _verdicts.clear()
        known = _verdicts[key] = code, _error_in(ahead)
    return known[1]


def _goes_straight_on(step: dis.Instruction) -> bool:
    return step.opcode not in dis.hasjrel and not step.opname.startswith(_ENDS)


def _error_in(steps: Sequence[dis.Instruction], above: int = 0) -> type[Exception] | None:
    """The error that `steps` make of a None on the stack, which has `above` values on top of it."""
    for number, step in enumerate(steps):
        name = step.argrepr if step.argrepr == "[]" and step.opname == "BINARY_OP" else step.opname
        left = above + dis.stack_effect(step.opcode, step.arg)
        if not above and name in ("LOAD_ATTR", "LOAD_METHOD"):
            return None if hasattr(None, step.argval) else AttributeError
        if not above and name.startswith(_STORES):
            return _error_by_name(steps[number:], _names(step)[0])
        if name in ("COPY", "SWAP") and step.argval > above:
            return None
        if left <= 0 or not (above or "LOAD" in name or name.startswith(("PUSH", "BUILD"))):
            is_arithmetic = name == "BINARY_OP" and step.argrepr.rstrip("=") in _ARITHMETIC
            fails = is_arithmetic or name == "UNARY_NEGATIVE" or _INDEXING.get(name) == above
            return TypeError if fails else None
        above = left
    return None


def _error_by_name(steps: Sequence[dis.Instruction], holder: str) -> type[Exception] | None:
    """The same for a None that the first of `steps` stores, at the next mention of its name."""
    for number, step in enumerate(steps):
        names = _names(step)[number == 0 :]
        if holder in names:
            is_load = step.opname.startswith(_LOADS) and "CLEAR" not in step.opname
            if not (is_load or ("LOAD" in step.opname and names[-1] == holder)):
                return None
            return _error_in(steps[number + 1 :], names[::-1].index(holder))
    return None


def _names(step: dis.Instruction) -> tuple[str, ...]:
    """The variables that `step` stores or loads. From 3.13 on, there may be two."""
    if not step.opname.startswith(_STORES + _LOADS):
        return ()
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)
