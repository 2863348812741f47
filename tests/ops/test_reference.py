"""What is generated from the ops says what they do now."""

import re
import subprocess
import sys

import pytest

from tests.ops import generate, reference
from tests.ops.catalog import all_ops, public_functions


def test_the_page_is_not_stale():
    is_current = reference.PAGE.read_text(encoding="utf-8") == reference.page()
    assert is_current, "docs/ops.md is stale; run `python -m tests.ops.generate`"


def test_the_page_has_every_op_and_public_function():
    text = reference.PAGE.read_text(encoding="utf-8")
    assert [name for name in public_functions() if f"mg.{name}" not in text] == []
    assert [op for op in all_ops() if f"### {reference.title(op)}\n" not in text] == []


def test_every_link_leads_to_exactly_one_heading():
    text = reference.PAGE.read_text(encoding="utf-8")
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    anchors = [heading.lower().replace(".", "").replace(" ", "-") for heading in headings]
    assert [link for link in re.findall(r"\]\(#(.*?)\)", text) if anchors.count(link) != 1] == []


@pytest.mark.parametrize("path", generate.SOURCES)
def test_the_generated_source_is_not_stale(path):
    written = (generate.ROOT / path).read_text(encoding="utf-8")
    is_current = generate.meaning(written) == generate.meaning(generate.SOURCES[path]())
    assert is_current, f"{path} is stale; run `python -m tests.ops.generate`"


def test_mypy_knows_the_ops(tmp_path):
    pytest.importorskip("mypy")
    lines = [
        "import numpy as np, minigrad as mg",
        "v = mg.Variable(1.0)",
        "reveal_type(mg.exp(v))",
        "reveal_type(mg.add(np.ones(2), v).sum(axis=0) * 2)",
        "reveal_type(mg.stack([v, v]))",
        "reveal_type(mg.exp(np.ones(2)))",
        "mg.sum(v, axsi=0)",
        "v.sum(axsi=0)",
    ]
    (tmp_path / "program.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", tmp_path / "program.py"]
    report = subprocess.run(command, cwd=generate.ROOT, capture_output=True, text=True).stdout
    types = re.findall(r'Revealed type is "[\w.]*?(\w+)[\["]', report)
    assert types == ["Variable", "Variable", "Variable", "ndarray"]
    assert set(re.findall(r"program.py:(\d+): error", report)) == {"7", "8"}
