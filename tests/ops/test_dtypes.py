"""Every op on every dtype."""

import numpy as np
import pytest

import minigrad as mg
from tests.ops.checks import (
    assert_close,
    assert_same,
    expected,
    gradient,
    gradients,
    results,
    rows,
    weights,
)
from tests.ops.samples import Sample

INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
NARROW = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]


@pytest.fixture(params=NARROW)
def narrow(request):
    if request.param == "float16":
        return np.dtype("float16")
    return np.dtype(getattr(pytest.importorskip("ml_dtypes"), request.param))


def rows_taking(kind, usual=False):
    return rows(
        lambda row: row.samples[0].inputs and kind in row.accepts and (usual or row.every_dtype)
    )


def call(row, sample, inputs):
    return results(sample.call(row.function, inputs))


def result_dtype(row, dtype, reference):
    """The dtype that `row` should give for `dtype`, where float64 inputs give `reference`."""
    if reference.dtype.kind in "bi":
        return reference.dtype
    if dtype.kind == "c":
        return dtype if reference.dtype.kind == "c" else np.finfo(dtype).dtype
    if dtype.kind == "f" or row.integers == "keep":
        return dtype
    return np.dtype("float64") if row.integers == "float" else np.ones(1, dtype).sum().dtype


@rows_taking("f", usual=True)
def test_float32_stays_float32_forward_and_backward(row):
    for sample in row.samples:
        f, inputs = row.bind(sample, np.float32)
        exact = [x.astype(np.float64) for x in inputs]
        for out, desired in zip(
            call(row, sample, inputs), expected(row, sample, exact), strict=True
        ):
            assert out.dtype == result_dtype(row, np.dtype("float32"), desired), sample
            assert_close(out, desired, 1e-4, 1e-5, sample)
        if row.differentiable and sample.smooth:
            g = weights(f(*inputs).shape)
            for found, desired in zip(
                gradients(f, *inputs, g=g), gradients(f, *exact, g=g), strict=True
            ):
                assert found.dtype == np.float32, sample
                assert_close(found, desired, 1e-4, 1e-5, sample)


def rounded(array, dtype):
    return array.astype(dtype) if array.dtype == np.float32 else array


@rows_taking("f")
@np.errstate(over="ignore", invalid="ignore", divide="ignore")  # the ranges are small
def test_low_precision_is_float32_rounded_once(row, narrow):
    for sample in row.samples:
        f, inputs = row.bind(sample, narrow)
        wide = [x.astype(np.float32) for x in inputs]
        for out, desired in zip(call(row, sample, inputs), call(row, sample, wide), strict=True):
            assert_same(out, rounded(desired, narrow), sample)
        if row.differentiable and sample.smooth:
            g = weights(f(*inputs).shape)
            for found, desired in zip(
                gradients(f, *inputs, g=g), gradients(f, *wide, g=g), strict=True
            ):
                assert_same(found, rounded(desired, narrow), sample)


def whole(x, dtype):
    """Small whole numbers with the look of `x`: none is 0, and a large diagonal stays large."""
    return np.asarray(np.ceil(np.abs(x))).astype(dtype)


@rows_taking("i")
@np.errstate(invalid="ignore", divide="ignore")  # whole numbers fall outside some domains
def test_integers_of_every_width_give_the_reference_value(row):
    sample = row.samples[0]
    for dtype in INTEGERS:
        inputs = [whole(x, dtype) for x in sample.inputs]
        references = expected(row, sample, [x.astype(np.float64) for x in inputs])
        for out, desired in zip(call(row, sample, inputs), references, strict=True):
            assert out.dtype == result_dtype(row, dtype, desired), dtype
            if out.dtype.kind in "iu":  # they wrap round, as in NumPy
                desired = np.round(desired).astype(np.int64).astype(out.dtype)
            assert_close(out, desired, note=dtype)


@rows_taking("b")
@np.errstate(invalid="ignore", divide="ignore")
def test_bools_count_as_0_and_1(row):
    sample = row.samples[0]
    on_matrices = row.function.__module__.endswith("linalg")  # they must stay regular
    inputs = [np.abs(x) > (3 if on_matrices else 1) for x in sample.inputs]
    references = expected(row, sample, [x.astype(np.float64) for x in inputs])
    for out, desired in zip(call(row, sample, inputs), references, strict=True):
        assert out.dtype == result_dtype(row, np.dtype(bool), desired)
        assert_close(out, desired.astype(out.dtype))


@rows_taking("c")
@pytest.mark.parametrize(("dtype", "tolerance"), [("complex64", 1e-5), ("complex128", 1e-12)])
def test_complex_values_work_forward(row, dtype, tolerance):
    sample = row.samples[0]
    inputs = [(x + 0.25j * np.flip(x)).astype(dtype) for x in sample.inputs]
    references = expected(row, sample, [x.astype(np.complex128) for x in inputs])
    for out, desired in zip(call(row, sample, inputs), references, strict=True):
        assert out.dtype == result_dtype(row, np.dtype(dtype), desired)
        assert_close(out, desired, tolerance, tolerance)


@rows(
    lambda row: (
        row.every_dtype and row.samples[0].inputs and row.name != "cross_entropy[probabilities]"
    )
)
def test_any_other_dtype_is_refused_by_name(row):
    sample, name = row.samples[0], row.name.partition("[")[0]
    candidates = map(np.dtype, ["?", "i1", "u8", "c8", "c16", "U3", "O", "m8[s]"])
    for dtype in [dtype for dtype in candidates if dtype.kind not in row.accepts]:
        with pytest.raises(TypeError, match=f"^{name}: ") as caught:
            call(row, sample, [whole(x, dtype) for x in sample.inputs])
            pytest.fail(f"{dtype} was accepted")
        assert str(dtype) in str(caught.value)


def retyped(sample, kind, change):
    """`sample` with `change` applied to each argument whose type is exactly `kind`."""

    def changed(value):
        if type(value) is tuple:
            return tuple(map(changed, value))
        return change(value) if type(value) is kind else value

    kwargs = {name: changed(value) for name, value in sample.kwargs.items()}
    return Sample(*changed(sample.args), **kwargs)


def assert_same_meaning(row, sample, other, dtype=np.float64):
    (f, inputs), (f_other, _) = row.bind(sample, dtype), row.bind(other, dtype)
    assert_same(f_other(*inputs), f(*inputs), other)
    if row.differentiable:
        g = weights(f(*inputs).shape)
        for found, desired in zip(
            gradients(f_other, *inputs, g=g), gradients(f, *inputs, g=g), strict=True
        ):
            assert_same(found, desired, other)


def has_index(sample):
    parts = [part for arg in sample.args for part in (arg if type(arg) is tuple else [arg])]
    return any(type(part) is np.ndarray and part.dtype == np.int64 for part in parts)


def index_as(dtype):
    def convert(array):
        fits = array.dtype == np.int64 and (dtype.kind == "i" or array.min(initial=0) >= 0)
        return array.astype(dtype) if fits else array

    return convert


@rows(lambda row: any(map(has_index, row.samples)) and not row.name.startswith(("bit", "invert")))
def test_indices_may_have_any_integer_dtype(row):
    for sample in filter(has_index, row.samples):
        for dtype in INTEGERS:
            assert_same_meaning(row, sample, retyped(sample, np.ndarray, index_as(dtype)))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_narrow_index_reaches_far_into_a_large_array(dtype):
    x, last = np.arange(300.0 * 300).reshape(300, 300), np.array([127], dtype)
    for read in (
        lambda x: mg.gather_nd(x, np.array([[127, 127]], dtype)),
        lambda x: mg.gather(x, 1, np.full((300, 1), 127, dtype))[127],
        lambda x: mg.embedding(last, x, padding_idx=dtype(3))[:, 127],
        lambda x: mg.take(x, last, dtype(0))[:, 127],
        lambda x: x[last, last],
    ):
        assert_same(read(mg.Variable(x)), [x[127, 127]])
        assert np.argwhere(gradient(read, x)).tolist() == [[127, 127]]


@rows(lambda row: row.differentiable and row.every_dtype)
@np.errstate(over="ignore")
def test_numpy_scalars_mean_what_python_numbers_do(row):
    for sample in row.samples:
        other = retyped(sample, float, np.float64)
        other = retyped(other, int, lambda n: np.uint8(n) if n >= 0 else np.int8(n))
        if repr(other) != repr(sample) and sample.smooth:
            assert_same_meaning(row, sample, other, np.float16)


@rows(lambda row: row.differentiable and len(row.samples[0].inputs) > 1)
def test_each_gradient_has_the_dtype_of_its_own_input(row):
    f, inputs = row.bind(row.samples[0], np.float32)
    exact = [x.astype(np.float64) for x in inputs]
    mixed = [inputs[0], *exact[1:]]
    for x, found, desired in zip(mixed, gradients(f, *mixed), gradients(f, *exact), strict=True):
        assert found.dtype == x.dtype
        assert_close(found, desired, 1e-4, 1e-5)


@pytest.mark.parametrize("f", [lambda x: mg.mean(x * 0.5), mg.max, lambda x: x / np.sqrt(2)])
def test_scalars_do_not_widen_float32(f):
    x = np.float32([1, 2])
    assert f(mg.Variable(x)).dtype == gradient(f, x).dtype == np.float32


def test_a_float16_mean_does_not_overflow_on_the_way():
    assert_same(mg.mean(np.float16([40000, 40000])), np.float16(40000))


def test_repeated_float16_reads_add_up_in_float32():
    assert_same(gradient(lambda x: x[[0] * 3000], np.float16([1])), np.float16([3000]))


def test_low_precision_sums_do_not_stall(narrow):
    count, start = 6144, np.zeros(1, narrow)
    parts, index = np.full(count, 2**-6, narrow), np.zeros(count, int)
    for total in (
        mg.sum(np.stack([parts, parts], 1), 0)[:1],
        mg.cumsum(parts)[-1:],
        mg.scatter_add(start, 0, index, parts),
        mg.select_add(start, 0, index, parts),
        mg.scatter_nd(start, index[:, None], parts, "add"),
        mg.matmul(parts[None], np.ones(count, narrow)),
    ):
        assert_same(total, np.full(1, 96, narrow))


def test_float16_batch_statistics_are_found_in_float32():
    mean, variance = np.zeros(1, np.float32), np.zeros(1, np.float32)
    mg.batch_norm(np.float16([[-1000], [1000]]), mean, variance, training=True, momentum=0.5)
    assert (mean, variance) == (0, 1e6)


def test_integer_queries_do_not_truncate_a_float_mask():
    ones, mask = np.ones((2, 1), int), np.log([0.5, 1.5])
    out = mg.scaled_dot_product_attention(ones, ones, np.eye(2), mask, scale=1)
    assert_close(out, [[0.25, 0.75]] * 2)


def test_a_number_that_does_not_fit_an_integer_array_is_refused():
    with pytest.raises(ValueError, match=r"add: 300 does not fit in uint8"):
        mg.add(np.uint8([1]), 300)


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [("f2", "f4", "f4"), ("f4", "f8", "f8"), ("i1", "u1", "i2"), ("?", "f2", "f2")],
)
def test_arrays_of_two_dtypes_are_promoted(left, right, result):
    assert_same(mg.mul(np.ones(2, left), np.ones(2, right)), np.ones(2, result))


@pytest.mark.usefixtures("tier")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("wrap", [np.array, mg.Variable])
@pytest.mark.parametrize("product", [mg.mul, lambda x, mask: mg.mul(mask, x)])
def test_a_product_with_bools_is_one_with_zeros_and_ones(product, wrap, dtype):
    x, mask = np.array([[1.5, -2, 3]], dtype), np.array([[True, False, True], [False, False, True]])
    ones = mask.astype(dtype)
    slope = mg.grad(lambda x, mask: (product(x, mask) ** 2).sum())
    expected = (2 * x * ones).sum(0, keepdims=True)

    assert_same(product(x, wrap(mask)), x * ones)
    assert_same(slope(x, wrap(mask)), expected)
    assert_same(mg.jvp(lambda x: product(x, wrap(mask)), (x,), (2 * x,))[1], 2 * x * ones)
    assert_same(mg.vmap(slope, (None, 0))(x[0], wrap(mask)), 2 * x * ones)
    compiled = mg.compile(slope)
    assert_same(compiled(x, wrap(~mask)), 4 * x - expected)
    assert_same(compiled(x, wrap(mask)), expected)
    assert compiled.replays == 1

    variable, changing = mg.Variable(x), wrap(mask)
    out = product(variable, changing)
    changing[...] = False
    out.sum().backward()
    assert_same(variable.grad, ones.sum(0, keepdims=True))


def test_two_different_narrow_floats_meet_in_float32():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    assert_same(mg.add(np.ones(1, bfloat16), np.float16([2**-10])), np.float32([1 + 2**-10]))


def test_astype_converts_values_and_sends_the_gradient_back(narrow):
    x = mg.Variable([1.5, -2.0])
    assert_same(x.astype(narrow), np.array([1.5, -2], narrow))
    assert not x.astype(int).requires_grad
    assert_same(gradient(lambda x: 2 * x.astype(narrow), x.data), [2.0, 2.0])


def test_a_number_is_compared_as_rounded_unless_it_is_beyond_the_range(narrow):
    x = mg.Variable([0.1], dtype=narrow)
    for truth in (x == 0.1, x <= 0.1, x < 1e6, x > -1000, x < np.inf, x != 1e300):
        assert_same(truth, [True])
    assert_same(mg.searchsorted(x, [-1e6, 0.1, 1e6], right=True), [0, 1, 1])


def test_an_infinity_is_refused_by_a_float8_that_would_make_it_nan():
    x = np.ones(2, pytest.importorskip("ml_dtypes").float8_e4m3fn)
    with pytest.raises(ValueError, match="where: -inf does not fit in float8_e4m3fn"):
        mg.where([True, False], x, -np.inf)
