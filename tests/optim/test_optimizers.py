import tracemalloc

import numpy as np
import pytest

import minigrad as mg
from minigrad import optim

SETTINGS = [
    ("SGD", {"lr": 0.05}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.1, "dampening": 0.2}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "nesterov": True}),
    ("SGD", {"lr": 0.001, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.8, 0.9), "weight_decay": 0.1, "amsgrad": True, "eps": 1e-3}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.05, "weight_decay": 0.3, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"momentum": 0.5, "centered": True, "weight_decay": 0.1, "alpha": 0.9}),
    ("Adagrad", {}),
    ("Adagrad", {"lr": 0.3, "lr_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adagrad", {"weight_decay": 0.2}),
    ("SparseAdam", {"lr": 0.05, "eps": 1e-3}),
]
each_setting = pytest.mark.parametrize(("name", "options"), SETTINGS, ids=str)
START = np.random.default_rng(0).normal(size=(9, 3))
LOOKUPS = np.random.default_rng(1).integers(9, size=(50, 4))


def train(table, optimizer, lookups, peek=False):
    for index in lookups:
        optimizer.zero_grad()
        ((mg.embedding(index, table) - 1) ** 2).sum().backward()
        if peek:
            assert table.grad.shape == table.shape
        optimizer.step()


@each_setting
@pytest.mark.parametrize("peek", [False, True])
def test_follows_pytorch_for_50_steps(torch, name, options, peek):
    ours, theirs = mg.Variable(START), torch.tensor(START, requires_grad=True)
    optimizer = getattr(optim, name)([ours], **options)
    reference = getattr(torch.optim, name)([theirs], **options)
    for index in LOOKUPS:
        train(ours, optimizer, [index], peek)
        reference.zero_grad()
        rows = torch.nn.functional.embedding(torch.tensor(index), theirs, sparse="Sparse" in name)
        ((rows - 1) ** 2).sum().backward()
        with torch.sparse.check_sparse_tensor_invariants():
            reference.step()
        np.testing.assert_allclose(ours.data, theirs.detach().numpy(), rtol=1e-10, atol=1e-12)


@each_setting
def test_resumes_exactly_and_leaves_grad_alone(name, options):
    whole = mg.Variable(START)
    optimizer = getattr(optim, name)([whole], **options)
    train(whole, optimizer, LOOKUPS[:5])
    resumed, saved = mg.Variable(whole.data), optimizer.state_dict()
    train(whole, optimizer, LOOKUPS[5:10])
    fresh = getattr(optim, name)([resumed])
    fresh.load_state_dict(saved)
    train(resumed, fresh, LOOKUPS[5:10])
    np.testing.assert_array_equal(resumed.data, whole.data)
    before = whole.grad.copy()
    optimizer.step()
    np.testing.assert_array_equal(whole.grad, before)


@each_setting
def test_low_precision_and_scalar_parameters(name, options):
    narrow, scalar = mg.Variable(START, dtype=np.float16), mg.Variable(2.0)
    optimizer = getattr(optim, name)([narrow, scalar], **options | {"lr": 0.1})
    (narrow[[1, 1]].sum() * scalar).backward()
    optimizer.step()
    assert narrow.dtype == np.float16
    assert (narrow.data[1] != START[1].astype(np.float16)).all()
    assert scalar.item() != 2
    assert all(v.dtype == np.float32 for k, v in optimizer.state[narrow].items() if k != "step")


@pytest.mark.parametrize("wrap", [lambda step: step, mg.compile])
def test_dampening_spares_the_first_step_that_has_momentum(wrap):
    w = mg.Variable(np.zeros(3))
    optimizer = optim.SGD([w], lr=1, dampening=0.5)

    @wrap
    def step():
        optimizer.zero_grad()
        w.sum().backward()
        optimizer.step()

    for momentum in (0, 0, 0.25, 0.25, 0.25):
        optimizer.param_groups[0]["momentum"] = momentum
        step()
    assert list(w.data) == [-(1 + 1 + 1 + 0.75 + 0.6875)] * 3


@each_setting
def test_a_complex_weight_moves_as_its_two_parts_do(name, options):
    whole, parts = mg.Variable(START[:, :2] @ [1, 1j], True), mg.Variable(START[:, :2])
    optimizer = getattr(optim, name)([whole, parts], **options)
    for index in LOOKUPS[:5]:
        optimizer.zero_grad()
        rows = whole[index]
        ((rows.real**2 + rows.imag**2).sum() + (parts[index] ** 2).sum()).backward()
        optimizer.step()
    np.testing.assert_allclose(whole.data, parts.data @ [1, 1j], rtol=1e-12)


def test_a_parameter_listed_twice_takes_one_step():
    p = mg.Variable(3.0)
    p.grad = 2.0
    optim.SGD([p, p], lr=0.25).step()
    assert p.item() == 2.5


def test_weight_decay_does_not_leak_into_grad():
    p = mg.Variable(3.0)
    p.grad = 2.0
    optim.SGD([p], lr=0.25, weight_decay=0.5).step()
    assert (p.item(), p.grad) == (2.125, 2)


def test_groups_have_their_own_options():
    a, b = mg.Variable(1.0), mg.Variable(1.0)
    optimizer = optim.SGD([{"params": [a]}, {"params": b, "lr": 0.5}], lr=0.25)
    assert optimizer.step(lambda: (a + b).backward() or "loss") == "loss"
    assert (a.item(), b.item()) == (0.75, 0.5)


def test_a_step_between_forward_and_backward_leaves_the_forward_gradient():
    w = mg.Variable([3.0])
    loss = (w * w).sum()
    w.grad = [1.0]
    optimizer = optim.SGD([w], lr=1)
    optimizer.step()
    optimizer.zero_grad()
    loss.backward()
    assert (w.data, w.grad) == (2, 6)


def test_forgetting_zero_grad_warns_once_at_the_users_line():
    a, b = mg.Variable(1.0), mg.Variable(1.0)
    optimizer = optim.SGD([a, b])
    with pytest.warns(UserWarning, match="zero_grad") as caught:
        for _ in range(4):
            (a * b).backward()
            optimizer.step()
    assert [warning.filename for warning in caught] == [__file__]


def test_accumulating_before_a_step_or_zeroing_by_hand_does_not_warn():
    a = mg.Variable(1.0)
    optimizer = optim.SGD([a], lr=1)
    for _ in range(2):
        (a * 1).backward()
        (a * 2).backward()
        optimizer.step()
        a.grad[...] = 0
    assert a.item() == -5


@pytest.mark.parametrize("name", ["SGD", "Adagrad", "SparseAdam"])
@pytest.mark.parametrize(
    "look_up",
    [
        lambda table, i: mg.embedding(i, table),
        lambda table, i: mg.select(table, 0, i),
        lambda table, i: mg.take(table, i, 0),
        lambda table, i: table[i] + table[i, :] + table[7],
    ],
)
def test_a_sparse_step_allocates_nothing_the_size_of_the_table(name, look_up):
    table = mg.Variable(np.ones((100_000, 16), np.float32))
    optimizer = getattr(optim, name)([table])
    assert table.data[0, 0] == 1  # looking at the data must not make later steps copy it

    def step():
        optimizer.zero_grad()
        rows = look_up(table, np.array([7, 5, 7]))
        (rows * rows).sum().backward()
        optim.clip_grad_norm([table], 1.0)
        optimizer.step()

    step()
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
    assert np.flatnonzero((table.data != 1).any(1)).tolist() == [5, 7]


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda p: optim.SGD([]), ValueError, "no parameters"),
        (lambda p: optim.SGD(p), TypeError, "list"),
        (lambda p: optim.SGD([p.data]), TypeError, "ndarray"),
        (lambda p: optim.SGD([p * 2]), ValueError, "result of an op"),
        (lambda p: optim.SGD([p], lr=-1), ValueError, "lr"),
        (lambda p: optim.SGD([p], lr="1"), TypeError, "lr"),
        (lambda p: optim.SGD([p], nesterov=True), ValueError, "momentum"),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), ValueError, "betas"),
        (lambda p: optim.Adam([p], fused=True), TypeError, "fused"),
        (lambda p: optim.Adam([{"params": p, "momentum": 1}]), ValueError, "momentum"),
        (lambda p: optim.Adam([{"params": p}, {"params": p}]), ValueError, "more than one"),
    ],
)
def test_bad_arguments(make, error, words):
    with pytest.raises(error, match=words):
        make(mg.Variable([1.0]))


def test_a_state_that_does_not_fit_changes_nothing():
    other = mg.Variable(START)
    source = optim.Adam([other], lr=0.5)
    train(other, source, LOOKUPS[:1])
    optimizer = optim.Adam([mg.Variable([1.0])])
    before = optimizer.state_dict()
    with pytest.raises(ValueError, match=r"exp_avg.*\(9, 3\)"):
        optimizer.load_state_dict(source.state_dict())
    with pytest.raises(ValueError, match="no option"):
        optimizer.load_state_dict(optim.SGD([other]).state_dict())
    assert optimizer.state_dict() == before


@pytest.mark.parametrize(("order", "norm"), [(2, 13), (1, 19), (np.inf, 12)])
def test_clip_grad_norm(order, norm):
    dense, table = mg.Variable([0.0, 0.0]), mg.Variable(np.zeros((3, 1)))
    ((dense * [3, -4]).sum() + 6 * table[[2, 2]].sum()).backward()
    assert optim.clip_grad_norm([dense, table, dense], 100, order) == norm
    assert dense.grad.tolist() == [3, -4]
    optim.clip_grad_norm([dense, table], 1, order)
    np.testing.assert_allclose(dense.grad, np.array([3, -4]) / (norm + 1e-6))
    np.testing.assert_allclose(table.grad[:, 0], np.array([0, 0, 12]) / (norm + 1e-6))


def test_clipping_survives_float32_overflow_and_reports_nan():
    p = mg.Variable([0, 0], dtype=np.float32)
    p.grad = [3e30, 4e30]
    optim.clip_grad_norm(p, 1)
    np.testing.assert_allclose(p.grad, [0.6, 0.8], rtol=1e-6)
    p.grad = [np.nan, 1]
    with pytest.raises(RuntimeError, match="nan"):
        optim.clip_grad_norm(p, 1, error_if_nonfinite=True)


def test_amsgrad_can_be_turned_off_as_in_pytorch(torch):
    def trained(library, w):
        optimizer = library.Adam([w], lr=0.1, betas=(0.9, 0.5), amsgrad=True)
        for slope in (10.0, 1.0, 1.0):
            optimizer.zero_grad()
            (w * slope).backward()
            optimizer.step()
            optimizer.param_groups[0]["amsgrad"] = False
        return w.item()

    theirs = trained(torch.optim, torch.zeros((), dtype=torch.float64, requires_grad=True))
    assert trained(optim, mg.Variable(0.0)) == pytest.approx(theirs)


def test_a_limit_in_a_variable_leaves_a_sparse_gradient_an_array():
    table = mg.nn.Embedding(3, 1)
    table([1, 1]).sum().backward()
    optim.clip_grad_norm(table.parameters(), mg.tensor(1.0))
    assert type(table.weight.grad) is np.ndarray
    np.testing.assert_allclose(table.weight.grad[:, 0], [0, 1, 0], 1e-5)
