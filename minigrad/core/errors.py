"""Errors that name the op at fault."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from minigrad.core import spellings
from minigrad.core.frames import SourceLine, user_frame, user_line


class GradientWarning(UserWarning):
    """A gradient may not be the one that you meant. The message gives the line and the way out."""


def warn(message: str, line: SourceLine | None = None) -> None:
    """Give a GradientWarning about a `line` of the user's, by default the one that is running."""
    line, names = line or user_line(), user_frame()[0].f_globals
    module, seen = str(names.get("__name__")), names.setdefault("__warningregistry__", {})
    warnings.warn_explicit(f"{message}\n  at {line}", GradientWarning, *line, module, seen)


_given: dict[tuple[str, SourceLine], object] = {}


def warn_once(message: str) -> None:
    """`warn`, once for each line while the same filters are in force.

    Python's own record would not do: any library that enters `catch_warnings` wipes it.
    """
    key = message, user_line()
    if _given.get(key) is not warnings.filters:
        warn(message)
        _given[key] = warnings.filters


class NeedsTheTape(BaseException):
    """A function under `jvp` needs the history, as a backward pass does, so must run again."""


class RuleError(RuntimeError):
    """A backward rule is missing, raised, or returned no gradient. `.op` is the op's name."""

    def __init__(self, message: str, op: str = "") -> None:
        super().__init__(message)
        self.op = op


class RuleShapeError(RuleError, ValueError):
    """A backward rule returned a shape that cannot be its input's gradient."""


class ComplexGradientError(RuleError, TypeError):
    """A complex value stands where only a real one has a gradient."""

    def __init__(self, op: str) -> None:
        super().__init__(
            f"{op}: a complex value has no one gradient here. Take its real or imag part, or its "
            "abs; or give the gradient that it starts with, through backward or vjp",
            op,
        )


class Unreplayable(BaseException):
    """Ends a rehearsal. It is no Exception, so that the user's own handlers let it pass."""

    def __init__(self, cause: str, cure: str = "", line: SourceLine | None = None) -> None:
        self.cause, self.cure, self.line = cause, cure, line or user_line()
        self.stands = True  # until whoever catches it has found another way


_CATEGORIES: dict[type[Exception], type[Exception]] = {
    np.exceptions.AxisError: ValueError,
    OverflowError: ValueError,
    IndexError: IndexError,
    ValueError: ValueError,
    TypeError: TypeError,
}


def blame(name: str, error: Exception, arguments: Mapping[str, Any]) -> Exception:
    """Restate `error` as coming from the op `name`, and list the arrays that it was given."""
    category = next((to for cls, to in _CATEGORIES.items() if isinstance(error, cls)), None)
    if category is None:
        error.add_note(f"raised in {name}")
        return error
    # When one op is made of others, the name that the user typed replaces the inner one.
    reason = getattr(error, "bare_message", str(error).strip().removeprefix(f"{name}() "))
    given = ", ".join(
        f"{label}: {value.dtype} {value.shape}"
        for label, value in arguments.items()
        if hasattr(value, "shape") and isinstance(getattr(value, "dtype", None), np.dtype)
    )
    message = f"{name}: {reason}{spellings.hint(name, arguments)}" + (
        f" [{given}]" if given else ""
    )
    if type(error).__str__ is not BaseException.__str__ or not isinstance(error, category):
        error = category().with_traceback(error.__traceback__)
    error.args = (message,)
    vars(error)["bare_message"] = reason
    return error
