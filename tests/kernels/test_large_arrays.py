"""The tuned paths, which only large arrays take, against plain NumPy and SciPy."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, special

import minigrad as mg

pytestmark = pytest.mark.usefixtures("tier")

LAYOUTS = {
    "contiguous": lambda a: a,
    "transposed": np.asfortranarray,
    "reversed": lambda a: a[::-1].copy()[::-1],
    "gaps": lambda a: np.repeat(a, 2, -1)[..., ::2],
}
layouts = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def with_ties(random, shape, dtype, specials=SPECIAL):
    x = (random.normal(size=shape) * 30).round().astype(np.int64).astype(dtype)
    if x.dtype.kind == "f" and specials:
        x.flat[random.integers(x.size, size=200)] = random.choice(specials, 200)
    return x


def normal_density(x):
    return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)


# The function, a float64 reference, and an absolute error for where the result passes through 0.
ELEMENTWISE = {
    "exp": (mg.exp, np.exp, 0),
    "tanh": (mg.tanh, np.tanh, 0),
    "sigmoid": (mg.sigmoid, special.expit, 0),
    "relu": (mg.relu, lambda x: np.maximum(x, 0), 0),
    "softplus": (mg.softplus, lambda x: np.logaddexp(x, 0), 0),
    "gelu": (mg.gelu, lambda x: x * special.ndtr(x), 1e-9),
    "gelu slope": (
        mg.grad(lambda x: mg.gelu(x).sum()),
        lambda x: special.ndtr(x) + x * normal_density(x),
        2e-7,
    ),
}


@layouts
@floats
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_functions_are_right_to_rounding(random, name, dtype, layout):
    function, reference, near_zero = ELEMENTWISE[name]
    x = (random.normal(size=(600, 500)) * 10.0 ** random.uniform(-8, 1, 500)).astype(dtype)
    rtol, atol = (2e-6, near_zero) if dtype == np.float32 else (1e-13, 1e-15)
    found = function(layout(x))
    assert found.dtype == dtype
    assert_allclose(found, reference(x.astype(np.float64)), rtol, atol)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_extreme_values_give_what_the_plain_path_gives(name):
    extremes = np.float32([*SPECIAL, 1e4, -1e4, 88.5, 89.5, -88.5, -100, 1e-40, 1e-20, 3e38, -3e38])
    with np.errstate(over="ignore", invalid="ignore"):
        plain, tuned = (ELEMENTWISE[name][0](np.tile(extremes, n)) for n in (1, 20_000))
    assert_allclose(tuned, np.tile(plain, 20_000), rtol=2e-6, atol=1e-38)


@pytest.mark.parametrize("power", [(np.exp, 1.0), (np.exp2, 1 / np.log(2).item())])
def test_gelu_and_attention_with_either_exponential(random, monkeypatch, power):
    monkeypatch.setattr("minigrad.kernels.powers.quickest", lambda dtype: power)
    x = np.linspace(-13, 13, 20_001, dtype=np.float32)
    assert_allclose(mg.gelu(x), x * special.ndtr(x.astype(float)), 2e-5)
    query, key, value = random.normal(size=(3, 40, 70, 4))
    for scale in (0.5, 30.0):
        scores = np.where(np.tri(70), scale * query @ key.mT, -np.inf)
        found = mg.scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale)
        assert_allclose(found, special.softmax(scores, -1) @ value, atol=1e-11)


PAIRS = np.subtract.outer(np.arange(150), np.arange(170))
MASKS = {
    "causal": PAIRS >= 0,
    "ahead": PAIRS <= 0,
    "window": abs(PAIRS) < 9,
    "padding": np.arange(170) < np.array([90, 3, 120])[:, None, None, None],
    "late start": PAIRS >= 70,
    "by query": np.arange(150)[:, None] >= 0,
}


@pytest.mark.parametrize("name", MASKS)
def test_attention_on_long_sequences_matches_its_ops(random, name):
    def loss(query, key, value, mask=MASKS[name]):
        out = mg.scaled_dot_product_attention(query, key, value, mask)
        return mg.sin(out).sum(), out

    inputs = [random.normal(size=(3, 2, *shape)) for shape in ((150, 4), (170, 4), (170, 5))]
    f = mg.grad(loss, (0, 1, 2), has_aux=True)
    with mg.Tape():
        expected = mg.ravel_tree(f(*inputs))[0]
    for g in (f, mg.compile(f)):
        assert_allclose(mg.ravel_tree(g(*inputs))[0], expected, atol=1e-12)
    compiled = mg.compile(f)
    compiled(*inputs, np.flip(MASKS[name]) | (np.arange(MASKS[name].shape[-1]) == 0))
    assert_allclose(mg.ravel_tree(compiled(*inputs, MASKS[name]))[0], expected, atol=1e-12)
    assert compiled.replays == 1 or name == "late start"  # whose empty rows need the ops


@pytest.mark.parametrize("shape", [(5, 3), (700, 300)])
@pytest.mark.parametrize("scale, shift", [(1, 0), (1, -95), (1, 500), (14, 0), (200, 0)])
def test_cross_entropy_and_its_gradient(random, shape, scale, shift):
    scores = (random.normal(size=shape) * scale + shift).astype(np.float32)
    at = np.arange(shape[0]), random.integers(shape[1], size=shape[0])
    logs = special.log_softmax(scores.astype(float), 1)
    errors = np.exp(logs)
    errors[at] -= 1
    f = mg.value_and_grad(mg.cross_entropy)
    for loss, gradient in (f(scores, at[1]), mg.compile(f)(scores, at[1])):
        assert_allclose(loss, -logs[at].mean(), 2e-6)
        assert_allclose(gradient * shape[0], errors, atol=1e-6)


@floats
@pytest.mark.parametrize("stacks", [((), ()), ((2,), (2,)), ((1,), (3,))])
@pytest.mark.parametrize("rows, columns", [(1, 3), (4, 9), (9, 70), (70, 9)])
def test_products_with_many_terms(random, dtype, stacks, rows, columns):
    x = random.integers(-3, 4, (*stacks[0], rows, 8200))
    y = random.integers(-3, 4, (*stacks[1], columns, 8200)).mT
    for layout in (LAYOUTS["contiguous"], np.asfortranarray):
        found = mg.matmul(layout(x.astype(dtype)), layout(y.astype(dtype)))
        assert found.dtype == dtype
        assert_array_equal(found, x @ y)


def batch_innermost(x):
    return np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0)


@pytest.mark.parametrize("stack", [(64,), (9, 1), (5, 3)])
@pytest.mark.parametrize("sizes", [(8, 901, 9), (70, 30, 2), (1, 5000, 1), (10, 1, 70), (3, 1, 90)])
def test_stacks_of_products_in_the_layouts_of_images(random, stack, sizes):
    x, y = (random.integers(-3, 4, (*stack, *s)).astype(float) for s in (sizes[:2], sizes[1:]))
    x[0, ..., 0, 0] = np.nan
    expected = np.einsum("...ij,...jk->...ik", x, y)
    for layouts in product([np.asarray, batch_innermost, np.asfortranarray], repeat=2):
        assert_array_equal(mg.matmul(layouts[0](x), layouts[1](y)), expected)


ALL, REPEATS = slice(None), np.array([4, 0, 4, 1, -1, 2, 2])
READS = {
    "crop": [np.s_[:, :, 1:-1, 2:]],
    "halves": [np.s_[:, :3], np.s_[:, 3:]],
    "overlap": [np.s_[..., ::2], np.s_[...], np.s_[1, None]],
    "all": [np.s_[:, None, ..., None]],
    "all backward": [np.s_[:, ::-1]],
    "rows": [(REPEATS,), np.s_[:, 2]],
    "channels": [(ALL, REPEATS)],
    "columns": [np.s_[:, :, 3:], (ALL, ALL, ALL, REPEATS)],
}


@pytest.mark.parametrize("keys", READS.values(), ids=READS)
@pytest.mark.parametrize("layout", [np.asarray, batch_innermost, np.asfortranarray])
def test_the_gradient_of_parts_of_images(random, keys, layout):
    def read(x, key):
        is_index = isinstance(key, tuple) and key[-1] is REPEATS
        return mg.take(x, REPEATS, len(key) - 1) if is_index else x[key]

    x = random.normal(size=(20, 6, 9, 10))
    seeds = [layout(random.integers(-3, 4, x[key].shape).astype(float)) for key in keys]
    expected = np.zeros_like(x)
    for key, seed in zip(keys, seeds, strict=True):
        np.add.at(expected, key, seed)
    pullback = mg.vjp(lambda x: [read(x, key) for key in keys], x)[1]
    assert_array_equal(*pullback(seeds), expected)


def test_a_wide_convolution_leaves_numpys_buffers_alone(random):
    g, weight = random.normal(size=(30, 1, 12, 12)), random.normal(size=(1, 1, 3, 3))
    before = np.getbufsize()
    found = mg.conv_transpose2d(g, weight)
    assert_allclose(found, signal.convolve(g, weight, method="direct"), atol=1e-12)
    assert np.getbufsize() == before


@pytest.mark.parametrize("other", [(), (50,), (30, 1, 50), (1, 40, 1), (30, 40, 50)])
@pytest.mark.parametrize("axis", [0, -1, (0, 1), (1, 2), None])
def test_a_compiled_sum_of_products(random, other, axis):
    def f(x, y):
        total = mg.sum(x * y, axis)
        return (total * total).sum(), total

    compiled = mg.compile(plain := mg.grad(f, (0, 1), has_aux=True))
    for special_value in (1, np.nan):
        x, y = (random.integers(-3, 4, shape).astype(float) for shape in ((30, 40, 50), other))
        x[3, 4, 5] = special_value
        assert_array_equal(*[mg.ravel_tree(g(x, y))[0] for g in (compiled, plain)])


def test_a_compiled_sum_of_products_with_a_float():
    compiled = mg.compile(lambda x, scale: mg.sum(x * scale, 1))
    for scale in (0.5, 2.0):
        assert_array_equal(compiled(np.ones((1000, 40)), scale), np.full(1000, 40 * scale))
    assert compiled.replays == 1


def test_an_overflow_in_any_block_is_reported_as_numpy_would():
    x = np.zeros(1 << 20, np.float32)
    x[-1] = 100
    with pytest.warns(RuntimeWarning, match="overflow"):
        mg.exp(x)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        mg.exp(x)


@layouts
@floats
@pytest.mark.parametrize("axis", [-1, 0, (1, 2), None])
@pytest.mark.parametrize("shift", [0, -200, 1000])
def test_the_softmax_family(random, dtype, layout, axis, shift):
    x = (random.normal(size=(50, 60, 100)) * 3 + shift).astype(dtype)
    x[3, 4, :50] = -np.inf
    tolerance = 1e-5 if dtype == np.float32 else 1e-12
    for name in ("softmax", "log_softmax", "logsumexp"):
        expected = getattr(special, name)(x.astype(np.float64), axis=axis)
        atol = 0 if name == "softmax" else tolerance
        assert_allclose(getattr(mg, name)(layout(x), axis), expected, tolerance, atol)


def test_softmax_keeps_masked_and_nan_rows_to_themselves():
    x = np.zeros((3000, 100), np.float32)
    x[7], x[2900, 0] = -np.inf, np.nan
    expected = np.full(x.shape, 0.01)
    expected[7], expected[2900] = 0, np.nan
    assert_allclose(mg.softmax(x), expected, rtol=1e-6)


@layouts
@pytest.mark.parametrize("axis", [0, 1, 3, (0, 1), (0, 2), (3, 1), (0, 2, 3), None])
@pytest.mark.parametrize("keepdims", [False, True])
def test_sums(random, layout, axis, keepdims):
    x = with_ties(random, (1500, 1, 6, 5), np.float32, specials=None)
    assert_array_equal(
        mg.sum(layout(x), axis, keepdims), x.sum(axis, keepdims=keepdims), strict=True
    )


def test_a_long_float32_sum_does_not_drift():
    x = np.full((10**6, 3), 0.1, np.float32)
    for view in (x, x[:, :2], np.broadcast_to(x[0, 0], x.shape)):
        assert_allclose(mg.sum(view, 0), 1e5, rtol=2e-5)
        assert_allclose(mg.norm(view, 0), 100, rtol=2e-5)


@floats
@pytest.mark.parametrize("shape", [(1100, 300), (40, 30, 20, 3), (300_000,), (100_000, 2)])
def test_cumsum(random, shape, dtype):
    x = with_ties(random, shape, dtype, [np.nan])
    for axis in range(len(shape)):
        assert_array_equal(mg.cumsum(x, axis), np.cumsum(x, axis), strict=True)


@layouts
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int8, bool, complex])
def test_where(random, layout, dtype):
    x, y = layout(with_ties(random, (90, 80), dtype)), with_ties(random, (90, 80), dtype)
    mask = random.random(80) < 0.5
    for pair in [(x, y), (x, y[:, :1]), (y.dtype.type(1), x), (x, y.dtype.type(0))]:
        assert mg.where(mask, *pair).tobytes() == np.where(mask, *pair).tobytes()


@layouts
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize(
    ("shape", "axis"), [((700, 400), 1), ((700, 400), 0), ((9, 70, 80), 1), ((10**5,), 0)]
)
def test_gather_and_the_scatters(random, shape, axis, dtype, layout):
    x, values = (with_ties(random, shape, dtype, [np.nan, np.inf]) for _ in range(2))
    index = random.integers(-shape[axis], shape[axis], shape)
    assert_array_equal(
        mg.gather(layout(x), axis, layout(index)), np.take_along_axis(x, index, axis)
    )
    place = list(np.indices(shape))
    place[axis] = index
    place = tuple(part.ravel() for part in place)
    scatters = {mg.scatter_add: np.add, mg.scatter_max: np.maximum, mg.scatter_min: np.minimum}
    for scatter, ufunc in (scatters | {mg.scatter: None}).items():
        expected = x.copy()
        with np.errstate(invalid="ignore"):
            (ufunc.at if ufunc else np.ndarray.__setitem__)(expected, place, values.ravel())
        assert_array_equal(scatter(layout(x), axis, layout(index), layout(values)), expected)


@pytest.mark.parametrize("culprit", [400, -401, 2**62])
def test_one_bad_index_among_many_is_found(culprit):
    x, index = np.zeros((700, 400), np.float32), np.zeros((700, 400), np.int64)
    index[-1, -1] = culprit
    for call in (lambda: mg.gather(x, 1, index), lambda: mg.scatter_add(x, 1, index, x)):
        with pytest.raises(IndexError, match=f"{culprit}.*400"):
            call()


@layouts
@floats
@pytest.mark.parametrize("table_rows", [5, 20_000])
def test_rows_are_read_added_and_stepped(random, table_rows, dtype, layout):
    x, index = (
        with_ties(random, (table_rows, 4, 8), dtype, None),
        random.integers(table_rows, size=9000),
    )
    rows = with_ties(random, (9000, 4, 8), dtype, [np.nan, np.inf])
    expected = x.copy()
    np.add.at(expected, index, rows)
    assert_array_equal(mg.take(layout(x), index.reshape(90, 100), 0), x[index.reshape(90, 100)])
    assert_array_equal(mg.select_add(layout(x), 0, index, layout(rows)), expected, strict=True)
    table = mg.Variable(x)
    table[index].backward(-2 * rows)
    mg.optim.SGD([table], lr=0.5).step()
    assert_array_equal(table.data, expected)


def ranks(x):
    """Small integers in the order of `x`, with NaN last."""
    return np.unique(x, return_inverse=True)[1].reshape(x.shape)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint32, np.int64, np.uint8])
@pytest.mark.parametrize(("shape", "axis"), [((700, 400), 1), ((400, 100), 0), ((50_000,), 0)])
@pytest.mark.parametrize("specials", [SPECIAL, SPECIAL[1:]], ids=["NaN", "no NaN"])
def test_sorting_and_top_k(random, shape, axis, dtype, specials):
    x = with_ties(random, shape, dtype, specials)
    for descending, keys in ((False, ranks(x)), (True, -ranks(x))):
        expected = np.argsort(keys, axis, kind="stable")
        assert_array_equal(mg.argsort(x, axis, descending), expected, strict=True)
        for k in (1, 7, 50):
            assert_array_equal(mg.topk(x, k, axis, descending)[1], expected.take(range(k), axis))


def test_top_k_without_ties(random):
    x = random.permutation(300_000).reshape(300, -1).astype(np.float32)
    assert_array_equal(mg.topk(x, 5)[1], np.argsort(-x)[:, :5])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64, np.uint64, bool])
def test_unique_and_searchsorted(random, dtype):
    x = with_ties(random, (300, 1000), dtype)
    expected = np.unique(x.ravel(), return_inverse=True, return_counts=True)
    for found, wanted in zip(mg.unique_with_counts(x), expected, strict=True):
        assert_array_equal(found, wanted, strict=True)
    edges = np.sort(x[0])
    for side in ("left", "right"):
        assert_array_equal(
            mg.searchsorted(edges, x.T, side == "right"), edges.searchsorted(x.T, side)
        )


@floats
@pytest.mark.parametrize(("size", "stride", "padding"), [(2, 2, 0), (3, 2, 1)])
def test_max_pooling_matches_one_image_at_a_time(random, size, stride, padding, dtype):
    images = with_ties(random, (6, 29, 28, 64), dtype, [np.nan]).transpose(3, 0, 1, 2)
    values, pullback = mg.vjp(lambda x: mg.max_pool2d(x, size, stride, padding), images)
    g = with_ties(random, values.shape, dtype, [np.inf])
    (gradient,) = pullback(g)
    for n in (0, 63):
        value, pull_one = mg.vjp(
            lambda x: mg.max_pool2d(x, size, stride, padding), images[n].copy()
        )
        assert_array_equal(values[n], value)
        assert_array_equal(gradient[n], pull_one(g[n])[0])


@floats
def test_adam_on_one_large_parameter_matches_many_small_ones(random, dtype):
    start = random.normal(size=(30, 10_000)).astype(dtype)
    whole, parts = mg.Variable(start), [mg.Variable(row) for row in start]
    optimizer = mg.optim.AdamW([whole, *parts], lr=0.1)
    for _ in range(3):
        whole.grad = random.normal(size=start.shape)
        for part, row in zip(parts, whole.grad, strict=True):
            part.grad = row
        optimizer.step()
    assert_allclose(whole.data, [part.data for part in parts], atol=10 * np.finfo(dtype).eps)


def test_results_do_not_depend_on_the_thread_count(random, monkeypatch):
    monkeypatch.setattr("minigrad.kernels.threads._wanted", None)
    x, index = (
        random.normal(size=(999, 777)).astype(np.float32),
        random.integers(777, size=(999, 777)),
    )

    def results(threads):
        mg.set_num_threads(threads)
        unary = [f(x) for f in (mg.gelu, mg.exp, mg.softmax, mg.argsort, mg.cumsum, mg.sum)]
        return [r.tobytes() for r in (*unary, mg.scatter_add(x, 1, index, x), mg.logsumexp(x, 1))]

    assert results(1) == results(2) == results(5)


@pytest.mark.parametrize("count", [100, 1000])
def test_searchsorted_in_a_stack(random, count):
    edges, x = np.sort(random.normal(size=(2, 3, 50))), random.normal(size=(2, 3, count))
    assert_array_equal(mg.searchsorted(edges, x), (edges[..., None, :] < x[..., None]).sum(-1))
