"""Finding the user's code on the call stack."""

import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class SourceLine(NamedTuple):
    """A place in the user's code."""

    file: str
    line: int

    def __str__(self) -> str:
        import linecache  # slow to import, and needed for messages only

        text = linecache.getline(self.file, self.line).strip()
        return f"{self.file}:{self.line}" + (f": {text}" if text else "")


def is_ours(frame: FrameType) -> bool:
    """Whether `frame` is running minigrad's own code."""
    return frame.f_code.co_filename.startswith(_PACKAGE_FOLDER)


def user_frame() -> tuple[FrameType, int]:
    """The innermost frame that is not minigrad's own, and the caller's `stacklevel` for it."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and is_ours(frame):
        frame, level = frame.f_back, level + 1
    return frame, level


def as_callback(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` with a mark on the stack: what it returns is no result of the outer call."""
    return function(*args)


def user_line() -> SourceLine:
    """The innermost line on the call stack that is not minigrad's own."""
    frame, _ = user_frame()
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)
