"""Finding the user's code on the call stack."""

import os
import sys
from types import FrameType

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


def user_frame() -> tuple[FrameType, int]:
    """The innermost frame that is not minigrad's own, and the caller's `stacklevel` for it."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    return frame, level
