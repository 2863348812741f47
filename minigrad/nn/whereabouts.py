"""Adding to an error the layer that raised it, with its path in the model."""

import dis
from contextlib import suppress
from traceback import walk_tb
from typing import Any

from minigrad.core.frames import is_ours

_IN = "\n  in layer "


def name_the_layer(error: Exception, model: Any) -> None:
    """Each module that `error` leaves calls this, so the outermost has the last word."""
    is_plain = type(error).__str__ is BaseException.__str__ and error.args == (str(error),)
    if not is_plain or _is_users_own(error):
        return
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    with suppress(Exception):  # a half-made module must not hide the error
        places = list(model._walk())
        root = type([module for path, module in places if not path][-1]).__name__
        called = [f.f_locals["self"] for f in frames if f.f_code is frames[0].f_code]
        for layer in reversed(called):  # one that `forward` made on the spot has no path
            if paths := [f"{root}.{path}"[:-1] for path, module in places if module is layer]:
                settings = " ".join(layer.extra_repr().split())
                path = "" if paths == [root] else f"{' or '.join(paths)}: "
                text = str(error).partition(_IN)[0]
                error.args = (f"{text}{_IN}{path}{type(layer).__name__}({settings})",)
                return


def _is_users_own(error: Exception) -> bool:
    """Whether it comes from a `raise` of the user's, who may rely on its words."""
    last: Any = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    is_raised = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_raised and not is_ours(last.tb_frame) and "bare_message" not in vars(error)
