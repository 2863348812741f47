"""Freeing a long chain of objects without recursion, where Python cannot be left to do it.

CPython puts off freeing an object when the stack is nearly full. In WebAssembly it cannot see the
browser's stack, and a chain of a few thousand objects kills the interpreter.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

_waiting: list[Any] = []
_is_freeing = False  # no lock, as Pyodide has no threads


def chained(*links: str) -> Callable[[Class], Class]:
    """Mark a class whose instances reach others of their kind through the attributes `links`."""

    def unlink(self: Any) -> None:
        global _is_freeing
        for link in links:
            _waiting.append(getattr(self, link, None))
            setattr(self, link, None)
        if not _is_freeing:
            _is_freeing = True
            try:
                while _waiting:
                    _waiting.pop()  # which frees it, and so may add more
            finally:
                _is_freeing = False

    def mark(cls: Class) -> Class:
        if sys.platform == "emscripten":
            cls.__del__ = unlink
        return cls

    return mark
