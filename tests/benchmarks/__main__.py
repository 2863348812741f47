"""Time the same float32 work in minigrad and in each other library that is installed."""

import argparse
import os
import sys
from importlib.util import find_spec

from tests.benchmarks import report
from tests.benchmarks.libraries import LIBRARIES
from tests.benchmarks.training import WORKLOADS
from tests.benchmarks.turns import side_by_side


def measure(job, libraries, options):
    print(job, file=sys.stderr)
    rivals = {
        name: (
            ["tests.benchmarks.worker", name, job],
            os.environ | {"MINIGRAD_FAST": "1" if name.endswith("fast") else "0"},
        )
        for name in libraries
    }
    return side_by_side(rivals, options.rounds, options.turns)


def main():
    jobs = [*WORKLOADS, "kernels"]
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--rounds", type=int, default=3, help="of new processes")
    parser.add_argument("--turns", type=int, default=4, help="of each process")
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
        training |= measure(job, rivals, options)
    if training:
        print(report.training_tables(training, libraries))
    if "kernels" in options.only:
        ours = [name for name in ours if "compiled" not in name]
        print(report.kernel_table(measure(options.shape, ours, options), ours))
    if options.chart and training:
        report.chart(training, libraries).savefig(options.chart, dpi=110)


main()
