"""Finding the ops in the package, and seeing which of them a function runs."""

import importlib
import pkgutil
from functools import cache

import minigrad as mg
import minigrad.ops
from minigrad.core.layers import innermost
from minigrad.core.watchers import Watcher, watching


@cache
def modules():
    names = sorted(module.name for module in pkgutil.iter_modules(minigrad.ops.__path__))
    return [importlib.import_module(f"minigrad.ops.{name}") for name in names]


def defined_in(module):
    """The ops and functions of a module, in the order of its source."""
    found = [v for v in vars(module).values() if getattr(v, "__module__", "") == module.__name__]
    return list(dict.fromkeys(filter(callable, found)))


@cache
def all_ops():
    return [op for module in modules() for op in defined_in(module) if isinstance(op, mg.Op)]


def stateful_ops():
    return [op for op in all_ops() if op.__module__.endswith(("updates", "draws"))]


def public_functions():
    """The names in `mg` that are ops, or are made of ops."""
    homes = {name: getattr(getattr(mg, name), "__module__", "") for name in mg.__all__}
    return [name for name in mg.__all__ if homes.get(name, "").startswith("minigrad.ops.")]


class Spy(Watcher):
    def __init__(self):
        self.seen = {}

    def process(self, op, args):
        if innermost(args):
            self.seen[op] = None
        return super().process(op, args)


def ops_run_by(row, order=0):
    """The ops that the row's samples call on Variables, and their derivatives up to `order`."""
    spy = Spy()
    with watching(spy):
        for sample in row.samples:
            f, inputs = row.bind(sample)
            variables = [mg.Variable(x) for x in inputs]
            out = f(*variables)
            for _ in range(order if row.differentiable and sample.smooth else 0):
                slopes = mg.gradients((out * out).sum(), variables, create_graph=True)
                out = sum(slope.sum() for slope in slopes)
    # A row with no float inputs meets no Variable.
    return list(spy.seen) or [op for op in all_ops() if op is row.function]
