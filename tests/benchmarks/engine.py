"""How the engine scales: `python -m tests.benchmarks.engine`. It needs no other library."""

import compileall
import gc
import os
import subprocess
import sys
import time
import tracemalloc
from statistics import median

import numpy as np

import minigrad as mg
from minigrad import nn, optim
from tests.benchmarks.turns import median_seconds

RANDOM = np.random.default_rng(0)


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def ratio_of_times(numerator, denominator):
    return median(
        median_seconds(numerator, 0.2) / median_seconds(denominator, 0.2) for _ in range(5)
    )


def traced(function):
    """The bytes that `function` and its result hold at the end, and at the most."""
    tracemalloc.start()
    result = function()
    sizes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return sizes


def chain(length):
    y = x = mg.Variable(1.0)
    for _ in range(length):
        y = y * x
    return y


def long_chain():
    short, long = (seconds(lambda n=n: chain(n).backward()) for n in (100_000, 1_000_000))
    size = traced(lambda: chain(1_000_000))[0] / 1e6
    return f"{long / short:.1f}× the time of 100,000; {size:.0f} bytes an op"


def trainer(model, optimizer, loss):
    def step():
        optimizer.zero_grad()
        loss(model).backward()
        optimizer.step()

    step()
    return step


def memory_growth():
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    x, labels = RANDOM.normal(size=(32, 64)), RANDOM.integers(10, size=32)
    step = trainer(model, optim.Adam(model.parameters()), lambda m: mg.cross_entropy(m(x), labels))
    gc.disable()
    held = [traced(lambda n=n: any(step() for _ in range(n)))[0] for n in (200, 2200)]
    gc.enable()
    return f"{held[1] - held[0]:+,} bytes"


def table_size(kind):
    def on_table(rows):
        table = nn.Embedding(rows, 64)

        def loss(table):
            return (table(RANDOM.integers(rows, size=512)) ** 2).mean()

        step = trainer(table, kind(table.parameters()), loss)
        for _ in range(500):  # until the pages of the optimizer's state have been touched
            step()
        return step

    large, small = on_table(1_000_000), on_table(10_000)
    return (
        f"{ratio_of_times(large, small):.2f}× the time; {traced(large)[1] / 1e6:.1f} MB at its peak"
    )


def import_time():
    compileall.compile_dir(mg.__path__[0], quiet=1)  # as pip does when it installs
    code = "import numpy, time; t = time.time(); import minigrad; print(time.time() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(9)]
    return f"{median(times) * 1e3:.0f} ms"


def forward_mode():
    x = RANDOM.normal(size=(128, 256))
    weights = list(RANDOM.normal(size=(3, 256, 256)) / 16)

    def loss(weights):
        return mg.tanh(mg.tanh(mg.tanh(x @ weights[0]) @ weights[1]) @ weights[2]).sum()

    ratio = ratio_of_times(
        lambda: mg.jvp(loss, [weights], [weights]), lambda: mg.grad(loss)(weights)
    )
    return f"{ratio:.1f}× the time of `grad`"


def forward_memory():
    def peak(depth):
        def f(x):
            for _ in range(depth):
                x = mg.tanh(x) * 1.01
            return x

        return traced(lambda: mg.jvp(f, np.ones(10_000), np.ones(10_000)))[1]

    return f"{peak(1000) / peak(10):.2f}× the memory of 10"


def recomputation():
    def block():
        layers = nn.LayerNorm(128), nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 128)
        return nn.Sequential(*layers)

    blocks, x = [block() for _ in range(20)], RANDOM.normal(size=(1024, 128)).astype(np.float32)

    def step(wrap):
        h = x
        for block in blocks:
            block.zero_grad()
            h = h + wrap(block)(h)
        (h * h).mean().backward()

    plain, again = (lambda: step(lambda f: f)), (lambda: step(mg.recompute))
    memory = traced(again)[1] / traced(plain)[1]
    return f"{memory:.2f}× the peak memory, in {ratio_of_times(again, plain):.2f}× the time"


def growth(make):
    """`make(n)` gives a function whose work should be proportional to n."""
    return f"{ratio_of_times(make(2000), make(200)):.0f}× the time"


def row_writes(rows):
    w = mg.Variable(np.ones((rows, 256)))

    @mg.no_grad()
    def run():
        for i in range(rows):
            w[i] = 0.5

    return run


def recurrence(uses_whole=False, create_graph=False):
    def make(steps):
        x, w = mg.Variable(np.ones((steps, 8, 32))), mg.Variable(np.eye(32) / 2)

        def run():
            inputs, h = x * 2, np.zeros((8, 32))
            for t in range(steps):
                h = mg.tanh(h @ w + inputs[t])
            loss = h.sum() + (inputs * inputs).sum() if uses_whole else h.sum()
            mg.gradients(loss, x, create_graph)

        return run

    return make


def tape_items(length):
    with mg.Tape() as tape:
        chain(length)
    return lambda: [tape[i].label for i in range(length)]


def prefixes():
    w = mg.Variable(np.ones((2000, 64)))
    peak = traced(lambda: sum((w[:t] * w[:t]).sum() for t in range(len(w))).backward())[1]
    return f"{peak / 1e6:.0f} MB at its peak"


def uncleared_gradient():
    table = nn.Embedding(200, 64)

    def train():
        for _ in range(1000):
            (table(RANDOM.integers(200, size=1024)) * 2).sum().backward()

    train()  # which imports SciPy
    return f"{traced(train)[0] / 1e3:.0f} kB held"


def model_check():
    model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    x, labels = RANDOM.normal(size=(32, 784)), RANDOM.integers(10, size=32)
    taken = seconds(lambda: mg.gradcheck(lambda: mg.cross_entropy(model(x), labels), params=model))
    return f"{taken:.2f} s"


if __name__ == "__main__":
    os.environ["MINIGRAD_FAST"] = "0"  # or importing Numba would count as the engine's work
    print("| Measure | Result |\n| --- | --- |")
    for title, measure in {
        "`import minigrad`, after NumPy": import_time,
        "a chain of 1,000,000 scalar ops: forward, backward, dropped": long_chain,
        "memory after 2,000 more training steps, with the garbage collector off": memory_growth,
        "an SGD step on 512 of 1,000,000 rows, against 10,000": lambda: table_size(optim.SGD),
        "the same with Adagrad": lambda: table_size(optim.Adagrad),
        "`jvp` through three dense layers": forward_mode,
        "`jvp` through 1,000 layers": forward_memory,
        "`recompute` of 20 residual blocks 128-512-128, batch 1,024": recomputation,
        "`w[i] = v` under `no_grad` for 2,000 rows, against 200": lambda: growth(row_writes),
        "an RNN over `x[t]` that also uses `x` whole: 2,000 steps against 200": lambda: growth(
            recurrence(uses_whole=True)
        ),
        "the same with `create_graph`": lambda: growth(recurrence(True, True)),
        "`tape[i]` for each of 2,000 ops, against 200": lambda: growth(tape_items),
        "a sum over all prefixes `w[:t]` of a 1 MB array": prefixes,
        "a 51 kB table whose gradient is not cleared for 1,000 steps": uncleared_gradient,
        "`gradcheck` of an MLP with 101,770 parameters": model_check,
    }.items():
        print(f"| {title} | {measure()} |")
