import asyncio
import copy
import gc
import pickle
import sys
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import minigrad as mg
from minigrad import Variable


def test_floats_are_tracked_unless_told_otherwise():
    assert Variable(1.0).requires_grad
    assert Variable(1.0).grad is None
    assert Variable([1], dtype=np.float32).requires_grad
    assert not any(Variable(v).requires_grad for v in (1, True, 1j))
    assert not Variable(1.0, requires_grad=False).requires_grad
    with pytest.raises(TypeError, match="int64"):
        Variable([1], requires_grad=True)
    with pytest.raises(TypeError, match="dtype"):
        Variable(["one"])


def test_a_long_chain_runs_and_is_dropped_without_recursion():
    x = y = Variable(0.0)
    for _ in range(50_000):
        y = y + 1
    y.backward(retain_graph=True)
    del y
    assert x.grad == 1


def test_the_tape_takes_under_800_bytes_an_op():
    x = y = Variable(1.0)
    tracemalloc.start()
    for _ in range(2000):
        y = y * x
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size / 2000 < 800


def test_backward_frees_the_tape_unless_it_is_retained():
    x = Variable(2.0)
    h = 3 * x
    y = h * h
    y.backward(retain_graph=True)
    assert x.grad == 36
    y.backward()
    assert x.grad == 72
    for spent in (y, h + x):
        with pytest.raises(RuntimeError, match="retain_graph"):
            spent.backward()
    assert x.grad == 72


def test_a_non_scalar_needs_a_gradient_of_its_shape():
    x = Variable([1, 2], dtype=np.float32)
    with pytest.raises(ValueError, match=r"\(2,\)"):
        (x * x).backward()
    with pytest.raises(ValueError, match=r"\(3,\)"):
        (x * x).backward(np.ones(3))
    (x * x).backward([1, 10])
    assert x.grad.tolist() == [2, 40]
    assert x.grad.dtype == np.float32


def test_backward_on_an_untracked_value_says_why():
    x = Variable(1.0)
    with mg.no_grad():
        y = x * 2
    with pytest.raises(RuntimeError, match="no_grad"):
        y.backward()


def test_a_complex_loss_is_refused():
    x = Variable([3.0])
    assert mg.abs(x + 4j).item() == 5
    for y in (x * 1j, Variable([1j], requires_grad=True)):
        with pytest.raises(TypeError, match="complex"):
            y.sum().backward()
    assert x.grad is None


def test_no_two_variables_share_a_gradient_buffer():
    a, b, seed = Variable([1.0, 2.0]), Variable([3.0, 4.0]), np.ones(2)
    middle = (a + b).retain_grad()
    middle.reshape(2).backward(seed)
    a.grad *= 5
    middle.grad[0] = 7
    assert (b.grad.tolist(), seed.tolist(), a.grad.tolist()) == ([1, 1], [1, 1], [5, 5])


def test_sparse_and_dense_gradients_add_up():
    table = Variable(np.ones((3, 2)))
    (table[[0, 0]].sum() + table[1].sum() + table[:, 1].sum()).backward()
    mg.embedding([2], table).sum().backward()
    (table * 10).sum().backward()
    assert table.grad.tolist() == [[12, 13], [11, 12], [11, 12]]


def test_a_failed_backward_changes_nothing():
    @mg.Op
    def fragile(x):
        return x

    fragile.backward(x=lambda g: 1 / 0)
    a, b = Variable(1.0), Variable(1.0)
    first = fragile(a)
    second = b * 2
    with pytest.raises(RuntimeError, match="fragile"):
        (first + second).backward()
    assert (a.grad, b.grad) == (None, None)
    second.backward()
    assert b.grad == 2


def test_freezing_keeps_the_gradient_and_stops_new_ones():
    a, b = Variable(2.0), Variable(3.0)
    (a * b).backward()
    a.requires_grad = False
    (a * b).backward()
    assert (a.grad, b.grad) == (3, 4)
    with pytest.raises(RuntimeError, match="leaf"):
        (b * 2).requires_grad = False


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_dropping_the_loss_frees_its_intermediates_at_once(no_collector):
    hidden = mg.exp(Variable(np.ones(5)))
    saved = weakref.ref(hidden._array)
    loss = (hidden * hidden).sum()
    del hidden
    assert saved() is not None
    del loss
    assert saved() is None


@pytest.mark.parametrize(
    "run",
    [
        lambda f, x: mg.jvp(f, (x,), (x,)),
        lambda f, x: mg.vjp(f, x),
        lambda f, x: mg.jacobian(f)(x),
        lambda f, x: mg.gradcheck(f, x),
    ],
    ids=["jvp", "vjp", "jacobian", "gradcheck"],
)
def test_a_transform_leaves_nothing_for_the_collector(run, no_collector, monkeypatch):
    monkeypatch.setitem(sys.modules, "autograd", None)  # so gradcheck looks out for other libraries
    model, x = mg.nn.BatchNorm1d(2), np.float32([[1, 2], [4, 3], [0, 7]])
    run(model, x)  # which imports what it needs
    gc.collect()
    run(model, x)
    assert gc.collect() == 0


def test_memory_is_flat_over_training_without_the_collector(no_collector):
    w, table = Variable(np.ones((4, 3))), Variable(np.ones((9, 4)))
    optimizer = mg.optim.Adam([w, table])

    def train(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            mg.cross_entropy(mg.relu(table[[1, 2]] @ w), [0, 2]).backward()
            optimizer.step()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    growth = -train(200) + train(400)
    tracemalloc.stop()
    assert growth < 10_000


def test_recording_is_per_thread():
    inside, done = threading.Event(), threading.Event()

    def sit():
        with mg.no_grad():
            inside.set()
            done.wait(10)

    thread = threading.Thread(target=sit)
    thread.start()
    inside.wait(10)
    x = Variable(3.0)
    (x**2).backward()
    done.set()
    thread.join()
    assert x.grad == 6


def test_a_thread_that_starts_under_no_grad_records():
    tracked = []
    with mg.no_grad():
        thread = threading.Thread(target=lambda: tracked.append((Variable(1.0) * 2).requires_grad))
        thread.start()
        thread.join()
    assert tracked == [True]


def test_threads_can_add_to_one_gradient():
    x = Variable(np.ones(2000))

    def work():
        for _ in range(100):
            (x * 2).sum().backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (x.grad == 800).all()


def test_recording_is_per_asyncio_task():
    async def tracked(mode):
        with mode():
            await asyncio.sleep(0)
            return (Variable(1.0) * 2).requires_grad

    async def both():
        return await asyncio.gather(tracked(mg.enable_grad), tracked(mg.no_grad))

    assert asyncio.run(both()) == [True, False]


def test_no_grad_nests_decorates_and_survives_errors():
    x = Variable(1.0)

    @mg.no_grad()
    def evaluate():
        with mg.enable_grad():
            assert (x * 2).requires_grad
        assert not (x * 2).requires_grad
        raise KeyError

    with pytest.raises(KeyError):
        evaluate()
    assert (x * 2).requires_grad


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_data_gradient_name_and_ties(clone):
    w = Variable([1, 2], dtype=np.float32, name="w")
    w[[0, 0]].sum().backward()
    first, tied = clone([w, w])
    assert first is tied
    assert (first.data.tolist(), first.name, first.dtype) == ([1, 2], "w", np.float32)
    first.sum().backward()
    first.data += 1
    assert (first.grad.tolist(), w.grad.tolist(), w.data.tolist()) == ([3, 1], [2, 0], [1, 2])
    with pytest.raises(RuntimeError, match="detach"):
        clone(w * 2)


def test_the_ways_off_the_tape():
    v = Variable(2.5)
    assert (v.item(), float(v), f"{v:.2f}", v.data, np.asarray(v.detach())) == (
        2.5,
        2.5,
        "2.50",
        2.5,
        2.5,
    )
    with mg.no_grad():
        assert np.asarray(v) == 2.5
    for leave in (
        np.asarray,
        lambda v: np.array([v, v]),
        np.ones(1).dot,
        Variable,
        lambda v: mg.sum([v]),
    ):
        with pytest.raises(TypeError, match="off the tape"):
            leave(v)


def test_an_array_on_the_left_defers_to_the_variable():
    for product in (lambda c, x: (c * x).sum(), lambda c, x: c @ x):
        x = Variable([1.0, 2.0])
        product(np.array([3.0, 4.0]), x).backward()
        assert x.grad.tolist() == [3, 4]


def test_seed_repeats_draws_and_state_rewinds_them():
    def draw():
        return mg.dropout(np.ones(50)).tolist()

    mg.seed(3)
    state, first = mg.get_rng_state(), draw()
    assert draw() != first
    mg.seed(3)
    assert draw() == first
    mg.set_rng_state(state)
    with pytest.raises(ValueError, match="get_rng_state"):
        mg.set_rng_state({"bit_generator": "PCG64"})
    assert draw() == first


def test_a_tracked_scalar_cannot_slip_into_an_array():
    array, v = np.zeros(2), Variable(2.5)
    with pytest.raises((TypeError, ValueError)) as caught:
        array[0] = v
    assert "lose its gradient" in str(caught.value.__cause__ or caught.value)
    array[0], array[1] = float(v), v.detach()
    assert array.tolist() == [2.5, 2.5]


def test_a_masked_array_is_refused_on_either_side():
    masked, v = np.ma.array([3.0, 4.0], mask=[0, 1]), Variable([1.0, 2.0])
    for product in (lambda: masked * v, lambda: v * masked):
        with pytest.raises(TypeError, match=r"mask|off the tape"):
            product()


def test_no_grad_decorates_generators_and_coroutines():
    x = Variable(1.0)

    @mg.no_grad()
    def generate():
        yield x * 2
        yield x * 3

    @mg.no_grad()
    async def wait():
        await asyncio.sleep(0)
        return x * 2

    assert [(y.requires_grad, (x * 2).requires_grad) for y in generate()] == [(False, True)] * 2
    assert not asyncio.run(wait()).requires_grad


def test_a_generator_under_no_grad_catches_errors_and_ends_unrecorded():
    x, seen = Variable(1.0), []

    @mg.no_grad()
    def generate():
        try:
            yield
        except KeyError:
            yield x * 2
        finally:
            seen.append(x * 3)

    next(steps := generate())
    seen.append(steps.throw(KeyError()))
    steps.close()
    assert [(y.item(), y.requires_grad) for y in seen] == [(2, False), (3, False)]
