"""Every op in the sample table can be listed, stepped through and written as a page."""

import sys

import numpy as np
import pytest
from scipy.sparse import csr_array

import minigrad as mg
from minigrad.show.step_code import code_name
from tests.ops.samples import ROWS

HOMES = "minigrad.kernels.", "minigrad.ops."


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


@pytest.mark.parametrize("row", [row for row in ROWS if row.differentiable], ids=lambda r: r.name)
def test_running_the_line_of_a_step_gives_its_share(row):
    f, arrays = row.bind(row.samples[0])
    with np.errstate(all="ignore"), mg.Tape() as tape:
        out = mg.real(f(*[mg.Variable(array, name=f"x{k}") for k, array in enumerate(arrays)]))
    ours = [m for name, m in list(sys.modules.items()) if name.startswith(HOMES)]
    helpers = {name: thing for module in ours for name, thing in vars(module).items()}
    helpers |= {"mg": mg, "np": np, "csr_array": csr_array, "abs": abs}
    values = {code_name(node): node.value for node in [*tape.inputs, *tape]}
    for step in tape.steps(out, np.random.default_rng(0).normal(size=out.shape)):
        for share in step.shares:
            # The arrays that are no nodes go by the rule's names for them.
            space, target = helpers | share.saved | values, f"grad_{share.node._identifier}"
            space |= {"g": step.gradient, target: np.array(share.before)}
            with np.errstate(all="ignore"):
                exec(share.code, space)
            np.testing.assert_allclose(space[target], share.total, rtol=1e-9, atol=1e-12)
