"""docs/ops.md says what the ops do now."""

import re

from tests.ops import reference
from tests.ops.catalog import all_ops, public_functions


def test_the_page_is_not_stale():
    is_current = reference.PAGE.read_text(encoding="utf-8") == reference.page()
    assert is_current, "docs/ops.md is stale; run `python -m tests.ops.reference`"


def test_the_page_has_every_op_and_public_function():
    text = reference.PAGE.read_text(encoding="utf-8")
    assert [name for name in public_functions() if f"mg.{name}" not in text] == []
    assert [op for op in all_ops() if f"### {reference.title(op)}\n" not in text] == []


def test_every_link_leads_to_exactly_one_heading():
    text = reference.PAGE.read_text(encoding="utf-8")
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    anchors = [heading.lower().replace(".", "").replace(" ", "-") for heading in headings]
    assert [link for link in re.findall(r"\]\(#(.*?)\)", text) if anchors.count(link) != 1] == []
