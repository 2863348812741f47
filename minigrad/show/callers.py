"""Which modules and functions an op ran in, read from the call stack."""

import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any, Literal, NamedTuple

from minigrad.autodiff.backward import BackwardPass
from minigrad.core.frames import is_ours
from minigrad.core.layers import innermost
from minigrad.nn.module import Module
from minigrad.ops.traits import composite

DEEPEST = 40  # calls; those further in count as part of the last
_COMPOSITE, _BACKWARD = composite(len).__code__, BackwardPass.turns.__code__


@dataclass(eq=False)
class Caller:
    """One call of a module, of a function of the user's, or of a composite such as `dropout`."""

    kind: Literal["module", "function", "composite"]
    title: str  # the name of the class or the function
    module: Module | None = None
    path: str = ""  # of a module, such as "model.blocks[0]"
    ops: int = 0  # that ran in it


class Context(NamedTuple):
    """Where a frame stands."""

    callers: tuple[Caller, ...] = ()  # outermost first
    is_in_block: bool = False  # or else in a task that the block started
    is_in_model: bool = False  # where even an op on plain arrays is part of what is shown


class CallStack:
    """Follows the stack from op to op. It holds the frames, so that it knows them again."""

    def __init__(self, block: FrameType) -> None:
        self._block = block
        self._known: dict[FrameType, Context] = {}

    def here(self) -> Context:
        """The context of the op that is running."""
        frames: list[FrameType] = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame is not self._block:
            frames.append(frame)
            frame = frame.f_back
        context, known = Context(is_in_block=frame is not None), {}
        for frame in reversed(frames):
            context = known[frame] = self._known.get(frame) or _entered(context, frame)
        self._known = known
        return context


def _entered(context: Context, frame: FrameType) -> Context:
    code, (callers, is_in_block, is_in_model) = frame.f_code, context
    if code is _BACKWARD:
        return context._replace(is_in_model=False)
    if len(callers) >= DEEPEST:
        return context
    if code is _COMPOSITE:
        given = frame.f_locals
        caller = Caller("composite", given["function"].__name__)
        is_in_model |= innermost([*given["args"], *given["kwargs"].values()]) is not None
    elif code.co_name in ("__call__", "forward") and isinstance(module := _self(frame), Module):
        if callers and callers[-1].module is module:
            return context
        caller, is_in_model = Caller("module", type(module).__name__, module), True
    elif is_in_block and code.co_name.isidentifier() and not is_ours(frame):
        name = code.co_qualname.removesuffix(".__call__").removesuffix(".forward")
        caller = Caller("function", name.removesuffix(".<locals>").rpartition(".")[2])
    else:
        return context
    return Context((*callers, caller), is_in_block, is_in_model)


def _self(frame: FrameType) -> Any:
    code = frame.f_code
    return frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
