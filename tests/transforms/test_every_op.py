"""Every row of the sample table under every transform, against plain calls and plain backward."""

from functools import partial
from unittest import mock

import numpy as np
import pytest

import minigrad as mg
from minigrad.autodiff import views
from minigrad.core.trees import leaves
from minigrad.core.watchers import Watcher, watching
from minigrad.ops import mapped_keys
from minigrad.transforms.vmap import BatchLayer
from tests.ops.checks import assert_close, assert_same, gradients, plain, results, rows, weights

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on non-finite samples

CLOSE = {"rtol": 1e-9, "atol": 1e-9}
differentiable_rows = rows(lambda row: row.differentiable)
# Their results' shapes depend on the values, or they are rare enough for the loop.
LOOPED = {"unique", "unique_inverse", "bincount", "nonzero", "one_hot"}
LOOPED |= {
    "repeat_index",
    "bag_numbers",
    "fellow_products",
    "roll",
}  # roll, only if its shift is mapped


def smooth(row):
    return [row.bind(sample) for sample in row.samples if sample.smooth and sample.inputs]


def batch_of(array):
    """Three examples like `array`, that stay in its op's domain."""
    if array.dtype.kind == "f":
        return np.stack([array, array * (1 - 2.0**-6), array * (1 - 2.0**-5)])
    return np.stack([array, np.flip(array, 0) if array.ndim else array, array])


def arrays_in(sample, row):
    """The sample as a function of all its arrays, indices and masks included; and those arrays."""
    key = sample.args[1] if row.name == "add_at" else None  # only rules call it, with fixed tuples
    fixed = [id(part) for part in key] if type(key) is tuple else []
    found = [a for a in leaves(list(sample.args)) if is_array(a) and id(a) not in fixed]

    def call(function, *arrays):
        supply = iter(arrays)
        args = mg.tree_map(
            lambda a: next(supply) if is_array(a) and id(a) not in fixed else a, list(sample.args)
        )
        return results(function(*args, **sample.kwargs))

    return call, found


def as_users_do(row):
    """The operators look inside a tuple key for mapped parts, which their ops cannot."""
    return {"getitem": mapped_keys.get, "setitem": mapped_keys.put}.get(row.name, row.function)


def is_array(value):
    return isinstance(value, np.ndarray)


def choices_of_mapped(count):
    """All the arrays, and each alone."""
    alone = [tuple(0 if p == chosen else None for p in range(count)) for chosen in range(count)]
    return list(dict.fromkeys([(0,) * count, *alone])) if count else []


def in_a_loop(f, arrays, axes):
    each = [
        f(*[a if x is None else a[i, ...] for a, x in zip(arrays, axes, strict=True)])
        for i in range(3)
    ]
    return [np.stack(list(map(plain, parts))) for parts in zip(*each, strict=True)]


@pytest.fixture
def looped():
    """The names of the ops that vmap has run in a loop."""
    names, original = set(), BatchLayer.looped

    def spy(self, op, args):
        names.add(op.name)
        return original(self, op, args)

    with mock.patch.object(BatchLayer, "looped", spy):
        yield names


@rows()
def test_vmap_gives_what_a_loop_gives(row, looped):
    for sample in row.samples:
        call, arrays = arrays_in(sample, row)

        def f(*arrays, call=call):
            return call(as_users_do(row), *arrays)

        for axes in choices_of_mapped(len(arrays)):
            given = [a if x is None else batch_of(a) for a, x in zip(arrays, axes, strict=True)]
            try:
                expected = in_a_loop(f, given, axes)
            except ValueError:  # the examples differ in shape, or one is out of the domain
                with pytest.raises(ValueError):
                    mg.vmap(f, axes)(*given)
                looped.clear()
                continue
            for found, desired in zip(mg.vmap(f, axes)(*given), expected, strict=True):
                assert found.dtype == desired.dtype, (sample, axes)
                assert_close(found, desired, **CLOSE, note=(sample, axes))
    masks = {"getitem", "setitem", "add_at"}  # by a mapped bool mask
    assert looped <= LOOPED | masks


@rows()
def test_a_mapped_result_is_a_view_and_in_c_order_just_if_one_example_would_be(row):
    for sample in row.samples:
        call, arrays = arrays_in(sample, row)
        seen = []

        def f(*arrays, call=call, seen=seen):
            parts = call(as_users_do(row), *arrays)
            parts = [y if isinstance(y, mg.Variable) else mg.tensor(y) for y in parts]
            seen.append([views.is_view(y) for y in parts])
            if row.name != "getitem":  # where NumPy puts the axes of index arrays first in memory
                seen[-1] += [views.is_in_c_order(y) for y in parts]
            return 0

        f(*[mg.Variable(a).copy() for a in arrays])  # so one with no axes stands for a number
        for axes in choices_of_mapped(len(arrays)):
            given = [
                mg.Variable(a if x is None else np.stack([a, a])).copy()
                for a, x in zip(arrays, axes, strict=True)
            ]
            mg.vmap(f, axes)(*given)
            assert seen[-1] == seen[0], (sample, axes)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(
    ("loss", "target"),
    [
        (mg.nll_loss, np.array([2, -100, 0, 2])),
        (mg.cross_entropy, np.array([2, -100, 0, 2])),
        (mg.cross_entropy, np.full((4, 3), 1 / 3)),
    ],
)
def test_class_weights_may_differ_by_example(loss, target, reduction, looped):
    def f(x, weight):
        return (loss(x, target, weight, reduction=reduction) ** 2).sum()

    given = (
        np.log(np.arange(1, 37).reshape(3, 4, 3) / 99),
        np.array([[1.0, 2, 3], [0, 1, 2]] * 2)[:3],
    )
    for axes in [(0, 0), (None, 0)]:
        arrays = [a if x == 0 else a[0] for a, x in zip(given, axes, strict=True)]
        for function in (mg.value_and_grad(f), lambda *xs: [f(*xs)]):
            assert_close(
                mg.vmap(function, axes)(*arrays)[-1], in_a_loop(function, arrays, axes)[-1]
            )
    assert not looped


@pytest.mark.parametrize("loss", [mg.nll_loss, mg.cross_entropy])
def test_class_weights_of_0_or_infinity_by_example(loss):
    weights = np.array([[1, 2, np.inf], [0, 0, 1], [0, 1, 1]])
    x = np.log(np.arange(1, 19).reshape(3, 2, 3) / 99)
    x[2, 0, 0] = -np.inf
    f = mg.value_and_grad(lambda x, weight: loss(x, np.array([0, 1]), weight))
    assert_close(mg.vmap(f)(x, weights)[0], in_a_loop(f, (x, weights), (0, 0))[0])
    slopes = mg.grad(lambda x: mg.vmap(loss, (0, None, 0))(x, np.array([0, 1]), weights)[1:].sum())
    assert_close(slopes(x)[1:], in_a_loop(f, (x, weights), (0, 0))[1][1:])


def test_an_ensemble_updates_its_running_statistics_at_once(looped):
    layer, x = mg.nn.BatchNorm1d(2, momentum=0.25), np.arange(12.0).reshape(3, 2, 2)
    states = mg.tree_map(lambda value: np.stack([value] * 3), layer.state_dict())
    _, after = mg.vmap(lambda state, x: (mg.functional_call(layer, state, x), state))(states, x)
    assert_close(after["running_mean"], x.mean(1) / 4)
    assert not looped


@rows()
def test_vmap_refuses_what_one_example_refuses(row):
    for sample in row.bad:
        call, arrays = arrays_in(sample, row)
        if arrays:
            with pytest.raises(sample.error):
                mg.vmap(partial(call, as_users_do(row)))(*[np.stack([a, a]) for a in arrays])


@differentiable_rows
def test_vmap_inside_and_outside_a_gradient(row, looped):
    for sample in row.samples:
        call, arrays = arrays_in(sample, row)
        floats = tuple(p for p, a in enumerate(arrays) if a.dtype == np.float64)
        if not floats:
            continue
        g = weights(call(as_users_do(row), *arrays)[row.output].shape)

        def loss(*arrays, call=call, g=g):
            return (call(as_users_do(row), *arrays)[row.output] * g).sum()

        for axes in choices_of_mapped(len(arrays)):
            given = [a if x is None else batch_of(a) for a, x in zip(arrays, axes, strict=True)]
            try:
                expected = in_a_loop(mg.grad(loss, floats), given, axes)
            except ValueError:
                continue
            per_example = mg.vmap(mg.grad(loss, floats), axes)(*given)
            summed = mg.grad(lambda *xs: mg.vmap(loss, axes)(*xs).sum(), floats)(*given)  # noqa: B023
            for p, each, total, desired in zip(floats, per_example, summed, expected, strict=True):
                assert_close(each, desired, **CLOSE, note=(sample, axes))
                desired = desired.sum(0) if axes[p] is None else desired
                assert_close(total, desired, **CLOSE, note=(sample, axes))
    assert looped <= LOOPED | {"getitem", "setitem", "add_at"}


@differentiable_rows
def test_nested_vmap_along_other_axes_and_of_no_examples(row):
    for f, inputs in smooth(row)[:3]:
        grids = [np.stack([batch_of(x), batch_of(x)[::-1]], -1) for x in inputs]
        found = mg.vmap(mg.vmap(f), in_axes=-1, out_axes=-1)(*grids)
        for i, j in np.ndindex(3, 2):
            assert_close(found[i, ..., j], f(*[grid[i, ..., j] for grid in grids]), **CLOSE)
        assert mg.vmap(f)(*[x[None][:0] for x in inputs]).shape == (0, *f(*inputs).shape)


@differentiable_rows
def test_forward_mode_is_the_transpose_of_backward(row):
    for sample in row.samples:
        f, inputs = row.bind(sample)
        g = weights(f(*inputs).shape)
        slopes = gradients(f, *inputs, g=g) if inputs else []
        for chosen, slope in enumerate(slopes):
            v = weights(slope.shape, 1)

            def of_one(x, f=f, inputs=inputs, chosen=chosen):
                return f(*inputs[:chosen], x, *inputs[chosen + 1 :])

            value, tangent = mg.jvp(of_one, (inputs[chosen],), (v,))
            # jvp works on a copy, and BLAS adds up in an order that depends on the layout.
            assert_same(value, of_one(inputs[chosen].copy("K")), sample)
            if np.isfinite(slope).all():
                assert_close(np.sum(g * tangent), np.sum(slope * v), **CLOSE, note=sample)


@differentiable_rows
def test_second_derivatives_agree_in_every_order_of_modes(row):
    for f, inputs in smooth(row)[:4]:
        g, vs = weights(f(*inputs).shape), [weights(x.shape, 1) for x in inputs]

        def loss(xs, f=f, g=g):
            return (mg.sin(f(*xs)) * g).sum()

        def slope(xs, loss=loss, vs=vs):
            return mg.jvp(loss, (xs,), (vs,))[1]

        expected = mg.hvp(loss, inputs, vs)
        for found in (mg.jvp(mg.grad(loss), (inputs,), (vs,))[1], mg.grad(slope)(inputs)):
            for part, desired in zip(found, expected, strict=True):
                assert_close(part, desired, rtol=1e-8, atol=1e-8)
        curvature = sum(np.sum(part * v) for part, v in zip(expected, vs, strict=True))
        assert_close(mg.jvp(slope, (inputs,), (vs,))[1], curvature, rtol=1e-8, atol=1e-8)


@differentiable_rows
def test_jacobians_by_rows_by_columns_and_by_vmap_of_jvp(row):
    for f, (x, *rest) in smooth(row)[:3]:
        shape = f(x, *rest).shape
        seeds = np.eye(int(np.prod(shape))).reshape(int(np.prod(shape)), *shape)
        expected = np.reshape([gradients(f, x, *rest, g=g)[0] for g in seeds], shape + x.shape)

        def padded(x, *rest, f=f):  # more outputs than inputs, so it goes by columns
            return f(x, *rest), np.zeros(x.size + 1)

        def column(v, f=f, x=x, rest=rest):
            return mg.jvp(lambda x: f(x, *rest), (x,), (v,))[1]

        by_rows = mg.jacobian(lambda x, _, f=f, rest=rest: f(x, *rest), (0, 1))
        assert_close(by_rows(x, np.zeros(len(seeds)))[0], expected, **CLOSE)
        assert_close(mg.jacobian(padded)(x, *rest)[0], expected, **CLOSE)
        by_jvp = mg.vmap(column, out_axes=-1)(np.eye(x.size).reshape(x.size, *x.shape))
        assert_close(by_jvp.reshape(expected.shape), expected, **CLOSE)


@differentiable_rows
def test_recompute_changes_no_gradient(row):
    for sample in row.samples:
        f, inputs = row.bind(sample)

        def block(*xs, f=f):
            return f(*[x * 1 for x in xs])

        g = weights(f(*inputs).shape)
        if inputs:
            again = gradients(mg.recompute(block), *inputs, g=g)
            for found, desired in zip(again, gradients(block, *inputs, g=g), strict=True):
                assert_same(found, desired, sample)


class NoReads(Watcher):
    def read(self, value, way_out):
        raise AssertionError(f"a value was read through {way_out}")


@rows()
def test_no_rule_or_composite_reads_a_value(row):
    """Under vmap a read is an error too; here every array is a Variable, to the third order."""
    for sample in row.samples:
        call, arrays = arrays_in(sample, row)
        variables = [mg.Variable(a) for a in arrays]
        tracked = [v for v in variables if v.requires_grad]
        keyed = any(type(arg) is tuple and any(map(is_array, arg)) for arg in sample.args)
        orders = 2 if row.name == "det" else 3  # its third is refused at a singular matrix
        with watching(Watcher() if keyed else NoReads()):  # a kernel reads the parts of a key
            out = call(as_users_do(row), *variables)[row.output]
            for _ in range(orders if row.differentiable and sample.smooth and tracked else 0):
                slopes = mg.gradients(mg.sin(out).sum(), tracked, create_graph=True)
                out = sum(slope.sum() for slope in slopes)
