"""Each layer, given the same weights through a file, does what PyTorch's does."""

import inspect

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn

from .cases import CASES, each, flat


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs.detach().numpy(), rtol=1e-9, atol=1e-9, strict=True)


def run(layer, case, lift):
    """The outputs and the tracked inputs, after a backward pass from a fixed mix of the outputs."""
    lifted = []

    def remember(array):
        lifted.append(lift(array, array.dtype.kind == "f"))
        return lifted[-1]

    options = {name: each(remember, value) for name, value in case.options.items()}
    outputs = flat(layer(*each(remember, case.inputs), **options))
    rng = np.random.default_rng(1)
    layer.zero_grad()
    sum((y * lift(rng.standard_normal(tuple(y.shape)), False)).sum() for y in outputs).backward()
    return outputs, [x for x in lifted if x.requires_grad]


@pytest.mark.parametrize("source", ["pytorch", "minigrad"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_outputs_gradients_and_statistics_match(torch, tmp_path, case, source):
    from safetensors.torch import load_file, save_file

    ours, theirs = case.build(nn), case.build(torch.nn, torch.tensor)
    path = tmp_path / "weights.safetensors"
    torch.manual_seed(0)
    if source == "pytorch":
        for parameter in theirs.parameters():
            torch.nn.init.normal_(parameter)
        save_file({name: value.clone() for name, value in theirs.state_dict().items()}, path)
        ours.load_state_dict(mg.load(path))
    else:
        for parameter in ours.parameters():
            nn.init.normal_(parameter)
        mg.save(ours.state_dict(), path)
        theirs.load_state_dict(load_file(path))

    for training in (True, True, False):
        got = run(ours.train(training), case, mg.Variable)
        wanted = run(theirs.train(training), case, lambda a, t: torch.tensor(a, requires_grad=t))
        for y, reference in zip(got[0], wanted[0], strict=True):
            assert_close(y.data, reference)
        tracked = [*got[1], *ours.parameters()], [*wanted[1], *theirs.parameters()]
        for x, reference in zip(*tracked, strict=True):
            assert_close(x.grad, reference.grad)
        assert list(ours.state_dict()) == list(theirs.state_dict())
        for name, value in ours.state_dict().items():
            assert_close(value, theirs.state_dict()[name])


LAYERS = [name for name in nn.__all__ if name[0].isupper() and name not in ("Module", "Parameter")]


@pytest.mark.parametrize("name", sorted(set(LAYERS) - {"Sequential"}))
def test_arguments_have_pytorchs_names_order_and_defaults(torch, name):
    reference = torch.nn.RNNBase if name in ("RNN", "GRU", "LSTM") else getattr(torch.nn, name)
    theirs = dict(inspect.signature(reference.__init__).parameters)
    ours = dict(inspect.signature(getattr(nn, name).__init__).parameters)
    if reference is torch.nn.RNNBase:  # the three take *args and **kwargs, and hand them on
        del theirs["mode"]
        ours.pop("nonlinearity", None)
    if name == "TransformerEncoderLayer":  # each library's own relu
        theirs["activation"] = theirs["activation"].replace(default=mg.relu)
    if "args" not in theirs:
        assert {n: p.default for n, p in ours.items()} == {n: theirs[n].default for n in ours}
        positional = [n for n, p in ours.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
        assert positional == list(theirs)[: len(positional)]
    else:
        assert list(ours) == list(theirs)


def assert_same_distribution(ours, theirs):
    from scipy.stats import ks_2samp

    assert ks_2samp(ours.ravel(), theirs.detach().numpy().ravel(), method="asymp").pvalue > 1e-4


@pytest.mark.parametrize(
    "source",
    [
        "Linear(50, 400)",
        "Embedding(100, 50, padding_idx=3)",
        "EmbeddingBag(100, 50)",
        "Conv1d(8, 400, 3, groups=2)",
        "Conv2d(4, 400, (3, 2))",
        "LSTM(10, 100)",
        "GRU(10, 100)",
        "RNN(10, 200)",
        "MultiheadAttention(64, 2)",
        "MultiheadAttention(64, 2, kdim=20, vdim=200)",
        "BatchNorm2d(9)",
        "LayerNorm(9)",
        "RMSNorm(9)",
    ],
)
def test_layers_start_from_the_same_distribution(torch, source):
    torch.manual_seed(0)
    ours, theirs = (eval(source, dict(vars(library))).state_dict() for library in (nn, torch.nn))
    for name, reference in theirs.items():
        assert ours[name].dtype == reference.numpy().dtype
        if len(reference.unique()) == 1:
            np.testing.assert_array_equal(ours[name], reference)
        else:
            assert_same_distribution(ours[name], reference)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("uniform_", (-2, 3)),
        ("normal_", (1, 2)),
        ("xavier_uniform_", (2,)),
        ("xavier_normal_", ()),
        ("kaiming_uniform_", (2,)),
        ("kaiming_normal_", (0, "fan_out", "tanh")),
        ("orthogonal_", (3,)),
    ],
)
def test_init_draws_from_the_same_distribution(torch, name, arguments):
    torch.manual_seed(0)
    ours = getattr(nn.init, name)(np.empty((300, 20, 3)), *arguments)
    assert_same_distribution(
        ours, getattr(torch.nn.init, name)(torch.empty(300, 20, 3), *arguments)
    )


def test_containers_give_pytorchs_keys(torch):
    def build(nn):
        blocks = nn.ModuleList([nn.Linear(1, 1)]).append(nn.LayerNorm(1))
        blocks.insert(0, nn.Sequential(nn.ReLU(), nn.RMSNorm(1)))
        return nn.ModuleDict({"blocks": blocks, "tail": nn.Sequential(*blocks)[1:]})

    assert list(build(nn).state_dict()) == list(build(torch.nn).state_dict())
