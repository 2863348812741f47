"""Write an op, get its rule wrong, let gradcheck say how, and mend it."""

import argparse

import numpy as np

import minigrad as mg


@mg.Op
def pick(x, index):
    """The elements of `x` at `index`. A kernel is plain NumPy."""
    return x[index]


def careless_rule(g, x_shape, index):
    gradient = np.zeros(x_shape)
    gradient[index] += g  # looks right, but NumPy adds only once for an index that repeats
    return gradient


def right_rule(g, x_shape, index):
    # Written with an op, the rule can itself be differentiated.
    return mg.scatter_add(np.zeros(x_shape), 0, index, g)


def loss(x):
    picked = pick(mg.tanh(x), np.array([2, 0]))  # no repeats here, so the bug is hiding
    return (picked**2).sum()


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    x = np.array([0.5, -1.0, 2.0])

    pick.backward(x=careless_rule)
    print("With the careless rule:")
    print(mg.gradcheck(loss, x, raise_on_failure=False))

    pick.backward(x=right_rule)
    print("\nWith scatter_add:")
    print(mg.gradcheck(loss, x, order=2))


if __name__ == "__main__":
    main()
