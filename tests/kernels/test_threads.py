import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import minigrad as mg
from minigrad.kernels import threads

LENGTH = 8 * threads.BLOCK + 3


@pytest.fixture(autouse=True)
def four_cpus(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    monkeypatch.setattr(threads, "_wanted", None)
    monkeypatch.delenv("MINIGRAD_NUM_THREADS", raising=False)


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def threads_used():
    seen, covered = set(), np.zeros(LENGTH, int)

    def work(block):
        seen.add(threading.get_ident())
        covered[block] += 1

    threads.in_blocks(work, LENGTH)
    assert (covered == 1).all()
    return seen


def test_the_count_comes_from_the_call_the_environment_or_the_affinity(monkeypatch):
    assert threads.get_num_threads() == 4
    monkeypatch.setenv("MINIGRAD_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="MINIGRAD_NUM_THREADS"):
        threads.get_num_threads()
    monkeypatch.setenv("MINIGRAD_NUM_THREADS", "3")
    assert threads.get_num_threads() == 3
    mg.set_num_threads(64)
    assert threads.get_num_threads() == 4
    mg.set_num_threads(1)
    assert threads_used() == {threading.get_ident()}
    for bad, error in ((0, ValueError), (1.5, TypeError)):
        with pytest.raises(error, match="set_num_threads"):
            mg.set_num_threads(bad)


def test_a_helper_shares_the_callers_errstate_and_its_error_reaches_the_caller():
    caller, helped = threading.get_ident(), threading.Event()

    def work(block):
        if threading.get_ident() == caller:
            assert helped.wait(30)
        else:
            helped.set()
            np.exp(np.float32([1000]))

    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        threads.in_blocks(work, LENGTH)


def test_without_threads_the_caller_does_everything(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "_pool", None)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert threads_used() == {threading.get_ident()}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_pool_survives_fork():
    code = """
import os, numpy as np, minigrad as mg
x = np.zeros(1 << 20)
mg.exp(x)
child = os.fork()
if child == 0:
    os._exit(int(mg.exp(x).sum() != x.size))
print(os.waitpid(child, 0)[1])
"""
    assert run_python(code) == ["0"]


@pytest.mark.parametrize("setting", ["0", "1"])
def test_numba_is_imported_at_the_first_large_call_unless_it_is_off(setting):
    pytest.importorskip("numba")
    code = """
import sys, numpy as np, minigrad as mg
model = mg.nn.Linear(64, 64)
mg.gelu(model(np.ones((32, 64)))).cumsum(1).sum().backward()
mg.optim.Adam(model.parameters()).step()
print("numba" in sys.modules)
mg.cumsum(np.ones((1000, 1000)), 1)
print("numba" in sys.modules)
"""
    assert run_python(code, MINIGRAD_FAST=setting) == ["False", str(setting == "1")]


def test_each_block_runs_once():
    for _ in range(200):
        starts = []
        threads.in_blocks(lambda block, starts=starts: starts.append(block.start), 500, 1 << 17)
        assert sorted(starts) == list(range(500))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_during_another_threads_backward_does_not_hang_the_child():
    code = """
import os, signal, threading, time, warnings, minigrad as mg
from minigrad.autodiff.grad_slot import LOCK
warnings.simplefilter("ignore", DeprecationWarning)
held = threading.Event()
def in_backward():
    with LOCK:
        held.set()
        time.sleep(0.2)
threading.Thread(target=in_backward).start()
held.wait()
child = os.fork()
if child == 0:
    signal.alarm(20)
    (mg.Variable(1.0) * 2).backward()
    os._exit(0)
print(os.waitpid(child, 0)[1])
"""
    assert run_python(code) == ["0"]


def test_a_damaged_or_unwritable_numba_cache_is_done_without(tmp_path):
    pytest.importorskip("numba")
    code = "import numpy as np, minigrad as mg; print(mg.exp(np.zeros(1 << 16, 'f')).sum())"
    settings = {"MINIGRAD_FAST": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(code, **settings) == ["65536.0"]
    files = list(tmp_path.rglob("*.nb?"))
    assert files
    for path in files:
        path.write_bytes(path.read_bytes()[:100])
    assert run_python(code, **settings) == ["65536.0"]
    for path in files:  # a folder in its place cannot be written even by root
        path.unlink()
        path.mkdir()
    assert run_python(code, **settings) == ["65536.0"]


def test_threads_may_be_the_first_to_ask_for_a_name():
    run_python("""
import minigrad as mg
from concurrent.futures import ThreadPoolExecutor
names = "nn functional_call compile to_source Tape optim".split()
list(ThreadPoolExecutor(len(names)).map(lambda name: getattr(mg, name), names))
""")
