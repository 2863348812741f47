"""Modules, functions and repeats, in the listing and in pictures."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.show.view import at_depth
from tests.show.tapes import loop, perceptron, recurrent, transformer


def headings(tape, **options):
    return [line.strip() for line in tape.listing(**options).splitlines() if "ops)" in line]


def irregular(ops=300):
    rng, x = np.random.default_rng(0), mg.Variable(0.5)
    with mg.Tape() as tape:
        for choice in rng.integers(5, size=ops):
            x = [mg.sin, mg.cos, mg.tanh, mg.atan, mg.neg][choice](x)
    return tape


def many_inputs():
    with mg.Tape() as tape:
        mg.stack([mg.Variable(1.0) for _ in range(500)]).sum()
    return tape


def test_ops_know_their_module():
    tape = transformer(2)
    assert [node.module for node in tape if node.op in ("embedding", "gelu", "cross_entropy")] == [
        "model.embed",
        "model.blocks[0].mlp[1]",
        "model.blocks[1].mlp[1]",
        None,
    ]


def test_a_module_is_named_by_its_list_or_else_its_class():
    layers, x = [nn.Tanh(), nn.ReLU()], mg.Variable([1.0])
    with mg.Tape() as tape:
        for layer in layers:
            layer.forward(x)
        nn.Sequential(nn.Sigmoid())(x)
    assert [node.module for node in tape] == ["layers[0]", "layers[1]", "Sequential[0]"]


def test_depth_chooses_the_level():
    tape = transformer()
    assert headings(tape, depth=0) == []
    assert "model: Transformer" in tape.listing(depth=0)
    assert headings(tape, depth=1) == ["model: Transformer (154 ops):"]
    assert headings(tape, depth=2)[1] == "model.blocks[0…3]: Block × 4 (152 ops). The first round:"
    assert "model.blocks[0].norm1: LayerNorm (5 ops):" in headings(tape, depth=3)
    assert tape.listing(depth=99) == tape.listing(limit=None)
    assert "model.blocks[3]: Block (38 ops):" in headings(tape, limit=None)


@pytest.mark.parametrize(("depth", "error"), [(-1, ValueError), (1.5, TypeError), ("2", TypeError)])
def test_bad_depths(depth, error):
    with pytest.raises(error, match="depth must be"):
        loop(3).listing(depth=depth)


def test_a_loop_of_loops_and_a_function():
    def inner(h):
        for _ in range(50):
            h = mg.sin(h) + 1
        return h

    h = mg.Variable(1.0)
    with mg.Tape() as tape:
        for _ in range(3):
            h = inner(h) * 0.5
    assert headings(tape) == [
        "pass × 3 (303 ops). The first round:",
        "inner (100 ops):",
        "step × 50 (100 ops). The first round:",
    ]


def test_steps_that_differ_are_not_folded_together():
    h = mg.Variable(1.0)
    with mg.Tape() as tape:
        for step in range(100):
            h = (mg.cos if step == 60 else mg.sin)(h)
    assert [heading.partition(" (")[0] for heading in headings(tape)] == ["step × 60", "step × 39"]


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (transformer, "× 4"),
        (recurrent, "× 40"),
        (loop, "× 200"),
        (lambda: transformer(1), ".attention"),
        (lambda: perceptron(*[8] * 31), "× 29"),
        (irregular, "ops "),
        (many_inputs, "and 499 more"),
    ],
)
def test_a_large_tape_fits_a_screen_and_a_slide(make, expected):
    tape = make()
    assert len(str(tape).splitlines()) <= 61
    pytest.importorskip("matplotlib")
    figure = tape.draw()
    width, height = figure.get_size_inches() * figure.dpi
    assert round(width) <= 1920
    assert round(height) <= 1080
    texts = figure.axes[0].texts
    assert any(expected in text.get_text() for text in texts)
    assert min(text.get_size() for text in texts) * figure.dpi / 72 >= 16  # pixels


def test_a_folded_box_has_the_range_of_all_rounds():
    pytest.importorskip("matplotlib")
    h = mg.Variable(1.0)
    with mg.Tape() as tape:
        for _ in range(50):
            h = h + 2
    assert {"× 50", "3 to 101"} <= {text.get_text() for text in tape.draw().axes[0].texts}


def test_a_layer_on_a_plain_array_is_on_the_tape():
    x, layer = np.array([[1.0, 2.0, 6.0]], np.float32), nn.LayerNorm(3)
    with mg.Tape() as tape:
        mg.exp(x)
        layer(x).sum().backward()
    assert [node.op for node in tape] == ["center", "inverse_rms", "mul", "mul", "add", "sum"]
    assert tape[0].inputs == [tape["x"]]
    assert tape[3].inputs[0] is tape[2]
    with mg.Tape() as tape:
        nn.functional.layer_norm(x, 3, layer.weight)
    assert tape[0].op == "center"


def test_the_listing_has_the_result_of_the_last_round():
    h = mg.Variable(1.0)
    with mg.Tape() as tape:
        for _ in range(50):
            h = h * 1 + 2
    assert str(tape).splitlines()[-2] == "Round 50 gives:"
    assert str(tape).split()[-1] == "101"


def test_buffers_stay_inside_their_layer():
    model = nn.Sequential(*[nn.BatchNorm1d(3) for _ in range(8)])
    with mg.Tape() as tape:
        model(mg.randn(4, 3))
    assert "num_batches" in tape.listing(limit=None)
    assert "num_batches" not in tape.listing(depth=1)


def test_plain_classes_have_their_names_and_recursion_may_go_deep():
    class Neuron:
        def __call__(self, x, depth):
            return self(mg.sin(x), depth - 1) if depth else x

    with mg.Tape() as tape:
        Neuron()(mg.Variable(1.0), 300)
    assert headings(tape)[0] == "Neuron (300 ops):"
    assert tape.to_html().html


def random_program(rng, depth):
    """A function that adds to a list of values, with loops, calls and reads from far back."""
    kind = rng.integers(5) if depth else 0
    if kind == 0:
        op, back = [mg.add, mg.mul, mg.maximum][rng.integers(3)], rng.integers(1, 9)
        return lambda xs: xs.append(op(mg.tanh(xs[-1]), xs[-min(back, len(xs))]))
    parts = [random_program(rng, depth - 1) for _ in range(rng.integers(1, 4))]
    rounds = rng.integers(2, 7) if kind < 3 else 1

    def named(xs):
        for part in parts * rounds:
            part(xs)

    return named if kind % 2 else lambda xs: [part(xs) for part in parts * rounds]


@pytest.mark.parametrize("seed", range(12))
def test_at_any_depth_each_op_is_in_one_box_and_each_read_has_an_arrow(seed):
    program, values = random_program(np.random.default_rng(seed), 3), [mg.Variable([0.5, 1.0])]
    with mg.Tape() as tape:
        program(values)
    for depth in range(5):
        view = at_depth("test", list(tape), tape._tree(), depth)
        made = [box for box in view.boxes if not box.is_input]
        assert sum(len(box.nodes) * (box.group.size if box.group else 1) for box in made) == len(
            tape
        )
        place = {node: k for k, box in enumerate(view.boxes) for node in box.nodes if not box.group}
        reads = {(place[x], place[y]) for y in tape for x in y.inputs if x in place and y in place}
        assert reads <= {(arrow.source, arrow.target) for arrow in view.arrows}
        assert tape.listing(depth=depth)
