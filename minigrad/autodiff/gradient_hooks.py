"""Functions that see a value's gradient once it is complete, and may replace it."""

from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from minigrad.autodiff.entry import Entry
from minigrad.autodiff.owner import constant
from minigrad.autodiff.unrecorded import off_its_tape
from minigrad.autodiff.views import ARRAY
from minigrad.core.dtypes import cast
from minigrad.core.frames import as_callback
from minigrad.core.layers import Traced
from minigrad.core.op import Tensor, as_tensor
from minigrad.core.ownership import snapshot
from minigrad.ops.complex_parts import conjugated
from minigrad.ops.sparse import dense

HOOKS: WeakKeyDictionary[Entry, dict[object, Callable[..., Any]]] = WeakKeyDictionary()


class Handle(NamedTuple):
    """What registering a hook returns."""

    hooks: dict[object, Any]
    key: object

    @classmethod
    def adding(cls, hook: Callable[..., Any], hooks: dict[object, Any]) -> "Handle":
        """Put `hook` last among `hooks`."""
        if not callable(hook):
            raise TypeError(f"a hook must be a function, not {type(hook).__name__}")
        hooks[key := object()] = hook
        return cls(hooks, key)

    def remove(self) -> None:
        """Take the hook away again."""
        self.hooks.pop(self.key, None)


def hooked(entry: Entry, g: Tensor) -> Tensor:
    """`g`, after the hooks of `entry`. Each is given a Variable, as in PyTorch."""
    g = conjugated(as_tensor(dense(g)))
    is_plain = not isinstance(g, Traced)
    for hook in list(HOOKS[entry].values()):
        given = constant(g.copy())
        given._source = ARRAY  # so that `g *= 2` is in place, even with no axes
        new = as_callback(hook, given)
        g = cast(given if new is None else as_tensor(snapshot(new)), entry.dtype)
        if g.shape != entry.shape:
            raise ValueError(
                f"a hook returned shape {g.shape} for a gradient of shape {entry.shape}"
            )
    return conjugated(off_its_tape(g, "a hook") if is_plain else g)
