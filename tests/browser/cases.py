"""What must hold with NumPy alone, and in WebAssembly. test_browser.py runs these in both."""

import gc
import weakref
from statistics import NormalDist

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg
from minigrad import nn, optim

random = np.random.default_rng(0)


def test_every_public_name_loads():
    for module in (mg, nn, optim):
        for name in module.__all__:
            getattr(module, name)


@pytest.mark.parametrize("wrap", [lambda step: step, mg.compile], ids=["plain", "compiled"])
def test_an_mlp_learns_exclusive_or(wrap):
    mg.seed(0)
    x = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]], np.float32)
    labels = np.array([0, 1, 1, 0], np.int64)
    model = nn.Sequential(nn.Linear(2, 16), nn.GELU(), nn.Linear(16, 2))
    optimizer = optim.Adam(model.parameters(), lr=0.05)

    @wrap  # compile warns if it has to run the step plainly
    def step(x, labels):
        optimizer.zero_grad()
        loss = mg.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    assert [step(x, labels).item() for _ in range(60)][-1] < 0.01
    assert_array_equal(model(x).data.argmax(1), labels)


def test_compile_replays_a_transform():
    slope = mg.compile(mg.grad(lambda x: mg.sin(x).sum()))
    for x in random.normal(size=(4, 3)):
        assert_allclose(slope(x), np.cos(x), rtol=1e-14)


def test_gradcheck_passes_a_right_rule_and_names_a_wrong_one():
    assert mg.gradcheck(lambda x: mg.cross_entropy(mg.gelu(x), [2, 0]), random.normal(size=(2, 3)))

    @mg.Op
    def cube(x):
        return x**3

    cube.backward(x=lambda g, x: g * 2 * x**2)
    with pytest.raises(mg.GradcheckError, match="rule of cube"):
        mg.gradcheck(cube, np.array([1.0, 2.0]))


def test_a_tape_prints_and_makes_its_page(tmp_path):
    x = mg.Variable([1.0, 2.0, 3.0])
    with mg.Tape() as tape:
        y = mg.gather(x, 0, [2, 0, 2]).sum()
    y.backward()
    assert "gather" in str(tape)
    assert "[1, 0, 2]" in str(tape)
    tape.to_html(tmp_path / "tape.html")
    assert "gather" in (tmp_path / "tape.html").read_text("utf-8")


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_erf_and_gelu(dtype, rtol):
    x = np.array([[-1.5, 0.0], [0.5, 3.0]], dtype).T
    cdf, pdf = (np.vectorize(f)(x.astype(float)) for f in (NormalDist().cdf, NormalDist().pdf))
    assert_allclose(mg.gelu(x), x * cdf, rtol)
    assert_allclose(mg.grad(lambda x: mg.gelu(x).sum())(x), cdf + x * pdf, rtol)
    ends = np.array([-np.inf, 1, np.nan], dtype)
    assert_allclose(mg.erf(ends), [-1, 0.8427007929497149, np.nan], rtol)
    assert mg.erf(x).dtype == mg.gelu(x).dtype == dtype


def test_many_repeated_rows_add_up():
    index, rows = random.integers(0, 50, 1000), random.integers(-9, 9, (1000, 16)).astype(float)
    table, expected = mg.Variable(np.zeros((5000, 16))), np.zeros((5000, 16))
    np.add.at(expected, index, rows)
    table[index].backward(rows)
    optim.SGD([table], lr=0.5).step()
    assert_array_equal(table.data, -0.5 * expected)
    assert_array_equal(table.grad, expected)


@pytest.mark.parametrize(
    ("package", "call"),
    [
        ("scipy", lambda path: mg.gammaln(mg.Variable(2.0))),
        ("scipy", lambda path: mg.expm(np.eye(2))),
        ("safetensors", lambda path: mg.save({"x": np.ones(2)}, path)),
        ("safetensors", mg.load),
    ],
)
def test_the_rest_says_what_to_install(package, call, tmp_path):
    (path := tmp_path / "file").write_text("kept")
    with pytest.raises(ModuleNotFoundError, match=f"`pip install {package}`"):
        call(path)
    assert path.read_text() == "kept"


# WebAssembly has no floating-point flags


@np.errstate(all="ignore")
def test_nans_that_a_mask_discards():
    x = mg.Variable([-1.0, 0.0, 4.0])
    mg.where(x > 0, mg.sqrt(x), 0).sum().backward()
    assert_array_equal(x.grad, [0, 0, 0.25])
    with pytest.raises(FloatingPointError, match="sqrt"), mg.detect_anomaly():
        mg.sqrt(x).sum().backward()


@pytest.mark.parametrize("scale", [2.0**-600, 1.0, 2.0**600])
def test_squares_and_partial_products_may_leave_the_range(scale):
    length, slope = mg.value_and_grad(mg.norm)(np.array([3, 4]) * scale)
    assert length == 5 * scale
    assert_allclose(slope, [0.6, 0.8], rtol=1e-15)
    x = np.array([scale, scale, 1 / scale, 1 / scale])
    for product in (mg.prod, lambda x: mg.cumprod(x)[-1]):
        with np.errstate(all="ignore"):
            assert_array_equal(mg.grad(product)(x), 1 / x)


def test_the_length_and_product_of_nothing():
    assert_array_equal(mg.norm(np.ones((2, 0)), 1), [0, 0])
    assert mg.grad(mg.prod)(np.ones(0)).shape == (0,)


# Its indices have 32 bits


def test_int64_indices_neither_wrap_nor_are_refused():
    x = mg.Variable([1.0, 2.0])
    for index in (2**32, -(2**32)):
        with pytest.raises(IndexError, match=str(index)):
            x[np.array([index], np.int64)]
    assert_array_equal(mg.repeat(x, np.array([2, 1], np.int64)).data, [1, 1, 2])
    assert mg.argsort(x).dtype == mg.argmax(x).dtype == np.int64
    if np.intp(0).itemsize == 4:
        with pytest.raises(ValueError, match="too large"):
            mg.repeat(x, np.array([2**32 + 1, 1], np.int64))


# It has no threads


def test_large_arrays_where_cpus_are_many(monkeypatch):
    monkeypatch.setattr("minigrad.kernels.threads.get_num_threads", lambda: 4)
    x = random.normal(size=600_000)
    assert_allclose(mg.tanh(x), np.tanh(x), rtol=1e-15)


# It overflows the stack when a long chain of objects is freed

LONG = 20_000


def added_to(y, times=LONG):
    for _ in range(times):
        y = y + 1
    return y


def differentiated(x):
    added_to(x).backward()
    assert x.grad == 1


def retained(x):
    added_to(x).backward(retain_graph=True)


def in_a_cycle(x):
    cycle = [added_to(x)]
    cycle.append(cycle)


def changed_in_place(x):
    y = x * np.ones(1)
    for _ in range(LONG):
        y += 1
    y.backward()


def viewed(x):
    y = x * np.ones((2, 2))
    for _ in range(LONG):
        y = y.T


def picked_from(x):
    y = x * np.ones(10**6)
    sum(y[i] for i in range(LONG)).backward()
    assert x.grad == LONG


def leaked(x):
    for _ in range(LONG):
        x = x + 1 / float(x)


def on_a_tape(x):
    with mg.Tape() as tape:
        y = added_to(x)
    last = tape[y]
    del tape
    gc.collect()
    assert last.value == LONG + 1


def compiled(x):
    assert mg.compile(lambda x: added_to(x, LONG // 4))(x).item() == LONG // 4 + 1


@pytest.mark.parametrize(
    "use",
    [
        *(added_to, differentiated, retained, in_a_cycle, changed_in_place),
        *(viewed, picked_from, leaked, on_a_tape, compiled),
    ],
)
def test_a_long_chain_is_freed(use):
    x = mg.Variable(1.0)
    start = weakref.ref(x._tag)
    use(x)
    mg.Variable(1.0).backward()  # which ends the watch on numbers that `float` read
    del x
    gc.collect()
    assert start() is None
