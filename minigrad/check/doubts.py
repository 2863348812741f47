"""Signs that minigrad's own gradient of the function is not what the user meant to check."""

import sys
import traceback
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import Any

import numpy as np

from minigrad.check.arguments import argument_names, as_array_if_floats, leaf_names
from minigrad.check.outside import Outside
from minigrad.check.subject import Run, Subject
from minigrad.core.trees import leaves, rebuild

_LIBRARIES = {"torch": "PyTorch", "jax": "JAX", "jaxlib": "JAX", "autograd": "autograd"}


class _OtherLibrary(BaseException):
    pass


def watched_run(subject: Subject) -> Run:
    """One run, which refuses if minigrad's Variables get into another library's hands."""
    if isinstance(subject, Outside) or _LIBRARIES.keys().isdisjoint(sys.modules):
        return subject.run(subject.point)

    def on_op() -> None:
        frame: FrameType | None = sys._getframe(1)
        frames = []
        while frame is not None and frame.f_code is not watched_run.__code__:
            frames.append(frame)
            frame = frame.f_back
        if name := _library_among(frames):
            raise _OtherLibrary(name)

    try:
        run = subject.run(subject.point, on_op)
        homes = [type(x).__module__.partition(".")[0] for x in leaves(run.result)]
        if not (name := next(filter(None, map(_LIBRARIES.get, homes)), None)):
            return run
    except _OtherLibrary as found:
        name = str(found)
    except Exception as error:
        name = _library_among(frame for frame, _ in traceback.walk_tb(error.__traceback__))
        is_torch = "torch" in sys.modules and (
            "Tensor" in str(error) or "np.ndarray (got" in str(error)
        )
        if not (name := name or "PyTorch" * is_torch or "JAX" * ("JAX type" in str(error))):
            raise
    cure = f"Pass {name}'s own arrays as the inputs" if name != "autograd" else "Pass gradient="
    raise TypeError(
        f"gradcheck: the function uses {name}, whose backward is not run on NumPy inputs. {cure}"
    )


def _library_among(frames: Iterable[FrameType]) -> str | None:
    homes = (str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames)
    return next(filter(None, map(_LIBRARIES.get, homes)), None)


def _labelled(f: Any, inputs: Sequence[Any]) -> list[tuple[str, Any]]:
    inputs = list(map(as_array_if_floats, inputs))
    names = [
        x
        for a, name in zip(inputs, argument_names(f, len(inputs)), strict=True)
        for x in leaf_names(a, name)
    ]
    return list(zip(names, leaves(inputs), strict=True))


def float_names(f: Any, inputs: Sequence[Any]) -> list[str]:
    """The names of the inputs that hold floats."""
    return [n for n, x in _labelled(f, inputs) if "float" in str(getattr(x, "dtype", type(x)))]


def settings_in(inputs: Sequence[Any]) -> list[set[int]]:
    """Which leaves might be settings: Python's floats in dicts; or all of them, beside arrays."""
    inputs = list(map(as_array_if_floats, inputs))
    given, in_dicts = leaves(inputs), [isinstance(x, dict) for x in inputs for _ in leaves(x)]
    floats = {place for place, x in enumerate(given) if type(x) is float}
    every = {place for place, is_inside in enumerate(in_dicts) if is_inside}
    guesses = [floats & every, floats, floats | every]
    return [g for n, g in enumerate(guesses) if g and g not in guesses[:n] and len(g) < len(given)]


def notes_on(make: Any, inputs: Sequence[Any], options: dict[str, Any], run: Run) -> list[str]:
    """What the user should know of a check of minigrad's gradient."""
    inputs = list(map(as_array_if_floats, inputs))
    labelled, notes = _labelled(make.args[0], inputs), []
    if isinstance(run.result, tuple | list) and len(run.result) == 2:
        value, other = run.result
        shapes = [getattr(x, "shape", None) for x in leaves(other)]
        inside = [y._entry for y in run.outputs[1:]]
        if any(entry in inside for entry, _ in run.inputs):
            notes.append(
                "the function seems to return (out, cache), and it is minigrad's gradient of both "
                "that was checked. To check yours, pass backward="
            )
        elif (
            np.shape(value) == ()
            and shapes
            and shapes == [x.shape for _, x in run.inputs][: len(shapes)]
        ):
            notes.append(
                "the function seems to return its own gradient, which was not what was checked. "
                "To check it, pass gradient=True"
            )
    for place, (name, leaf) in enumerate(labelled):
        kind = getattr(getattr(leaf, "dtype", None), "kind", "i" if type(leaf) is int else "")
        if (
            kind in ("i", "u")
            and len(notes) < 4
            and _is_differentiable(make, inputs, place, options)
        ):
            notes.append(f"{name} is an integer, so it was not checked; pass it as a float")
    return notes


def _is_differentiable(make: Any, inputs: Any, place: int, options: dict[str, Any]) -> bool:
    """Whether gradient would reach this integer leaf, were it a float. An index or a size fails."""
    given = leaves(inputs)
    given[place] = np.array(
        getattr(given[place], "data", None) if hasattr(given[place], "_tag") else given[place],
        float,
    )
    name = _labelled(make.args[0], inputs)[place][0]
    try:
        subject = make(rebuild(inputs, given), **options)
        run = subject.run(subject.point)
        return bool(run.row(np.isfinite(run.values) * 1.0)[0][subject.names.index(name)].any())
    except Exception:
        return False
