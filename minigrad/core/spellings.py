"""PyTorch's words in a call. Those that mean the same become NumPy's; the rest are errors."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypedDict

_SAME = {"dim": "axis", "dims": "axis", "keepdim": "keepdims", "correction": "ddof"}
_SAME |= {"diagonal": "k", "shifts": "shift", "src": "values"}
_WITH_INDICES = "gives the indices too. Write x.{0}(axis=1), and x.arg{0}(axis=1) for the indices"
_OTHERWISE = {
    "max": _WITH_INDICES.format("max"),
    "min": _WITH_INDICES.format("min"),
    "sort": "gives the indices too. Write x.sort(axis=1), or x.sort_with_indices(axis=1)",
    "std": "divides by n - 1, and here by n. Write x.std(axis=1, ddof=1)",
    "var": "divides by n - 1, and here by n. Write x.var(axis=1, ddof=1)",
    "split": "takes the size of a part, and here their number. Write "
    "mg.split(x, x.shape[1] // size, axis=1)",
    "select": "takes one index. Write x[:, i], or mg.select(x, axis=1, index=indices)",
}
_NORM = (
    "takes the order first, and here the axis. Write x.norm(axis=1) for order 2, or "
    "np.linalg.norm(x, order, axis=1)"
)
ABSENT: Any = ...  # for a required argument of a method, which may come under another name
WORDS = frozenset({*_SAME, "p", "unbiased"})


class Words(TypedDict, total=False):
    """PyTorch's keywords, for a type checker."""

    dim: Any
    dims: Any
    keepdim: bool
    correction: int
    unbiased: bool
    diagonal: int
    shifts: Any
    src: Any
    p: Any


def reworded(
    name: str, names: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments for the function `name`, whose parameters have these `names`."""
    kwargs = dict(kwargs)
    if name == "transpose" and len(args) == 3:
        order = list(range(args[0].ndim))
        order[args[1]], order[args[2]] = order[args[2]], order[args[1]]
        return (args[0], tuple(order)), kwargs
    if "unbiased" in kwargs and "ddof" in names:
        kwargs["ddof"] = int(kwargs.pop("unbiased"))
    is_explicit = "ddof" in names and ("ddof" in kwargs or "correction" in kwargs)
    if "dim" in kwargs and name in _OTHERWISE and not is_explicit:
        raise TypeError(f"{name}: with dim=, PyTorch's {_OTHERWISE[name]}")
    if name == "norm":
        p = kwargs.pop("p", 2)
        is_learned = getattr(p, "requires_grad", False)
        if is_learned or p not in (2, "fro") or ("dim" in kwargs and len(args) > 1):
            raise TypeError(f"norm: PyTorch's {_NORM}")
    for theirs, ours in _SAME.items():
        if theirs in kwargs and theirs not in names and ours in names and ours not in kwargs:
            kwargs[ours] = kwargs.pop(theirs)
    return args, kwargs


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """For a method, which has filled in the defaults of `args` and has `kwargs` left over."""
    declared = inspect.signature(function).parameters.values()
    count, named = 0, {}
    for place, (arg, p) in enumerate(zip(args, declared, strict=False)):
        if arg is not p.default and arg is not ABSENT:
            if place == count:
                count += 1
            else:
                named[p.name] = arg
    return function(*args[:count], **named, **kwargs)


def hint(name: str, arguments: Mapping[str, Any]) -> str:
    """What to write, if a call that has failed looks like one of PyTorch's."""
    axis: Any = arguments.get("axis")
    if name in ("max", "min") and (
        getattr(axis, "shape", None) or "float" in str(getattr(axis, "dtype", ""))
    ):
        return f". For two arrays, write mg.{name}imum(a, b)"
    widths = arguments.get("pad_width")
    if name == "pad" and isinstance(widths, tuple | list) and len(widths) in (4, 6):
        return (
            ". For PyTorch's (left, right, top, bottom), write nn.functional.pad, or a pair for "
            "each axis: mg.pad(x, ((0, 0), (0, 0), (top, bottom), (left, right)))"
        )
    return ""
