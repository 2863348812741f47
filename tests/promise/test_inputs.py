import operator
import pickle

import numpy as np
import pytest

import minigrad as mg
from minigrad import Variable, nn

SQUARE = np.eye(2)
DOORS = [
    Variable,
    nn.Parameter,
    nn.Linear(2, 2),
    mg.exp,
    lambda a: Variable(SQUARE) * a,
    lambda a: Variable(SQUARE) > a,
    lambda a: Variable([a, a]),
    lambda a: Variable([a, a], dtype=float),
    lambda a: mg.mse_loss(Variable(SQUARE), a),
    lambda a: mg.cross_entropy(Variable(SQUARE), a),
    lambda a: mg.where(a > 0, Variable(SQUARE), 0),
    lambda a: Variable(SQUARE)[a.astype(int)],
    lambda a: mg.stack([a, SQUARE]),
    lambda a: mg.searchsorted(a.astype(int), 1),
    lambda a: setattr(Variable(SQUARE), "data", a),
    lambda a: setattr(Variable(SQUARE), "grad", a),
    lambda a: Variable(SQUARE, False).__setitem__(..., a),
    lambda a: mg.no_grad()(Variable(SQUARE).__setitem__)(..., a),
    lambda a: (Variable(SQUARE) * 2).backward(a),
    lambda a: np.concatenate([Variable(SQUARE, False), a]),
    mg.grad(mg.sum),
    lambda a: mg.jvp(mg.sin, (SQUARE,), (a,)),
    mg.vmap(mg.sin),
    lambda a: mg.vmap(lambda x, y: x + y, (0, None))(SQUARE, a),
    lambda a: mg.gradcheck(mg.sin, a),
    lambda a: mg.data.batches(a, batch_size=1),
    lambda a: mg.functional_call(nn.Linear(2, 2), {"weight": a}, SQUARE),
    lambda a: mg.Op(lambda x: x)(a),
    mg.ravel_tree,
]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("make", [lambda a: np.ma.array(a, mask=a == 0), np.matrix])
def test_masked_arrays_and_matrices_are_refused(door, make):
    with pytest.raises(TypeError, match=r"mask|matrix"):
        door(make(SQUARE))


@pytest.mark.parametrize("other", [[100], (100,), np.int64(100), np.uint8(100), 3, [1.5], [True]])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, bool])
def test_integers_promote_as_in_numpy(dtype, other):
    x = np.array([2], dtype)
    found, expected = Variable(x) * other, x * other
    assert (found.dtype, found.data.tolist()) == (expected.dtype, expected.tolist())


class Duck:
    def __array_ufunc__(self, *args, **kwargs):
        return "duck"

    def __array_function__(self, *args):
        return "duck"

    def __rmul__(self, other):
        return "duck"

    def __array__(self, *args, **kwargs):
        return np.ones(1)


class OptsOut:
    __array_ufunc__ = None

    def __radd__(self, other):
        return "opted out"


def test_foreign_types_get_their_turn():
    v = Variable([2.0])
    assert v * Duck() == np.multiply(v, Duck()) == np.concatenate([v, Duck()]) == "duck"
    assert v + OptsOut() == operator.iadd(v * 1, OptsOut()) == "opted out"
    assert Variable(2.0) ** 2 == pytest.approx(4)
    assert v * v == pytest.approx([4])
    assert np.allclose(v, v * 1) is True
    assert (v == object()) is False
    with pytest.raises(TypeError, match="unsupported operand"):
        v - "text"


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.linalg.norm(a, 3, axis=0),
        lambda a: np.linalg.norm(a, "nuc"),
        lambda a: np.pad(a, 1, mode="mean"),
        lambda a: np.pad(a, 1, mode="reflect", reflect_type="odd"),
        lambda a: np.pad(a, 1, constant_values=(1, 2)),
        lambda a: np.unique(a, return_index=True)[1],
        lambda a: np.sum(a, dtype=np.float32, where=a > 0),
        lambda a: np.reshape(a, 4, order="F"),
        lambda a: np.take(a, [9], mode="clip"),
        lambda a: np.einsum(a, [0, 1], [1]),
        lambda a: np.diff(a, prepend=0),
        lambda a: np.sin(a, out=np.empty((2, 2))),
        lambda a: np.block([[a], [a]]),
        lambda a: np.full_like(a, a[0, 0]),
        lambda a: np.stack([a, a], dtype=np.float32),
    ],
)
def test_under_no_grad_every_numpy_function_and_option_runs(call):
    a = np.array([[1.0, -2.0], [3.0, 4.0]])
    with mg.no_grad():
        np.testing.assert_allclose(call(Variable(a)), call(a))


def test_an_unpickled_array_takes_the_quick_path(monkeypatch):
    array = pickle.loads(pickle.dumps(np.ones(3, np.float32)))
    v = pickle.loads(pickle.dumps(Variable(array)))
    monkeypatch.setattr("minigrad.core.dtypes.unify", None)
    mg.exp(v * array + 1).sum().backward()
    assert v.dtype is np.dtype(np.float32)
