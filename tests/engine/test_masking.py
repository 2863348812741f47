import numpy as np
import pytest

import minigrad as mg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, from the forward pass


def overwritten(y):
    y[0] = 0
    return y


DISCARDS = {
    "where": lambda y: mg.where([False, True], y, 0),
    "mask": lambda y: y[np.array([False, True])],
    "index": lambda y: y[1],
    "slice of a reshaping": lambda y: (2 * y.reshape(2, 1)).T[:, 1:] / 2,
    "row sums": lambda y: mg.stack([y, y], 1).mean(1)[1],
    "assignment": overwritten,
    "two discards": lambda y: (y[1] + y[[1]]) / 2,
}


@pytest.mark.parametrize("discard", DISCARDS.values(), ids=DISCARDS)
@pytest.mark.parametrize("bad", [0.0, -4.0, np.nan])
def test_a_discarded_element_sends_back_zero_at_every_order(discard, bad):
    def f(x):
        return discard(mg.sqrt(x) * mg.sqrt(x) * mg.sqrt(x)).sum()

    x = np.array([bad, 4.0])
    np.testing.assert_allclose(mg.grad(f)(x), [0, 3])
    np.testing.assert_allclose(mg.hessian(f)(x), [[0, 0], [0, 0.375]])
    np.testing.assert_allclose(mg.jvp(f, (x,), (np.ones(2),))[1], 3)


def test_a_broadcast_input_keeps_the_share_of_the_live_elements():
    scale, x = mg.Variable(2.0), np.array([0.0, 4.0])
    mg.where(x > 0, scale / x, 0).sum().backward()
    assert scale.grad == 0.25


@pytest.mark.parametrize(
    "then", [lambda y: y, lambda y: y[0], lambda y: mg.where([True, False], y, 0)]
)
def test_a_zero_made_by_arithmetic_is_no_discard(then):
    gradient = mg.grad(lambda x: then(mg.cbrt(x) ** 3).sum())(np.zeros(2))
    assert np.isnan(gradient[0]) or gradient[0] == 1


def test_an_element_that_is_also_used_elsewhere_is_not_discarded():
    def f(x):
        root = mg.sqrt(x)
        return root[1] + root.sum()

    assert mg.grad(f)(np.array([0.0, 4.0])).tolist() == [np.inf, 0.5]


def test_a_zero_gradient_does_not_spoil_the_second_derivative():
    assert mg.grad(mg.grad(lambda x: mg.where(True, mg.sin(x), 0) ** 2))(0.0) == 2
