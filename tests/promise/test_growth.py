"""Memory that must not grow. The benchmark has the times."""

import tracemalloc

import numpy as np
import pytest

import minigrad as mg
from minigrad import Variable, nn
from tests.transforms.test_forward import peak_bytes


def test_a_gradient_that_is_never_cleared_stays_about_the_size_of_its_table():
    table, index = nn.Embedding(100, 128), np.arange(500) % 90
    table(index).sum().backward()
    table(index).sum().backward()
    tracemalloc.start()
    for _ in range(200):
        (table(index) * 2).sum().backward()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 10 * table.weight.data.nbytes
    assert table.weight.grad[[0, 89, 90], 0].tolist() == [402 * 6, 402 * 5, 0]


@pytest.mark.parametrize("create_graph", [False, True])
def test_prefixes_are_not_all_kept(create_graph):
    w = Variable(np.ones((500, 64)))

    def run():
        total = sum(w[:t].sum() * 2 for t in range(500)) + sum(
            (w[:t] * 3).sum() for t in range(500)
        )
        assert mg.gradients(total, w, create_graph)[0, 0] == 5 * 499

    assert peak_bytes(run) < 30 * w.data.nbytes


def test_writing_a_row_under_no_grad_copies_nothing():
    w = Variable(np.ones((2000, 64)))

    @mg.no_grad()
    def run():
        w[5] = 2
        w[6] -= 1
        w[[7, 8]] = 3

    assert peak_bytes(run) < w.data.nbytes / 3
    assert w.data[4:9, 0].tolist() == [1, 2, 0, 3, 3]
