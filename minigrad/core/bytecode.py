"""What the running code will do next with a None. It needs no source, so a REPL is served too.

The instructions ahead are followed up to the first jump. Any doubt counts as a harmless use.
"""

import dis
import re
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

_ARITHMETIC = {"+", "-", "*", "/", "//", "**", "@", "UNARY_NEGATIVE"}  # not %, which also formats
# How many values lie above the one that is indexed.
_INDEXING = {"BINARY_SUBSCR": 1, "STORE_SUBSCR": 1, "[]": 1, "BINARY_SLICE": 2, "STORE_SLICE": 2}
_ON_A_VARIABLE = r"(LOAD|STORE)_(FAST|NAME|GLOBAL|DEREF)"
_ENDS = ("RETURN", "RAISE", "RERAISE", "YIELD", "DELETE")

_MOST_KEPT = 256
_verdicts: dict[tuple[int, int], tuple[CodeType, type[Exception] | None]] = {}


class _Step(NamedTuple):
    """An instruction, in terms that do not vary with the version of Python."""

    name: str  # "LOAD" or "STORE" for a variable, an operator's symbol, or else the opcode's name
    argument: Any
    effect: int  # on the height of the stack
    is_local: bool = False


def error_from_none(frame: FrameType, attribute: str) -> type[Exception] | None:
    """What `frame` is about to raise, if the `attribute` that it is reading is None."""
    key = id(code := frame.f_code), frame.f_lasti  # hashing the code itself is slow
    if (known := _verdicts.get(key)) is None:
        every = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        running, *ahead = every[sum(each.offset <= frame.f_lasti for each in every) - 1 :]
        is_reading = (running.opname, running.argval) == ("LOAD_ATTR", attribute)
        if len(_verdicts) >= _MOST_KEPT:
            _verdicts.clear()
        known = _verdicts[key] = code, _error_in(_steps(ahead)) if is_reading else None
    return known[1]


def _steps(instructions: Iterable[dis.Instruction]) -> Iterator[_Step]:
    for each in instructions:
        if each.opcode in dis.hasjrel or each.opname.startswith(_ENDS) or "CLEAR" in each.opname:
            return
        effect = dis.stack_effect(each.opcode, each.arg)
        parts = re.findall(_ON_A_VARIABLE, each.opname)
        if len(parts) == 2:  # from 3.13 on, two are fused
            for (verb, _), variable in zip(parts, each.argval, strict=True):
                yield _Step(verb, variable, 1 if verb == "LOAD" else -1, True)
        elif parts:
            yield _Step(parts[0][0], each.argval, effect, parts[0][1] == "FAST")
        else:
            name = each.argrepr.rstrip("=") if each.opname == "BINARY_OP" else each.opname
            yield _Step(name, each.argval, effect)


def _error_in(steps: Iterator[_Step]) -> type[Exception] | None:
    """The error that `steps` make of a None on top of the stack."""
    above = 0
    for step in steps:
        if not above and step.name in ("LOAD_ATTR", "LOAD_METHOD"):
            return None if hasattr(None, step.argument) else AttributeError
        if not above and step.name == "STORE":
            return _error_by_name(steps, step)
        if step.name in _ARITHMETIC and above + step.effect <= 0:
            return TypeError
        if _INDEXING.get(step.name) == above:
            return TypeError
        moves_it = step.name in ("COPY", "SWAP") and step.argument > above
        takes_it = not (above or step.name.startswith(("LOAD", "PUSH")))
        above += step.effect
        if moves_it or takes_it or above <= 0:
            return None
    return None


def _error_by_name(steps: Iterator[_Step], stored: _Step) -> type[Exception] | None:
    """The same for a None that has been `stored`, at the next mention of its variable."""
    for step in steps:
        if step.name in ("LOAD", "STORE") and step.argument == stored.argument:
            return _error_in(steps) if step.name == "LOAD" else None
        if step.name.startswith(("CALL", "IMPORT")) and not stored.is_local:  # it may be assigned
            return None
    return None
