"""One library on one job, in a process of its own."""

import sys
from itertools import cycle

import numpy as np

from tests.benchmarks import kernels
from tests.benchmarks.libraries import LIBRARIES
from tests.benchmarks.training import WORKLOADS
from tests.benchmarks.turns import serve


def training_step(library, name):
    workload = WORKLOADS[name]
    lib = LIBRARIES[library][0](workload.sparse)
    weights, batches, loss = workload.make(np.random.default_rng(0))
    step = lib.trainer(workload, weights, loss)
    batches = [tuple(map(lib.data, batch)) for batch in batches]
    # The loss after steps on one batch depends on every gradient, and on the optimizer.
    check = [step(batches[0]) for _ in range(3)]
    endless = cycle(batches)
    return (lambda: step(next(endless))), check


def checked(call):
    flat = np.asarray(call()).reshape(-1).astype(np.float64)
    return call, float(np.abs(flat) @ np.linspace(0, 1, flat.size))


if __name__ == "__main__":
    library, job = sys.argv[1:]
    if job in WORKLOADS:
        serve({job: training_step(library, job)})
    else:
        calls = kernels.calls(library, *map(int, job.split("x")))
        serve({name: checked(call) for name, call in calls.items()})
