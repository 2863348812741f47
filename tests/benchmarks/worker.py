"""One library on one job, in a process of its own. It prints its measurements as JSON."""

import json
import resource
import sys
import time
from itertools import cycle
from statistics import median

import numpy as np

from tests.benchmarks import kernels
from tests.benchmarks.libraries import LIBRARIES
from tests.benchmarks.training import WORKLOADS


def median_seconds(function, duration):
    def run_for(seconds, at_least):
        times, end = [], time.perf_counter() + seconds
        while len(times) < at_least or time.perf_counter() < end:
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
        return times

    run_for(duration / 3, 1)  # to warm up
    return median(run_for(duration, 3))


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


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


def measure_training(library, name, duration):
    step, check = training_step(library, name)
    return {
        name: {"seconds": median_seconds(step, duration), "check": check, "MB": peak_megabytes()}
    }


def measure_kernels(library, shape, duration):
    results = {}
    for name, call in kernels.calls(library, *map(int, shape.split("x"))).items():
        flat = np.asarray(call()).reshape(-1).astype(np.float64)
        check = [float(np.abs(flat) @ np.linspace(0, 1, flat.size))]
        time.sleep(0.1)  # that product woke BLAS's threads, which spin for a while
        results[name] = {"seconds": median_seconds(call, duration / 4), "check": check}
    return results


if __name__ == "__main__":
    library, job, duration = sys.argv[1:]
    measure = measure_training if job in WORKLOADS else measure_kernels
    print(json.dumps(measure(library, job, float(duration))))
