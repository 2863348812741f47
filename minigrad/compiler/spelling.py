"""How a person would write each call and constant of a program."""

from __future__ import annotations

import ast
import inspect
import math
import operator
import re
import sys
import textwrap
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from minigrad.compiler.program import Method, Node, Rows, Value, compact
from minigrad.core.op import Op
from minigrad.kernels.reduce import broadcast_axes
from minigrad.kernels.types import shared_zeros
from minigrad.kernels.windows import Window
from minigrad.ops import index
from minigrad.ops.windows import make_window

_DATA = (int, float, complex, str, tuple, list, dict, np.ndarray, np.generic, np.dtype, type(None))
_SIGNS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "truediv": "/",
    "pow": "**",
    "matmul": "@",
}
_SIGNS |= {"floordiv": "//", "floor_divide": "//", "mod": "%", "remainder": "%"}
_SIGNS |= {"and_": "&", "bitwise_and": "&", "or_": "|", "bitwise_or": "|", "xor": "^"}
_SIGNS |= {"lt": "<", "less": "<", "le": "<=", "less_equal": "<=", "eq": "==", "equal": "=="}
_SIGNS |= {"gt": ">", "greater": ">", "ge": ">=", "greater_equal": ">=", "ne": "!="}
_SIGNS |= {"not_equal": "!=", "bitwise_xor": "^", "neg": "-", "invert": "~", "pos": "+"}


class Speller:
    """`text_of` gives a Value's name or expression. Imports and definitions are collected.

    With `fresh`, which gives an unused name, each window is defined once and then named.
    """

    def __init__(self, text_of: Callable[[Value], str], fresh: Any = None) -> None:
        self._text_of, self._fresh = text_of, fresh
        self._windows: dict[Window, str] = {}
        self.imports: dict[str, str] = {}  # by the name that each binds
        self.definitions: dict[str, str] = {}
        self._copied: dict[Any, str] = {}

    @property
    def reserved(self) -> set[str]:
        """The names that a variable must not hide."""
        return {*self.imports, *self._copied.values()}

    def call(self, node: Node) -> str:
        """An expression for what `node` makes. It may have more brackets than it needs."""
        function, name, args = node.function, node.name, node.args
        is_op = isinstance(function, Op)
        if node.is_users:
            return f"{self._users(function)}({self._op_arguments(function, args)})"
        if name in _SIGNS and (is_op or function is getattr(operator, name, None)):
            parts = [f"({self._operand(arg, node)})" for arg in args]
            return _SIGNS[name].join(parts if len(parts) > 1 else ["", *parts])
        is_numpys = type(function) is Method or getattr(np, name, None) is function
        is_special = name in _SPECIAL and not node.kwargs and (not is_numpys or name in _SHARED)
        if is_special and (text := _SPECIAL[name](self, node, *args)) is not None:
            return text
        if type(function) is Method or (
            is_op and name in ("astype", "copy", "reshape", "swapaxes")
        ):
            # The receiver may be a Variable, whose astype leaves the layout alone.
            kwargs = {k: v for k, v in node.kwargs.items() if (name, k) != ("astype", "order")}
            return f"({self.text(args[0])}).{name}({self._listed(args[1:], kwargs)})"
        if is_op:
            return f"{self.function(function)}({self._op_arguments(function, args, node)})"
        return f"{self.function(function)}({self._listed(args, node.kwargs)})"

    def function(self, function: Any) -> str:
        """A name for a function or a class."""
        name, home = function.__name__, getattr(function, "__module__", None) or ""
        if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
            return f"{self.function(owner)}.{name}"
        if home.startswith("minigrad.ops.") and home.endswith(f".{index.HOME_OF.get(name)}"):
            return f"mg.{name}"
        if getattr(np, name, None) is function or home == "builtins":
            return name if home == "builtins" else f"np.{name}"
        if home.startswith("numpy.") and "._" not in home:
            return f"np{home.removeprefix('numpy')}.{name}"
        home = "scipy.special" if isinstance(function, np.ufunc) else home
        if getattr(sys.modules.get(home), name, None) is not function or home == "__main__":
            raise ValueError(f"to_source: {name} cannot be imported; define it in a module")
        self.imports[name] = f"from {home.lstrip('_')} import {name}"
        return name

    def text(self, thing: Any) -> str:
        """An expression for an argument."""
        kind = type(thing)
        if kind is Value:
            return self._text_of(thing)
        if kind is Rows:
            zeros = self.array(shared_zeros(thing.shape, thing.values.dtype))
            return f"mg.select_add({zeros}, 0, {self._listed(thing[1:])})"
        if kind is Window and self._fresh:
            return self._window(thing)
        if kind is float and not math.isfinite(thing):
            return "np.nan" if math.isnan(thing) else "np.inf" if thing > 0 else "-np.inf"
        if isinstance(thing, np.dtype):
            known = getattr(np, thing.name, None)
            return f"np.{thing.name}" if known else self.function(thing.type)
        if isinstance(thing, np.generic):
            return f"{self.text(thing.dtype)}({self.text(_plain(thing))})"
        if kind is dict:
            return "{" + ", ".join(f"{key!r}: {self.text(thing[key])}" for key in thing) + "}"
        if kind is slice:
            return f"slice({self._listed([thing.start, thing.stop, thing.step])})"
        if kind is complex:
            return f"complex({self._listed([thing.real, thing.imag])})"
        if isinstance(thing, tuple | list):
            items = self._listed(thing)
            if hasattr(kind, "_fields") and kind.__module__.startswith("minigrad."):
                return f"{self.function(kind)}({items})"
            return f"[{items}]" if kind is list else f"({items}{',' * bool(thing)})"
        if hasattr(thing, "tocsr"):
            self.imports["csr_array"], rows = "from scipy.sparse import csr_array", thing.tocsr()
            return f"csr_array({self.text((rows.data, rows.indices, rows.indptr))}, {rows.shape})"
        if isinstance(thing, np.ndarray):
            return self.array(thing)
        is_function = callable(thing) and not isinstance(thing, int)  # as a Variable's size is
        return self.function(thing) if is_function else "..." if thing is ... else repr(thing)

    def array(self, array: Any) -> str:
        """The shortest expression for a constant."""
        core, shape = compact(array), array.shape[0] if array.ndim == 1 else array.shape
        dtype = "" if array.dtype == np.float64 else f", {self.text(array.dtype)}"
        if not array.size or (array.ndim and core.tobytes() == core.flat[0].tobytes() * core.size):
            number = core.flat[0] if array.size else 0
            if number in (0, 1):
                return f"np.{'ones' if number else 'zeros'}({shape}{dtype})"
            return f"np.full({shape}, {self.text(_plain(number))}{dtype})"
        if array.dtype == bool and array.ndim == 2 and (array == np.tri(*shape)).all():
            return f"np.tri({shape[0]}, {shape[1]}, dtype=bool)"
        dtype = "" if array.dtype in (bool, np.int_) else dtype
        if array.dtype == np.int_ and array.ndim == 1 and (array == np.arange(shape)).all():
            return f"np.arange({shape})"
        text = f"np.array({self.text(_plain(core))}{dtype})"
        return text if core.shape == array.shape else f"np.broadcast_to({text}, {shape})"

    def key(self, key: Any) -> str:
        """What goes between square brackets."""
        if type(key) is slice:
            ends = ["" if n is None else self.text(n) for n in (key.start, key.stop, key.step)]
            return ":".join(ends if ends[2] else ends[:2])
        if type(key) is tuple and key:
            parts = [self.text(part) if type(part) is tuple else self.key(part) for part in key]
            return ", ".join(parts) + "," * (len(key) == 1 and type(key[0]) is not slice)
        return self.text(key)

    def _window(self, window: Window) -> str:
        if window not in self._windows:
            name = self._windows[window] = self._fresh("window")
            fields = [f"{field}={pair}" for field, pair in window._asdict().items()]
            lines = "".join(f"    {', '.join(part)},\n" for part in (fields[:5], fields[5:]))
            self.definitions[name] = f"{name} = {self.function(Window)}(\n{lines})"
        return self._windows[window]

    def _listed(self, args: Any, kwargs: Any = ()) -> str:
        named = [f"{key}={self.text(kwargs[key])}" for key in kwargs]
        return ", ".join([*map(self.text, args), *named])

    def _operand(self, arg: Any, node: Node | None) -> str:
        """A lone number can be Python's, if it stands beside an array that has its dtype."""
        number = arg.constant if type(arg) is Value else arg
        if node and isinstance(number, np.ndarray | np.generic) and number.dtype.kind in "fi":
            others = [v for v in node.reads if v.kind is not float and v.constant is None]
            fits = any(v.dtype == number.dtype and v.shape == node.out.shape for v in others)
            if fits and compact(number).size == 1 and node.name != "matmul":
                return self.text(_plain(compact(number).reshape(())))
        return self.text(arg)

    def _op_arguments(self, op: Op, args: Any, node: Node | None = None) -> str:
        positional: list[str] = []
        named = []
        for position, arg in enumerate(args):
            declared = op.parameters.declared(position)
            text = self._operand(
                arg, node if op.elementwise and position in op.operands(len(args)) else None
            )
            is_setting = declared.default is not declared.empty and not op.parameters.variadic
            if declared.kind is declared.KEYWORD_ONLY or is_setting:
                if type(arg) is not type(declared.default) or arg != declared.default:
                    is_next = len(positional) == position and type(arg) is Value
                    is_next &= declared.kind is not declared.KEYWORD_ONLY
                    positional.append(text) if is_next else named.append(f"{declared.name}={text}")
            else:
                positional.append(text)
        return ", ".join(positional + named)

    def _users(self, function: Any) -> str:
        """A name for a copy of its source, in which what it closes over is written out."""
        if function in self._copied:
            return self._copied[function]
        plain = inspect.unwrap(function)
        try:
            (tree,) = ast.parse(textwrap.dedent(inspect.getsource(plain))).body
            outside = inspect.getclosurevars(plain)
        except (OSError, TypeError, SyntaxError, ValueError):
            return self.function(function)
        if not isinstance(tree, ast.FunctionDef):
            return self.function(function)
        count = sum(name.rstrip("_") == tree.name for name in self._copied.values())
        name = tree.name = self._copied[function] = tree.name + "_" * count
        texts = {
            key: self._outside(key, value)
            for key, value in {**outside.globals, **outside.nonlocals}.items()
        }
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id in texts:
                node.id = texts[node.id] if texts[node.id].isidentifier() else f"({texts[node.id]})"
            elif isinstance(node, ast.arg):
                node.annotation = None
        tree.args.defaults = [ast.Name(self.text(value)) for value in plain.__defaults__ or ()]
        tree.decorator_list, tree.returns = [ast.Name("mg.Op")] * isinstance(function, Op), None
        self.definitions[name] = f"\n{ast.unparse(ast.parse(ast.unparse(tree)))}\n"
        return name

    def _outside(self, name: str, value: Any) -> str:
        if isinstance(value, ModuleType):
            if name not in ("np", "mg"):
                self.imports[name] = f"import {value.__name__} as {name}".removesuffix(
                    f" as {value.__name__}"
                )
            return name
        if inspect.isfunction(value) and not value.__module__.startswith(
            ("minigrad", "numpy", "scipy")
        ):
            return self._users(value)
        if not (callable(value) or isinstance(value, _DATA)):
            raise ValueError(
                f"to_source: an op uses {name}, a {type(value).__name__}, which has no source"
            )
        return self.text(value)


def tidy(expression: str) -> str:
    """`expression` without the brackets that it does not need."""
    return ast.unparse(ast.parse(expression, mode="eval"))


def identifier(text: str) -> str:
    """ "0.weight" as "weight_0", and "params['w']" as "params_w"."""
    if text.isidentifier():
        return text
    words = re.findall(r"\w+", text)
    while words and words[0][0].isdigit() and not all(word[0].isdigit() for word in words):
        words.append(words.pop(0))
    name = "_".join(words)
    return name if name.isidentifier() else "value"


def _plain(array: Any) -> Any:
    """As Python's numbers, with no more digits than float32 needs."""
    if array.dtype == np.float32:
        return np.asarray(array).astype(str).astype(float).tolist()
    return array.tolist()


def _summed_to(speller: Speller, node: Node, x: Value, shape: tuple[int, ...]) -> str:
    axes, text = broadcast_axes(x.shape, shape), f"({speller.text(x)})"
    listed = "" if not shape else str(axes[0] if len(axes) == 1 else axes)
    if tuple(size for axis, size in enumerate(x.shape) if axis not in axes) == shape:
        return f"{text}.sum({listed})"
    if len(shape) == len(x.shape):
        return f"{text}.sum({listed}, keepdims=True)"
    return f"{text}.sum({axes}).reshape({shape})"


def _swapped(speller: Speller, node: Node, x: Value, *axes: int) -> str | None:
    ndim = len(x.shape)
    is_matrix = {axis % ndim for axis in axes} == {ndim - 1, ndim - 2}
    return f"({speller.text(x)}).{'T' if ndim == 2 else 'mT'}" if is_matrix else None


def _assembled(speller: Speller, node: Node, shape: Any, keys: Any, *parts: Value) -> str | None:
    is_rows = len(keys) == 1 and len(keys[0]) == 1 and type(keys[0][0]) is Value
    return speller.text(Rows(shape, keys[0][0], parts[0])) if is_rows else None


def _max_pooled(speller: Speller, node: Node, x: Value, window: Window) -> str | None:
    usual = {"stride": window.size, "padding": (0, 0), "dilation": (1, 1)}
    given = {"stride": window.stride, "padding": window.before, "dilation": window.dilation}
    if (
        make_window(window.image, window.size, window.stride, window.before, window.dilation)
        != window
    ):
        return None
    named = "".join(f", {key}={pair}" for key, pair in given.items() if pair != usual[key])
    return f"mg.max_pool2d({speller.text(x)}, {window.size}{named})"


_SHARED = ("asarray", "swapaxes")  # NumPy's function or method of this name is the same
_SPECIAL: dict[str, Callable[..., str | None]] = {
    "getitem": lambda s, _, x, key: f"({s.text(x)})" + f"[{s.key(key)}]" * (repr(key) != "()"),
    "asarray": lambda s, _, x: None if x.kind is float else s.text(x),
    "swapaxes": _swapped,
    "getattr": lambda s, _, x, name: f"({s.text(x)}).{name}",
    "transpose": lambda s, _, x, axes=None: f"({s.text(x)}).T" if axes is None else None,
    "sum_to_shape": _summed_to,
    "max_pool2d": _max_pooled,
    "assemble": _assembled,
    "concatenate": lambda s, node, axis, _, *xs: f"mg.concatenate({s.text(list(xs))}, {axis})",
    "stack": lambda s, node, axis, *xs: f"mg.stack({s.text(list(xs))}, {axis})",
    "cross_entropy": lambda s, _, x, labels, ignored: (
        f"mg.cross_entropy({s.text(x)}, {s.text(labels)}"
        f"{f', ignore_index={ignored}' * bool(ignored != -100)})"
    ),
}
