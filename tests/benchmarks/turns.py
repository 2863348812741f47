"""Timing rivals side by side. Each has a process, and they take short turns on the machine.

A shared machine's speed drifts within seconds, so only neighbouring turns can be compared.
"""

import json
import resource
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from statistics import median

import numpy as np

TURN = 0.15  # seconds


def median_seconds(function, duration):
    def run_for(seconds, at_least):
        times, end = [], time.perf_counter() + seconds
        while len(times) < at_least or time.perf_counter() < end:
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
        return times

    run_for(duration, 1)  # to warm up: PyTorch's threads take 0.1 s to settle after a pause
    return median(run_for(duration, 1))


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def serve(jobs):
    """In a rival's process. For each name, `jobs` has a function and numbers that check it."""
    print(json.dumps({name: check for name, (_, check) in jobs.items()}), flush=True)
    for line in sys.stdin:
        seconds = median_seconds(jobs[line.strip()][0], TURN)
        print(json.dumps([seconds, peak_megabytes()]), flush=True)


@contextmanager
def _rival(arguments, environment):
    """Its checks, and a function that gives it a turn."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", *arguments], env=environment, **pipes) as process:

        def answer():
            line = process.stdout.readline()
            process.send_signal(signal.SIGSTOP)  # or its idle threads would spin in the next turn
            return json.loads(line)

        def turn(name):
            process.send_signal(signal.SIGCONT)
            print(name, file=process.stdin, flush=True)
            return answer()

        try:
            yield answer(), turn
        finally:
            process.kill()


def side_by_side(rivals, rounds, turns):
    """By job and rival, its seconds and its peak of memory. The first rival is the yardstick.

    A rival is the arguments of `python -m` for a module that calls `serve`, and an environment.
    """
    first, found = next(iter(rivals)), {}
    for _ in range(rounds):  # of new processes, since where its memory lies can favour one
        with ExitStack() as stack:
            running = {name: stack.enter_context(_rival(*how)) for name, how in rivals.items()}
            for job, expected in running[first][0].items():
                for name, (checks, _) in running.items():
                    message = f"{name} disagrees on {job}"
                    np.testing.assert_allclose(checks[job], expected, rtol=1e-3, err_msg=message)
                for number in range(turns):
                    order = list(running)[:: -1 if number % 2 else 1]
                    found.setdefault(job, []).append({n: running[n][1](job) for n in order})

    def summary(laps, name):
        ratio = median(lap[name][0] / lap[first][0] for lap in laps)
        return ratio * median(lap[first][0] for lap in laps), max(lap[name][1] for lap in laps)

    return {job: {name: summary(laps, name) for name in rivals} for job, laps in found.items()}
