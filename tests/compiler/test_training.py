"""A compiled step trains as the plain one does."""

import copy
import functools
import gc
import pickle
import threading

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.compiler import native
from tests.ops.checks import assert_close, assert_same

pytestmark = pytest.mark.usefixtures("tier")
F64 = {"dtype": np.float64}


class Trainer:
    """A model with its optimizer. Two made alike can be stepped side by side."""

    def __init__(self, make, optimizer=optim.Adam, clip=None, **options):
        mg.seed(0)
        self.model, self.clip, self.losses = make(), clip, []
        self.optimizer = optimizer(self.model.parameters(), **{"lr": 0.05} | options)
        self.dice = mg.get_rng_state()

    def step(self, x, y):
        self.optimizer.zero_grad()
        loss = mg.cross_entropy(self.model(x), y)
        loss.backward()
        norm = self.clip and optim.clip_grad_norm(self.model.parameters(), self.clip)
        self.optimizer.step()
        return loss, norm

    def take(self, step, *batch):
        mg.set_rng_state(self.dice)
        loss, norm = step(*batch)
        self.dice = mg.get_rng_state()
        self.losses.append(loss.item())
        return loss, norm

    def state(self):
        grads = [p.grad for p in self.model.parameters()]
        kept = self.optimizer.state_dict()["state"]
        return mg.ravel_tree([self.model.state_dict(), grads, kept])[0]


class Twins:
    def __init__(self, *args, kind=Trainer, **options):
        self.both = self.plain, self.compiled = [kind(*args, **options) for _ in range(2)]
        self.step = mg.compile(self.compiled.step)

    def take(self, *batch):
        expected = self.plain.take(self.plain.step, *batch)
        found = self.compiled.take(self.step, *batch)
        assert list(map(type, found)) == list(map(type, expected))
        assert_close(mg.ravel_tree(found[0].detach())[0], [expected[0].item()], 1e-8, 1e-10)
        assert found[1] == pytest.approx(expected[1])
        assert self.plain.dice == self.compiled.dice

    def check(self):
        assert_close(self.compiled.state(), self.plain.state(), 1e-6, 1e-8)

    def train(self, shape, steps=6, seed=0):
        random = np.random.default_rng(seed)
        for _ in range(steps):
            x = random.normal(size=shape) if shape[-1] != 3 else random.integers(-4, 9, shape)
            self.take(x, random.integers(3, size=shape[0]))
        self.check()


def mlp():
    return nn.Sequential(nn.Linear(5, 19, **F64), nn.ReLU(), nn.Linear(19, 3, **F64))


def regularised():
    layers = nn.Linear(5, 8, False, **F64), nn.BatchNorm1d(8, **F64), nn.Dropout(0.3)
    return nn.Sequential(*layers, nn.GELU(), nn.Linear(8, 3, **F64))


def convolutional():
    return nn.Sequential(
        *(nn.Conv2d(2, 4, 3, padding=1, **F64), nn.Tanh(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 6, 2, groups=2, **F64), nn.AvgPool2d(2, 1), nn.Flatten()),
        nn.Linear(24, 3, **F64),
    )


def embedded():
    return nn.Sequential(nn.Embedding(9, 4, **F64), nn.Flatten(), nn.Linear(12, 3, **F64))


class Recurrent(nn.Module):
    def __init__(self, kind=nn.LSTM):
        self.layer = kind(4, 5, 2, batch_first=True, bidirectional=True, **F64)
        self.out = nn.Linear(10, 3, **F64)

    def forward(self, x):
        return self.out(self.layer(x)[0].mean(1))


class Attending(nn.Module):
    def __init__(self):
        self.attention = nn.MultiheadAttention(4, 2, 0.1, False, batch_first=True, **F64)
        self.blocks = [mg.recompute(nn.Sequential(nn.LayerNorm(4, **F64), nn.Dropout(0.2)))]
        self.out = nn.Linear(4, 3, **F64)

    def forward(self, x):
        x = x + self.attention(x, x, x, is_causal=True)[0]
        return self.out(self.blocks[0](x)[:, -1])


MODELS = {
    "mlp": (mlp, (7, 5)),
    "regularised": (regularised, (7, 5)),
    "convolutional": (convolutional, (9, 2, 8, 8)),
    "embedded": (embedded, (7, 3)),
    "lstm": (Recurrent, (2, 3, 4)),
    "gru": (lambda: Recurrent(nn.GRU), (2, 3, 4)),
    "attending": (Attending, (2, 5, 4)),
}
OPTIMIZERS = [
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "maximize": True}),
    (optim.Adam, {"weight_decay": 0.1, "amsgrad": True}),
    (optim.AdamW, {"maximize": True}),
    (optim.SparseAdam, {}),
    (optim.Adagrad, {"lr_decay": 0.1}),
    (optim.RMSprop, {"centered": True, "momentum": 0.5}),
]


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_model(name):
    make, shape = MODELS[name]
    twins = Twins(make)
    twins.train(shape)
    assert twins.step.replays == 5


@pytest.mark.parametrize("clip", [None, 0.5])
@pytest.mark.parametrize("name", ["mlp", "embedded"])
@pytest.mark.parametrize(("kind", "options"), OPTIMIZERS)
def test_each_optimizer_with_dense_and_sparse_gradients(kind, options, name, clip):
    make, shape = MODELS[name]
    twins = Twins(make, kind, clip, **options)
    twins.train(shape)
    assert twins.step.replays == 5


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop])
def test_a_schedule_of_rate_and_momentum_needs_no_new_program(kind):
    twins = Twins(mlp, kind)
    schedules = [optim.lr_scheduler.OneCycleLR(t.optimizer, 0.05, 10) for t in twins.both]
    for seed in range(5):
        twins.train((7, 5), 1, seed)
        for schedule in schedules:
            schedule.step()
    assert twins.step.replays == 4


def test_momentum_can_be_turned_on_and_off():
    twins = Twins(mlp, optim.SGD)
    for momentum in (0.0, 0.9, 0.5, 0.0, 0.7):
        for trainer in twins.both:
            trainer.optimizer.param_groups[0]["momentum"] = momentum
        twins.train((7, 5), 2)
    assert twins.step.replays == 8


CHANGES = {
    "eval": lambda t: t.model.eval(),
    "freeze": lambda t: t.model[0].requires_grad_(False),
    "dropout rate": lambda t: setattr(t.model[2], "p", 0.6),
    "layer": lambda t: t.model.__setitem__(3, nn.Tanh()),
    "appended layer": lambda t: t.model.append(nn.Tanh()),
    "weights": lambda t: t.model[0].weight.data.fill(0.25),
    "new weights": lambda t: setattr(t.model[4].bias, "data", [1.0, 2.0, 3.0]),
    "betas": lambda t: t.optimizer.param_groups[0].update(betas=(0.5, 0.6)),
    "decay": lambda t: t.optimizer.param_groups[0].update(weight_decay=0.5),
    "state": lambda t: t.optimizer.load_state_dict({**t.optimizer.state_dict(), "state": {}}),
    "optimizer": lambda t: setattr(t, "optimizer", optim.SGD(t.model.parameters(), 0.1)),
    "clip": lambda t: setattr(t, "clip", 0.1),
    "seed": lambda t: setattr(t, "dice", np.random.PCG64(5).state),
}


@pytest.mark.parametrize("change", CHANGES)
def test_whatever_changes_between_steps_is_followed(change):
    twins = Twins(regularised)
    twins.train((7, 5), 3)
    for trainer in twins.both:
        CHANGES[change](trainer)
    twins.train((7, 5), 3)
    assert twins.step.replays >= 4


def test_a_short_last_batch_gets_a_program_of_its_own():
    twins = Twins(mlp)
    for _ in range(3):
        twins.train((7, 5), 2)
        twins.train((2, 5), 1)
    assert twins.step.replays == 7


def test_a_second_model_reuses_machine_code_that_outlives_the_first(monkeypatch):
    if not native.load():
        pytest.skip("machine code is the native back end's")
    from minigrad.compiler.native import runtime

    Twins(mlp).train((7, 5), 4)
    monkeypatch.setattr(runtime, "_built", lambda text: pytest.fail("it was built again"))
    second = Twins(mlp)
    second.train((7, 5), 4)
    replays = second.step.replays
    runtime._builds_of.cache_clear()
    gc.collect()
    second.train((7, 5), 4)
    assert second.step.replays == replays + 4


@pytest.mark.parametrize("warm", [0, 3])
def test_a_call_that_fails_changes_nothing(warm):
    twins = Twins(regularised)
    twins.train((7, 5), warm)
    before, dice = twins.compiled.state(), mg.get_rng_state()
    with pytest.raises(IndexError, match="cross_entropy: label 3 is out of range"):
        twins.step(np.ones((7, 5)), np.full(7, 3))
    assert_same(twins.compiled.state(), before)
    assert mg.get_rng_state() == dice
    twins.train((7, 5), 2)


def test_a_bad_index_is_an_error_in_a_replay():
    twins = Twins(embedded)
    twins.train((7, 3), 2)
    for bad in (9, -10, 2**62):
        with pytest.raises(IndexError, match=f"index {bad} is out of range"):
            twins.step(np.full((7, 3), bad), np.zeros(7, int))
    twins.train((7, 3), 2)


class Adversaries(Trainer):
    """The second loss uses weights that the first update has changed."""

    def step(self, x, y):
        self.optimizer.zero_grad()
        (self.model(x) ** 2).mean().backward()
        self.optimizer.step()
        return super().step(x, y)


def test_two_updates_in_one_call_and_a_failure_between_them():
    twins = Twins(mlp, kind=Adversaries)
    twins.train((7, 5))
    with pytest.raises(IndexError):
        twins.step(np.ones((7, 5)), np.full(7, 3))
    twins.train((7, 5))
    assert twins.step.replays == 11


class ByHand(Trainer):
    def step(self, x, y):
        self.model.train()
        loss = mg.cross_entropy(self.model(x), y)
        loss.backward()
        with mg.no_grad():
            for weight in self.model.parameters():
                weight.grad *= 0.5
                weight -= self.optimizer.param_groups[0]["lr"] * weight.grad
        self.model.zero_grad()
        return loss, None


def test_updates_written_by_hand_and_a_mode_that_the_step_sets():
    twins = Twins(regularised, kind=ByHand)
    for rate in (0.1, 0.2, 0.3):
        for trainer in twins.both:
            trainer.model.eval()
            trainer.optimizer.param_groups[0]["lr"] = rate
        twins.train((7, 5), 2)
        assert twins.compiled.model[2].training
    assert twins.step.replays == 4


class Accumulating(Trainer):
    def step(self, x, y):
        loss = mg.cross_entropy(self.model(x), y)
        loss.backward()
        return loss, None


@pytest.mark.parametrize("name", ["mlp", "embedded"])
def test_gradients_add_up_over_calls(name):
    twins = Twins(MODELS[name][0], kind=Accumulating)
    for _ in range(3):
        twins.train(MODELS[name][1], 3)
        for trainer in twins.both:
            trainer.optimizer.step()
            trainer.optimizer.zero_grad()
    assert twins.step.replays >= (7 if name == "mlp" else 2)


def test_a_sparse_update_touches_only_its_rows():
    table = nn.Embedding(50, 4)
    optimizer = optim.SGD(table.parameters(), 0.1)

    @mg.compile
    def step(index):
        optimizer.zero_grad()
        table(index).sum().backward()
        optimizer.step()

    step(np.array([1, 1, 3]))
    memory = table.weight._value.ctypes.data
    step(np.array([5, 7, 7]))
    assert table.weight._value.ctypes.data == memory
    assert_same(table.weight._slot.value.rows()[0], np.array([5, 7]))


def test_what_was_read_before_a_step_stays_as_it_was():
    trainer = Trainer(mlp)
    step, batch = mg.compile(trainer.step), (np.ones((7, 5)), np.zeros(7, int))
    step(*batch)
    weight = trainer.model[0].weight
    kept = [step(*batch)[0], weight.detach(), weight.grad, weight * weight]
    before = [np.array(x.data) for x in kept]
    step(*batch)
    for value, expected in zip(kept, before, strict=True):
        assert_same(value, expected)
    weight.grad = None
    kept[-1].sum().backward()
    assert_close(weight.grad, 2 * before[1])


def test_an_array_on_loan_sees_the_update():
    trainer = Trainer(mlp)
    step, alias = mg.compile(trainer.step), trainer.model[2].bias.data
    for _ in range(3):
        step(np.ones((7, 5)), np.zeros(7, int))
    assert alias is trainer.model[2].bias.data
    assert step.replays == 2


def test_a_seeded_run_repeats_bit_for_bit_whatever_the_threads_and_restarts(monkeypatch):
    def make():
        return nn.Sequential(nn.Linear(90, 200), nn.Dropout(), nn.GELU(), nn.Linear(200, 3))

    def run(threads, restart):
        monkeypatch.setattr("minigrad.kernels.threads._wanted", threads)
        trainer, random = Trainer(make), np.random.default_rng(0)
        for number in range(6):
            if number in (0, restart):
                step = mg.compile(trainer.step)
            trainer.take(step, random.normal(size=(150, 90)), random.integers(3, size=150))
        return trainer.state()

    assert_same(run(1, None), run(2, 3))


def test_threads_share_a_compiled_module():
    model = mg.compile(mlp())
    inputs = np.random.default_rng(0).normal(size=(4, 30, 7, 5))
    found = [None] * 4

    def work(number):
        with mg.no_grad():
            found[number] = [model(x).data for x in inputs[number]]

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_close(np.array(found), model.module(inputs))


def test_a_compiled_module_stays_a_module_and_can_be_copied():
    model = nn.Sequential(mg.compile(mlp()))
    assert list(model.state_dict()) == ["0.0.weight", "0.0.bias", "0.2.weight", "0.2.bias"]
    out = model(np.ones((2, 5)))
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(twin(np.ones((2, 5))), out)
        twin[0].module[2].bias.data += 1
        assert_close(twin(np.ones((2, 5))), out + 1)
        assert twin[0].replays == 1


@pytest.mark.parametrize("set_to_none", [True, False])
def test_clipping_takes_constant_gradients_and_a_changing_limit(set_to_none):
    def trained(wrap):
        mg.seed(0)
        model, table = nn.Linear(3, 1), nn.Embedding(4, 2)
        weights = [*model.parameters(), table.weight]
        optimizer = optim.SGD(weights, 0.1)

        @wrap
        def step(x, limit):
            optimizer.zero_grad(set_to_none)
            (model(x).mean() + table([1, 2]).sum()).backward()
            optim.clip_grad_norm(weights, limit)
            optimizer.step()

        for t in range(20):
            step(np.full((2, 3), t % 4, np.float32), 0.5 + t / 4)
        with pytest.raises(ValueError, match="max_norm"):
            step(np.ones((2, 3), np.float32), -1.0)
        return step, weights

    (step, found), (_, expected) = trained(mg.compile), trained(lambda f: f)
    for ours, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.data, plain.data, 1e-5)
    assert step.replays >= 17  # a gradient that is kept is first None, then sparse, then dense


def test_clipping_shows_in_a_constant_gradient_that_is_held():
    bias = nn.Parameter([0.0, 0.0])

    @mg.compile
    def clipped(limit):
        bias.grad = None
        (bias * [3, 4]).sum().backward()
        held = bias.grad
        optim.clip_grad_norm(bias, limit)
        return held * 1

    for limit in (1.0, 10.0, 2.5):
        np.testing.assert_allclose(clipped(limit), np.array([3, 4]) * min(limit / 5, 1), 1e-5)
    assert clipped.replays == 2


@pytest.mark.parametrize("clears", [False, True])
def test_a_change_to_a_gradient_shows_in_the_array_that_the_caller_holds(clears):
    weight = nn.Parameter([0.0, 0.0])

    @mg.compile
    def clip():
        optim.clip_grad_norm(weight, 1.0)
        weight.grad[0] *= 2
        weight.grad = None if clears else weight.grad

    for scale in (1, 2, 3):
        weight.grad = np.array([3.0, 4.0]) * scale
        held = weight.grad
        clip()
        np.testing.assert_allclose(held, [1.2, 0.8], 1e-5)
        assert weight.grad is (None if clears else held)
    assert clip.replays == 2


def test_a_gradient_with_no_axes_can_be_changed_twice():
    scale = nn.Parameter(2.0)

    @mg.compile
    def eighth(x):
        scale.grad = None
        (scale * x).sum().backward()
        gradient = scale.grad
        gradient /= 4
        gradient *= 0.5

    for x in (8.0, 16.0):
        eighth(np.array([x]))
        assert scale.grad == x / 8
    assert eighth.replays == 1


def test_a_gradient_that_is_also_an_argument_shows_its_clipping():
    weight = nn.Parameter([0.0, 0.0])
    clipped = mg.compile(lambda given: (optim.clip_grad_norm(weight, 1.0), given * 1)[1])
    for is_same in (False, True, True):
        weight.grad = [3.0, 4.0]
        found = clipped(weight.grad if is_same else weight.grad.copy())
        np.testing.assert_allclose(found, [0.6, 0.8] if is_same else [3, 4], 1e-5)


@pytest.mark.filterwarnings("ignore:compile")
@pytest.mark.parametrize("clips", [False, True])
def test_the_gradient_of_a_cached_weight_is_never_stale(clips):
    weight = functools.cache(lambda: nn.Parameter([0.0, 0.0]))

    @mg.compile
    def read():
        if clips:
            optim.clip_grad_norm(weight(), 1.0)
        return weight().grad * 1

    for given in ([3.0, 4.0], [8.0, 6.0], [0.0, 2.0]):
        weight().grad = given
        np.testing.assert_allclose(read(), given / np.linalg.norm(given) ** clips, 1e-5)
        assert type(weight().grad) is np.ndarray


def test_the_source_takes_a_weight_whose_gradient_alone_is_read():
    weight = nn.Parameter([0.0, 0.0])
    weight.grad = [3.0, 4.0]

    def scaled(x):
        return x * weight.grad

    exec(mg.to_source(scaled, np.ones(2)), names := {})
    assert names["scaled"](np.full(2, 2.0), weight).tolist() == [6, 8]
