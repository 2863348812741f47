import functools

from minigrad.show.rule_source import rule_source
from tests.ops.catalog import all_ops


def test_lambdas_that_share_a_line_and_their_parameters():
    first, second, third = (lambda g: g), (lambda g: -g), (lambda g: 0)
    assert rule_source(first) == "lambda g: g"
    assert rule_source(second) == "lambda g: -g"
    assert rule_source(third) == "lambda g: 0"


def test_nested_lambdas():
    outer = lambda g: lambda g: g + 1  # noqa: E731
    assert rule_source(outer) == "lambda g: lambda g: g + 1"
    assert rule_source(outer(0)) == "lambda g: g + 1"


def test_columns_after_wide_characters():
    rules = {"重み": lambda g: g * 2, "é": lambda g: g * 3}
    assert [rule_source(rule) for rule in rules.values()] == ["lambda g: g * 2", "lambda g: g * 3"]


def test_a_lambda_over_several_lines_is_dedented():
    rules = [
        lambda g, x: (
            g  # kept
            * x
        ),
    ]
    assert rule_source(rules[0]) == "lambda g, x: (\n    g  # kept\n    * x\n)"


def test_a_decorated_def():
    @functools.cache
    def rule(g, x):
        return g * x

    assert rule_source(rule) == "def rule(g, x):\n    return g * x"


def test_without_source_there_is_the_signature():
    assert rule_source(eval("lambda g, x: g")) == "lambda g, x: ...  # source not available"
    bound = functools.partial(lambda scale, g: scale * g, 2)
    assert rule_source(bound) == "def partial(g): ...  # source not available"


def test_every_built_in_rule_compiles_to_the_same_names():
    ops = all_ops()
    assert len(ops) > 100
    for op in ops:
        for function in op.rule_functions.values():
            text = rule_source(function)
            module = compile(f"({text})" if text.startswith("lambda") else text, "rule", "exec")
            code = next(
                c for c in module.co_consts if getattr(c, "co_name", "") == function.__name__
            )
            assert set(function.__code__.co_names) <= set(code.co_names), op.name
            assert code.co_varnames == function.__code__.co_varnames, op.name
