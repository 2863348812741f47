"""The backward loop: visit the tape newest first, and hand each gradient on to the op's inputs."""

from collections.abc import Collection, Container, Iterator
from typing import Any

from minigrad.autodiff import gradient_hooks, user_rules
from minigrad.autodiff.entry import Edge, Entry, Schedule
from minigrad.core.errors import RuleError
from minigrad.core.layers import Traced, as_one_step
from minigrad.core.op import Tensor
from minigrad.kernels import reduce
from minigrad.ops.complex_parts import conjugated, real
from minigrad.ops.sparse import Patches, dense


class BackwardPass:
    """One trip down `schedule`, starting from the gradients in `seeds`."""

    def __init__(self, schedule: Schedule, seeds: dict[Entry, Tensor]) -> None:
        self.schedule, self.seeds = schedule, seeds
        self.pending: dict[Entry, Tensor] = {}  # what each entry has received so far
        hooks = gradient_hooks.HOOKS
        self.hooked = {entry for entry, _ in schedule if hooks.get(entry)} if hooks else ()
        self.joint_results: dict[Entry, Any] = {}

    def turns(self, stops: Container[Entry] | None = None) -> Iterator[tuple[Entry, Tensor]]:
        """The one backward loop. After the turn of each of `stops`, or of all, it yields."""
        pending = self.pending = {entry: conjugated(seed) for entry, seed in self.seeds.items()}
        hooked = self.hooked
        for entry, edges in self.schedule:
            # The gradient is complete, since all who used this value are newer and have had a turn.
            g = pending.pop(entry)
            if hooked and entry in hooked:
                g = self.after_hooks(entry, g)
            if edges and type(g) is Patches:
                g = g.dense()
            for edge in edges:
                parent, share = edge[0], self.share(entry, edge, g)
                if share.shape != parent.shape or share.dtype is not parent.dtype:
                    share = fit(share, parent)
                pending[parent] = pending[parent] + share if parent in pending else share
            if stops is None or entry in stops:
                yield entry, g

    def share(self, entry: Entry, edge: Edge, g: Tensor) -> Tensor:
        """What one input of the op at `entry` receives: its rule, run on `g`."""
        _, rule, saved = edge
        try:
            if not rule.trusted:
                return user_rules.run(rule, g, saved, self.joint_results, entry)
            function = rule.function
            if not saved:  # unpacking would cost a third of what a small rule does
                return function(g)
            return function(g, saved[0]) if len(saved) == 1 else function(g, *saved)
        except (RuleError, MemoryError, Warning):
            raise
        except Exception as error:
            message = f"{rule} raised {type(error).__name__}: {error}"
            raise RuleError(message, rule.op_name) from error

    def gradients(self, targets: Collection[Entry]) -> dict[Entry, Tensor]:
        """Go all the way, and return the gradient of each target that is reached."""
        return {entry: for_users(g) for entry, g in self.turns(targets)}

    def after_hooks(self, entry: Entry, g: Tensor) -> Tensor:
        """What the user's hooks make of the gradient of `entry`."""
        return gradient_hooks.hooked(entry, g)


def for_users(g: Tensor) -> Tensor:
    """A complex gradient travels as its conjugate, so that no rule has to take one."""
    return conjugated(dense(g)) if g.dtype.kind == "c" else g


def fit(share: Tensor, parent: Entry) -> Tensor:
    """Undo the broadcasting and the promotion that an input went through on its way into an op."""
    if share.shape != parent.shape:
        share = dense(share)
        if isinstance(share, Traced):
            share = _summed_to(parent.shape, share)
        else:
            share = as_one_step(reduce.sum_to_shape, share, parent.shape)
    if share.dtype.kind == "c" and parent.dtype.kind != "c":
        share = real(dense(share))
    return share if share.dtype == parent.dtype else dense(share).astype(parent.dtype)


def _summed_to(shape: tuple[int, ...], share: Tensor) -> Tensor:
    axes = reduce.broadcast_axes(share.shape, shape)
    share = share.sum(axes) if axes else share
    return share if share.shape == shape else share.reshape(shape)
