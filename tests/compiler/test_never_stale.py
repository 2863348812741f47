"""A compiled function gives what the plain one gives, whatever it reads or does."""

import contextvars
import cProfile
import ctypes
import dataclasses
import functools
import gc
import math
import os
import random
import sys
import threading
import time
import types
import warnings
import weakref
from collections import deque

import numpy as np
import pytest
from scipy import sparse

import minigrad as mg
from minigrad import nn
from minigrad.compiler.compiled import MOST_PROGRAMS, ReplayWarning
from minigrad.compiler.reads import Reads
from minigrad.compiler.script import Script
from tests.ops.checks import assert_close, assert_same

pytestmark = pytest.mark.usefixtures("tier")
X = np.array([1.0, 2.0, 3.0])
SCALE = 2.0


def follows(f, *changes, args=(X,)):
    """Check `f` compiled against `f`, before and after each change, and that it is replayed."""
    compiled, seen = mg.compile(f), []
    for change in (list, *changes):
        change()
        for _ in range(2):
            found, expected = compiled(*args), f(*args)
            assert type(found) is type(expected)
            assert_close(found, expected)
        seen.append(repr(expected))
    assert len(set(seen)) == len(seen)
    assert compiled.replays >= len(seen)


def test_a_result_is_not_overwritten_and_is_nobody_elses():
    double = mg.compile(lambda x: (2 * x, 2 * x, x, x[1:], np.zeros(2)))
    kept = double(given := X.copy())
    for part in double(given):
        part[:] = 9
    kept[1][:] = 7
    assert_same(given, X)
    assert [part.tolist() for part in double(5 * X)[3:]] == [[10, 15], [0, 0]]
    assert_same(kept[0], 2 * X)


@pytest.mark.parametrize("kind", [np.array, mg.Variable])
def test_arguments_that_were_one_and_are_two(kind):
    difference, a, b = mg.compile(lambda x, y: x - y), kind(X), kind(3 * X)
    for pair, expected in [((a, a), 0), ((a, b), -2), ((b, a), 2), ((b, b), 0)]:
        assert_close(difference(*pair), expected * X)


def test_an_argument_that_is_also_closed_over():
    w, other = mg.Variable(X), mg.Variable(2 * X)
    step = mg.compile(lambda v: (w * v).sum().backward())
    for given, expected in [(w, 2 * X), (other, 2 * X), (w, 2 * X), (other, 2 * X)]:
        w.grad = other.grad = None
        step(given)
        assert_close(w.grad, expected)
        assert (other.grad is None) == (given is w)


def test_globals_and_closures(monkeypatch):
    shift = 1

    def rebind():
        nonlocal shift
        shift = 5

    def helper(x):
        return x * SCALE

    follows(lambda x: helper(x) + shift, rebind, lambda: monkeypatch.setitem(globals(), "SCALE", 3))


@dataclasses.dataclass(slots=True)
class Slotted:
    power: int = 2


def test_attributes_and_nested_settings():
    class Scaled(nn.Module):
        offset = 0.0

        def __init__(self):
            self.scale, self.table, self.log = 2.0, np.ones(3), []
            self.config = {"terms": [1.0, types.SimpleNamespace(inner=Slotted())]}

        @property
        def power(self):
            return self.config["terms"][1].inner.power

        def forward(self, x):
            self.log  # noqa: B018
            return (
                (x * self.scale) ** self.power * self.table + self.config["terms"][0] + self.offset
            )

    model = Scaled()
    follows(
        model,
        lambda: setattr(model, "scale", 3.0),
        lambda: model.table.__setitem__(1, 4),
        lambda: model.config["terms"].__setitem__(0, 7.0),
        lambda: setattr(model.config["terms"][1].inner, "power", 3),
        lambda: setattr(Scaled, "offset", 1.0),
        lambda: setattr(model, "offset", 2.0),
        lambda: setattr(Scaled, "forward", lambda self, x: x),
        lambda: setattr(model, "forward", lambda x: -x),
    )


def test_what_is_reached_in_roundabout_ways(monkeypatch):
    settings, module = types.SimpleNamespace(w1=1.0), types.ModuleType("settings")
    module.gain, recent, large = 1.0, deque([1.0]), np.ones(10_000)
    level = contextvars.ContextVar("level")
    monkeypatch.setenv("GAIN", "1")

    def inner(x, shift=0.0, *, factors):
        return x * math.prod(factors) + shift

    factors = [1.0]
    bound = functools.partial(inner, factors=factors)

    def f(x):
        x = bound(x) * getattr(settings, f"w{1}") * module.gain * recent[-1]
        return x * float(os.environ["GAIN"]) * large.max() * level.get(1)

    follows(
        f,
        lambda: setattr(settings, "w1", 2.0),
        lambda: setattr(module, "gain", 3.0),
        lambda: recent.append(5.0),
        lambda: factors.append(7.0),
        lambda: setattr(inner, "__defaults__", (1.0,)),
        lambda: monkeypatch.setenv("GAIN", "11"),
        lambda: large.__setitem__(5000, 13),
        lambda: level.set(17),
    )


def test_what_it_does_not_read_may_change_freely():
    class Holder:
        def __init__(self):
            self.scale, self.history, self.count = 2.0, [], 0

        @mg.compile
        def f(self, x):
            return x * self.scale

    holder = Holder()
    for _ in range(6):
        holder.history.append(holder.f(X))
        holder.count += 1
        holder.scale = float("2")
    assert holder.f.replays == 5


def test_float_arguments_are_inputs_and_widen_nothing():
    f = mg.compile(lambda x, t: (mg.tanh(x * t) + (1 - t) * x, x > t, t * 2))
    for x in (X.astype(np.float32), mg.Variable(X, dtype=np.float32)):
        for t in (0.5, 1.5, 2.5):
            for found, expected in zip(f(x, t), f.__wrapped__(x, t), strict=True):
                assert type(found) is type(expected)
                assert getattr(found, "dtype", None) == getattr(expected, "dtype", None)
                assert_close(found, expected, 1e-6)
    assert f.replays == 4


def test_a_float_that_is_read_and_any_other_setting_pick_the_program():
    f = mg.compile(lambda x, t, n, mode="a": x**n * (math.exp(t) if t > 0 and mode == "a" else 0))
    for args in [(1.0, 2), (2.0, 2), (-1.0, 2), (1.0, 3), (1.0, 2, "b"), (1.0, True), (1.0, 2)]:
        assert_close(f(X, *args), f.__wrapped__(X, *args))
    assert f.replays == 1


def test_numpy_on_array_arguments_is_numpys():
    def f(x):
        assert isinstance(x, np.ndarray)
        centred = np.sort(x.T, axis=None) - np.median(x)
        centred /= np.float64(2)
        centred[0] = x.max()
        return np.concatenate([centred, np.linalg.norm(x, axis=1)]).astype(np.float32) * x.std()

    compiled = mg.compile(f)
    for x in np.random.default_rng(0).normal(size=(3, 4, 4)):
        for given in (x, x.T, x[::-1]):
            assert_close(compiled(given), f(given), 1e-6, 1e-6)
    assert compiled.replays == 8


LOOKUPS = {
    "brackets": lambda x, i: x[i],
    "twice": lambda x, i: x[i] * x[i[::-1]],
    "columns": lambda x, i: x.T[:, i],
    "pairs": lambda x, i: x[i, i],
    "take": lambda x, i: mg.take(x, i, 0),
    "flat": mg.take,
    "select": lambda x, i: mg.select(x, 0, i),
    "embedding": lambda x, i: mg.embedding(i, x),
    "gather": lambda x, i: mg.gather(x[0], 0, i),
    "select_add": lambda x, i: mg.select_add(x, 0, i, x[:3]),
    "index_put": lambda x, i: mg.index_put(x, 0, i, x[:3]),
    "scatter_add": lambda x, i: mg.scatter_add(x[0], 0, i, x[1, :3]),
    "mapped": lambda x, i: mg.vmap(lambda row, n: row[n])(x[:3], i),
    "shared": lambda x, i: mg.vmap(lambda row, n: row[n] * row[None, n], (0, None))(x, i),
    "listed": lambda x, i: mg.vmap(lambda row, n: row[[n, 0]])(x[:3], i),
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_negative_indices_that_first_come_in_a_later_call(name):
    slope = mg.grad(lambda x, i: (LOOKUPS[name](x, i) ** 2).sum())
    compiled, x = mg.compile(slope), np.arange(16.0).reshape(4, 4)
    compiled(x, np.array([0, 1, 2]))
    index, written = np.array([3, -1, -4]), {}
    exec(compiled.source, written)
    expected = slope(x, index % (16 if name == "flat" else 4))
    assert_close(compiled(x, index), expected)
    assert_close(written["grad_f"](x, index), expected)
    assert compiled.replays == 1


def test_a_mapped_index_into_a_shared_array_is_replayed():
    f = mg.compile(mg.vmap(lambda table, i: table[i], (None, 0)))
    for table, rows in [(np.eye(2), np.array([1, 0])), (np.tri(2), np.array([1, 1]))]:
        assert_close(f(table, rows), table[rows])
    assert f.replays == 1


def test_a_view_that_values_decide():
    f = mg.compile(lambda x: np.trim_zeros(x) * 2)
    assert [f(np.array(x)).tolist() for x in ([0.0, 1, 2], [3.0, 4, 0])] == [[2, 4], [6, 8]]


def test_the_cache_is_bounded():
    f = mg.compile(lambda x: x * 2)
    for size in range(1, MOST_PROGRAMS + 9):
        for _ in range(2):
            assert_same(f(np.ones(size)), np.full(size, 2.0))
    assert len(f._programs) == MOST_PROGRAMS


def test_a_function_that_never_repeats_is_seldom_rehearsed(monkeypatch):
    runs = []
    monkeypatch.setattr("minigrad.compiler.native.replayer", runs.append)
    f = mg.compile(lambda x, n: x + n)
    for n in range(200):
        assert_same(f(X, n), X + n)
    assert len(runs) < 20


log, stream, dice, state = (
    [],
    iter(range(10**6)),
    np.random.default_rng(),
    types.SimpleNamespace(n=0),
)


def counting(x):
    state.n += 1  # here
    return x * state.n


def keeping(x):
    state.last = x * 2  # here
    return state.last


def branching(x):
    if x.sum() > 0:  # here
        return x
    return -x


def writing(x):
    x.data[0] += 1  # here
    return x * 1


UNREPLAYABLE = {
    "reads a value through .item": lambda x: x * x.sum().item(),
    "reads a value through float": lambda x: x * float(x.sum()),
    "reads a value through .data": writing,
    "reads a value through bool": branching,
    "hands a value to NumPy": lambda x: x + X[x.argsort()],
    "draws NumPy's random": lambda x: x * np.random.rand(),
    "draws NumPy's random numbers": lambda x: x * dice.normal(),
    "draws Python's random": lambda x: x * random.gauss(0, 1),
    "changes a list": lambda x: log.append(x * 2) or x * len(log),
    "assigns to n": counting,
    "assigns to last": keeping,
    "may take items from an iterator": lambda x: x * next(stream),
    "calls print": lambda x: print("step") or x,
    "calls time": lambda x: x * (time.time() > 0),
    "uses minigrad's random generator": lambda x: mg.seed(1) or x,
}


@pytest.mark.parametrize("cause", UNREPLAYABLE)
def test_what_cannot_be_replayed_runs_plainly_with_one_warning(cause, capsys):
    def run(f):
        global stream
        log.clear(), np.random.seed(0), random.seed(0)
        state.n, stream, dice.bit_generator.state = 0, iter(range(99)), np.random.PCG64(0).state
        found = [f(mg.Variable(X * (n - 2.5), False)).tolist() for n in range(7)]
        return found, [v.tolist() for v in log], capsys.readouterr().out

    f = UNREPLAYABLE[cause]
    with pytest.warns(UserWarning, match=f"runs plainly, because it {cause}") as caught:
        found = run(compiled := mg.compile(f))
    assert found == run(f)
    assert (len(caught), compiled.replays, caught[0].filename) == (1, 0, __file__)
    line = str(caught[0].message).splitlines()[-1]
    assert "# here" in line or f'"{cause}"' in line


def test_a_change_to_an_argument_is_made_once():
    def scale(x, seen):
        x *= 2
        return x

    for f, expected in [(scale, (4 * X, 0)), (lambda x, seen: seen.append(1), (X, 2))]:
        x, seen, compiled = X.copy(), [], mg.compile(f)
        with pytest.warns(UserWarning, match="changes"):
            compiled(x, seen), compiled(x, seen)
        assert (x.tolist(), len(seen)) == (expected[0].tolist(), expected[1])


def test_a_shape_that_depends_on_values():
    f = mg.compile(lambda x: x[x > 1.5].mean())
    assert [f(X), f(X + 0.1)] == pytest.approx([2.5, 2.6])
    with pytest.warns(UserWarning, match="a shape that depends on values.*mg.where"):
        assert f(X + 1) == 3


def test_an_audit_finds_what_no_guard_sees():
    class Hidden(ctypes.c_double):
        def __float__(self):
            return self.value

    hidden = Hidden(1)
    f = mg.compile(lambda x: x * float(hidden))
    f(X)
    hidden.value = 2
    with pytest.raises(RuntimeError, match=r"no guard can see(.|\n)*float\(hidden\)"):
        for _ in range(20):
            f(X)
    assert_same(f(X), 2 * X)


def test_masking_of_a_nan_that_first_comes_in_a_later_call():
    slope = mg.compile(mg.grad(lambda x: mg.where(x > 0, mg.sqrt(abs(x)) * mg.log(x * x), 0).sum()))
    cusp = mg.compile(mg.grad(lambda x: (mg.cbrt(x) ** 3).sum()))
    with np.errstate(all="ignore"):
        for x in (X, X, X - 1, X, *[X - 2] * 5, X):
            assert_close(slope(x), slope.__wrapped__(x))
            assert_close(cusp(x), cusp.__wrapped__(x))
            assert np.isfinite(slope(x)).all()
    assert slope.replays == 18


def test_a_kink_that_first_comes_in_a_later_call_is_said():
    curvature = mg.compile(mg.hessian(lambda x: mg.norm(x) ** 2))
    assert_close(curvature(X), 2 * np.eye(3))
    with pytest.warns(mg.GradientWarning, match="kink of norm"):
        curvature(0 * X)


def test_gradient_flows_through_a_compiled_function():
    w = mg.Variable(X)
    f = mg.compile(lambda x: mg.where(x > 0, mg.sqrt(x * w), 0)[[0, 0, 2]] * w)

    def derivatives(f, values):
        x, w.grad = mg.Variable(values), None
        loss = (f(x * 2) + f(x)).sum()
        w.data *= 1  # what the tape needs is its own
        slope = mg.gradients(loss, x, create_graph=True)
        (loss + slope.sum()).backward()
        return np.stack([x.grad, w.grad])

    for values in (X, X + 1, X - 1):
        assert_close(derivatives(f, values), derivatives(f.__wrapped__, values))
    assert f.replays == 4


def test_a_backward_pass_into_an_earlier_tape_is_plain():
    w = mg.Variable(X)
    f = mg.compile(lambda h: (h * h).sum().backward())
    with pytest.warns(UserWarning, match="ops that ran before the call"):
        f(w * 2), f(w * 3)
    assert_close(w.grad, 26 * X)


def loss(x):
    return (mg.sin(x) * mg.relu(x) ** 2).sum() + mg.logsumexp(x)


TRANSFORMED = {
    "grad": mg.grad(loss),
    "third": mg.grad(lambda x: mg.hvp(loss, x, x).sum()),
    "hessian": mg.hessian(loss),
    "jacobian": mg.jacobian(lambda x: x[:, None] * mg.exp(x)),
    "jvp": lambda x: mg.jvp(mg.grad(loss), (x,), (x * 2,))[1],
    "vjp": lambda x: mg.vjp(mg.tanh, x)[1](x)[0],
    "vmap": mg.vmap(mg.grad(lambda x: x**3 if x.ndim == 0 else None)),
    "vmap of lookups": lambda x: mg.vmap(mg.grad(lambda t, i: t[i] ** 2), (None, 0))(
        x, x.argsort()
    ),
    "grad of vmap of grad": mg.grad(
        lambda w: mg.vmap(mg.grad(lambda a: mg.sin(a @ w)))(np.eye(3) + 1).sum()
    ),
    "grad of jvp": mg.grad(lambda w: mg.jvp(lambda a: mg.softmax(a * w), (X,), (X,))[1][0]),
    "one array twice": lambda x: mg.grad(lambda a, b: (a * b).sum())(x, x),
    "recompute": mg.grad(mg.recompute(loss)),
    "compile": mg.grad(mg.compile(loss)),
}


@pytest.mark.parametrize("name", TRANSFORMED)
def test_it_works_on_any_transforms_result(name):
    f = mg.compile(TRANSFORMED[name])
    for x in (X, -X, X[::-1] - 2):
        assert_close(f(x), f.__wrapped__(x))
    assert f.replays == 2


def test_a_program_does_not_depend_on_what_vmap_remembers(monkeypatch):
    monkeypatch.setattr("minigrad.transforms.batch_rules._OUTLINES", {})
    f, logits = mg.compile(mg.vmap(mg.grad(mg.cross_entropy))), np.zeros((3, 2))
    for _ in range(9):  # among them are calls that check the program against the function
        assert f(logits, np.array([0, 1, 1])).tolist() == [[-0.5, 0.5], [0.5, -0.5], [0.5, -0.5]]
    assert f.replays == 8


@pytest.mark.filterwarnings("ignore:compile. <lambda> runs plainly")
def test_a_cache_is_filled_by_a_plain_call():
    @functools.cache
    def table(size):
        made = mg.zeros(size)
        made[1] = 5
        return made

    @functools.cache
    def window(width):
        return X / width

    f, g = mg.compile(lambda x: x * table(3)), mg.compile(lambda x, width: x * window(width))
    for _ in range(6):
        assert (f(X).tolist(), g(X, 2.0).tolist()) == ([0, 10, 0], [0.5, 2, 4.5])
    assert type(window(2.0)) is np.ndarray
    assert g.replays == 4


def test_what_fills_a_cache_of_plain_numbers_is_guarded():
    table, settings = functools.cache(lambda: X * settings.scale), types.SimpleNamespace(scale=1)
    f = mg.compile(lambda x: x * table())
    for settings.scale in (1, 1, 2):
        table.cache_clear()
        assert_close(f(X), X * X * settings.scale)
        assert_close(f(X), X * X * settings.scale)
    assert f.replays == 3


def test_draws_that_a_cache_keeps_are_not_drawn_again():
    dice = np.random.default_rng(0)
    table = functools.cache(lambda name: dice.normal(size=X.shape))
    f = mg.compile(lambda x: x * table("a") - table("b"))
    first, second, third = np.random.default_rng(0).normal(size=(3, *X.shape))
    for _ in range(3):
        assert_close(f(X), X * first - second)
    assert_close(table("c"), third)
    assert f.replays


def test_a_cache_may_be_filled_from_a_file(tmp_path):
    np.save(path := tmp_path / "table.npy", X)
    table = functools.cache(lambda: np.load(path))
    f = mg.compile(lambda x: x * table())
    for _ in range(3):
        assert_close(f(X), X * X)
    assert f.replays
    np.save(path, 5 * X)
    table.cache_clear()
    for _ in range(9):
        assert_close(f(X), 5 * X * X)


@pytest.mark.parametrize("size", [None, 4])
def test_a_cache_that_is_cleared_and_filled_again_ends_its_program(tmp_path, size):
    table = functools.lru_cache(size)(lambda: np.load(tmp_path / "table.npy"))
    f, tables = mg.compile(lambda x: x * table()), []
    for scale in (1, 2, 3):
        np.save(tmp_path / "table.npy", scale * X)
        table.cache_clear()
        for _ in range(10 * scale):
            table()
        tables.append(weakref.ref(table()))
        for _ in range(2):
            assert_close(f(X), scale * X * X)
    gc.collect()
    assert (f.replays, tables[0](), tables[1]()) == (3, None, None)


def test_a_cleared_cache_may_give_the_same_small_integer_again(tmp_path):
    setting = functools.cache(lambda name: int((tmp_path / name).read_text()))
    f = mg.compile(lambda x: setting("scale") * x ** setting("power"))
    (tmp_path / "power").write_text("2")
    for scale in (1, 5):
        (tmp_path / "scale").write_text(str(scale))
        setting.cache_clear()
        for _ in range(10 * scale):
            setting("power")
        for _ in range(3):
            assert_close(f(X), scale * X**2)


def test_a_program_outlasts_the_eviction_of_what_it_saw_computed():
    ramp = functools.lru_cache(1)(lambda size: np.arange(size))
    f = mg.compile(lambda x: x * ramp(len(x)))
    for size in [2, 3] * 3:
        assert_close(f(np.ones(size)), np.arange(size))
    assert f.replays == 4


@pytest.mark.parametrize("size", [1, 2, 40])
@pytest.mark.parametrize("clears", [False, True])
def test_a_program_does_not_outlast_the_eviction_of_a_file(tmp_path, size, clears):
    path = tmp_path / "scale"
    table = functools.lru_cache(size)(lambda n: np.full(n, float(path.read_text())))
    f = mg.compile(lambda x: x * table(len(x)))
    for scale in (1, 5):
        path.write_text(str(scale))
        if clears:
            table.cache_clear()
        for n in range(size + 2, 1, -1):
            table(n)
        for _ in range(3):
            assert_close(f(np.ones(2)), [scale, scale])
    assert f.replays == 4


def test_an_audit_may_find_a_cache_empty():
    table = functools.lru_cache(1)(lambda scale: X * scale)
    f = mg.compile(lambda x, scale: x * table(scale))
    for scale in [1.0, 1.0, 1.0, 2.0] * 20:
        assert_close(f(X, scale), X * X * scale)


def test_the_order_in_which_arguments_were_made_does_not_matter():
    codes = [mg.Variable(X), mg.Variable(X)]
    step = mg.compile(lambda a, b: (a * b.detach() + 2 * b).sum().backward())
    for call in range(8):
        codes[0].grad = codes[1].grad = None
        step(*(codes := codes[:: -1 if call else 1]))
        assert (codes[0].grad.tolist(), codes[1].grad.tolist()) == ([1, 2, 3], [2, 2, 2])
    assert step.replays == 7


def test_a_shape_may_change_at_an_audit():
    f = mg.compile(lambda x, kept: x[kept].mean() / len(x[kept]))
    for _ in range(3):
        f(X, X > 0)
    with pytest.warns(ReplayWarning, match="shape that depends"):
        assert f(X, X > 1) == 1.25


def test_an_error_may_be_caught_at_an_audit():
    @mg.compile
    def f(matrix):
        try:
            return mg.inv(matrix)
        except ValueError:
            return matrix * 2

    assert [f(np.array([[x]])).item() for x in (4.0, 4.0, 4.0, 0.0, 2.0)] == [0.25] * 3 + [0, 0.5]


def test_the_draws_of_another_thread_are_not_taken_back():
    reads, asked, done = Reads(Script(), lambda *_: False, None), *map(threading.Semaphore, (0, 0))
    drawn = []

    def load():
        drawn.append(np.random.rand())
        done.release()
        asked.acquire()

    reads.watch_dice(np.random.mtrand._rand, None)
    (loader := threading.Thread(target=load)).start()
    done.acquire()
    ((cause, _, _),) = reads.undo()
    asked.release()
    loader.join()
    assert "another thread" in cause
    assert np.random.rand() != drawn[0]


def test_forward_mode_through_a_lookup_replays():
    f = mg.compile(lambda w, i: mg.jvp(lambda w: mg.embedding(i, w), (w,), (2 * w,))[1])
    for index in ([0, 2, 2], [1, 1, 0]):
        assert_close(f(np.eye(3), np.array(index)), 2 * np.eye(3)[index])
    assert f.replays == 1


def test_a_program_recomputes_what_it_is_told_to():
    f = mg.grad(lambda x: mg.recompute(lambda x: mg.sin(mg.exp(x)))(x).sum() ** 2)
    assert mg.to_source(f, X).count("exp(x)") == 2


def test_per_example_gradients_of_a_module():
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Dropout(), nn.Linear(4, 2))

    def of_one(state, x, y):
        return mg.cross_entropy(mg.functional_call(model, state, x), y)

    f = mg.compile(mg.vmap(mg.grad(of_one), (None, 0, 0)))
    for seed in range(3):
        args, found = (model.state_dict(), np.eye(3) + seed, np.array([0, 1, seed % 2])), []
        for g in (f, f.__wrapped__):
            mg.seed(seed)
            found.append(mg.ravel_tree(g(*args))[0])
        assert_close(*found, 1e-5, 1e-6)
    assert f.replays == 2


@pytest.mark.parametrize("rule", [lambda g, x: g * 3 * x**2, lambda g, x: g * 3 * np.array(x) ** 2])
def test_users_ops_run_in_every_call(rule):
    calls = []

    @mg.Op
    def cube(x):
        calls.append(x.tolist())
        return x**3

    cube.backward(x=rule)
    f = mg.compile(mg.grad(lambda x: mg.sin(cube(x)).sum()))
    for x in (X, X + 1, X + 2):
        assert_close(f(x), np.cos(x**3) * 3 * x**2)
        assert calls[-1] == x.tolist()
    cube.backward(x=lambda g: g)
    assert_close(f(X), np.cos(X**3))
    assert f.replays == 2


@pytest.mark.parametrize("convert", [np.asarray, lambda x: x], ids=["g and x", "g"])
@pytest.mark.parametrize("tracked", [False, True])
def test_a_rule_in_numpy_is_replayed_in_a_recorded_pass(convert, tracked):
    cube, weight = mg.Op(lambda x: x**3), mg.Variable(2.0, tracked)
    cube.backward(x=lambda g, x: np.asarray(g) * 3 * convert(x) ** 2)

    def loss(x):
        y = x * weight
        if not tracked:  # the other reason to record the pass
            y.register_hook(lambda g: g)
        return cube(y).sum()

    f = mg.compile(mg.grad(loss))
    for x in (X, X + 1, X + 2):
        assert_close(f(x).numpy() if tracked else f(x), 24 * x**2)
    assert f.replays == 2


def edited(x, key, how):
    y = x * x
    if how == "read":
        return np.sin(y[key]).sum()
    y[key] = x.sum() if how == "fill" else y[key] * 3
    return np.sin(y).sum()


KEYS = {
    "mask": lambda mask, i: mask,
    ":, mask": lambda mask, i: (slice(None), mask),
    "i, mask": lambda mask, i: (i[0], mask),
    "mask, i": lambda mask, i: (mask, i[0]),
    "i": lambda mask, i: i[0],
}


@pytest.mark.parametrize("how", ["read", "scale", "fill"])
@pytest.mark.parametrize("spelling", KEYS)
@pytest.mark.parametrize("transform", [mg.grad, mg.hessian, lambda f: mg.vmap(f, (0, None, None))])
def test_a_key_that_differs_by_call_is_replayed_under_transforms(transform, spelling, how):
    plain = transform(lambda x, *parts: edited(x, KEYS[spelling](*parts), how))
    f, x = mg.compile(plain), np.random.default_rng(0).normal(size=(3, 3, 3))
    is_count_free = how == "fill" and "i" not in spelling
    for n, mask in enumerate([[1, 0, 1], [0, 1, 1], [0, 1, 0] if is_count_free else [1, 1, 0]]):
        args = x + n, np.array(mask, bool), np.array([n - 1])
        assert_close(f(*args), plain(*args))
    assert f.replays == 2


def test_it_runs_plainly_when_it_is_watched():
    f, x = mg.compile(lambda x: mg.log(x * x).sum()), mg.Variable(X)
    f(x), f(x)
    with mg.Tape() as tape:
        f(x)
    assert "log" in str(tape)
    assert mg.gradcheck(f, X)
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(Exception, match="log"),
        mg.detect_anomaly(),
    ):
        f(x * 0).backward()
    assert f.replays == 1


def test_no_grad_gets_a_program_of_its_own():
    f, x = mg.compile(mg.exp), mg.Variable(X)
    for _ in range(2):
        assert f(x).requires_grad
        with mg.no_grad():
            assert not f(x).requires_grad
    assert f.replays == 2


def test_a_profiler_goes_on_profiling():
    f, before = mg.compile(lambda x: x * 2), sys.getprofile()
    with cProfile.Profile() as profile:
        f(X), f(X), math.gamma(2)
    assert any("gamma" in str(entry.code) for entry in profile.getstats())
    assert (f.replays, sys.getprofile()) == (1, before)


def test_a_size_that_depends_on_values_counts_though_nothing_else_is_used():
    f = mg.compile(mg.grad(lambda x: x[x > 2.5].mean()))
    f(X), f(X)
    assert "assert part.shape == (1,)" in f.source
    with pytest.warns(UserWarning, match="depends on values"):
        assert_close(f(X + 5), np.full(3, 1 / 3))


def test_options_that_hold_for_one_step_only():
    w = mg.Variable(X)
    optimizer = mg.optim.SGD([w], 1.0)

    @mg.compile
    def step(rate):
        optimizer.zero_grad()
        w.sum().backward()
        group = optimizer.param_groups[0]
        usual, group["lr"] = group["lr"], rate
        optimizer.step()
        group["lr"] = usual

    with pytest.warns(UserWarning, match="changes its options"):
        step(0.5), step(0.25)
    assert_close(w, X - 0.75)


def test_attributes_of_parameters_and_modules_and_hidden_names(monkeypatch):
    weight, module, held = nn.Parameter(X), types.ModuleType("own_settings"), Slotted()
    weight.mask, module.gain = np.ones(3), 1.0
    monkeypatch.setitem(sys.modules, "own_settings", module)

    def f(x):
        import own_settings

        match held:
            case Slotted(power=power):
                x = x**power
        return x * weight.mask * own_settings.gain * getattr(own_settings, "late", 1)

    follows(
        f,
        lambda: weight.mask.fill(2),
        lambda: setattr(module, "gain", 3.0),
        lambda: setattr(module, "late", 5.0),
        lambda: setattr(held, "power", 3),
    )


def test_asking_for_a_type_is_not_fooled():
    with pytest.warns(UserWarning, match="isinstance"):
        assert mg.compile(lambda k: 2 if type(k) is float else 3)(1.0) == 2


def test_a_users_kernel_draws_once_a_call():
    own = np.random.default_rng(0)
    noisy = mg.Op(lambda x: x + own.normal(size=3))
    f = mg.compile(lambda x: noisy(x) * 2)
    expected = 2 * (X + np.random.default_rng(0).normal(size=(6, 3)))
    assert_close(np.array([f(X) for _ in range(6)]), expected)


def test_a_returned_view_of_a_variable_writes_through():
    f = mg.compile(lambda x: x[1:][::-1])
    for _ in range(2):
        part = f(x := mg.Variable(X, False))
        part *= 0
        assert x.tolist() == [1, 0, 0]


def test_errors_are_raised_even_where_the_result_is_unused():
    f = mg.compile(lambda x, k: (mg.cholesky(x), 1 / k, mg.log(x + 1) * 2)[2])
    f(np.eye(2), 1.0)
    with pytest.raises(ValueError):
        f(-np.eye(2), 1.0)
    with pytest.raises(ZeroDivisionError):
        f(np.eye(2), 0.0)
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        f(np.eye(2) * 9 - 3, 1.0)


def test_an_audit_is_not_misled_by_a_fused_op_that_gives_way():
    f = mg.compile(lambda q, mask: mg.scaled_dot_product_attention(q, q, q, mask))
    q = np.random.default_rng(0).normal(size=(8, 8, 32))
    for number in range(6):
        mask = np.ones((8, 8), bool)
        mask[0] = number != 3
        assert_close(f(q, mask), f.__wrapped__(q, mask))


@dataclasses.dataclass(frozen=True)
class Batch:
    x: np.ndarray
    scale: float


def test_a_trainers_counters_and_fresh_batches_cost_no_program():
    w = mg.Variable(X)
    trainer = types.SimpleNamespace(optimizer=mg.optim.SGD([w], 1.0), step=0, state=0, log=[])

    @mg.compile
    def train(batch):
        trainer.optimizer.zero_grad()
        (w * batch.x * batch.scale * getattr(trainer, "gain", 1)).sum().backward()
        trainer.optimizer.step()

    for trainer.step in range(4):
        train(Batch(X + 0, float(trainer.step)))
        trainer.state += 1
        trainer.log.append(1)
    assert_close(w, X - 6 * X)
    assert train.replays == 3


@pytest.mark.parametrize("transform", [mg.compile, lambda f: f])
def test_a_gan_needs_no_reminder_but_a_forgotten_zero_grad_gets_one(transform):
    critic, maker = mg.Variable(X), mg.Variable(X)
    optimizers = [mg.optim.SGD([w], 0.01) for w in (critic, maker)]

    def step(forget):
        for optimizer, other in zip(optimizers, (maker.detach(), maker), strict=True):
            if optimizer is not optimizers[0] or not forget:
                optimizer.zero_grad()
            (critic * other).sum().backward()
            optimizer.step()

    step = transform(step)
    for _ in range(3):
        step(False)
    assert getattr(step, "replays", 2) == 2
    with pytest.warns(mg.GradientWarning, match="zero_grad"):
        step(True)


@pytest.mark.parametrize("hide", [lambda z: {0: z}, lambda z: [z], lambda z: (z,)])
def test_a_tracked_variable_that_is_hidden_from_a_users_op_is_refused_as_ever(hide):
    scaled = mg.Op(lambda x, options: x * options[0])
    scaled.backward(x=lambda g, options: g * options[0])
    with pytest.raises(TypeError, match="not one of its own arguments"):
        mg.compile(mg.grad(lambda z: scaled(z, hide(z)).sum()))(np.array([1.0, 2.0]))


def test_a_masked_array_from_outside_keeps_its_mask_and_is_guarded():
    data = np.ma.masked_less([1.0, -999, 3], 0)
    compiled = mg.compile(lambda w: w * data.mean())
    assert [compiled(1.0) for _ in range(2)] == [2, 2]
    data[0] = np.ma.masked
    assert compiled(1.0) == 3
    assert data.mask.tolist() == [True, True, False]


def test_an_item_of_an_object_array_is_guarded():
    held = np.array([2.0, None])
    compiled = mg.compile(lambda x: x * held[0])
    assert [compiled(1.0) for _ in range(2)] == [2, 2]
    held[0] = 3.0
    assert compiled(1.0) == 3


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x - [0.5, 1, 2],
        lambda x: np.maximum((0, 5, 0), x),
        lambda x: x > [0, 3, 2],
        lambda x: x @ [1, 2, 3],
    ],
)
@pytest.mark.parametrize("make", [np.array, mg.Variable])
def test_a_list_as_an_operand(f, make):
    compiled = mg.compile(f)
    for x in (make([1.0, 2.0, 3.0]), make([3.0, 4.0, 1.0])):
        assert compiled(x).tolist() == f(x).tolist()
    assert compiled.replays == 1


@pytest.mark.parametrize(
    "pick", [lambda x, k: mg.topk(x, k)[0], lambda x, k: mg.diagonal(mg.tile(x, (6, 1)), k)]
)
def test_a_size_that_a_computed_setting_decides(pick):
    def mean(x, mask):
        picked = pick(x, mask.sum())
        return picked.sum() / len(picked)

    compiled, x = mg.compile(mean), np.arange(1.0, 7)
    with pytest.warns(UserWarning, match="shape that depends on values"):
        assert [compiled(x, x <= k) for k in (2, 4, 1)] == [mean(x, x <= k) for k in (2, 4, 1)]


def test_a_sparse_matrix_that_is_changed_after_its_use():
    @mg.compile
    def f(x):
        matrix = sparse.csr_array(np.eye(2))
        before = matrix @ x
        matrix.data *= 3
        return before + matrix @ x

    assert [f(mg.Variable([1.0, 2.0])).tolist() for _ in range(2)] == [[4, 8]] * 2


def test_an_argument_that_is_a_view_of_one_that_is_changed():
    @mg.compile
    def f(whole, part):
        whole += 1
        return part * 1

    whole = mg.Variable([1.0, 2.0, 3.0], False)
    f(whole, mg.Variable([0.0, 0.0], False))
    assert f(whole, whole[:2]).tolist() == [3, 4]


def test_a_tall_jacobian_through_a_users_op_says_what_to_do():
    cube = mg.Op(lambda x: x**3)
    cube.backward(x=lambda g, x: 3 * g * x**2)
    f = mg.compile(mg.jacobian(lambda x: cube(x) * np.ones(3)))
    with pytest.warns(ReplayWarning, match="vmap of jvp"):
        assert [f(x).tolist() for x in (1.0, 2.0)] == [[3] * 3, [12] * 3]
