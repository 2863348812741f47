"""What every op promises about its result, its inputs and its errors."""

import copy

import numpy as np
import pytest

import minigrad as mg
from tests.ops.checks import assert_close, assert_same, expected, plain, results, rows
from tests.ops.samples import Sample
from tests.ops.samples.table import strided


def with_arrays(sample, change):
    """`sample` with `change` applied to every array in it, indices and masks included."""

    def changed(value):
        if type(value) in (list, tuple):
            return type(value)(map(changed, value))
        return change(value) if isinstance(value, np.ndarray) else copy.copy(value)

    return changed(sample.args), {name: changed(value) for name, value in sample.kwargs.items()}


def as_variables(sample):
    """The sample's positional arguments, with a Variable for each array."""
    return with_arrays(Sample(*sample.args), mg.Variable)[0]


@rows()
def test_plain_arrays_give_the_reference_value_as_a_plain_array(row):
    for sample in row.samples:
        outs = results(sample.call(row.function, sample.inputs))
        for out, desired in zip(outs, expected(row, sample), strict=True):
            assert type(out) is np.ndarray, sample
            assert out.dtype == desired.dtype, sample
            assert_close(out, desired, note=sample)


@rows()
def test_any_one_variable_gives_the_reference_value_as_a_variable(row):
    for sample in row.samples:
        for chosen in range(len(sample.inputs)):
            inputs = [mg.Variable(x) if i == chosen else x for i, x in enumerate(sample.inputs)]
            outs = results(sample.call(row.function, inputs))
            assert outs[row.output].requires_grad == row.differentiable, sample
            for out, desired in zip(outs, expected(row, sample), strict=True):
                assert type(out) is mg.Variable, sample
                assert_close(out, desired, note=sample)


@rows()
def test_indices_and_masks_may_be_variables_too(row):
    for sample in row.samples:
        outs = results(row.function(*as_variables(sample), **sample.kwargs))
        for out, desired in zip(outs, expected(row, sample), strict=True):
            assert_close(out, desired, note=sample)


@rows()
def test_any_strides_are_accepted(row):
    for sample in row.samples:
        args, kwargs = with_arrays(sample, strided)
        outs = results(row.function(*args, **kwargs))
        for out, desired in zip(outs, expected(row, sample), strict=True):
            assert_close(out, desired, note=sample)


@rows()
def test_either_byte_order_is_accepted(row):
    for sample in row.samples:
        args, kwargs = with_arrays(sample, lambda x: x.astype(x.dtype.newbyteorder()))
        outs = results(row.function(*args, **kwargs))
        for out, desired in zip(outs, expected(row, sample), strict=True):
            assert_close(out, desired, note=sample)


def call_on_copies(row, sample, tracked):
    """Call the op on copies of all the arrays. Returns its results, and (original, copy) pairs."""
    pairs = []

    def copied(array):
        pairs.append((array, array.copy()))
        if not any(array is x for x in tracked):
            return pairs[-1][1]
        pairs[-1] = (array, mg.Variable(array))
        return pairs[-1][1]

    args, kwargs = with_arrays(sample, copied)
    return results(row.function(*args, **kwargs)), pairs


def overwrite(pairs):
    for _, used in pairs:
        plain(used)[...] = 0


@rows()
def test_inputs_are_untouched_by_forward_and_backward(row):
    for sample in row.samples:
        for tracked in ([], sample.inputs[:1], sample.inputs):
            outs, pairs = call_on_copies(row, sample, tracked)
            if tracked and row.differentiable:
                outs[row.output].backward(np.ones(outs[row.output].shape))
            for original, used in pairs:
                assert_same(used, original, sample)


@rows(lambda row: row.samples[0].inputs)
def test_later_writes_to_the_inputs_change_neither_result_nor_gradient(row):
    for sample in row.samples:
        for tracked in sample.inputs:
            found = []
            for disturb in (lambda pairs: None, overwrite):
                outs, pairs = call_on_copies(row, sample, [tracked])
                (variable,) = [used for _, used in pairs if isinstance(used, mg.Variable)]
                if outs[0] is variable:  # dropout may hand back its very input, as PyTorch's does
                    continue
                disturb(pairs)
                if row.differentiable:
                    outs[row.output].backward(np.ones(outs[row.output].shape))
                    outs.append(variable.grad)
                found.append(outs)
            for calm, disturbed in zip(*found, strict=True):
                assert_close(disturbed, calm, note=sample)


@rows()
def test_bad_inputs_raise_an_error_that_names_the_op(row):
    assert row.bad
    name = row.name.partition("[")[0]
    for bad in row.bad:
        for inputs in (bad.inputs, map(mg.Variable, bad.inputs)):
            with pytest.raises(bad.error, match=f"^{name}: "):
                bad.call(row.function, inputs)
                pytest.fail(f"{bad} was accepted")


@rows(lambda row: row.syntax)
def test_the_operator_means_the_op_with_a_variable_on_either_side(row):
    for sample in row.samples:
        variables = as_variables(sample)
        for chosen in [i for i, v in enumerate(variables) if isinstance(v, mg.Variable)]:
            if chosen == 1 and row.name == "getitem":  # an ndarray's own subscript is NumPy's
                continue
            out = row.syntax(*sample.args[:chosen], variables[chosen], *sample.args[chosen + 1 :])
            assert type(out) is mg.Variable, sample
            assert_close(out, expected(row, sample)[0], note=sample)


@rows(
    lambda row: callable(getattr(mg.Variable, row.name, 0)) and row.name not in ("astype", "split")
)
def test_the_method_means_the_function(row):
    for sample in row.samples:
        x, *rest = as_variables(sample)
        if isinstance(x, mg.Variable):
            outs = results(getattr(x, row.name)(*rest, **sample.kwargs))
            for out, desired in zip(outs, expected(row, sample), strict=True):
                assert_close(out, desired, note=sample)


def test_a_loss_names_its_own_arguments_when_it_refuses_them():
    with pytest.raises(ValueError, match=r"input: float64 \(3, 1\), target: float64 \(3,\)"):
        mg.mse_loss(np.ones((3, 1)), np.ones(3))
