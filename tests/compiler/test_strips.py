"""Native code that takes a batch in strips gives what the plain function does."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.compiler import native
from tests.compiler.test_random_programs import check_program, programs, quick
from tests.compiler.test_training import F64, MODELS, Trainer, Twins
from tests.ops.checks import assert_close, assert_same


@pytest.fixture
def chains(tier, monkeypatch):
    """The chains in strips that have been planned so far."""
    if not native.load():
        pytest.skip("strips are the native back end's")
    from minigrad.compiler.native import strips

    def chained(kernels, planned=strips.chained):
        made = planned(kernels)
        found.extend(chain for chain in made if chain.strips > 1)
        return made

    found = []
    monkeypatch.setattr(strips, "chained", chained)
    return found


@pytest.fixture
def tiny_strips(chains, monkeypatch):
    """Whatever can be cut is cut, and shared among the threads."""
    for name in ("strips._LEAST_BATCH", "strips._LEAST_ROWS", "runtime._WORTH_SHARING"):
        monkeypatch.setattr(f"minigrad.compiler.native.{name}", 1)
    return chains


@quick
@programs
def test_random_programs(tiny_strips, shape, steps, dtype):
    check_program(shape, steps, dtype)


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_model(tiny_strips, name):
    make, shape = MODELS[name]
    twins = Twins(make)
    twins.train((12, *shape[1:]))
    assert twins.step.replays == 5 and tiny_strips


def encoder():
    block = nn.TransformerEncoderLayer(32, 4, 128, 0.0, batch_first=True, **F64)
    return nn.Sequential(block, nn.Flatten(), nn.Linear(48 * 32, 3, **F64))


def test_a_transformer_runs_in_long_chains_and_repeats_whatever_the_threads(chains, monkeypatch):
    def state(threads, wrap):
        monkeypatch.setattr("minigrad.kernels.threads._wanted", threads)
        trainer, random = Trainer(encoder, optim.SGD, lr=0.01), np.random.default_rng(0)
        step = wrap(trainer.step)
        for _ in range(3):
            trainer.take(step, random.normal(size=(24, 48, 32)), random.integers(3, size=24))
        return trainer.state()

    found = state(1, mg.compile)
    assert max(len(chain.kernels) for chain in chains) > 20
    assert_same(found, state(2, mg.compile))
    assert_close(found, state(2, lambda step: step), 1e-8, 1e-10)


@pytest.mark.parametrize("row", [0, 5, 11])
def test_a_bad_label_in_any_strip_is_an_error_that_changes_nothing(tiny_strips, row):
    twins = Twins(MODELS["mlp"][0])
    twins.train((12, 5), 2)
    with pytest.raises((IndexError, ValueError), match="7"):
        twins.step(np.ones((12, 5)), 7 * (np.arange(12) == row))
    twins.train((12, 5), 2)
    assert twins.step.replays == 3 and tiny_strips
