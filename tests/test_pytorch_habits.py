"""Lines written for PyTorch: they mean the same here, or are errors that give minigrad's line."""

import pickle

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from tests.ops.checks import assert_close

X = np.random.default_rng(0).normal(size=(2, 3, 4))
SAME = """
x.sum(dim=1, keepdim=True); t.mean(x, dim=(0, 2)); x.softmax(dim=1); t.logsumexp(x, dim=-1)
x.view(-1, 4); x.view_as(x.flatten()); x.unsqueeze(1); t.unsqueeze(x, 0); x.permute(2, 0, 1)
x[:, :1].expand(-1, 5, -1); x[:1].expand_as(x); x.flatten(1); t.flatten(x, 0, 1); x[0].t()
x.chunk(3, dim=2)[1]; t.chunk(x, 2, 1)[1]; x.unbind(1)[2]; x.masked_fill(x > 0, -1.0)
x.index_add(1, t.tensor([0, 0, 2]), x * 2); x * x.size(0) * x.size()[1] * x.dim() * x.numel()
x.clone().contiguous().cpu().to('cpu'); x.float().double(); x * x.long(); x * (x > 0).float()
t.cat([x, x], dim=1); t.stack([x, x], dim=2); x.transpose(1, 2); t.transpose(x, 0, -1)
x.cumsum(dim=1); x[:1].squeeze(dim=0); x.std(dim=1, unbiased=False); x.var(dim=1, correction=1)
x.norm(dim=1); x * x.argmax(dim=1, keepdim=True); x.topk(2, dim=1)[0]; t.tril(x, diagonal=-1)
x.gather(dim=1, index=x.argmax(dim=1, keepdim=True)); t.bmm(x, x.mT); t.roll(x, shifts=1, dims=2)
F.logsigmoid(x); F.relu(x * 1, inplace=True); F.log_softmax(x, dim=1); F.pad(x, (1, 2, -1, 1))
F.pad(x, (2, 1), mode='reflect'); F.dropout(x, 0.5, False); F.gelu(x); nn.ReLU(inplace=True)(x * 1)
x + t.zeros(3, 4) + t.ones((4,)) + t.full((1,), 2.0) + t.arange(4) + t.linspace(0, 3, 4)
x + t.zeros_like(x) + t.ones_like(x) + t.full_like(x, 3) + t.eye(3, 4) + t.tensor(x.tolist())
""".replace("\n", ";").strip(";")


@pytest.mark.parametrize("line", [line.strip() for line in SAME.split(";")])
def test_what_means_the_same(line, torch):
    found = []
    for t in (mg, torch):
        x = t.from_numpy(X).requires_grad_()
        out = eval(line, {"t": t, "x": x, "nn": t.nn, "F": t.nn.functional})
        (out * out).sum().backward()
        found.append((out.detach().numpy(), np.asarray(x.grad)))
    for ours, theirs in zip(*found, strict=True):
        assert ours.dtype == theirs.dtype
        assert_close(ours, theirs, 1e-6)


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("x.max(dim=1)", "x.argmax(axis=1)"),
        ("mg.min(x, dim=1)", "x.argmin(axis=1)"),
        ("x.sort(dim=1)", "sort_with_indices"),
        ("x.std(dim=1)", "ddof=1"),
        ("x.split(2, dim=2)", "mg.split("),
        ("mg.split(x, 2, dim=2)", "x.shape[1] // size"),
        ("x.norm(2, dim=1)", "x.norm(axis=1)"),
        ("x.norm(p=1)", "np.linalg.norm"),
        ("mg.min(x, x)", "mg.minimum(a, b)"),
        ("mg.pad(x, (1, 1, 2, 2))", "nn.functional.pad"),
        ("mg.grad(x.sum(), x)", "mg.gradients(u, x"),
        ("mg.grad(x.sum(), x, create_graph=True)", "mg.gradients(u, x"),
        ("x.to('cuda')", "CPU"),
        ("nn.ReLU().to('cuda:0')", "CPU"),
    ],
)
def test_what_means_something_else(line, cure):
    with pytest.raises((TypeError, ValueError)) as caught:
        eval(line, {"mg": mg, "nn": nn, "x": mg.Variable(X)})
    assert cure in str(caught.value)


def test_released_spellings_keep_their_meaning():
    x = mg.Variable(X[0].astype(np.float32))
    assert (x.size, (x / x.size).dtype, (x.data / x.size).dtype) == (12, np.float32, np.float32)
    assert x.transpose(0, 1).shape == (3, 4)
    with pytest.warns(UserWarning, match=r"x\.mT"):
        assert x.transpose(-2, -1).shape == (3, 4)


def test_draws_follow_their_distributions():
    mg.manual_seed(0)
    p, count = mg.tensor([0.1, 0, 0.9]), 4000
    assert mg.randn(count).dtype == mg.rand_like(p).dtype == mg.randn_like(p).dtype == np.float32
    assert_close([mg.randn(count).std().item(), mg.rand(count).mean().item()], [1, 0.5], 0.05)
    assert_close(np.bincount(mg.randint(3, (count,)).data) / count, [1 / 3] * 3, 0.1)
    assert sorted(mg.randperm(5).tolist()) == [0, 1, 2, 3, 4]
    assert_close(mg.bernoulli(p.expand(count, 3)).mean(0), p, 0, 0.03)
    for drawn in (mg.multinomial(p, count, True), mg.multinomial(p.expand(count, 3), 1)):
        assert_close(np.bincount(drawn.data.ravel()) / count, p, 0, 0.03)
    with pytest.raises(ValueError, match="enough"):
        mg.multinomial(p, 3)
    kept = mg.dropout2d(np.ones((40, 50, 2, 2)), 0.25)
    assert np.ptp(kept, (2, 3)).max() == 0
    assert_close([kept.mean(), (kept == 0).mean()], [1, 0.25], 0, 0.05)


def test_a_compiled_function_draws_afresh():
    noisy = mg.compile(lambda x: x + mg.randn_like(x))
    assert len({noisy(mg.zeros(1)).item() for _ in range(5)}) == 5
    assert noisy.replays == 4


def test_hooks_see_and_replace_gradients():
    x, seen = mg.Variable([1.0, 2.0]), []
    h = x * x
    h.register_hook(lambda g: seen.append(g.tolist()))
    handle = x.register_hook(lambda g: g.clamp(max=5))
    (h + h).sum().backward()
    assert (seen, x.grad.tolist()) == ([[2, 2]], [4, 5])
    handle.remove()
    assert mg.gradients((x * 9).sum(), [x])[0].tolist() == [9, 9]


def test_hooks_may_return_one_buffer():
    buffer, a, b = np.zeros(1), mg.Variable([1.0]), mg.Variable([1.0])
    for x in (a, b):
        x.register_hook(lambda g: np.negative(g.data, out=buffer))
    (2 * a + 3 * b).backward()
    assert (a.grad, b.grad) == (-2, -3)


def test_a_hook_that_is_added_later_is_not_missed_by_a_compiled_step():
    x = mg.Variable(1.0)
    step = mg.compile(lambda: (x * 2).backward())
    step(), step()
    x.register_hook(lambda g: g * 10)
    with pytest.warns(UserWarning, match="hook"):
        step()
    assert x.grad == 24


@pytest.mark.parametrize("wrap", [lambda f: f, mg.compile])
def test_forward_hooks(wrap):
    layer = nn.Identity()
    f, x = wrap(lambda x: layer(x) * 1), mg.Variable(1.0)
    assert f(x).item() == 1
    before = layer.register_forward_pre_hook(lambda module, args: args[0] + 1)
    layer.register_forward_hook(lambda module, args, output: output * 10)
    assert f(x).item() == 20
    before.remove()
    assert f(x).item() == 10


def test_a_parameter_list_has_pytorchs_keys():
    weights = nn.ParameterList([np.ones(2)]).append(nn.Parameter(np.zeros(1)))
    assert (list(weights.state_dict()), len(weights), weights[-1].shape) == (["0", "1"], 2, (1,))


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_lengths_do_what_packing_does(kind, torch):
    options = {"bidirectional": True, "batch_first": True}
    ours, theirs = (getattr(n, kind)(4, 2, 2, **options).double() for n in (nn, torch.nn))
    ours.load_state_dict({name: x.numpy() for name, x in theirs.state_dict().items()})
    padded, lengths, rnn = X.copy(), [2, 3], torch.nn.utils.rnn
    padded[0, 2] = np.nan
    out, last = ours(padded, lengths=lengths)
    packed, wanted = theirs(rnn.pack_padded_sequence(torch.tensor(X), lengths, True, False))
    unpacked = rnn.pad_packed_sequence(packed, True)[0]
    assert_close(out, unpacked.detach().numpy())
    assert_close(last[-1], wanted[-1].detach().numpy())
    (out.sum() + last[0].sum()).backward()
    (unpacked.sum() + wanted[0].sum()).backward()
    for weight, reference in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_close(weight.grad, reference.grad.numpy())
    with pytest.raises(ValueError, match="from 1 to 3"):
        ours(X, lengths=[0, 4])


def test_a_relu_state_does_not_overflow_in_the_padding():
    layer, x = nn.RNN(1, 1, nonlinearity="relu", bias=False), -np.ones((150, 2, 1), np.float32)
    layer.load_state_dict({"weight_ih_l0": [[1.0]], "weight_hh_l0": [[2.0]]})
    x[:3, 1] = 1
    layer(x, lengths=[150, 3])[0].sum().backward()
    assert layer.weight_hh_l0.grad == 6  # of 1 + (1 + w) + (1 + w + w²)


def test_lengths_of_no_sequences():
    assert nn.LSTM(2, 3)(np.zeros((4, 0, 2)), lengths=np.zeros(0, int))[0].shape == (4, 0, 3)


class Squares:
    def __len__(self):
        return 3

    def __getitem__(self, n):
        return np.full(2, n), {"square": n * n, "name": str(n)}


def test_batches_of_dicts_and_datasets():
    def first(source, **options):
        return next(iter(mg.data.batches(source, batch_size=2, shuffle=False, **options)))

    assert first({"a": np.arange(3), "b": [4, 5, 6]})["b"].tolist() == [4, 5]
    x, rest = first(Squares())
    assert (x.shape, rest["square"].tolist(), rest["name"]) == ((2, 2), [0, 1], ["0", "1"])
    assert first([[1], [2, 3], [4]], collate=lambda rows: sum(map(len, rows))) == 3
    with pytest.raises(ValueError, match="equally many"):
        first({"a": np.arange(3), "b": np.arange(2)})


class Trainer:
    def __init__(self):
        self.model = nn.Linear(4, 1)
        self.optimizer = optim.Adam(self.model.parameters())
        self.step = mg.compile(self.plain_step)

    def plain_step(self):
        self.optimizer.zero_grad()
        (loss := (self.model(X) ** 2).mean()).backward()
        self.optimizer.step()
        return loss


def test_a_model_its_optimizer_and_its_compiled_step_pickle_together():
    trainer = Trainer()
    trainer.step(), trainer.step()
    copy = pickle.loads(pickle.dumps(trainer))
    assert [copy.step().item() for _ in range(3)] == [trainer.step().item() for _ in range(3)]
    assert copy.step.replays


def test_to_with_nothing_to_convert_to_leaves_a_module_as_it_is():
    assert nn.Linear(1, 1).double().to(device=None).to().weight.dtype == np.float64


def test_what_a_negative_pad_cuts_still_shows_in_the_reflection():
    padded = nn.functional.pad(np.arange(5.0)[None, None], (-2, 3), "reflect")
    assert padded.ravel().tolist() == [2, 3, 4, 3, 2, 1]
