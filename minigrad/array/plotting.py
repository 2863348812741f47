"""Telling when it is matplotlib that asks for a value, to draw it. A picture has no gradient."""

import sys
from types import FrameType

_ON_THE_WAY = ("minigrad", "numpy", "matplotlib", "mpl_toolkits")


def is_drawing() -> bool:
    """Whether pyplot or a part of a figure is at work, with none of the user's code in between.

    What matplotlib offers for computing, such as `mlab` and its transforms, does not count.
    """
    artist = getattr(sys.modules.get("matplotlib.artist"), "Artist", None)
    frame: FrameType | None = sys._getframe(1)
    while artist and frame:
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if package not in _ON_THE_WAY:
            break
        if package in _ON_THE_WAY[2:] and (
            module == "matplotlib.pyplot" or isinstance(frame.f_locals.get("self"), artist)
        ):
            return True
        frame = frame.f_back
    return False
