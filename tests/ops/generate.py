"""Writes all that follows from the ops' definitions: `python -m tests.ops.generate`."""

import ast
import inspect
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from scipy import special

import minigrad as mg
from minigrad.array.protocols import ArrayLike
from tests.ops.catalog import modules

ROOT = Path(__file__).parents[2]
NOTICE = "Generated from the ops by `python -m tests.ops.generate`."

ARITHMETIC = {
    "add": "arithmetic.add",
    "sub": "arithmetic.sub",
    "mul": "arithmetic.mul",
    "truediv": "arithmetic.div",
    "floordiv": "arithmetic.floor_divide",
    "mod": "arithmetic.remainder",
    "pow": "arithmetic.pow",
    "matmul": "products.matmul",
    "and": "logic.bitwise_and",
    "or": "logic.bitwise_or",
    "xor": "logic.bitwise_xor",
}
COMPARISONS = {
    "lt": "logic.less",
    "le": "logic.less_equal",
    "gt": "logic.greater",
    "ge": "logic.greater_equal",
    "eq": "logic.equal",
    "ne": "logic.not_equal",
}
UNARY = {"neg": "unary.neg", "pos": "convert.copy", "abs": "unary.abs", "invert": "logic.invert"}
NOT_METHODS = {"nonzero", "split"}  # NumPy's or PyTorch's method of that name means something else


def public():
    """By name, each op or composite that is not marked `@internal`, and its module's name."""
    found = {}
    for module in modules():
        for name, value in vars(module).items():
            is_op = isinstance(value, mg.Op) or getattr(value, "is_composite", False)
            own = is_op and value.__module__ == module.__name__
            if own and not name.startswith("_") and not getattr(value, "is_internal", False):
                found[name] = value, module.__name__.rpartition(".")[2]
    return dict(sorted(found.items()))


def definition(function):
    return ast.parse(textwrap.dedent(inspect.getsource(inspect.unwrap(function)))).body[0]


def parameters(node):
    return [*node.args.posonlyargs, *node.args.args, *filter(None, [node.args.vararg])]


def retyped(annotation, kind):
    """`annotation`, with `kind` in place of each array type."""
    return ast.parse(re.sub(r"\b(Array|Tensor)\b", kind, ast.unparse(annotation))).body[0].value


def is_data(parameter):
    return bool(re.search(r"\b(Array|Tensor)\b", ast.unparse(parameter.annotation)))


def index():
    homes = {name: home for name, (_, home) in public().items()}
    ufuncs = {}
    for name, (op, _) in public().items():
        for alias in dict.fromkeys([name, re.sub("^a(?=sin|cos|tan)", "arc", name)]):
            ufunc = getattr(np, alias, None) or getattr(special, alias, None)
            if isinstance(ufunc, np.ufunc) and ufunc.__name__ == alias:
                same_call = isinstance(op, mg.Op) and ufunc.nin == op.parameters.arity
                ufuncs |= {alias: name} if same_call else {}
    return f'''"""Where each public op is. {NOTICE}"""

from functools import cache
from importlib import import_module
from typing import Any

HOME_OF = {homes!r}

# NumPy's and SciPy's ufuncs that have the name of an op.
UFUNCS = {dict(sorted(ufuncs.items()))!r}


@cache
def find(name: str) -> Any:
    """The public op called `name`. Its module is loaded at first use."""
    return getattr(import_module(f"minigrad.ops.{{HOME_OF[name]}}"), name)
'''


def operator(name, op, operands):
    ignore = "  # type: ignore[override]" * (name in ("eq", "ne"))
    # A comparison has no gradient to lose, so the other type may have the values.
    untracked = f"operator.{name}(convert.stop_gradient(self), other) if self.requires_grad else "
    call = f"{op}({operands})" if "matmul" in name else f"first_hook().process({op}, ({operands}))"
    return f"""
    def __{name}__(self, other: Any) -> Self:{ignore}
        if isinstance(other, FAMILIAR) or is_data(other):
            return {call}
        return {untracked * (name in COMPARISONS)}NotImplemented
"""


def method(name, function):
    node = definition(function)
    first, *rest = parameters(node)
    first.arg, first.annotation = "self", None
    for parameter in [*rest, *node.args.kwonlyargs]:
        parameter.annotation = retyped(parameter.annotation, "Any")
    passed = ["self", *(p.arg for p in rest), *(f"{p.arg}={p.arg}" for p in node.args.kwonlyargs)]
    call = f"find({name!r})({', '.join(passed)})"
    if rest and {"axis", "k"} & {p.arg for p in rest}:  # these may come in PyTorch's words
        node.args.kwarg, missing = (
            ast.arg("others", ast.Name("Unpack[spellings.Words]")),
            len(rest) - len(node.args.defaults),
        )
        if "axis" in [p.arg for p in rest[:missing]]:
            node.args.defaults[:0] = [ast.Name("ABSENT")] * missing
        worded = f"spellings.call(find({name!r}), ({', '.join(passed)}), others)"
        check = (
            f"others or {rest[missing - 1].arg} is ABSENT"
            if "ABSENT" in ast.unparse(node.args)
            else "others"
        )
        call = f"{worded} if {check} else {call}"
    return f'''
    def {name}({ast.unparse(node.args)}) -> {ast.unparse(retyped(node.returns, "Self"))}:
        """See `mg.{name}`."""
        return {call}
'''


def methods():
    body = [operator(name, op, "self, other") for name, op in (ARITHMETIC | COMPARISONS).items()]
    body += [operator(f"r{name}", op, "other, self") for name, op in ARITHMETIC.items()]
    for name, op in UNARY.items():
        call = f"first_hook().process({op}, (self,))"
        body.append(f"\n    def __{name}__(self) -> Self:\n        return {call}\n")
    for name, (function, _) in public().items():
        taken = name in NOT_METHODS or hasattr(ArrayLike, name)
        if parameters(definition(function))[0].arg == "x" and not taken:
            body.append(method(name, function))
    homes = sorted({op.partition(".")[0] for op in (ARITHMETIC | COMPARISONS | UNARY).values()})
    return f'''"""Variable's operators and methods.

{NOTICE}
"""

import operator
from collections.abc import Sequence
from typing import Any, Self, Unpack

from minigrad.array.operands import FAMILIAR, is_data
from minigrad.core import spellings
from minigrad.core.layers import Traced, first_hook
from minigrad.core.spellings import ABSENT
from minigrad.kernels.types import Axes
from minigrad.ops import {", ".join(homes)}
from minigrad.ops.index import find


class OpMethods(Traced):
    """Each operator calls an op, and each function whose first argument is `x` is a method."""

    __slots__ = ()
    __hash__ = object.__hash__  # by identity, since == compares elements
{"".join(body)}'''


def overload(name, function, kinds, result):
    """One signature. `kinds` gives the type of each array parameter, from its position."""
    node = definition(function)
    for position, parameter in enumerate([*parameters(node), *node.args.kwonlyargs]):
        # An index or a mask may be a Variable too.
        if ast.unparse(parameter.annotation) == "Any" and result == "Array":
            parameter.annotation = ast.parse("Array | None").body[0].value
        parameter.annotation = retyped(parameter.annotation, kinds(position))
    returns = ast.unparse(retyped(node.returns, result))
    return f"@overload\ndef {name}({ast.unparse(node.args)}) -> {returns}: ...\n"


def overloads(name, function):
    """A Variable in gives a Variable, and plain data gives an array."""
    node = definition(function)
    named = [*node.args.posonlyargs, *node.args.args]
    required = len(named) - len(node.args.defaults)
    data = [p for p, parameter in enumerate(parameters(node)) if is_data(parameter)]
    for chosen in data:
        if chosen < required or chosen == len(named):
            kinds = {chosen: "Variable"}
            yield overload(name, function, lambda p, kinds=kinds: kinds.get(p, "_Data"), "Variable")
    yield overload(name, function, lambda _: "_Plain", "Array")
    yield overload(name, function, lambda _: "Any", "Any")


def stub():
    homes = {"autodiff.variable": "Variable", **mg._HOMES}
    imports = [f"from minigrad import {name} as {name}" for name in mg._SUBPACKAGES]
    for home, names in homes.items():
        imports += [f"from minigrad.{home} import {name} as {name}" for name in names.split()]
    functions = [text for name, (f, _) in public().items() for text in overloads(name, f)]
    newline = "\n"
    return f"""# {NOTICE}
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, overload

import numpy as np

{newline.join(imports)}
from minigrad.kernels.types import Array, Axes
from minigrad.ops.fourier import Lengths
from minigrad.ops.windows import Sizes

_Plain: TypeAlias = Array | np.generic | complex | Sequence[Any]
_Data: TypeAlias = Variable | _Plain

{"".join(functions)}"""


SOURCES = {
    "minigrad/ops/index.py": index,
    "minigrad/array/methods.py": methods,
    "minigrad/__init__.pyi": stub,
}


def meaning(source):
    """What a source says, apart from its layout and the order of its imports."""
    imports, rest = set(), []
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom):
            imports |= {(node.module, alias.name) for alias in node.names}
        else:
            rest.append(ast.dump(node))
    return imports, rest


if __name__ == "__main__":
    for path, make in SOURCES.items():
        (ROOT / path).write_text(make(), encoding="utf-8")
    for action in (["check", "--select", "I", "--fix"], ["format"]):
        subprocess.run(
            [sys.executable, "-m", "ruff", *action, "-q", *SOURCES], cwd=ROOT, check=True
        )
    # The page lists what `mg` exports, so it needs a new process.
    subprocess.run([sys.executable, "-m", "tests.ops.reference"], cwd=ROOT, check=True)
