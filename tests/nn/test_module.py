"""Module, Parameter and the containers."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import minigrad as mg
from minigrad import nn, optim


class Holder(nn.Module):
    def __init__(self, **attributes):  # no super().__init__(), on purpose
        for name, value in attributes.items():
            setattr(self, name, value)


def names(pairs):
    return [name for name, _ in pairs]


def tied():
    model = Holder(table=nn.Embedding(3, 2), head=nn.Linear(2, 3, bias=False))
    model.head.weight = model.table.weight
    return model


def test_what_is_in_plain_containers_is_found():
    model = Holder(layers=[], extra={"a": (1, nn.Parameter([1.0]))}, words=["x"], seen={1})
    model.layers.append([nn.Linear(1, 1, bias=False), nn.Dropout()])
    assert names(model.named_parameters()) == ["extra.a.1", "layers.0.0.weight"]
    assert names(model.named_modules()) == ["", "layers.0.0", "layers.0.1"]
    assert not model.eval().layers[0][1].training


def test_a_set_of_layers_is_refused():
    with pytest.raises(TypeError, match="layers is a set"):
        Holder(layers={nn.Linear(1, 1)}).parameters()


def test_circles_are_walked_once():
    model = Holder(child=Holder(layer=nn.Linear(1, 1)), loop=[])
    model.child.parent = model
    model.loop.append(model.loop)
    assert list(model.state_dict()) == ["child.layer.weight", "child.layer.bias"]
    assert [module.training for module in model.eval().modules()] == [False] * 3
    assert repr(model).endswith("# 2 parameters")


def test_tied_weights_count_once_but_are_saved_under_both_names():
    model = tied()
    assert names(model.named_parameters()) == ["table.weight"]
    assert list(model.state_dict()) == ["table.weight", "head.weight"]
    assert repr(model).endswith(")  # 6 parameters")


def test_tied_weights_load_from_one_name_and_refuse_two_values():
    model = tied()
    model.load_state_dict({"head.weight": np.ones((3, 2))})
    with pytest.raises(ValueError, match="are tied"):
        model.load_state_dict({"table.weight": np.zeros((3, 2)), "head.weight": np.eye(3, 2)})
    assert_array_equal(model.table.weight.data, 1)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_keep_ties_and_buffers_and_share_nothing(clone):
    model = tied()
    model.register_buffer("count", 3)
    twin = clone(model)
    assert twin.head.weight is twin.table.weight
    assert type(twin.head.weight) is nn.Parameter
    assert_equal(twin.state_dict(), model.state_dict())
    twin.head.weight.data[...] = 0
    assert model.head.weight.data.all()


def test_a_tracked_variable_is_not_silently_left_untrained():
    model = Holder(inner=Holder(weights=[mg.Variable([1.0])]))
    for method in (model.parameters, model.state_dict):
        with pytest.raises(TypeError, match=r"weights\.0 is a tracked Variable.*nn\.Parameter"):
            method()


def test_constants_and_remembered_results_are_not_parameters():
    model = Holder(mask=mg.Variable([1.0], requires_grad=False), last=mg.Variable([1.0]) * 2)
    assert model.state_dict() == {}


def test_a_parameter_cannot_be_replaced_by_something_that_would_not_train():
    layer = nn.Linear(1, 1)
    for value in (layer.weight * 2, np.ones((1, 1))):
        with pytest.raises(TypeError, match=r"weight\.data"):
            layer.weight = value
    layer.bias = None
    assert names(layer.named_parameters()) == ["weight"]


def test_a_parameter_changes_in_place_only_under_no_grad():
    model = Holder(w=nn.Parameter([1.0, 2.0]))
    with pytest.raises(RuntimeError, match="no_grad"):
        model.w -= 1
    with pytest.raises(RuntimeError, match="no_grad"):
        model.w[0] = 5
    with mg.no_grad():
        model.w *= 2
        model.w[1] = 7
    assert model.w.is_leaf
    assert_array_equal(model.w.data, [2, 7])


def test_buffers_are_untracked_and_saved_unless_told_otherwise():
    model = Holder()
    model.register_buffer("mean", mg.Variable([1.0]))
    model.register_buffer("scratch", [0], persistent=False)
    model.register_buffer("absent", None)
    assert not model.mean.requires_grad
    model.mean = np.array([2.0])
    assert names(model.named_buffers()) == ["mean", "scratch"]
    assert model.state_dict() == {"mean": [2]}
    assert list(Holder().buffers()) == []
    with pytest.raises(TypeError, match="detach"):
        model.mean = mg.Variable([1.0]) * 2
    with pytest.raises(ValueError, match="taken"):
        model.register_buffer("train", [0])


def test_a_state_dict_shares_no_memory_with_the_model():
    layer = nn.LayerNorm(2)
    state = layer.state_dict()
    state["weight"] += 1
    assert_array_equal(layer.weight.data, 1)
    layer.load_state_dict(state)
    state["weight"] += 1
    assert_array_equal(layer.weight.data, np.float32([2, 2]), strict=True)


def test_a_failed_load_lists_every_fault_and_changes_nothing():
    layer = nn.BatchNorm1d(2)
    before = layer.state_dict()
    state = {"weight": [5, 5], "bias": [1], "running_var": ["a", "b"], "extra": 0, "more": 0}
    with pytest.raises(ValueError, match="nothing was loaded") as caught:
        layer.load_state_dict(state)
    for part in [
        "'bias' of shape (1,) does not fit a Variable of shape (2,)",
        "'running_var' of dtype <U1",
        "missing keys: 'running_mean', 'num_batches_tracked'",
        "unexpected keys: 'extra', 'more'",
    ]:
        assert part in str(caught.value)
    assert_equal(layer.state_dict(), before)


def test_integers_that_would_wrap_are_not_loaded():
    model = nn.Module()
    model.register_buffer("ids", np.int32([1]))
    with pytest.raises(ValueError, match="'ids' has values that do not fit in int32"):
        model.load_state_dict({"ids": np.array([3_000_000_000])})


def test_pytorchs_tensors_load_as_they_are(torch):
    layer, theirs = nn.BatchNorm1d(2), torch.nn.BatchNorm1d(2)
    theirs(torch.eye(2))
    layer.load_state_dict(theirs.state_dict())
    assert layer.num_batches_tracked.item() == 1


def test_a_lenient_load_reports_what_it_skipped():
    layer = nn.LayerNorm(1)
    assert layer.load_state_dict({"bias": [4], "x": 0}, strict=False) == (["weight"], ["x"])
    assert layer.bias.item() == 4
    with pytest.raises(TypeError, match=r"mg\.load"):
        layer.load_state_dict("model.safetensors")


def test_names_that_collide_are_refused():
    with pytest.raises(ValueError, match="both named"):
        Holder(w={1: nn.Parameter(1.0), "1": nn.Parameter(2.0)}).state_dict()


def test_conversion_keeps_the_objects_so_an_optimizer_still_trains_them():
    layer = nn.BatchNorm1d(1)
    optimizer = optim.SGD(layer.parameters(), lr=1)
    layer.weight.requires_grad = False
    layer([[0.0], [1.0]]).sum().backward()
    layer.double()([[0.0], [1.0]]).sum().backward()
    optimizer.step()
    assert_array_equal(layer.bias.data, np.float64([-4]), strict=True)
    assert [a.dtype.name for a in layer.state_dict().values()] == ["float64"] * 4 + ["int64"]
    assert not layer.weight.requires_grad


@pytest.mark.parametrize("dtype", ["float64", "float16"])
def test_conversion_between_forward_and_backward_loses_no_gradient(dtype):
    layer = nn.Linear(1, 1)
    output = layer([3.0])
    layer.to(dtype)
    output.backward()
    assert_array_equal(layer.weight.grad, np.array([[3]], dtype), strict=True)


def test_freezing_and_zero_grad():
    model = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
    model[0].requires_grad_(False)
    model([1.0]).backward()
    assert [p.grad is None for p in model.parameters()] == [True, True, False, False]
    assert repr(model).endswith("# 4 parameters, 2 frozen")
    model.zero_grad()
    assert all(p.grad is None for p in model.parameters())


def test_apply_visits_children_first_and_once():
    leaf, seen = nn.ReLU(), []
    model = nn.Sequential(leaf, nn.Sequential(leaf))
    assert model.apply(seen.append) is model
    assert seen == [leaf, model[1], model]


def test_a_child_can_override_train():
    class Frozen(nn.Module):
        def train(self, mode=True):
            return super().train(False)

    assert [m.training for m in nn.Sequential(Frozen()).train().modules()] == [True, False]


def test_sequential_acts_as_a_list():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Sigmoid()
    model = nn.Sequential(a).append(b).insert(0, c)
    assert (list(model), len(model), model[-1], list(model[1:])) == ([c, a, b], 3, b, [a, b])
    del model[0]
    model[1] = c
    with pytest.raises(TypeError, match="holds modules"):
        model.extend([b, mg.relu])
    assert list(model.named_children()) == [("0", a), ("1", c)]
    assert model(np.array(-3.0)) == 0.5


def test_named_layers():
    model = nn.Sequential({"first": nn.Linear(1, 1), "second": nn.ReLU()}).append(nn.Tanh())
    assert names(model.named_children()) == ["first", "second", "2"]
    table = nn.ModuleDict({"a": model})
    table["b"] = model.first
    del table["a"]
    assert dict(table) == {"b": table.b}
    with pytest.raises(ValueError, match="taken"):
        table["training"] = model


def test_repr_shows_the_arguments_that_differ_from_the_defaults():
    assert repr(nn.Conv2d(1, 200, 3, padding=1, bias=False)) == (
        "Conv2d(in_channels=1, out_channels=200, kernel_size=(3, 3), padding=(1, 1), bias=False)"
        "  # 1,800 parameters"
    )


def test_a_module_without_forward_says_so():
    with pytest.raises(NotImplementedError, match="Holder has no forward"):
        Holder()(1)
