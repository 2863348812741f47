"""Gradients from NumPy, PyTorch and JAX, and verdicts that can be trusted."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

import minigrad as mg
from tests.check import corpus
from tests.check.test_gradcheck import X, failure, lose_repeats, make_op

W, B = X.T + 1, X[0]


def check(*args, **options):
    return mg.gradcheck(*args, raise_on_failure=False, **options)


def faults(report):
    return {fault.input: fault.cause for fault in report.faults}


def in_source(source, case, x, dtype):
    if source == "op":
        return check(corpus.as_op(case), x, dtype=dtype)
    if source == "pair":
        forward, backward = corpus.as_pair(case)
        return check(forward, x, backward=backward, dtype=dtype)
    library = pytest.importorskip(source)
    if source == "torch":
        return check(corpus.as_torch_function(case), library.tensor(x), dtype=dtype)
    with library.enable_x64(True):
        given = library.numpy.asarray(x)
    return check(corpus.as_jax_function(case), given, dtype=dtype)


@pytest.mark.parametrize("source", ["op", "pair", "torch", "jax"])
@pytest.mark.parametrize(("name", "dtype"), corpus.each(corpus.RIGHT | corpus.WRONG))
def test_no_fault_is_missed_and_no_alarm_is_false(name, dtype, source):
    case = (corpus.RIGHT | corpus.WRONG)[name]
    report = in_source(source, case, case.x.astype(dtype), dtype)
    assert report.verdict == ("passed" if name in corpus.RIGHT else "failed"), report
    causes = {"1% off": "1.01 times", "sign": "sign", "no g": "factor g", "transpose": "transpose"}
    assert causes.get(name, "") in str(report.cause)


def test_a_gradient_function_as_scipy_takes_it():
    start = np.array([1.3, 0.7, 0.8])
    assert mg.gradcheck(rosen, start, gradient=rosen_der)
    assert mg.gradcheck(rosen, [1, 2], gradient=lambda x: rosen_der(x).tolist())
    assert mg.gradcheck(lambda x: (rosen(x), rosen_der(x)), start, gradient=True)
    wrong = failure(lambda x: (rosen(x), -rosen_der(x)), start, gradient=True)
    assert faults(wrong.report) == {"x": "the sign is wrong"}
    assert wrong.report.plot().axes


def test_jacobians_elementwise_derivatives_nests_and_data():
    assert mg.gradcheck(lambda x: X @ x, B, gradient=lambda x: X)
    assert "transpose" in failure(lambda x: X @ x, B, gradient=lambda x: X.T).report.cause
    assert mg.gradcheck(np.sin, X, gradient=np.cos)
    assert mg.gradcheck(lambda a, b: a * b, 2.0, 3.0, gradient=lambda a, b: (b, a))
    report = check(lambda p: p["w"] @ p["v"], {"w": B, "v": B}, gradient=lambda p: {"w": p["v"]})
    assert list(faults(report)) == ["p['v']"]
    report = mg.gradcheck(lambda w, data: w @ data, B, B + 1, gradient=lambda w, data: data)
    assert "no gradient was returned for data" in str(report)


def affine(x, w, b, settings=None):
    assert type(x) is np.ndarray
    (settings or {})["calls"] = 1
    return x @ w + b, (x, w)


def backward_with(**wrong):
    def backward(dout, cache):
        x, w = cache
        right = {"x": dout @ w.T, "w": x.T @ dout, "b": dout.sum(0)}
        found = [wrong[k](dout, x, w) if k in wrong else right[k] for k in right]
        dout *= 0  # such code often writes into what it is given
        return tuple(found)

    return backward


def test_forward_and_backward_as_in_an_assignment():
    settings = {"eps": 1e-5, "mode": "train"}
    assert mg.gradcheck(affine, X, W, B, settings, backward=backward_with())
    assert settings == {"eps": 1e-5, "mode": "train"}


@pytest.mark.parametrize(
    ("wrong", "expected"),
    [
        ({"b": lambda g, x, w: g}, {"b": "a sum over axis 0 is missing"}),
        ({"b": lambda g, x, w: g.sum(0, keepdims=True)}, {"b": "keepdims"}),
        ({"b": lambda g, x, w: g[0].copy()}, {"b": "gets the sum of its shares"}),
        ({"b": lambda g, x, w: g.mean(0)}, {"b": "0.333333 times"}),
        (
            {"w": lambda g, x, w: g.T @ x, "x": lambda g, x, w: None},
            {"x": "no gr", "w": "transpose"},
        ),
        ({"w": lambda g, x, w: 0 * w, "b": lambda g, x, w: -g.sum(0)}, {"w": "zero", "b": "sign"}),
        ({"x": lambda g, x, w: g @ B @ w @ w @ X[:2]}, dict.fromkeys("xwb", "raised ValueError")),
    ],
)
def test_every_wrong_input_is_listed_with_its_cause(wrong, expected):
    found = faults(failure(affine, X, W, B, backward=backward_with(**wrong)).report)
    assert list(found) == list(expected)
    assert all(expected[name] in found[name] for name in found), found


def test_every_wrong_input_of_every_op_is_listed():
    op = make_op(lambda a, b, c: a * b + c, a=lambda g: g, b=lambda g, a: g * a, c=lambda g: -g)
    assert list(faults(failure(op, X, W, B).report)) == ["a", "c"]
    leaky = failure(lambda a, b, c: a.detach() * b + c.detach(), X, W, B)
    assert list(faults(leaky.report)) == ["a", "c"]


@pytest.mark.parametrize("index", [[1, 1, 0], [2, 0]])
def test_lost_repeats_in_a_backward_function(index):
    def forward(x, index):
        return x[index], (x.shape, index)

    error = failure(forward, X, np.array(index), backward=lambda g, cache: lose_repeats(g, *cache))
    assert "repeated indices" in error.report.cause
    assert mg.gradcheck(forward, X, np.array([2, 0, 1]), backward=lambda g, c: g[c[1].argsort()])


def test_random_draws_are_held_still_for_a_backward_function():
    def dropout(x):
        mask = np.random.rand(*x.shape) < 0.5
        return x * mask, mask

    assert mg.gradcheck(dropout, X, backward=lambda g, mask: g * mask)


def test_it_is_pytorchs_backward_that_is_checked(torch):
    zero = corpus.as_torch_function(corpus.Case(X, lambda xp, x: x * x, lambda xp, g, x: 0 * g))
    given = torch.tensor(X, dtype=torch.float32, requires_grad=True)
    assert faults(failure(zero, given).report) == {"x": "the rule returns zero"}
    assert given.grad is None
    for f in (zero, torch.sin, lambda x: torch.from_numpy(x), lambda x: torch.tensor(x.data)):
        with pytest.raises(TypeError, match=r"uses PyTorch.*own arrays"):
            mg.gradcheck(f, X)
    once = corpus.as_torch_function(corpus.RIGHT["tanh"])
    assert mg.gradcheck(torch.tanh, given, order=2)
    assert "second derivative" in str(failure(once, given, order=2))


def test_a_pytorch_module_is_checked_and_left_as_it_was(torch):
    nn = torch.nn
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 2))
    before = {name: x.clone() for name, x in model.state_dict().items()}
    given, dice = torch.tensor(X, dtype=torch.float32), torch.get_rng_state()
    assert "for 34 elements" in str(mg.gradcheck(model, given, params=model))
    torch.testing.assert_close(dict(model.state_dict()), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), dice)
    report = mg.gradcheck(lambda x: model[0](x).tanh(), given)
    assert "checked in float32" in str(report)


def test_it_is_jaxs_backward_that_is_checked():
    jax = pytest.importorskip("jax")
    zero = corpus.as_jax_function(corpus.Case(X, lambda xp, x: x * x, lambda xp, g, x: 0 * g))
    assert "zero" in failure(zero, jax.numpy.asarray(X)).report.cause
    for f in (zero, jax.numpy.sin):
        with pytest.raises(TypeError, match="uses JAX"):
            mg.gradcheck(f, X)
    key = jax.random.key(0)
    assert mg.gradcheck(
        lambda x, k: x**3 * jax.random.bernoulli(k), jax.numpy.ones(2), key, order=2
    )
    assert not jax.config.jax_enable_x64


def test_no_other_library_is_imported():
    program = "import sys, minigrad as m; m.gradcheck(m.sin, 1.); "
    program += "print({'torch', 'jax'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_what_may_not_be_meant_is_said():
    assert "gradient=True" in str(mg.gradcheck(lambda x: ((x * x).sum(), 3 * x), X))
    assert "backward=" in str(mg.gradcheck(lambda x, w: (x @ w, (x, w)), X, W))
    assert "n is an integer" in str(mg.gradcheck(lambda n, x: n * x, 2, X))
    assert "n is an integer" in str(mg.gradcheck(lambda x, n: n * x, X, np.arange(3)))
    assert not mg.gradcheck(lambda x, i, axis: x[i].sum(axis), X, np.arange(2), 0).notes
    assert not mg.gradcheck(mg.cross_entropy, X, np.arange(3)).notes


@pytest.mark.parametrize("seed", [*range(20), 37, 57, 69, 85])
def test_an_op_that_computes_in_float32_inside(seed):
    def kernel(x):
        return np.tanh(x.astype(np.float32)).astype(x.dtype)

    x = np.random.default_rng(seed).normal(size=(3, 4) if seed % 2 else 300)
    for scale in (1, np.pi):  # the second hides that the results are float32
        op = make_op(
            lambda x, s=scale: kernel(x) * s, x=lambda g, x, s: g * s * (1 - kernel(x) ** 2)
        )
        assert mg.gradcheck(lambda x, op=op: (op(x * 1.1) + x * x).sum(), x)
    op.backward(x=lambda g, x, s: 1.02 * g * s * (1 - kernel(x) ** 2))
    assert seed > 3 or failure(lambda x: (op(x) + x * x).sum(), x).op == "suspect"


def test_a_kernel_that_takes_only_float32():
    def kernel(x):
        if x.dtype != np.float32:
            raise TypeError("float32 only")
        return np.sin(x)

    op = make_op(kernel, x=lambda g, x: g * np.cos(x))
    assert mg.gradcheck(lambda x: op(x * 2).sum(), X, dtype=np.float32)
    assert "checked in float32" in str(mg.gradcheck(op, X.astype(np.float32)))
    with pytest.raises(TypeError, match=r"dtype=np\.float32"):
        mg.gradcheck(op, X)
    op.backward(x=lambda g, x: 1.01 * g * np.cos(x))
    assert "1.01 times" in failure(op, X, dtype=np.float32).report.cause


@pytest.mark.parametrize("steps", [30, 40, 55, 70, 100])
def test_a_chaotic_map_is_never_called_wrong(steps):
    for start in (0.3, 0.41, 0.123):
        assert check(lambda x: corpus.chaos(mg, x, steps)[0], start)
        report = check(lambda x: corpus.chaos(np, x, steps), start, gradient=True)
        assert report.verdict == "passed" if steps <= 40 else report.verdict != "failed"
    assert steps < 100 or report.verdict == "inconclusive"


def test_inconclusive_is_no_pass_and_says_why():
    with pytest.warns(mg.GradientWarning, match="inconclusive"):
        report = mg.gradcheck(lambda x: x + 1e20, 1.0, gradient=lambda x: 1.0)
    assert (bool(report), report.faults) == (False, [])
    assert "rounding hides the slope" in str(report)


@pytest.mark.parametrize("width", [100, 1, 0.02, 1e-4])
@pytest.mark.parametrize("offset", [1e9, 1e12, 1e16])
def test_a_wrong_zero_that_rounding_hides_is_no_pass(offset, width):
    def f(x):
        return offset + 10 * (x - 1) * np.exp(-(((x - 1) / width) ** 2))

    report = check(f, 1.0, gradient=lambda x: 0.0)
    assert report.verdict == "failed" if offset == 1e12 and width >= 1 else not report


def test_a_flat_function_is_not_run_at_every_step_size():
    runs = []
    assert mg.gradcheck(lambda x: runs.append(x) or 1.0, np.ones(50), gradient=np.zeros_like)
    assert len(runs) < 10 * 50


@pytest.mark.parametrize("x", [1.7e9, np.linspace(1.7e9, 1.8e9, 500)])
def test_sin_far_from_zero(x):
    assert not mg.gradcheck(mg.sin, x).notes


def test_embedding_with_padding_idx():
    layer = mg.nn.Embedding(4, 3, padding_idx=0)
    assert "padding_idx" in str(mg.gradcheck(lambda: layer(np.array([0, 2, 0])) ** 2, params=layer))


@pytest.mark.parametrize("reduce", [lambda y: y, mg.sum, mg.mean])
def test_a_fault_where_gradients_are_small(reduce):
    op = make_op(lambda x: np.exp(x), x=lambda g, x: g * np.exp(x) * (x >= -6))
    assert failure(lambda x: reduce(op(x)), np.linspace(-7, 12, 1000)).op == "suspect"
    wrong = {"gradient": lambda x: np.exp(x) * (x >= -6)}
    assert failure(lambda x: np.exp(x).sum(), np.linspace(-7, 12, 1000), **wrong)


def test_an_op_with_a_dict_of_settings():
    settings = {"scale": 2.0, "mode": "up", "table": [1, 2]}
    op = make_op(lambda x, config: x * config["scale"], x=lambda g, config: g * config["scale"])
    assert mg.gradcheck(lambda x: op(x, settings), X)
    assert "config['scale']" in str(mg.gradcheck(op, X, settings))
    op.backward(x=lambda g: g)
    assert "0.5 times" in failure(op, X, settings).report.cause


def test_a_forgotten_g_is_shown_on_an_element_that_depends_on_its_input():
    worst = failure(make_op(lambda x: x**3, x=lambda g, x: 3 * x**2), [0.5, 1.0]).report.worst
    assert worst.name == "d out[1] / d x[1]"
    assert worst.by_difference == pytest.approx(3)


def test_the_plot_shows_in_a_notebook_without_pyplot():
    assert mg.gradcheck(mg.sin, 1.0).plot()._repr_png_()[0].startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gradient": np.cos, "backward": np.cos}, "not both"),
        ({"gradient": X}, "must be a function"),
        ({"gradient": np.cos, "order": 2}, "order=2"),
        ({"gradient": True}, r"\(value, gradient\)"),
        ({"backward": np.cos}, r"\(out, cache\)"),
        ({"dtype": np.float16}, "float32 or float64"),
    ],
)
def test_bad_calls(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.gradcheck(np.sin, X, **options)


@pytest.mark.parametrize("error", [AssertionError, RuntimeError, ValueError])
def test_a_function_may_refuse_what_is_outside_its_domain(error):
    def f(p):
        if (p <= 0).any():
            raise error
        return np.log(p).sum()

    assert check(f, np.array([0.1, 1]), gradient=lambda p: 1 / p)
    assert check(f, np.array([0.1, 1]), gradient=lambda p: 2 / p).verdict == "failed"


def test_nothing_passes_without_a_comparison():
    def f(p):
        return p[0] ** 2 * p[1]

    assert check(f, (1.0, 2.0), gradient=lambda p: np.array([4.0, 1.0]))
    assert list(faults(check(f, (1.0, 2.0), gradient=lambda p: np.array([4.0, 9.0])))) == ["p[1]"]
    assert "no gradient" in check(f, {0: 1.0, 1: 2.0}, gradient=lambda p: {"a": 4.0}).summary
    with pytest.raises(ValueError, match="all NaN or inf"):
        check(lambda x: np.exp(x).sum(), np.array([1000.0, 1]), gradient=lambda x: 7 * x)


@pytest.mark.parametrize("first", [{0: B, 1: 2 * B}, [B, 2 * B], (B, 2 * B), 0.5])
def test_a_gradient_may_be_for_the_first_argument_beside_data(first):
    def f(p, data):
        return (data * p if type(first) is float else data * p[0] * p[1]).sum()

    def doubled(p, data):
        return mg.tree_map(lambda g: 2 * g, mg.grad(f)(p, data))

    report = check(f, first, X, gradient=mg.grad(f))
    assert report.notes == ["no gradient was returned for data, so it was not checked"]
    assert report
    assert check(f, first, X, gradient=doubled).faults[0].input.startswith("p")


def test_an_untracked_input_is_noted():
    assert check(mg.mul, B, mg.tensor(B)).notes == [
        "y does not require grad, so it was not checked"
    ]


def test_an_op_that_is_the_whole_function_is_traced_to_the_users_line():
    assert "test_any_source.py" in check(mg.relu, [0.0, 2.0]).notes[0]


def test_a_kink_excuses_only_the_inputs_that_reach_it():
    def f(x, y):
        return mg.where(x == 0, 1, mg.expm1(x) / x).sum() + mg.relu(y).sum()

    assert list(faults(check(f, [0.0, 1.0], [0.0, 1.0]))) == ["x"]


def test_a_kink_in_each_round_of_a_long_loop_is_excused():
    def f(heads):
        return sum(mg.relu(z) + mg.log1p(mg.exp(-abs(z))) for z in heads).sum()

    assert check(f, [np.zeros(1) for _ in range(10)])


def test_a_model_that_sets_itself_up_is_not_left_half_done():
    class Lazy(mg.nn.Module):
        def forward(self, x):
            if not self.is_ready:
                self.is_ready, self.scale.data = True, 2.0
            return self.scale * x

    model = Lazy()
    model.is_ready, model.scale = False, mg.nn.Parameter(0.0)
    with pytest.raises(RuntimeError, match="call it once beforehand"):
        check(model, X)
    assert model(1.0).item() == 2
    assert check(model, X, params=model)


def test_pytorch_modules_keep_their_buffers(torch):
    class Averaging(torch.nn.BatchNorm1d):
        def forward(self, x):
            self.running_var = self.running_var + 1
            return super().forward(x)

    model, x = Averaging(2), torch.tensor([[1.0, 2], [3, 5], [0, 4]])
    before = {name: value.clone() for name, value in model.state_dict().items()}
    assert check(lambda x: model(x).sin(), x)
    assert check(lambda: model(x).sin(), params=model)
    torch.testing.assert_close(dict(model.state_dict()), before)


def test_a_pytorch_buffer_that_is_a_cache_goes_back_with_its_length(torch):
    class Ramp(torch.nn.Module):
        def forward(self, x):
            if len(x) > self.length:
                self.length, self.ramp = len(x), torch.arange(len(x))
            return x * self.ramp

    model, x = Ramp(), torch.ones(3)
    model.length = 0
    model.register_buffer("ramp", torch.zeros(0))
    assert check(model, x)
    assert model(x).tolist() == [0, 1, 2]


def test_pytorch_params_may_be_one_tensor_or_repeat(torch):
    w = torch.tensor([1.0, 2.0], requires_grad=True)
    assert check(lambda: w * w.detach(), params=w).verdict == "failed"
    assert check(lambda: w * w, params=[w, w])
    assert check(lambda v: v * w, w, params=[w])


def test_pytorchs_complex_results_are_checked(torch):
    x = torch.tensor([1.0, 2.0, 4.0])
    assert check(lambda x: (x, torch.fft.fft(x * x).conj()), x)
    assert check(lambda x: (x, torch.fft.fft(x * x.detach())), x).verdict == "failed"
    assert "is complex" in check(lambda x, z: x * z, x, x * 1j).notes[0]
