"""Time the same float32 work in minigrad and in each other library that is installed."""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from importlib.util import find_spec
from statistics import median

import numpy as np

from tests.benchmarks import report
from tests.benchmarks.libraries import LIBRARIES
from tests.benchmarks.training import WORKLOADS


def run_worker(library, job, seconds):
    # A process each, because an idle thread pool spins and slows its neighbours.
    command = [sys.executable, "-m", "tests.benchmarks.worker", library, job, str(seconds)]
    environment = os.environ | {"MINIGRAD_FAST": "1" if library.endswith("fast") else "0"}
    return json.loads(subprocess.check_output(command, env=environment))


def measure(job, libraries, rounds, seconds):
    """By name and library: the median time over the rounds, and the highest peak of memory."""
    runs = defaultdict(lambda: defaultdict(list))
    for number in range(rounds):
        for library in libraries[:: -1 if number % 2 else 1]:
            print(f"{job}, round {number + 1}: {library}", file=sys.stderr)
            for name, result in run_worker(library, job, seconds).items():
                runs[name][library].append(result)
    results = defaultdict(dict)
    for name, by_library in runs.items():
        for library, found in by_library.items():
            expected, message = by_library["PyTorch"][0]["check"], f"{library} disagrees on {name}"
            np.testing.assert_allclose(found[0]["check"], expected, rtol=1e-3, err_msg=message)
            peak = max(run.get("MB", 0) for run in found)
            results[name][library] = median(run["seconds"] for run in found), peak
    return results


def main():
    jobs = [*WORKLOADS, "kernels"]
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0, help="of timing, per process")
    parser.add_argument("--shape", default="2048x1024", help="of the kernels' input")
    parser.add_argument("--chart", help="where to save a chart of the training steps")
    options = parser.parse_args()
    if not find_spec("torch"):
        parser.exit(1, "The benchmark needs PyTorch as its yardstick: pip install torch==2.13.0\n")
    wanted = {"PyTorch", *options.libraries}
    libraries = [name for name in LIBRARIES if name in wanted and find_spec(LIBRARIES[name][1])]
    ours = [name for name in libraries if name == "PyTorch" or name.startswith("minigrad")]

    training = {}
    for job in [job for job in options.only if job in WORKLOADS]:
        rivals = ours if WORKLOADS[job].sparse else libraries
        if job == "pinn":  # MyGrad has no second derivatives
            rivals = [name for name in rivals if name != "MyGrad"]
        training |= measure(job, rivals, options.rounds, options.seconds)
    if training:
        print(report.training_tables(training, libraries))
    if "kernels" in options.only:
        ours = [name for name in ours if "compiled" not in name]
        print(
            report.kernel_table(measure(options.shape, ours, options.rounds, options.seconds), ours)
        )
    if options.chart and training:
        report.chart(training, libraries).savefig(options.chart, dpi=110)


main()
