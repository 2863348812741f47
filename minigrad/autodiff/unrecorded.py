"""Warnings for a value that is being differentiated, where it goes into something unrecorded."""

import sys
from typing import Any

from minigrad.autodiff.entry import Entry
from minigrad.autodiff.leaks import Follower
from minigrad.autodiff.reach import ancestors, is_traced
from minigrad.core.errors import warn
from minigrad.core.layers import Traced
from minigrad.core.op import Tensor
from minigrad.core.state import running_derivatives, scope
from minigrad.core.trees import leaves
from minigrad.kernels.types import Array


def off_its_tape(gradient: Tensor, maker: object) -> Tensor:
    """A `gradient` from a user's hook or rule, for a pass that is not being recorded."""
    if not isinstance(gradient, Traced):
        return gradient
    if gradient._layer.level >= 1 and not isinstance(gradient._tag, Entry):
        return gradient  # vmap and forward mode can follow the pass as it is
    inputs = {entry for running in running_derivatives() for entry in running.inputs}
    if inputs and gradient._tag and not inputs.isdisjoint(ancestors(gradient._tag)):
        warn(
            f"{maker} closes over a value that is being differentiated, which gets no gradient "
            "from it. Make that an argument of an mg.Op, or detach() it"
        )
    return gradient._contents()  # type: ignore[attr-defined]


def check_constant(what: str, tree: Any, or_its_number: bool = True) -> None:
    """Warn if any of `tree`, which `what` will use unrecorded, is being differentiated.

    With `or_its_number`, also if the statement has one from `float()`, as in `lr=math.exp(a)`.
    """
    if not scope.get():
        return
    follower = or_its_number and Follower.ready()
    numbers = follower.reaching(sys._getframe()) if follower else ()
    if any(leak.is_traced for leak in numbers) or any(map(is_traced, leaves(tree))):
        warn(
            f"{what} is not recorded, so a value that is being differentiated gets no gradient "
            "from it. Compute the new weights with ops, as w - lr * mg.grad(loss)(w), and run a "
            "module on them with mg.functional_call; if a constant is meant, detach() it"
        )


def copied_out(variable: Tensor, into: str) -> Array:
    """The numbers of `variable`, on their way `into` something that a transform cannot follow."""
    if is_traced(variable):
        warn(
            f"a value that is being differentiated is copied into {into}, so no gradient comes "
            "back from there. To run a module on such values, use mg.functional_call(module, "
            "state, args); if a constant is meant, detach() it"
        )
    return variable._numbers()
