"""Four gradient checkers, with their default settings, on the same right and wrong gradients.

The cases in tests/check/corpus.py were written to be hard, and `gradcheck` was developed against
them, so the rates are not those of everyday code.
"""

import time
import warnings
from contextlib import suppress

import jax
import jax.test_util
import numpy as np
import torch
from scipy.optimize import check_grad

import minigrad as mg
from tests.benchmarks.report import table
from tests.check import corpus


def with_minigrad(case, x, **options):
    forward, backward = corpus.as_pair(case)
    return bool(mg.gradcheck(forward, x, backward=backward, raise_on_failure=False, **options))


def with_torch(case, x):
    given = torch.tensor(x, requires_grad=True)
    return torch.autograd.gradcheck(corpus.as_torch_function(case), given, raise_exception=False)


def with_jax(case, x):
    with jax.enable_x64(x.dtype == np.float64), suppress(AssertionError):
        jax.test_util.check_grads(corpus.as_jax_function(case), (jax.numpy.asarray(x),), 1, ["rev"])
        return True
    return False


def with_scipy(case, x):
    """It wants one output, and gives a distance. That passes at 1e-4 of the gradient's norm."""
    g = np.random.default_rng(0).normal(size=np.shape(case.forward(np, x))).astype(x.dtype)

    def gradient(flat):
        return np.ravel(case.backward(np, g, flat.reshape(x.shape)))

    def value(flat):
        return (g * case.forward(np, flat.reshape(x.shape))).sum()

    distance = check_grad(value, gradient, x.ravel())
    return distance <= 1e-4 * np.linalg.norm(gradient(x.ravel())) + 1e-6


CHECKERS = {
    "`mg.gradcheck`": with_minigrad,
    "the same, held to the inputs' dtype": lambda case, x: with_minigrad(case, x, dtype=x.dtype),
    "`torch.autograd.gradcheck`": with_torch,
    "`jax.test_util.check_grads`": with_jax,
    "`scipy.optimize.check_grad`": with_scipy,
}


def errors(checker, cases, dtype):
    names = [name for name, own in corpus.each(cases) if own is dtype]
    passed = sum(bool(checker(cases[name], cases[name].x.astype(dtype))) for name in names)
    return f"{passed if cases is corpus.WRONG else len(names) - passed} of {len(names)}"


def row(checker):
    groups = [(c, d) for c in (corpus.WRONG, corpus.RIGHT) for d in (np.float64, np.float32)]
    start = time.perf_counter()
    return [*(errors(checker, *group) for group in groups), f"{time.perf_counter() - start:.1f} s"]


warnings.simplefilter("ignore")
header = ["Checker", "Missed, float64", "float32", "False alarms, float64", "float32", "Time"]
print(table(header, [[name, *row(checker)] for name, checker in CHECKERS.items()]))
