"""Set-up shared by the tests and the docstring examples."""

import numpy as np
import pytest
from hypothesis import settings

import minigrad as mg

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded():
    mg.seed(0)


@pytest.fixture(autouse=True, scope="session")
def _docstring_names(doctest_namespace):
    doctest_namespace.update(mg=mg, np=np)


@pytest.fixture(scope="session")
def torch():
    """PyTorch, as a reference. Tests that ask for it are skipped where it is not installed."""
    return pytest.importorskip("torch")
