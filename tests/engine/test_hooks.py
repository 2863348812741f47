"""Everything that training does to a value passes through the three hooks."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.core.watchers import Watcher, watching
from tests.ops.catalog import stateful_ops


class Log(Watcher):
    def __init__(self):
        self.ops, self.reads, self.written = set(), [], []

    def process(self, op, args):
        self.ops.add(op)
        return super().process(op, args)

    def read(self, value, way_out):
        self.reads.append(way_out)
        return super().read(value, way_out)

    def write(self, op, args):
        self.ops.add(op)
        self.written.append(args[0])
        super().write(op, args)


def test_updates_clipping_statistics_and_draws_are_ops_that_read_nothing():
    kinds = optim.SGD, optim.Adam, optim.AdamW, optim.SparseAdam, optim.Adagrad, optim.RMSprop
    with watching(Log()) as log:
        bag = nn.EmbeddingBag(5, 3, padding_idx=0)
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4, momentum=None), nn.Dropout())
        index, offsets, labels = map(mg.Variable, ([1, 0, 2, 4], [0, 2], [3, -100]))
        mg.cross_entropy(model(bag(index, offsets)), labels).backward()
        parameters = [*bag.parameters(), *model.parameters()]
        optim.clip_grad_norm(parameters, 1e-3)
        for kind in kinds:
            kind(parameters).step()
    assert set(stateful_ops()) <= log.ops
    assert log.reads == []
    assert set(map(id, [*parameters, *model.buffers()])) <= set(map(id, log.written))


@pytest.mark.parametrize(
    "leave",
    [float, int, bool, complex, np.asarray, "{:.1f}".format, lambda v: v.item(), lambda v: v.data],
)
def test_each_way_out_is_one_read(leave):
    with watching(Log()) as log:
        leave(mg.Variable(1.0, requires_grad=False))
    assert len(log.reads) == 1


def test_each_change_in_place_is_one_write():
    x = mg.Variable([1.0, 2.0], requires_grad=False)
    with watching(Log()) as log:
        x += 1
        x[0] = 5
        x.data = [7.0, 8.0]
    assert [target is x for target in log.written] == [True] * 3


def test_an_update_that_is_called_leaves_its_argument_alone():
    from minigrad.ops.updates import blend_update

    running = np.zeros(2)
    assert blend_update(running, np.array([4.0, 8.0]), 0.25).tolist() == [1, 2]
    assert not running.any()
