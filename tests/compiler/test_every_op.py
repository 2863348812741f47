"""Every row of the sample table, compiled and as source, against the plain call."""

from functools import partial

import numpy as np
import pytest

import minigrad as mg
from tests.ops.checks import assert_close, plain, rows, weights
from tests.transforms.test_every_op import arrays_in, as_users_do, batch_of, choices_of_mapped

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on non-finite samples

# In these, an array among the arguments is a setting, which decides the shape of a result.
SIZED_BY_VALUES = {"unique", "unique_with_counts", "nonzero", "one_hot", "repeat", "repeat_index"}
SIZED_BY_VALUES |= {"getitem", "setitem", "add_at", "bincount", "unique_inverse", "bag_numbers"}


def with_gradients(row, sample, order=1):
    """A function of all the sample's arrays: its results, and their derivatives up to `order`."""
    call, arrays = arrays_in(sample, row)
    floats = [p for p, array in enumerate(arrays) if array.dtype == np.float64]

    def f(*arrays):
        variables = [mg.Variable(a) if p in floats else a for p, a in enumerate(arrays)]
        found = call(as_users_do(row), *variables)
        out, tracked = found[row.output], [variables[p] for p in floats]
        for left in range(order if getattr(out, "requires_grad", False) else 0, 0, -1):
            loss = (out * weights(out.shape).astype(out.dtype)).sum()
            slopes = mg.gradients(loss, tracked, create_graph=left > 1)
            found, out = found + slopes, sum(mg.sin(slope).sum() for slope in slopes)
        return [x.detach() if isinstance(x, mg.Variable) else x for x in found]

    return f, arrays


def assert_all_close(found, expected, note):
    for part, desired in zip(found, expected, strict=True):
        assert plain(part).dtype == plain(desired).dtype, note
        tolerance = 2e-5 if plain(desired).dtype == np.float32 else 1e-11
        assert_close(part, desired, tolerance, tolerance, note)


def check(row, sample, f, arrays):
    compiled = mg.compile(f)
    for given in (arrays, [batch_of(array)[1, ...] for array in arrays]):
        try:
            expected = f(*given)
        except ValueError:  # the other values are out of the domain
            continue
        found = compiled(*given)
        assert list(map(type, found)) == list(map(type, expected)), sample
        assert_all_close(found, expected, sample)
    compiled(*arrays)
    assert compiled.replays or row.name in SIZED_BY_VALUES, sample


@rows()
@pytest.mark.filterwarnings("ignore:compile.*depends on values")
def test_values_and_gradients(row, tier):
    for sample in row.samples:
        check(row, sample, *with_gradients(row, sample))


@rows(lambda row: row.differentiable)
@pytest.mark.filterwarnings("ignore:compile.*depends on values")
def test_second_derivatives_in_float32(row, tier):
    for sample in [sample for sample in row.samples if sample.smooth][:2]:
        f, arrays = with_gradients(row, sample, order=2)
        check(row, sample, f, [a.astype(np.float32) if a.dtype == float else a for a in arrays])


@rows()
@pytest.mark.filterwarnings("ignore:compile.*depends on values")
def test_no_batch_rule_reads_what_the_examples_share(row):
    for sample in row.samples:
        call, arrays = arrays_in(sample, row)
        for axes in choices_of_mapped(len(arrays))[1:]:
            given = [
                a if x is None else np.stack([a, a]) for a, x in zip(arrays, axes, strict=True)
            ]
            check(row, sample, mg.vmap(partial(call, as_users_do(row)), axes), given)


@rows(lambda row: row.bad)
def test_what_the_op_refuses_is_refused(row):
    for sample in row.bad:
        call, arrays = arrays_in(sample, row)
        with pytest.raises(sample.error):
            mg.compile(lambda *xs, call=call: call(as_users_do(row), *xs))(*arrays)


@rows()
def test_the_source_runs_as_it_is(row):
    for sample in row.samples:
        f, arrays = with_gradients(row, sample)
        module = {}
        exec(source := mg.to_source(f, *arrays), module)
        assert_all_close(module["f"](*arrays), f(*arrays), source)
