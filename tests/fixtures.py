"""Set-up shared by the tests and the docstring examples."""

import gc
from functools import cache

import numpy as np
import pytest
from hypothesis import settings

import minigrad as mg
from minigrad.compiler import native
from minigrad.kernels import fast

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


@pytest.fixture(params=["numpy", "fast"])
def tier(request, monkeypatch):
    """Run the test on the NumPy kernels alone, and again with native code if that is on."""
    if request.param == "numpy":
        monkeypatch.setattr(fast, "load", lambda: None)
        monkeypatch.setattr(native, "load", lambda: None)
    elif fast.load() is None:
        pytest.skip("Numba is not installed, or MINIGRAD_FAST is 0")
    return request.param


# Few tests ask for native code, so only those need running on both tiers.
_REACHED, _reached = "minigrad/reached-fast", set()


def pytest_addoption(parser):
    help = "run only the tests that asked for the fast tier in the last run"
    parser.addoption("--reached-fast", action="store_true", help=help)


@pytest.fixture(autouse=True)
def _noting_the_fast_tier(request, loads=(fast.load, native.load)):
    before = [load.cache_info() for load in loads]
    yield
    request.node.user_properties.append((_REACHED, [f.cache_info() for f in loads] != before))


def pytest_runtest_logreport(report):
    if (_REACHED, True) in map(tuple, report.user_properties):
        _reached.add(report.nodeid)


def pytest_sessionfinish(session):
    config = session.config
    is_main = not (hasattr(config, "workerinput") or config.getoption("reached_fast"))
    if is_main and hasattr(config, "cache"):
        config.cache.set(_REACHED, sorted(_reached))


def pytest_collection_finish():
    gc.freeze()  # or each full collection would look through all the tests
    gc.set_threshold(50_000)  # and at the usual 700, collections take a twentieth of the time


@cache
def _last_reached(config):
    return set(config.cache.get(_REACHED, ()))


def pytest_ignore_collect(collection_path, config):
    if config.getoption("reached_fast") and collection_path.is_file():
        name = collection_path.relative_to(config.rootpath).as_posix()
        return not any(test.startswith(name) for test in _last_reached(config)) or None


def pytest_collection_modifyitems(config, items):
    if config.getoption("reached_fast"):
        wanted = _last_reached(config)
        items[:] = [item for item in items if item.nodeid in wanted]
