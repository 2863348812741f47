"""What the running code does with a value that it reads. A REPL has no source, but has this.

Any doubt counts as a harmless use.
"""

import dis
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise, takewhile
from types import CodeType, FrameType
from typing import Any, NamedTuple

_ARITHMETIC = {"+", "-", "*", "/", "//", "**", "@", "UNARY_NEGATIVE"}  # not %, which also formats
# How many values lie above the one that is indexed.
_INDEXING = {"BINARY_SUBSCR": 1, "STORE_SUBSCR": 1, "[]": 1, "BINARY_SLICE": 2, "STORE_SLICE": 2}
_ON_A_VARIABLE = r"(LOAD|STORE)_(FAST|NAME|GLOBAL|DEREF)"
_ENDS = ("RETURN", "RAISE", "RERAISE", "YIELD", "DELETE", "LOAD_FAST_AND_CLEAR")
_SUBSCRIPTS = ("BINARY_SUBSCR", "[]")
LOOKUPS = ("get", "pop")  # methods that are given a key

Path = tuple[str, ...]  # a name, and the attributes and keys that follow it

_MOST_KEPT = 256
_verdicts: dict[tuple[Any, ...], tuple[CodeType, Any]] = {}


class _Step(NamedTuple):
    """An instruction, in terms that do not vary with the version of Python."""

    offset: int
    name: str  # "LOAD" or "STORE" for a variable, an operator's symbol, or else the opcode's name
    argument: Any
    effect: int  # on the height of the stack
    scope: str = ""  # of a variable
    goes_on: bool = True  # always to the next step


def verdict(
    question: Callable[[list[_Step], int], Any], frame: FrameType, attribute: str | None = None
) -> Any:
    """Put a `question` of this file about `frame`. None if it is not itself reading `attribute`."""
    key = question, id(code := frame.f_code), frame.f_lasti  # hashing the code itself is slow
    if (known := _verdicts.get(key)) is None:
        steps = list(_steps(code))
        now = sum(step.offset <= frame.f_lasti for step in steps) - 1
        is_reading = not attribute or steps[now][1:3] == ("LOAD_ATTR", attribute)
        if len(_verdicts) >= _MOST_KEPT:
            _verdicts.clear()
        known = _verdicts[key] = code, question(steps, now) if is_reading else None
    return known[1]


def _steps(code: CodeType) -> Iterator[_Step]:
    for each in dis.get_instructions(code):
        effect = dis.stack_effect(each.opcode, each.arg)
        goes_on = each.opcode not in dis.hasjrel and not each.opname.startswith(_ENDS)
        parts = re.findall(_ON_A_VARIABLE, each.opname)
        if len(parts) == 2:  # from 3.13 on, two are fused
            for (verb, scope), variable in zip(parts, each.argval, strict=True):
                yield _Step(each.offset, verb, variable, 1 if verb == "LOAD" else -1, scope)
        elif parts:
            yield _Step(each.offset, parts[0][0], each.argval, effect, parts[0][1], goes_on)
        elif each.opname != "EXTENDED_ARG":
            name = each.argrepr if each.opname == "BINARY_OP" else each.opname
            yield _Step(each.offset, name, each.argval, effect, "", goes_on)


def is_updating_item(steps: list[_Step], now: int) -> bool:
    """Whether this is the read in `x[i] += v`, which keeps `x` and `i` for the assignment."""
    return [step[1:3] for step in steps[now - 2 : now]] == [("COPY", 2)] * 2


def is_discarded(steps: list[_Step], now: int) -> bool:
    """Whether nothing is done with the result of this call."""
    return steps[now + 1].name == "POP_TOP"


def is_assigned_into(steps: list[_Step], now: int) -> bool:
    """Whether this result, which has no name, is the `x` of `x[i] = v` or `x[i] += v`."""
    above = 0
    for step, following in pairwise(steps[now + 1 :]):
        if not step.goes_on:
            return False
        if step.name.startswith("STORE_S") and _INDEXING.get(step.name) == above:
            return True
        if above and step[1:3] == following[1:3] == ("COPY", above + 1):
            return True
        if not (above or step.name.startswith(("LOAD", "PUSH"))) or above + step.effect <= 0:
            return False
        above += step.effect
    return False


def error_from_none(steps: list[_Step], now: int) -> type[Exception] | None:
    """What the code would raise, before its next jump, if the attribute were None."""
    return _error_in(takewhile(lambda step: step.goes_on, steps[now + 1 :]))


def _error_in(steps: Iterator[_Step]) -> type[Exception] | None:
    above = 0  # values on the stack, over the None
    for step in steps:
        if not above and step.name in ("LOAD_ATTR", "LOAD_METHOD"):
            return None if hasattr(None, step.argument) else AttributeError
        if not above and step.name == "STORE":
            return _error_by_name(steps, step)
        is_operand = step.name.rstrip("=") in _ARITHMETIC and above + step.effect <= 0
        if is_operand or _INDEXING.get(step.name) == above:
            return TypeError
        moves_it = step.name in ("COPY", "SWAP") and step.argument > above
        takes_it = not (above or step.name.startswith(("LOAD", "PUSH")))
        above += step.effect
        if moves_it or takes_it or above <= 0:
            return None
    return None


def _error_by_name(steps: Iterator[_Step], stored: _Step) -> type[Exception] | None:
    for step in steps:
        if step.scope and step.argument == stored.argument:
            return _error_in(steps) if step.name == "LOAD" else None
        if step.name.startswith("CALL") and stored.scope != "FAST":  # the callee may assign it
            return None
    return None


def wasted_update(steps: list[_Step], now: int) -> str | None:
    """The owner's name, if it is the variable of a loop whose last use of it is `p = p - ...`."""
    owner, attribute = steps[now - 1], steps[now].argument
    loops = [n for n in range(now) if steps[n].name == "FOR_ITER"]
    loops = [n for n in loops if steps[n].argument > steps[now].offset]
    if not loops or owner.name != "LOAD" or owner.scope == "DEREF":
        return None
    body = [step for step in steps[loops[-1] + 1 :] if step.offset < steps[loops[-1]].argument]
    targets = takewhile(lambda step: step.name in ("STORE", "UNPACK_SEQUENCE"), body)
    if all(step.argument != owner.argument for step in targets):
        return None
    is_wasted = False
    for (before, step), after in zip(pairwise(body), body[2:], strict=False):
        is_for_attribute = after.name.endswith("_ATTR") and after.argument == attribute
        if step.scope and step.argument == owner.argument and not is_for_attribute:
            is_wasted = step.name == "STORE" and before.name in ("+", "-")
    later = [s for s in steps[loops[-1] + 1 + len(body) :] if s.scope and s.goes_on]
    next_use = next((s.name for s in later if s.argument == owner.argument), None)
    return owner.argument if is_wasted and next_use != "LOAD" else None


@lru_cache(256)
def paths_in(code: CodeType, before_storing: bool = False) -> list[tuple[bool, Path]]:
    """Each name that `code` loads: whether it is a global, and what the code takes from it."""
    found: list[tuple[bool, Path]] = []
    is_open = False
    steps = takewhile(lambda step: not (before_storing and _stores_outside(step)), _steps(code))
    for step, following in pairwise(steps):
        if step.name == "LOAD":
            found.append((step.scope == "GLOBAL", (step.argument,)))
            is_open = True
        elif is_open and step.name not in _SUBSCRIPTS:
            is_global, path = found[-1]
            is_key = type(step.argument) is str and step.name == "LOAD_CONST"
            is_key &= following.name in _SUBSCRIPTS or path[-1] in LOOKUPS
            if is_open := is_key or step.name in ("LOAD_ATTR", "LOAD_METHOD"):
                found[-1] = is_global, (*path, step.argument)
    inner = [paths_in(item) for item in code.co_consts if isinstance(item, CodeType)]
    return list(dict.fromkeys(sum(inner, found)))


def _stores_outside(step: _Step) -> bool:
    is_variable = step.name == "STORE" and step.scope in ("GLOBAL", "DEREF")
    return is_variable or step.name in ("STORE_ATTR", "STORE_SUBSCR")
