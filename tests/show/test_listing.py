from html import escape

import numpy as np
import pytest

import minigrad as mg
from minigrad.show import text
from tests.show.tapes import AWKWARD_NAMES, awkward, chain, expression, lookup


def test_the_gradient_column_comes_with_backward():
    tape, y, _, _ = expression()
    assert "grad" not in str(tape)
    y.backward()
    assert str(tape).splitlines() == [
        "#  name  op         inputs  shape  value  grad",
        "   a     parameter          ()     2      -2",
        "   b     parameter          ()     -3     2",
        "1  c     mul        a, b    ()     -6     1",
        "2  y     add        c, a    ()     -4     1",
    ]


def test_arguments_read_as_they_were_typed():
    x = mg.Variable(np.ones((2, 3)))
    with mg.Tape() as tape:
        x.sum(axis=1)
        x[1:, ::2]
        2 - x
        mg.clamp(x, max=0.5)
        mg.cross_entropy(x, [0, 1], reduction="sum")
        mg.stack([x] * 10)
        mg.select(x, 1, [2, 2])
    assert [node.formula for node in tape] == [
        "sum(x, axis=1)",
        "getitem(x, key=(1:, ::2))",
        "sub(2, x)",
        "clamp(x, max=0.5)",
        "general_cross_entropy(x, target, reduction='sum')",
        "stack(x, x, x, x, x, x, x, x, 2 more)",
        "select(x, 1, index)",
    ]


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.array(-0.0), "0"),
        (np.array([1 / 3, 1e-7, 12345.0, 1e20]), "[0.3333, 1e-7, 12345, 1e20]"),
        (np.array([np.nan, -np.inf]), "[nan, -inf]"),
        (np.array([[True], [False]]), "[[True], [False]]"),
        (np.array([2**63], np.uint64), "[9223372036854775808]"),
        (np.array(1 + 2j), "1+2j"),
        (np.zeros((3, 0)), "[]"),
        (np.broadcast_to(7, (10**6, 10**6)), "[[7, 7, 7, 7, 7, 7, 7, 7, ...]]"),
    ],
)
def test_values_on_one_line(array, expected):
    assert text.inline(array) == expected


def test_names_stay_text_and_stay_aligned():
    tape = awkward()
    rows = [line for line in str(tape).splitlines() if "parameter" in line]
    assert len({text.columns(row.partition("parameter")[0]) for row in rows}) == 1
    for name in AWKWARD_NAMES:
        assert name in str(tape)
        assert escape(name) in tape._repr_html_()
    assert "<script" not in tape._repr_html_()


def test_control_characters_and_endless_names():
    assert text.printable("a\nb\x1b[2J\ud800") == r"a\nb\x1b[2J\ud800"
    assert len(text.printable("n" * 10**6)) == text.LONGEST_NAME


def test_an_empty_tape(tmp_path):
    tape = mg.Tape()
    assert "no ops" in str(tape)
    assert tape.profile().total.calls == 0
    assert tape.to_dot().startswith("digraph")
    tape.to_html(tmp_path / "empty.html")


def test_a_tape_of_100_000_ops_folds_or_refuses(tmp_path):
    tape, _, _ = chain(100_000)
    lines = str(tape).splitlines()
    assert lines[2] == "step × 100,000 (100,000 ops). The first round:"
    assert len(lines) == 6
    assert len(tape._repr_html_()) < 50_000
    for show in (tape.to_dot, lambda: tape.to_html(tmp_path / "tape.html")):
        with pytest.raises(ValueError, match=r"100,001 values .* the limit is"):
            show()
    assert not list(tmp_path.iterdir())


def test_the_limit_can_be_lifted():
    tape, _, _ = chain(300)
    assert len(tape.listing(limit=None).splitlines()) == 302
    with pytest.raises(ValueError, match="limit"):
        tape.listing(-1)


def test_a_variable_in_a_notebook():
    x = mg.Variable([[1.0, 2.5]], name=AWKWARD_NAMES[0])
    (x * 3).sum().backward()
    html = x._repr_html_()
    assert "<script" not in html
    assert (html.count(">2.5</td>"), html.count(">3</td>")) == (1, 2)
    assert len(mg.Variable(np.zeros((500, 500)))._repr_html_()) < 2000


def test_displaying_a_large_table_keeps_its_gradient_sparse():
    table = mg.Variable(np.zeros((1000, 2)))
    mg.embedding([7, 3, 7], table).sum().backward()
    assert "grad, in rows [3 7]" in table._repr_html_()
    assert not isinstance(table._slot.value, np.ndarray)


def test_the_repr_of_a_variable():
    _, loss, _ = lookup()
    assert repr(loss) == "Variable(0., op=sum)"
    half = mg.Variable([1], dtype=np.float16, requires_grad=False, name="h")
    assert repr(half) == "Variable([1.], dtype=float16, requires_grad=False, name='h')"
