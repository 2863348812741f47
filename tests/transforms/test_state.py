"""Buffers, attributes and hooks under functional_call, the transforms and gradcheck."""

from contextlib import nullcontext
from dataclasses import make_dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import minigrad as mg
from minigrad import Variable, nn

RANDOM = np.random.default_rng(0)


class Doubling(nn.Module):
    """Each call doubles the buffer, and then multiplies by it."""

    def __init__(self, how, shape=()):
        self.how, self.w = how, nn.Parameter(np.ones(1))
        self.register_buffer("scale", mg.Variable(np.full(shape, 0.5), False) * 2)

    def forward(self, x):
        if self.how == "alias":
            scale = self.scale
            scale *= 2
        elif self.how == "attribute":
            self.scale *= 2
        elif self.how == "item":
            self.scale[...] = self.scale * 2
        else:
            self.scale = self.scale * 2
        return (self.w * x * self.scale).sum()


each_way = pytest.mark.parametrize("how", ["alias", "attribute", "item", "rebinding"])


@each_way
@pytest.mark.parametrize("shape", [(), (1,)])
@pytest.mark.parametrize("use", ["arrays", "variable", "vmap", "compile"])
def test_a_buffer_is_updated_in_the_state_and_not_in_the_module(how, shape, use):
    model, w, scale = Doubling(how, shape), np.ones(1), np.ones(shape)

    def loss(w, scale):
        return mg.functional_call(model, {"w": w, "scale": scale}, 1.0), scale

    step = mg.grad(loss, has_aux=True)
    if use == "vmap":
        step, w, scale = mg.vmap(step), w[None], scale[None]
    elif use != "arrays":
        step, scale = mg.compile(step) if use == "compile" else step, Variable(scale, False)
    for expected in (2, 4, 8):
        gradient, scale = step(w, scale)
        assert (gradient.item(), scale.item(), model.scale.item()) == (expected, expected, 1)
    assert use != "compile" or step.replays


@each_way
def test_a_buffer_with_no_axes_is_updated_under_a_transform(how):
    model = Doubling(how)
    assert [mg.grad(model)(1.0).item() for _ in range(2)] == [2, 4]


@each_way
def test_gradcheck_leaves_a_buffer_alone_and_jvp_updates_it_once(how):
    model = Doubling(how)
    with pytest.raises(RuntimeError, match="two runs") if how == "rebinding" else nullcontext():
        assert mg.gradcheck(model, 1.0, params=model)
    assert model.scale.item() == 1
    mg.jvp(lambda x: mg.gradients(model(x) ** 2, x, create_graph=True), (1.0,), (1.0,))
    assert model.scale.item() == 2


@each_way
@pytest.mark.parametrize("kind", [np.array, lambda x: Variable(x, False)])
def test_they_do_so_through_functional_call_too(how, kind):
    model, state = Doubling(how), {"scale": kind(5.0)}

    def f(x):
        return mg.functional_call(model, state, x)

    assert mg.gradcheck(f, 1.0)
    assert (state["scale"].item(), model.scale.item()) == (5, 1)
    found = mg.jvp(lambda x: mg.gradients(f(x) ** 2, x, create_graph=True), (1.0,), (1.0,))
    assert (found, state["scale"].item(), model.scale.item()) == ((200, 200), 10, 1)


@pytest.mark.filterwarnings("ignore:compile.*the values in a Variable")
@pytest.mark.parametrize("wrap", [lambda f: f, mg.compile])
@pytest.mark.parametrize("closes_over", [False, True])
def test_a_cumulative_average_in_arrays(wrap, closes_over):
    norm = nn.BatchNorm1d(1, momentum=None)
    state = norm.state_dict()

    @wrap
    @mg.grad
    def slope(x, given):
        return mg.functional_call(norm, given or state, x).sum()

    for mean in (1, 11, 21):
        slope(np.array([[mean - 1.0], [mean + 1.0]]), None if closes_over else state)
    assert (state["running_mean"].item(), state["num_batches_tracked"]) == (pytest.approx(11), 3)


@pytest.mark.parametrize("scale", [1.0, np.float64(1), np.broadcast_to(1.0, ())])
def test_an_update_that_the_state_cannot_take_is_reported(scale):
    with pytest.warns(mg.GradientWarning, match="update of 'scale' is lost.*np.array"):
        mg.functional_call(Doubling("attribute"), {"scale": scale}, 1.0)


@pytest.mark.parametrize("new", [None, np.ones(2), 0.5])
def test_a_buffer_that_no_longer_fits_the_state_is_reported(new):
    model = Doubling("")
    model.forward = lambda: setattr(model, "scale", new)
    with pytest.warns(mg.GradientWarning, match="no longer has the shape"):
        mg.functional_call(model, {"scale": np.array(1)})
    assert_equal(getattr(model.scale, "data", None), new)


def test_each_example_may_add_to_a_state_of_its_own():
    model = Doubling("")
    model.forward = lambda x: model.scale.__iadd__(x)

    def f(x):
        return mg.functional_call(model, {"scale": Variable(5.0, False)}, x)

    assert_equal(mg.vmap(f)(np.arange(3.0)), [5, 6, 7])
    assert model.scale.item() == 1


def module_of(forward, **attributes):
    module = nn.Module()
    module.w, module.forward = nn.Parameter([1.0, 2.0]), lambda *args: forward(module, *args)
    for name, value in attributes.items():
        if isinstance(value, np.ndarray):
            module.register_buffer(name, value)
        else:
            setattr(module, name, value)
    return module


W = np.array([5.0, 6.0])


@pytest.mark.parametrize(
    "kind",
    [SimpleNamespace, *(make_dataclass("Pair", "ab", frozen=True, slots=s) for s in (False, True))],
)
def test_a_weight_that_leaves_the_call_keeps_the_states_value(kind):
    inner, seen = module_of(lambda m: m.w), []
    inner.register_forward_hook(lambda module, args, output: seen.append(output))
    model = module_of(lambda m: kind(a=m.inner(), b=({0: [m.inner.w]},)), inner=inner)

    def f(w):
        found = mg.functional_call(model, {"inner.w": w})
        return (found.a * found.b[0][0][0] * seen[-1]).sum()

    assert_equal(mg.value_and_grad(f)(W), (341, 3 * W**2))
    assert_equal(inner.w.data, [1, 2])


def test_a_weight_stays_the_object_that_caches_and_dicts_know():
    def forward(m):
        cache[:] = cache or [m.w]
        return (cache[0] * masks[m.w]).sum()

    model, cache = module_of(forward), []
    masks = {model.w: np.array([1, 0])}
    assert [mg.functional_call(model, {"w": k * W}).item() for k in (1, 2)] == [5, 10]
    assert model().item() == 1


def test_gradcheck_puts_back_a_running_average_and_leaves_a_cache():
    def forward(m, x):
        if x.shape not in m.shapes:
            m.shapes.add(x.shape)
            m.ramp = np.arange(x.size)
        m.mean = 0.9 * m.mean + 0.1 * x.detach()
        return x * m.w * m.ramp

    model = module_of(forward, mean=np.zeros(2), shapes=set())
    assert mg.gradcheck(model, W, params=model)
    assert_equal(model.mean.data, [0, 0])
    assert_equal(model(Variable(W)).data, [0, 12])


def test_a_buffer_with_no_axes_can_be_shared():
    first, second, shared = nn.Module(), nn.Module(), mg.ones(3).mean()
    for module in (first, second):
        module.register_buffer("t", shared)
    first.t[...] = 5
    assert second.t.item() == 5


def test_a_module_may_remember_a_transforms_input():
    def f(x):
        model.latest = x
        return mg.functional_call(model, {"w": W}, x)

    model = module_of(lambda m, x: (m.w * x).sum())
    assert mg.jvp(f, (1.0,), (1.0,))[1] == mg.grad(f)(1.0) == 11


def test_a_closure_follows_the_state_and_an_argument_does_not():
    model = module_of(lambda m, x: (own * x).sum())
    own = model.w
    slope = mg.grad(lambda w: mg.functional_call(model, {"w": w}, own))(W)
    assert_equal(slope.data, [1, 2])
    mg.functional_call(model, {"w": W}, own).backward()
    assert_equal(own.grad, W)


def test_a_buffer_that_is_handed_on_to_another():
    def forward(m):
        m.earlier, m.latest = m.latest, m.earlier + m.latest

    model = module_of(forward, earlier=np.ones(1), latest=np.full(1, 2.0))
    mg.functional_call(model, state := {"latest": np.full(1, 20.0)})
    assert (model.earlier.item(), model.latest.item(), state["latest"].item()) == (20, 2, 21)


def test_every_name_of_a_shared_buffer_is_updated_and_a_view_writes_through():
    norm, x = nn.BatchNorm1d(1), np.array([[9.0], [11.0]])
    model, means = nn.Sequential(norm, norm), Variable(np.zeros((2, 1), np.float32), False)
    state = model.state_dict()
    for _ in range(2):
        mg.functional_call(model, state, x)
    assert state["0.num_batches_tracked"] == state["1.num_batches_tracked"] == 4
    mg.functional_call(norm, {"running_mean": means[1]}, x)
    assert_allclose(means.data, [[0], [1]])


def test_a_tracked_update_needs_a_variable_to_carry_it():
    def forward(m):
        m.h[...] = m.h * m.w + 1
        return m.h.sum()

    def twice(w, h):
        mg.functional_call(model, state := {"w": w, "h": h})
        return mg.functional_call(model, state)

    model = module_of(forward, h=np.ones(2))
    assert_equal(mg.grad(twice)(W, Variable(np.ones(2), False)), 2 * W + 1)
    with pytest.warns(mg.GradientWarning, match="Give a Variable"):
        mg.grad(twice)(W, np.ones(2))


def test_reading_a_weight_is_no_update_and_clamping_it_leaves_it_a_leaf():
    def clamping(m):
        with mg.no_grad():
            m.w[...] = mg.clamp(m.w, 0, 5.5)
        return (m.w**2).sum()

    reading = module_of(lambda m: m.w.data.max())
    assert mg.functional_call(reading, {"w": np.broadcast_to(3.0, 2)}) == 3
    model, w = module_of(clamping), nn.Parameter(W)
    mg.functional_call(model, {"w": w}).backward()
    assert_equal((w.data, w.grad), ([5, 5.5], [10, 11]))
    assert mg.jvp(lambda w: mg.functional_call(model, {"w": w}), (W,), (np.ones(2),))[1] == 21


def test_integer_weights_do_not_truncate_the_input():
    layer = nn.Linear(2, 1, bias=False)
    assert mg.functional_call(layer, {"weight": [[1, 2]]}, np.array([0.5, 0.25])).item() == 1


def with_a_backward_pass(f):
    return mg.jvp(lambda x: mg.gradients(f(x) * x, x, create_graph=True), (1.0,), (1.0,))[0]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_flag_is_put_back_along_with_what_it_guards(in_place):
    def forward(m, x):
        if not m.ready and in_place:
            m.scale.data[...] = 2
        elif not m.ready:
            m.scale = np.array(2.0)
        m.ready = True
        return m.w.sum() * x * m.scale

    model = module_of(forward, scale=np.array(0.0), ready=False)
    assert with_a_backward_pass(model).item() == 12


@pytest.mark.parametrize("is_held", [False, True])
def test_a_write_through_data_counts_once_when_jvp_starts_again(is_held):
    def forward(m, x):
        m.scale.data *= 2
        return x * m.scale

    model = module_of(forward, scale=np.array(1.0))
    held = model.scale.data if is_held else None
    assert with_a_backward_pass(model) == 4
    assert (held or model.scale).item() == 2


def test_a_number_stays_one_when_a_buffer_is_made_of_it():
    def f(x):
        model.scale = alias = number = x.detach() * 1
        alias += 1
        return x * number

    model = Doubling("")
    assert mg.grad(f)(3.0) == 3


def test_a_hook_acts_in_a_jacobian_of_any_shape_and_not_in_jvp():
    def f(x):
        y = 2 * x
        y.register_hook(lambda g: mg.clamp(g, -0.1, 0.1))
        return mg.concatenate([y, y * y])

    assert_allclose(mg.jacobian(f)(np.ones(1)), [[0.2], [0.2]])
    assert_allclose(mg.jvp(f, (np.ones(1),), (np.ones(1),))[1], [2, 8])


def test_nests_of_mixed_kinds():
    vector, unravel = mg.ravel_tree([1j, 2.0])
    assert [(leaf.item(), leaf.dtype.kind) for leaf in unravel(vector)] == [(1j, "c"), (2, "f")]
    assert unravel(vector * 1j)[1] == 2j
    with pytest.raises(ValueError, match="list or tuple"):
        mg.tree_map(np.add, [1.0, 2.0], {0: 5.0, 1: 6.0})


def test_under_gradcheck_a_rule_may_read_what_forward_set_on_the_module():
    def forward(m, x):
        m.factor = 3
        triple = mg.Op(lambda x: 3 * x)
        triple.backward(x=lambda g: g * m.factor)
        return triple(x) * m.w

    model = module_of(forward)
    assert mg.gradcheck(model, W, params=model)


def test_gradcheck_puts_back_statistics_that_are_views_of_an_array():
    statistics, x = np.ones((2, 2)), RANDOM.normal(size=(3, 2))
    assert mg.gradcheck(lambda x: mg.batch_norm(x, *statistics, training=True) ** 3, x)
    assert_equal(statistics, 1)


@pytest.mark.parametrize("slope", [mg.grad, lambda f: lambda x: mg.jvp(f, (x,), (x,))])
def test_an_input_that_is_put_into_a_buffer_is_reported(slope):
    model = Doubling("")
    with pytest.warns(mg.GradientWarning, match="is a buffer, so no gradient"):
        slope(lambda x: setattr(model, "scale", x) or model.scale * x)(3.0)


def training(clear):
    """A function that takes a step of training, and one that tells all that the step changes."""
    w, table = Variable([1.0, 2.0]), Variable(np.ones((50, 1)))
    optimizer = mg.optim.SGD([w, table], lr=0.25, momentum=0.5)
    group = optimizer.param_groups[0]
    halving = mg.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    plateau = mg.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=1)

    def backward():
        ((w * w).sum() + 3 * table[[4]].sum()).backward()

    def step(x):
        mg.optim.clip_grad_norm([w, table], 2.0)
        w.grad[0] *= 3
        backward()
        mg.optim.clip_grad_norm([w, table], 4.0)
        optimizer.step()
        halving.step()
        plateau.step(1.0)
        clear(optimizer, w, table)
        backward()
        return x * x * w.detach().sum()

    def state():
        saved = [part.state_dict() for part in (optimizer, halving, plateau)]
        return [(v.data.copy(), v.grad.copy()) for v in (w, table)], group["lr"], saved

    backward()
    return step, state


def set_to_none(_, *weights):
    for weight in weights:
        weight.grad = None


each_clearing = pytest.mark.parametrize(
    "clear", [set_to_none, lambda o, *_: o.zero_grad(), lambda o, *_: o.zero_grad(False)]
)


@each_clearing
@pytest.mark.parametrize("earlier_steps", [0, 2])
def test_a_step_of_training_counts_once_when_jvp_starts_again(clear, earlier_steps):
    (step, state), (plain_step, plain_state) = training(clear), training(clear)
    for _ in range(earlier_steps):
        step(1.0), plain_step(1.0)
    assert_allclose(with_a_backward_pass(step).item(), 3 * plain_step(1.0).item())
    assert_equal(state(), plain_state())


@each_clearing
def test_gradcheck_takes_back_a_step_of_training(clear):
    (step, state), (plain_step, plain_state) = training(clear), training(clear)
    assert mg.gradcheck(step, 1.5)
    step(1.0), plain_step(1.0)
    assert_equal(state(), plain_state())


def test_gradcheck_leaves_a_gradient_that_the_function_clears():
    layer = nn.Linear(1, 1)
    layer(np.array([3.0])).backward()
    assert mg.gradcheck(lambda x: layer.zero_grad() or layer(x), np.ones(1))
    assert layer.weight.grad == 3


@pytest.mark.parametrize("steps", [False, True])
def test_a_compiled_jvp_that_starts_again_changes_things_once(steps):
    def after_six_calls(transformed):
        w = Variable([1.0, 2.0])
        optimizer = mg.optim.SGD([w], lr=0.1, momentum=0.9)

        def f(x):
            (w * w).sum().backward()
            if steps:
                optimizer.step()
                optimizer.zero_grad()
            return x * w.detach().sum()

        function = transformed(f)
        for _ in range(6):
            function()
        return w.data if steps else w.grad

    compiled = after_six_calls(lambda f: mg.compile(lambda: with_a_backward_pass(f)))
    assert_allclose(compiled, after_six_calls(lambda f: lambda: f(1.0)))


@pytest.mark.parametrize("run", [with_a_backward_pass, lambda f: mg.gradcheck(f, 1.0)])
def test_a_schedule_that_the_function_makes_at_first_use_stays_whole(run):
    w, made = Variable(1.0), []
    optimizer = mg.optim.SGD([w], lr=0.5)

    def f(x):
        w.grad = 1.0
        optimizer.step()
        made[:] = made or [mg.optim.lr_scheduler.LinearLR(optimizer, 0.25, total_iters=3)]
        return x * made[0].get_last_lr()[0]

    run(f)
    assert made[0].get_last_lr() == [0.125]
    made[0].step()
    assert made[0].get_last_lr() == [0.25]


def test_a_cache_that_was_filled_in_place_outlasts_a_second_run():
    def scale():
        if not cache:
            cache.append(mg.zeros(2))
            cache[0][1] = 3
        return cache[0]

    cache, x = [], np.ones(2)
    slopes = mg.jvp(lambda x: mg.gradients((scale() * x**2).sum(), x), (x,), (x,))[1]
    assert slopes.tolist() == [0, 6]
    cache.clear()
    assert mg.gradcheck(lambda x: scale() * x**2, x)
    assert scale().tolist() == [0, 3]


def test_state_that_is_made_on_first_use_is_updated_once():
    def f(x):
        state.setdefault("calls", mg.zeros(1))
        state["calls"] += 1
        state.setdefault("norm", nn.BatchNorm1d(1))(np.float32([[1], [2]]))
        return x

    state = {}
    with_a_backward_pass(f)
    assert state["calls"].item() == 1
    assert_allclose(state["norm"].running_mean, 0.15, 1e-6)


@pytest.mark.parametrize("before_the_pass", [False, True])
def test_state_that_is_both_set_up_and_updated_cannot_count_twice_unnoticed(before_the_pass):
    def f(x):
        if not cache:
            cache.append(mg.ones(2))
            cache[0] /= cache[0].sum()
        if before_the_pass:
            cache[0] += 1
        slope = mg.gradients((x**2).sum(), x, create_graph=True)
        cache[0] += 2
        return slope

    cache, x = [], np.ones(2)
    if before_the_pass:
        with pytest.warns(mg.GradientWarning, match="updated twice"):
            mg.jvp(f, x, x)
    else:
        mg.jvp(f, x, x)
        assert cache[0].tolist() == [2.5, 2.5]


def test_a_first_call_that_sets_up_where_later_ones_update_is_not_taken_for_an_update():
    def f(x):
        if cache:
            cache[0] *= 0.9
        else:
            cache.append(mg.ones(2))
            cache[0] /= cache[0].sum()
        return x

    cache = []
    with pytest.warns(mg.GradientWarning, match="updated twice"):
        with_a_backward_pass(f)
    assert_allclose(cache[0], 0.45)


def test_a_cache_whose_setting_up_reads_it_outlasts_a_second_run():
    def f(x):
        if not cache:
            cache.append(mg.ones(2))
            cache[0] /= cache[0].sum()
        return mg.gradients((cache[0] * x**2).sum(), x, create_graph=True)

    cache, x = [], np.ones(2)
    assert mg.jvp(f, x, x)[1].tolist() == [1, 1]
    cache.clear()
    assert mg.gradcheck(f, x)
    assert cache[0].tolist() == [0.5, 0.5]
