"""The mistakes that students make, and the right programs that look like them.

Any warning that a test does not ask for fails it. Programs given as text have no source, as in a
REPL.
"""

import abc
import copy
import inspect
import pickle
import pydoc
import warnings
from textwrap import indent

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.nn import functional as F
from tests.ops.reference import PAGE

X = np.arange(12.0).reshape(4, 3) / 12
LABELS = np.array([0, 1, 2, 1])
TARGETS = np.eye(3)[LABELS]
NAMES = {"mg": mg, "nn": nn, "np": np, "optim": optim, "F": F, "X": X, "y": LABELS, "t": TARGETS}
UPDATE = r"w\.data -= lr \* w\.grad"


@pytest.fixture(params=["at the top level", "in a function"])
def run(request):
    def run(program):
        if request.param == "in a function":
            program = f"def main():\n{indent(program, '    ')}\nmain()"
        exec(program, dict(NAMES))

    return run


def training(update, start="w = mg.Variable([1.0, 2.0])"):
    step = f"((w * X[0, 1:] + b) ** 2).sum().backward()\n{update}"
    return f"{start}\nb, v, lr = mg.Variable(0.0), 0, 0.1\nfor _ in range(3):\n{indent(step, '  ')}"


# A gradient that is None


@pytest.mark.parametrize("start", ["w = mg.Variable([1.0, 2.0])", "w = w0 = mg.Variable([1.0])"])
@pytest.mark.parametrize(
    "update",
    [
        "w = w - lr * w.grad",
        "w = w - w.grad * lr",
        "w = w - w.grad * float(np.sqrt(lr))",
        "w = w + -w.grad / 10",
        "w = 0.99 * w - lr * w.grad; w.grad = None",
        "w, b = w - lr * w.grad, b - lr * b.grad",
        "w, b = [p - lr * p.grad for p in (w, b)]",
        "v = 0.9 * v + w.grad; w = w - lr * v",
        "g = w.grad; w = w - lr * g",
        "g = w.grad; w = w - g * lr",
        "g = w.grad; w.grad = None; w -= lr * g",
        "w = w - lr * b.grad; w.grad[0] = 0",
        "w = w - lr * b.grad; w.grad[:] = 0",
        "w = w - lr * b.grad; w.grad *= 0",
        "w = w.detach() - lr * w.grad",
        "with mg.no_grad(): w = w - lr * w.grad",
    ],
)
def test_a_weight_replaced_by_its_update(run, start, update):
    with pytest.raises(TypeError, match=rf"\.grad is None, because .*{UPDATE}"):
        run(training(update, start))


@pytest.mark.parametrize(
    "update",
    [
        "w = w - lr * np.clip(w.grad, -1, 1)",
        "w = w - lr * np.sign(w.grad); w = w / w.norm()",
        "if w.grad is not None: w = w - lr * w.grad",
        "grads = [w.grad]; w = w - lr * grads[0]",
    ],
)
def test_the_none_is_explained_even_if_its_use_cannot_be_seen(run, update):
    with pytest.raises(mg.GradientWarning, match=UPDATE):
        run(training(update))


@pytest.mark.parametrize(
    ("update", "error"),
    [
        ("w = w - lr * w.grad; w.grad.fill(0)", AttributeError),
        ("with mg.no_grad(): w = w - lr * w.grad; w.grad.zero_()", AttributeError),
        ("with mg.no_grad(): w, b = w - lr * w.grad, b - lr * b.grad", RuntimeError),
        ("w = w - lr * w.grad; w.grad = np.zeros(2)", RuntimeError),
        ("w = w - lr * w.grad; w.requires_grad = True", RuntimeError),
    ],
)
def test_what_else_follows_from_a_replaced_weight(run, update, error):
    with pytest.raises(error, match=UPDATE):
        run(training(update))


@pytest.mark.parametrize(
    "update",
    [
        "for p in (w, b): p = p - lr * p.grad",
        "for n, p in enumerate((w, b)): g = p.grad; p = p + -lr * g; p.grad = None",
        "for p in (w, b):\n  if p.grad is not None:\n    with mg.no_grad(): p = p - p.grad / 9",
    ],
)
def test_an_update_that_only_a_loops_variable_gets(run, update):
    with pytest.raises(mg.GradientWarning, match="loop's variable p changes no weight"):
        run(training(update))


def test_other_causes_of_none(run):
    with pytest.raises(TypeError, match=r"result of mul.*arithmetic inside"):
        run(training("w.data -= lr * w.grad", "w = mg.Variable([1.0, 2.0]) * 0.01"))
    with pytest.raises(TypeError, match="requires_grad=True"):
        run(training("w.data -= lr * w.grad", "w = mg.randn(2)"))
    with pytest.raises(TypeError, match=r"no backward\(\) has reached"):
        run("w = mg.Variable(1.0); w.data -= 0.1 * w.grad")


@pytest.mark.parametrize(
    "update",
    [
        "w.data -= lr * w.grad; w.grad = None",
        "with mg.no_grad(): w -= lr * w.grad; w.grad.fill(0)",
        "w = mg.Variable(w.data - lr * w.grad); assert w.grad is None",
        "w = (w - lr * w.grad).detach().requires_grad_(); repr(w.grad)",
        "for p in (w, b): p.data = p.data - lr * p.grad; p.grad = None",
        "for p in (w, b):\n  with mg.no_grad(): p -= lr * p.grad",
        # Updates that are unrolled on purpose
        "fast = w - lr * w.grad; (fast**2).sum().backward(); repr(fast.grad); w.grad = None",
        "fast = w\nfor _ in 'ab': fast = fast - mg.gradients((fast**2).sum(), fast, True)\n"
        "fast.sum().backward(); assert fast.grad is None",
        "fast = []\nfor p in (w, b): p = p - lr * p.grad; fast.append(p)",
        "fast = {}\nfor p in (w, b): p = p - lr * p.grad; fast['grad'] = p",
        "fast = {}\nfor p in (w, b): p = p - lr * p.grad; grad = p",
        "for p in (w, b):\n  if p.ndim: p = p - lr * p.grad; break\np.sum()",
        "fast = [p - lr * p.grad for p in (w, b)]",
        # An adversarial example, whose leaf is gone
        "x = mg.Variable([1.0, 1.0]); x.sum().backward(); x = x + np.sign(x.grad)\n"
        "loss = (w * x).sum(); loss.backward(); repr(loss.grad)",
    ],
)
def test_right_updates_are_silent(run, update):
    run(training(update))


@pytest.mark.parametrize(
    "use",
    [
        "assert h.grad is None",
        "'%s' % h.grad; f'{h.grad}'; '' + str(h.grad); 2 * [h.grad]; [1, h.grad][0]",
        "2 * (h.grad or 0); 2 * (0 if h.grad is None else h.grad); 1 + (h.grad is None)",
        "d = {}; d[0] = h.grad; d[h.grad] = 1; d[h.grad] += 1; X[h.grad]; X[h.grad :]",
        "a = X.copy(); a[h.grad : 2] = 0; a[0:2] = h.grad; a[:, h.grad] * 2",
        "h.grad.__class__; 1 + hasattr(h, 'grad'); x.grad = h.grad",
        "g = h.grad; g = 1; g * 2",
        "g = h.grad\nif g is None: g = 0\ng * 2",
        "g, k = h.grad, 1; k * 2; k, g = 1, h.grad; k * 2",
        "g = k = h.grad; n = 1; n, g = g, n; g * 2",
        "global g\ndef fill(): global g; g = 1\ng = h.grad; fill(); g * 2",
        "g = h.grad; [g * 2 for g in (1, 2)]",
        "for _ in 'ab':\n  for each in (h, x, h): repr(each.grad)",
    ],
)
def test_none_may_be_read(run, use):
    run(f"x = mg.Variable(1.0); h = x + 1; (h * h).backward(); x.grad\n{use}")


# Integer weights


@pytest.mark.parametrize(
    ("program", "error"),
    [
        ("(w * w).sum().backward()", RuntimeError),
        ("(w * 0.5).sum().backward()", RuntimeError),
        ("b = mg.Variable(0.0); (w + b).sum().backward(); w.data -= 0.1 * w.grad", TypeError),
        ("mg.gradients((w * mg.Variable(1.0)).sum(), w)", RuntimeError),
        ("optim.SGD([w], lr=0.1)", TypeError),
        ("nn.Parameter([1, 2])", TypeError),
        ("mg.tensor([1, 2], requires_grad=True)", TypeError),
        ("w.requires_grad = True", TypeError),
    ],
)
def test_integer_weights(program, error):
    with pytest.raises(error, match=r"write \[?1\.0"):
        exec(program, NAMES | {"w": mg.Variable([1, 2])})


def test_integers_that_are_no_mistake():
    assert mg.grad(lambda w: (w * w).sum())(mg.Variable([1, 2])).tolist() == [2, 4]
    assert nn.Parameter([1, 2], requires_grad=False).grad is None


# A class in place of a layer

BUILT_FROM_ARRAYS = ("Identity", "ParameterList", "Sequential")
LAYERS = [
    kind
    for name in nn.__all__
    if isinstance(kind := getattr(nn, name), type)
    and issubclass(kind, nn.Module)
    and name not in BUILT_FROM_ARRAYS
]


@pytest.mark.parametrize("data", [X, LABELS[:, None], X.tolist(), mg.Variable(X) * 2])
@pytest.mark.parametrize("kind", LAYERS)
def test_a_class_called_on_data(kind, data):
    with pytest.raises(TypeError, match=rf"layer = {kind.__name__}\(\.\.\.\); y = layer\(x\)"):
        kind(*[data] * (3 if "Triplet" in kind.__name__ else 1 + ("Loss" in kind.__name__)))


@pytest.mark.parametrize(
    "call", ["nn.ReLU(mg.Variable(2))", "nn.ELU(mg.Variable(2.0))", "nn.Softmax(y, dim=0)"]
)
def test_a_class_called_on_little_data(call):
    with pytest.raises(TypeError, match="Make the layer first"):
        eval(call, dict(NAMES))


class Net(nn.Module):
    def __init__(self):
        self.blocks = [nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(4, 2))]

    def forward(self, x):
        return self.blocks[0](x)


def test_other_classes_in_place_of_layers():
    with pytest.raises(TypeError, match=r"layer = Net\("):
        Net(X)
    with pytest.raises(TypeError, match=r"ReLU is a class.*ReLU\(\.\.\.\)"):
        nn.Sequential(nn.Linear(3, 3), nn.ReLU)
    with pytest.raises(TypeError, match=r"Tanh\(\) takes no arguments"):
        nn.Tanh(3)


def test_settings_may_be_arrays():
    class Table(nn.Module, abc.ABC):
        def __init__(self, rows):
            self.rows = nn.Parameter(rows)

    nn.CrossEntropyLoss(np.ones(3)), nn.BCELoss(mg.ones(3)), nn.ParameterList(X), nn.Identity(X)
    nn.LayerNorm([4, 3]), nn.MaxPool2d(np.array([2, 2])), nn.Upsample([4, 4]), Table(X)
    nn.Dropout(np.array(0.5)), nn.Linear(mg.tensor(3), 2), nn.TripletMarginLoss(mg.Variable(1.0))
    copy.deepcopy(nn.Tanh()), pickle.loads(pickle.dumps(Net()))


# Probabilities in place of logits


@pytest.mark.parametrize(
    ("loss", "cure"),
    [
        ("mg.cross_entropy(mg.softmax(z), y)", "remove yours"),
        ("F.cross_entropy(input=z.softmax(1), target=t, label_smoothing=0.1)", "remove yours"),
        ("nn.CrossEntropyLoss()(nn.Softmax(1)(z[:, None].mT).squeeze(), y)", "remove yours"),
        ("mg.cross_entropy(mg.stack([row.softmax() for row in z]).float()[:2], y[:2])", "remove"),
        ("mg.nll_loss(input=F.softmax(z, dim=1), target=y)", "use log_softmax"),
        ("nn.NLLLoss()(z.softmax().reshape(-1, 3), y)", "use log_softmax"),
        ("nn.KLDivLoss()(z.softmax(), t)", "use log_softmax"),
        ("nn.BCEWithLogitsLoss()(nn.Sigmoid()(z).flatten(), t.ravel())", "remove your sigmoid"),
        ("mg.binary_cross_entropy_with_logits(z.astype('f2').sigmoid(), t)", "BCELoss"),
    ],
)
@pytest.mark.parametrize("how", ["plainly", "grad", "compile", "vmap"])
def test_probabilities_in_place_of_logits(loss, cure, how):
    f = eval(f"lambda z: {loss}", dict(NAMES))
    f = {"plainly": f, "grad": mg.grad(f), "compile": mg.compile(f), "vmap": mg.vmap(f)}[how]
    z = mg.Variable([X, X] if how == "vmap" else X)
    with pytest.warns(mg.GradientWarning, match=cure) as caught:
        for _ in range(5):
            f(z)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "loss",
    [
        "mg.cross_entropy(z, z.softmax())",
        "mg.cross_entropy(z.log_softmax(), y)",
        "mg.cross_entropy(z.softmax().log(), y)",
        "mg.cross_entropy(z.softmax() @ X[:3], y)",
        "mg.cross_entropy(mg.concatenate([z.softmax(), z], 1), y)",
        "mg.cross_entropy(mg.layer_norm(mg.tile(z, (999, 1)).softmax(), 3)[:4], y)",
        "mg.nll_loss(z.log_softmax(), y)",
        "mg.kl_div(z.log_softmax(), z.softmax())",
        "mg.binary_cross_entropy(z.sigmoid(), t)",
        "mg.binary_cross_entropy_with_logits(z * z.sigmoid(), z.sigmoid())",
    ],
)
def test_right_losses_are_silent(loss):
    eval(loss, NAMES | {"z": mg.Variable(X)}).backward()


def test_a_library_that_resets_the_warnings_does_not_repeat_one():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(3):
            mg.cross_entropy(mg.Variable(X).softmax(), LABELS)
            with warnings.catch_warnings():
                pass
    assert [warning.filename for warning in caught] == [__file__]


# An error names its layer


@pytest.mark.parametrize("wrap", [lambda f: f, mg.compile, mg.recompute, mg.vmap])
def test_a_shape_error_names_its_layer(wrap):
    with pytest.raises(ValueError, match=r"^linear: the weight takes 4 features") as caught:
        wrap(Net())(X)
    error = pickle.loads(pickle.dumps(caught.value))
    assert type(error) is ValueError
    assert str(error).splitlines()[1:] == [
        "  in layer Net.blocks.0.2: Linear(in_features=4, out_features=2)"
    ]


def test_layers_with_no_path_or_several():
    class Hasty(nn.Module):
        def forward(self, x):
            return nn.Linear(9, 9)(x)

    with pytest.raises(ValueError, match=r"in layer Linear\(in_features=2, out_features=2\)$"):
        nn.Linear(2, 2)(X)
    with pytest.raises(ValueError, match=r"in layer Sequential\.0: Hasty\(\)$"):
        nn.Sequential(Hasty())(X)
    with pytest.raises(ValueError, match=r"in layer Sequential\.0 or Sequential\.1: Linear"):
        nn.Sequential(*[nn.Linear(3, 2)] * 2)(X)
    with pytest.raises(IndexError, match=r"in layer Sequential\.0: Embedding"):
        nn.Sequential(nn.Embedding(2, 2))(LABELS)


def test_numpys_error_on_plain_data_names_the_layer_too():
    class Fold(nn.Module):
        def forward(self, x):
            return x.reshape(5, -1)

    with pytest.raises(ValueError, match=r"in layer Sequential\.0: Fold\(\)$"):
        nn.Sequential(Fold())(X)


def test_the_users_own_error_is_left_as_it_is():
    class Picky(nn.Module):
        def forward(self, x):
            raise ValueError("no")

    with pytest.raises(ValueError, match=r"^no$"):
        nn.Sequential(Picky())(X)


# Plots


@pytest.fixture
def plt():
    pytest.importorskip("matplotlib").use("Agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


@pytest.mark.parametrize(
    "call",
    [
        "plt.plot(losses)",
        "plt.subplots()[1].semilogy(w[:, 0], losses)",
        "plt.imshow(w, vmax=w.max())",
        "plt.matshow(w.T)",
        "plt.scatter(w[:, 0], w[:, 1], c=losses)",
        "plt.hist(w.flatten())",
        "plt.bar(range(4), losses)",
        "plt.contourf(w)",
        "plt.axhline(losses[1])",
        "plt.xticks(w[0])",
    ],
)
def test_tracked_values_are_drawn_as_their_arrays_are(plt, call):
    def picture(w):
        plt.close("all")
        eval(call, {"plt": plt, "w": w, "losses": [row.sum() for row in w]})
        plt.gcf().set_dpi(30)
        plt.gcf().canvas.draw()
        return np.array(plt.gcf().canvas.buffer_rgba())

    w = mg.Variable(X)
    assert np.array_equal(picture(w), picture(X))
    w.sum().backward()
    assert w.grad.min() == 1


def test_only_drawing_leaves_the_tape(plt):
    from matplotlib import colors, mlab

    w = mg.Variable([1.0, 2.0])
    plt.gca().xaxis.set_major_formatter(lambda *_: str(np.asarray(w)))
    for compute in (colors.Normalize(), mlab.detrend_mean, lambda _: plt.xticks()):
        with pytest.raises(TypeError, match=r"\.data"):
            compute(w)


# Help


def test_help_shows_the_signature_of_every_op():
    assert "matmul(x, y, /)" in pydoc.render_doc(mg.matmul, renderer=pydoc.plaintext)
    for op in (op for name in mg.__all__ if isinstance(op := getattr(mg, name), mg.Op)):
        text = pydoc.render_doc(op, renderer=pydoc.plaintext)
        assert f"{op.__name__}({next(iter(inspect.signature(op).parameters))}" in text


def test_the_op_reference_has_no_empty_row():
    assert "|  |" not in PAGE.read_text("utf-8")
