"""Every op in the sample table can be listed, stepped through and written as a page."""

import numpy as np
import pytest

import minigrad as mg
from tests.ops.samples import ROWS


@pytest.mark.parametrize("row", [row for row in ROWS if row.differentiable], ids=lambda r: r.name)
def test_the_tape_agrees_with_backward(row, tmp_path):
    for sample in row.samples[:2]:
        f, arrays = row.bind(sample)
        plain, stepped = ([mg.Variable(array) for array in arrays] for _ in range(2))
        with np.errstate(all="ignore"):
            mg.seed(0)
            (f(*plain) * 2).real.sum().backward()
            mg.seed(0)
            with mg.Tape() as tape:
                y = (f(*stepped) * 2).real.sum()
        assert all(step.op in str(step) and step.op in str(tape) for step in tape.steps(y))
        for expected, x in zip(plain, stepped, strict=True):
            np.testing.assert_array_equal(x.grad, expected.grad)
            if x.grad is not None:
                np.testing.assert_array_equal(tape[x].grad, expected.grad)
    tape.to_html(tmp_path / "tape.html")
    assert '"backward":[{' in (tmp_path / "tape.html").read_text("utf-8")
