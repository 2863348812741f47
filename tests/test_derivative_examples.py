import sys

from tests.test_docs import ROOT
from tests.test_package import run


def test_custom_op_shows_the_verdict_and_then_the_fix(tmp_path):
    verdict, fix = run(sys.executable, ROOT / "examples/custom_op.py", cwd=tmp_path).split("\n\n")
    assert "the backward rule of pick for x is wrong" in verdict
    assert "repeated indices" in verdict
    assert "gradcheck passed: first and second" in fix


def test_newton_agrees_with_scikit_learn(tmp_path):
    output = run(sys.executable, ROOT / "examples/newton_logistic.py", cwd=tmp_path)
    assert float(output.split("coefficients: ")[1].split()[0]) < 1e-8
    assert (tmp_path / "newton.png").exists()
