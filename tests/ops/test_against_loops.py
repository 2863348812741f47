"""Indexing, order and window ops against plain loops, over random ranks, strides and dtypes."""

from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import minigrad as mg
from minigrad.ops import subscript
from tests.ops import loops
from tests.ops.checks import assert_close, assert_same, gradients, results
from tests.ops.samples import BY_NAME, network
from tests.ops.samples.table import strided

INTEGERS = [np.dtype(f"{sign}{size}") for sign in "iu" for size in (1, 2, 4, 8)]
REALS = [*map(np.dtype, ["f8", "f4", "f2", "?"]), *INTEGERS]
if find_spec("ml_dtypes"):
    import ml_dtypes

    REALS += [np.dtype(ml_dtypes.bfloat16), np.dtype(ml_dtypes.float8_e5m2)]
LAYOUTS = [lambda x: x, strided, lambda x: x.copy(order="F")]
shapes = hnp.array_shapes(min_dims=1, max_dims=4, min_side=1, max_side=3) | hnp.array_shapes(
    min_dims=1, max_dims=3, min_side=0, max_side=2
)


class Draw:
    """Random arguments. Values are few and whole, so ties are common and sums are exact."""

    def __init__(self, data):
        self.data = data
        self.generator = np.random.default_rng(self(st.integers(0, 2**32)))

    def __call__(self, strategy):
        return self.data.draw(strategy)

    def one_of(self, choices):
        return choices[self.generator.integers(len(choices))]

    def array(self, shape, dtype=np.float64, extremes=False):
        dtype = np.dtype(dtype)
        choices = [0, 1, 2] if dtype.kind in "bu" else [-2, -1, 0, 1, 2]
        if extremes and dtype.kind in "iu":
            choices += [np.iinfo(dtype).min, np.iinfo(dtype).max - 1, np.iinfo(dtype).max]
        elif extremes and dtype.kind != "b":
            choices += [np.nan, np.inf, -np.inf]
        picks = self.generator.integers(len(choices), size=shape)
        return self.one_of(LAYOUTS)(np.asarray(np.array(choices, dtype)[picks]))

    def axis(self, x):
        return self(st.integers(-x.ndim, x.ndim - 1))

    def index(self, size, shape, dtype=None):
        assume(size or 0 in shape)
        dtype = dtype or self.one_of(INTEGERS)
        index = self.generator.integers(-size if dtype.kind == "i" else 0, max(size, 1), shape)
        return self.one_of(LAYOUTS)(np.asarray(index, dtype))

    def slices(self, x):
        axis = self.axis(x)
        return axis, self.index(x.shape[axis], (self(st.integers(0, 5)),))

    def elements(self, x):
        axis, shape = self.axis(x), list(x.shape)
        shape[axis] = self(st.integers(0, 5))
        return axis, self.index(x.shape[axis], shape)

    def coordinates(self, x):
        lead, dtype = self(hnp.array_shapes(min_dims=0, max_dims=2)), self.one_of(INTEGERS)
        columns = [self.index(n, lead, dtype) for n in x.shape[: self(st.integers(1, x.ndim))]]
        return (self.one_of(LAYOUTS)(np.stack(columns, -1)),)

    def key(self, x):
        if self(st.integers(0, 3)) == 0:
            return (self(hnp.basic_indices(x.shape, allow_newaxis=True)),)
        parts = []
        for size in x.shape:
            makers = [lambda n: self(st.slices(n)), lambda n: slice(None)]
            if size:
                makers += [lambda n: self.index(n, self.one_of([(), (3,), (2, 1)]))] * 2
            if not any(isinstance(part, np.ndarray) for part in parts) and self.one_of([0, 0, 1]):
                parts.append(self.array(size, bool))
                break
            parts.append(self.one_of(makers)(size))
        if self.one_of([0, 1]):
            parts.insert(self(st.integers(0, len(parts))), None)
        return (tuple(parts),)


# For each way of indexing: how to draw a place, how to read there, and the ops that write there.
WAYS = {
    loops.by_slice: (Draw.slices, mg.select, {"assign": mg.index_put, "add": mg.select_add}),
    loops.by_element: (
        Draw.elements,
        mg.gather,
        {"assign": mg.scatter, "add": mg.scatter_add, "max": mg.scatter_max, "min": mg.scatter_min},
    ),
    loops.by_coordinate: (
        Draw.coordinates,
        mg.gather_nd,
        {"assign": mg.scatter_nd}
        | {r: BY_NAME[f"scatter_nd[{r}]"].function for r in ("add", "mul", "max", "min")},
    ),
    loops.by_key: (
        Draw.key,
        subscript.getitem,
        {"assign": subscript.setitem, "add": subscript.add_at},
    ),
}
each_way = pytest.mark.parametrize("way", WAYS)
each_write = pytest.mark.parametrize(
    ("way", "reduce"), [(way, reduce) for way, (_, _, writes) in WAYS.items() for reduce in writes]
)


@each_way
@given(data=st.data())
def test_a_read_matches_the_loop(way, data):
    draw, (places, read, _) = Draw(data), WAYS[way]
    x = draw.array(draw(shapes), draw.one_of(REALS), extremes=True)
    place = places(draw, x)
    assert_same(read(x, *place), loops.read(way, x, *place))


@given(data=st.data())
def test_take_and_embedding_match_the_loop(data):
    draw = Draw(data)
    x = draw.array(draw(shapes), draw.one_of(REALS))
    axis = draw.one_of([None, draw.axis(x)])
    shape = draw(hnp.array_shapes(min_dims=0, min_side=0, max_side=3))
    index = draw.index(x.size if axis is None else x.shape[axis], shape)
    assert_same(mg.take(x, index, axis), loops.take(x, index, axis))
    table = draw.array((3, 2), x.dtype)
    index = draw.index(3, shape)
    assert_same(mg.embedding(index, table), loops.take(table, index, 0))


@each_write
@given(data=st.data())
def test_a_write_matches_the_loop(way, reduce, data):
    draw, (places, _, writes) = Draw(data), WAYS[way]
    dtype, extremes = draw.one_of(REALS), reduce not in ("add", "mul")
    x = draw.array(draw(shapes), dtype, extremes)
    place = places(draw, x)
    values = draw.array(draw.one_of([way(x, *place)[0]] * 3 + [()]), dtype, extremes)
    wide = dtype if dtype.isbuiltin == 1 else np.float32  # as the op does, round only once
    with np.errstate(over="ignore"):
        desired = loops.write(way, reduce, x.astype(wide), *place, values.astype(wide))
    assert_same(writes[reduce](x, *place, values), desired.astype(dtype))


@given(data=st.data())
def test_scatter_or_matches_the_loop(data):
    draw = Draw(data)
    x = draw.array(draw(shapes), bool)
    axis, index = draw.elements(x)
    args = x, axis, index, draw.array(index.shape, bool)
    assert_same(mg.scatter_or(*args), loops.write(loops.by_element, "or", *args))


@each_way
@given(data=st.data())
def test_reading_and_adding_are_adjoint_and_each_is_the_gradient_of_the_other(way, data):
    draw, (places, read, writes) = Draw(data), WAYS[way]
    x = draw.array(draw(shapes))
    place = places(draw, x)
    picked = read(x, *place)
    v = draw.array(picked.shape)
    added = writes["add"](np.zeros(x.shape), *place, v)
    assert np.sum(picked * v) == np.sum(x * added)
    assert_same(gradients(lambda x: read(x, *place), x, g=v)[0], added)
    assert_same(gradients(lambda v: writes["add"](0 * x, *place, v), v, g=x)[0], picked)


def shares(reduce, terms):
    """The derivative of combining `terms` in order, for each of them."""
    if reduce == "add":
        return [1] * len(terms)
    if reduce == "assign":
        return [0] * (len(terms) - 1) + [1]
    if reduce == "mul":
        return [np.prod(np.delete(terms, i)) for i in range(len(terms))]
    best = max(terms) if reduce == "max" else min(terms)
    return [(term == best) / terms.count(best) for term in terms]


@each_write
@given(data=st.data())
def test_the_gradient_of_a_write_is_right_with_repeats_ties_and_zeros(way, reduce, data):
    draw, (places, _, writes) = Draw(data), WAYS[way]
    x = draw.array(draw(shapes))
    place = places(draw, x)
    shape, target = way(x, *place)
    values, g = draw.array(shape), draw.array(x.shape)
    senders = {at: [] for at in np.ndindex(x.shape)}
    for at in np.ndindex(shape):
        senders[tuple(i % n for i, n in zip(target(at), x.shape, strict=True))].append(at)
    for_x, for_values = np.empty(x.shape), np.empty(shape)
    for at, sources in senders.items():
        for_x[at], *rest = g[at] * np.array(shares(reduce, [x[at], *(values[s] for s in sources)]))
        for source, share in zip(sources, rest, strict=True):
            for_values[source] = share
    found = gradients(lambda x, values: writes[reduce](x, *place, values), x, values, g=g)
    assert_close(found[0], for_x)
    assert_close(found[1], for_values)


def assert_matches_its_reference(name, *args):
    row = BY_NAME[name]
    outs, references = results(row.function(*args)), results(row.reference(*args))
    for out, desired in zip(outs, references, strict=True):
        assert_same(out, desired)


def draw_rows(draw, dtype):
    """An array with one long axis, and that axis. Long rows take other paths in sorting."""
    shape = list(draw(hnp.array_shapes(max_dims=3, min_side=1, max_side=2)))
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    shape[axis] = draw.one_of([0, 1, 2, 5, 20, 40])
    return draw.array(shape, dtype, extremes=True), axis


@pytest.mark.parametrize("name", ["sort", "argsort", "sort_with_indices"])
@given(data=st.data(), descending=st.booleans())
def test_sorting_matches_the_loop(name, data, descending):
    draw = Draw(data)
    assert_matches_its_reference(name, *draw_rows(draw, draw.one_of(REALS)), descending)


@pytest.mark.parametrize("largest", [True, False])
@given(data=st.data())
def test_topk_matches_the_loop(largest, data):
    draw = Draw(data)
    x, axis = draw_rows(draw, draw.one_of(REALS))
    k = draw(st.integers(0, x.shape[axis] // draw.one_of([1, 5])))
    assert_matches_its_reference("topk", x, k, axis, largest)


@given(data=st.data(), descending=st.booleans())
def test_a_sorted_value_sends_its_gradient_back_to_where_it_was(data, descending):
    draw = Draw(data)
    x, axis = draw_rows(draw, np.float64)
    g, order = draw.array(x.shape), loops.argsort(x, axis, descending)
    desired = loops.write(loops.by_element, "add", np.zeros(x.shape), axis, order, g)
    for f in (
        lambda x: mg.sort(x, axis, descending),
        lambda x: mg.sort_with_indices(x, axis, descending)[0],
        lambda x: mg.topk(x, x.shape[axis], axis, descending)[0],
    ):
        assert_same(gradients(f, x, g=g)[0], desired)


@pytest.mark.parametrize("name", ["unique", "unique_with_counts", "nonzero"])
@given(data=st.data())
def test_a_listing_matches_the_loop(name, data):
    draw = Draw(data)
    assert_matches_its_reference(name, draw.array(draw(shapes), draw.one_of(REALS), extremes=True))


@given(data=st.data(), right=st.booleans())
def test_searchsorted_matches_the_loop(data, right):
    draw = Draw(data)
    dtype = draw.one_of(REALS)
    sequence = loops.sort(draw.array(draw(st.integers(0, 9)), dtype, extremes=True))
    other = draw.one_of(INTEGERS) if dtype.kind in "iu" else dtype
    values = draw.array(draw(shapes), other, extremes=True)
    assert_matches_its_reference("searchsorted", sequence, values, right)
    rows = loops.sort(draw.array((*values.shape[:-1], len(sequence)), dtype, extremes=True))
    assert_matches_its_reference("searchsorted", rows, values, right)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@given(data=st.data(), stride=pairs(1, 3), padding=pairs(0, 3), dilation=pairs(1, 2))
def test_conv2d_matches_the_loop_and_its_gradients_are_its_adjoints(
    data, stride, padding, dilation
):
    draw = Draw(data)
    groups, size = draw(st.integers(1, 2)), draw(pairs(1, 3))
    spare = draw(pairs(0, 3))
    image = [max(1, dilation[a] * (size[a] - 1) + 1 - 2 * padding[a]) + spare[a] for a in (0, 1)]
    x, weight = draw.array((2, 2, *image)), draw.array((2, 2 // groups, *size))
    settings = None, stride, padding, dilation, groups
    out = mg.conv2d(x, weight, *settings)
    assert_same(out, network.conv2d(x, weight, *settings))
    g, dx, dw = draw.array(out.shape), draw.array(x.shape), draw.array(weight.shape)
    for_x, for_weight = gradients(lambda x, w: mg.conv2d(x, w, *settings), x, weight, g=g)
    assert np.sum(for_x * dx) == np.sum(g * mg.conv2d(dx, weight, *settings))
    assert np.sum(for_weight * dw) == np.sum(g * mg.conv2d(x, dw, *settings))


@given(data=st.data(), size=pairs(1, 4), stride=pairs(1, 4), ceil_mode=st.booleans())
def test_pooling_matches_the_loop(data, size, stride, ceil_mode):
    draw = Draw(data)
    padding = tuple(draw(st.integers(0, n // 2)) for n in size)
    x = draw.array((1, 2, *[n + draw(st.integers(0, 4)) for n in size]))
    assert_matches_its_reference("max_pool2d", x, size, stride, padding, 1, ceil_mode)
    settings = size, stride, padding, ceil_mode, draw(st.booleans())
    assert_close(mg.avg_pool2d(x, *settings), network.avg_pool2d(x, *settings))


@given(data=st.data(), subscripts=st.lists(st.text("ijk", max_size=3), min_size=1, max_size=3))
def test_einsum_is_linear_in_each_operand_with_its_gradient_as_the_slope(data, subscripts):
    draw = Draw(data)
    letters = draw(st.permutations(sorted(set("".join(subscripts)))))
    formula = f"{','.join(subscripts)}->{''.join(letters[: draw(st.integers(0, 3))])}"
    sizes = {letter: draw.one_of([2, 3, 17]) for letter in letters}
    xs = []
    for term in subscripts:  # an axis of size 1 broadcasts
        own = {letter: draw.one_of([1, size, size]) for letter, size in sizes.items()}
        xs.append(draw.array([own[letter] for letter in term]))
    assert_same(mg.einsum(formula, *xs), np.einsum(formula, *xs))
    g = draw.array(np.einsum(formula, *xs).shape)
    for i, found in enumerate(gradients(lambda *xs: mg.einsum(formula, *xs), *xs, g=g)):
        v = draw.array(xs[i].shape)
        assert np.sum(found * v) == np.sum(g * np.einsum(formula, *xs[:i], v, *xs[i + 1 :]))
