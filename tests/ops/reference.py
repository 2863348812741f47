"""Writes docs/ops.md from the ops themselves: `python -m tests.ops.reference`."""

import inspect
from pathlib import Path

import minigrad as mg
from minigrad.core.dtypes import Accepts
from minigrad.show.rule_source import rule_source
from tests.ops.catalog import defined_in, modules, ops_run_by, public_functions
from tests.ops.samples import ROWS

PAGE = Path(__file__).parents[2] / "docs" / "ops.md"

# The section title of each module that defines ops, in the order of the page.
SECTIONS = {
    "arithmetic": "Arithmetic",
    "logic": "Comparisons and masks",
    "products": "Products",
    "unary": "Functions of one input",
    "activations": "Activations",
    "reductions": "Reductions",
    "softmax": "The softmax family",
    "scans": "Scans",
    "shape": "Rearranging",
    "joins": "Joining and splitting",
    "convert": "Converting",
    "subscript": "Subscripts",
    "slices": "Indexing by slice",
    "elements": "Indexing by element",
    "coordinates": "Indexing by coordinate",
    "order": "Order",
    "linalg": "Linear algebra",
    "decompositions": "Decompositions",
    "special": "Special functions",
    "complex_parts": "Complex numbers",
    "fourier": "Fourier transforms",
    "network": "Network functions",
    "convolution": "Convolution",
    "pooling": "Pooling",
    "resampling": "Resizing",
    "distances": "Distances",
    "normalization": "Normalisation",
    "classification": "Losses over classes",
    "losses": "Losses over pairs",
    "notices": "Warnings and refusals",
    "sparse": "Sparse gradients",
    "draws": "Random draws",
    "updates": "Updates in place",
}

INTRODUCTION = """\
# Op reference

Every op, with its backward rules as they stand in the source. This page is generated: run
`python -m tests.ops.generate` after changing an op.

A name that starts with `mg.` is public. The others stand behind operators, NumPy's functions or
backward rules, and are the names that a printed tape shows. A function that is *made of* ops needs
no rule of its own.

A rule is keyed by the input whose gradient it gives. `g` is the gradient of the result, `out` is
the result, and `x_shape` is the shape of `x`. The tape keeps only what a rule names. The engine
undoes broadcasting and casts to the input's dtype, so rules do neither.

## Conventions

| Topic | Convention |
|---|---|
| Inputs | Plain arrays in, plain array out; any Variable in, Variable out. Inputs are never \
changed, and may have any strides. |
| dtypes | *Float* is float16, float32, float64, and `ml_dtypes`' bfloat16 and float8. Arrays are \
promoted to one dtype; Python and NumPy scalars never widen a float array. Floats under 32 bits \
compute in float32 and round once. A complex gradient follows PyTorch: that of \\|z\\|² is 2z. |
| Indices | Any integer dtype. Negative ones count from the end, and one out of range is an \
`IndexError`. A float or bool index raises an error that is both a `TypeError` and an \
`IndexError`. Returned indices are int64. |
| Repeated indices | Reads add their gradients. Of writes, the last in C order wins, and only it \
gets gradient. |
| Ties | Maxima and minima share the gradient evenly, but `max_pool2d` gives it to the first. \
Sorting is stable. |
| NaN | It propagates, wins a maximum or minimum, and sorts as the largest value. |
| Masking | An element that `where`, a mask or an index discards sends back exactly 0 through the \
elementwise ops that made it, even where their derivative is infinite or NaN. |
| Settings | One such as `margin`, `delta`, `label_smoothing` or a norm's `p` may be a Variable \
of one element, to learn it or to `vmap` over it. Those that are constants, such as `layer_norm`'s \
`eps` or a class `weight`, refuse a tracked Variable. |
| Errors | `IndexError` for an index, `ValueError` for a shape, axis or argument, and `TypeError` \
for a dtype. The message starts with the op's name. |
"""


def rows_of(function):
    return [row for row in ROWS if function in (row.function, getattr(row.function, "func", None))]


def entries(module):
    return [f for f in defined_in(module) if isinstance(f, mg.Op) or rows_of(f)]


def public_names(function):
    names = [name for name in public_functions() if getattr(mg, name) is function]
    return sorted(names, key=lambda name: name != function.__name__)


def title(function):
    """A private op under a public function of the same name keeps its underscore."""
    return f"mg.{function.__name__}" if public_names(function) else function.__name__


def link(function):
    return f"[`{function.__name__}`](#{title(function).replace('.', '')})"


def signature(function):
    found = inspect.signature(inspect.unwrap(function))
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return f"{function.__name__}{inspect.Signature(bare)}"


def prose(documented):
    """The docstring, without its examples."""
    return inspect.getdoc(documented).partition(">>>")[0].strip()


def accepted(function):
    if isinstance(function, mg.Op):
        accepts = function.accepts
    else:
        row = rows_of(function)[0]
        accepts = Accepts(row.accepts, row.integers == "float")
    return f"Takes {accepts}{'; integers give float64' * accepts.integers_to_float}."


def helpers(rule):
    """The plain functions of the ops package that a rule calls."""
    called = [rule.__globals__.get(name) for name in rule.__code__.co_names]
    plain = [f for f in called if inspect.isfunction(f) and not rows_of(f)]
    return [f for f in plain if f.__module__.startswith("minigrad.ops.")]


def code_block(texts, between):
    return f"```text\n{between.join(texts)}\n```"


def rules(op):
    texts = {}  # inputs that have the same rule share a line
    for name, rule in op.rule_functions.items():
        texts.setdefault(rule_source(rule), []).append(name)
    return code_block([f"{', '.join(names)}: {text}" for text, names in texts.items()], "\n")


def describe(function):
    facts = [f"Also `mg.{alias}`." for alias in public_names(function)[1:]] + [accepted(function)]
    has_rules = isinstance(function, mg.Op) and function.differentiable
    if not isinstance(function, mg.Op):
        parts = {op for row in rows_of(function) for op in ops_run_by(row)}
        facts.append(f"Made of {', '.join(sorted(map(link, parts)))}.")
    elif not has_rules:
        facts.append("The result is untracked.")
    yield from (f"### {title(function)}", f"`{signature(function)}`", prose(function))
    yield " ".join(facts)
    if has_rules:
        yield rules(function)


def section(module, heading):
    yield from (f"## {heading}", prose(module))
    for function in entries(module):
        yield from describe(function)


def page():
    by_name = {module.__name__.rpartition(".")[2]: module for module in modules()}
    missing = [name for name, module in by_name.items() if entries(module) and name not in SECTIONS]
    assert not missing, f"give {missing} a title in SECTIONS"
    contents, body, used = ["| Section | Public functions |", "|---|---|"], [], set()
    for name, heading in SECTIONS.items():
        found = entries(by_name[name])
        links = " ".join(link(function) for function in found if public_names(function))
        row = f"| [{heading}](#{heading.lower().replace(' ', '-')}) | {links} |"
        contents += [row] * bool(links)
        body += section(by_name[name], heading)
        for function in found:
            used.update(*map(helpers, getattr(function, "rule_functions", {}).values()))
    appendix = code_block(sorted(map(rule_source, used)), "\n\n")
    parts = [
        "## Contents",
        "\n".join(contents),
        *body,
        "## Functions that the rules call",
        appendix,
    ]
    return "\n\n".join([INTRODUCTION.strip(), *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
