"""The transforms against `torch.func`: `python -m tests.benchmarks.transforms`."""

import os
import sys

import numpy as np

from tests.benchmarks.libraries import LIBRARIES
from tests.benchmarks.training import apply, dense, normal
from tests.benchmarks.turns import serve, side_by_side


def per_example(loss, weights, *shape):
    def make(lib, func, random):
        state = {name: lib.data(w) for name, w in weights(random).items()}
        batch = lib.data(normal(random, *shape)), lib.data(random.integers(10, size=shape[0]))
        f = func.vmap(func.grad(lambda w, x, y: loss(lib, w, x[None], y[None])), (None, 0, 0))
        return lambda: list(f(state, *batch).values())

    return make


def mlp_loss(lib, w, x, label):
    hidden = lib.relu(apply(lib.linear, w, "hidden", x))
    return lib.cross_entropy(apply(lib.linear, w, "out", hidden), label)


def cnn_weights(random):
    weights = dense(random, "out", 16 * 7 * 7, 10)
    for name, inputs, outputs in (("conv1", 1, 8), ("conv2", 8, 16)):
        weights |= dense(random, name, inputs * 9, outputs)
        weights[f"{name}.weight"] = weights[f"{name}.weight"].reshape(outputs, inputs, 3, 3)
    return weights


def cnn_loss(lib, w, h, label):
    for name in ("conv1", "conv2"):
        h = lib.max_pool(lib.relu(apply(lib.conv, w, name, h)))
    return lib.cross_entropy(apply(lib.linear, w, "out", h.reshape(1, -1)), label)


def hessian(function):
    def make(lib, func, random):
        x, matrix = lib.data(random.normal(size=200)), lib.data(random.normal(size=(200, 200)) / 14)
        f = func.hessian(lambda x: function(lib, matrix, x))
        return lambda: [f(x)]

    return make


JOBS = {
    "per-example gradients, MLP 64-64-10, batch 128": per_example(
        mlp_loss, lambda r: dense(r, "hidden", 64, 64) | dense(r, "out", 64, 10), 128, 64
    ),
    "per-example gradients, CNN of 8 and 16 channels, 28×28, batch 64": per_example(
        cnn_loss, cnn_weights, 64, 1, 28, 28
    ),
    "Hessian of Rosenbrock's function, 200 inputs": hessian(
        lambda lib, _, x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
    ),
    "Hessian of two tanh layers, 200 inputs": hessian(
        lambda lib, a, x: (lib.tanh(a @ lib.tanh(a @ x)) ** 2).sum()
    ),
}


def worker(library):
    func = __import__("torch").func if library == "PyTorch" else __import__("minigrad")
    jobs = {}
    for title, make in JOBS.items():
        run = make(LIBRARIES[library][0](), func, np.random.default_rng(0))
        jobs[title] = run, sum(np.abs(np.asarray(part)).sum(dtype=np.float64) for part in run())
    serve(jobs)


if __name__ == "__main__" and sys.argv[1:]:
    worker(*sys.argv[1:])
elif __name__ == "__main__":
    environment = os.environ | {"MINIGRAD_FAST": "0"}
    rivals = {n: (["tests.benchmarks.transforms", n], environment) for n in ("PyTorch", "minigrad")}
    print("| Transform | torch.func | minigrad |\n| --- | ---: | ---: |")
    for title, found in side_by_side(rivals, rounds=3, turns=4).items():
        (theirs, _), (ours, _) = found.values()
        print(f"| {title} | {theirs * 1e3:.3g} ms | {ours / theirs:.2f} |")
