"""No op without a row in the sample table."""

import pytest

import minigrad as mg
from tests.ops.catalog import all_ops, ops_run_by, public_functions, stateful_ops
from tests.ops.checks import rows
from tests.ops.samples import BY_NAME, ROWS


def test_row_names_are_distinct():
    assert len(BY_NAME) == len(ROWS)


@pytest.mark.parametrize("name", public_functions())
def test_every_public_function_has_a_row(name):
    assert any(row.function is getattr(mg, name) for row in ROWS)


# Updates and draws are no functions of their arguments. test_hooks.py runs each of them.
@pytest.mark.parametrize("op", [op for op in all_ops() if op not in stateful_ops()], ids=repr)
def test_every_op_has_a_row_or_is_named_by_one(op):
    assert op.name in {*BY_NAME, *(name for row in ROWS for name in row.through)}


def test_op_names_are_distinct():
    assert len({op.name for op in all_ops()}) == len(all_ops())


@rows()
def test_a_row_runs_the_ops_that_it_names(row):
    named = {op.name for op in all_ops()} & {row.name} | set(row.through)
    assert named <= {op.name for op in ops_run_by(row, order=2)}


def test_every_op_has_rules_or_says_that_it_has_none():
    assert [op for op in all_ops() if op.differentiable != bool(op.rule_functions)] == []
