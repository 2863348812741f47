"""A program as Python source, written to be read."""

from __future__ import annotations

import inspect
import keyword
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from itertools import groupby
from typing import Any

import numpy as np

from minigrad.compiler import arguments, code, flat
from minigrad.compiler.program import (
    Failed,
    Later,
    Node,
    Program,
    Value,
    needed,
    values_in,
)
from minigrad.compiler.rehearsal import Rehearsal
from minigrad.compiler.spelling import Speller, identifier, tidy
from minigrad.core import random
from minigrad.kernels.types import Unusual

_LONGEST_INLINE = 56  # characters
_NOUNS = {"add": "total", "sum": "total", "sub": "difference", "mul": "product", "pow": "power"}
_NOUNS |= {"div": "ratio", "truediv": "ratio", "matmul": "product", "where": "chosen"}
_NOUNS |= {"getitem": "part", "astype": "converted", "joint_norm": "norm", "relu": "rectified"}
_NOUNS |= {"getattr": "transposed", "reshape": "reshaped", "unfold": "patches", "linear": "mapped"}
_NOUNS |= {"convolve": "convolved", "max_pool2d": "pooled", "avg_pool2d": "pooled"}
_NOUNS |= {"first_maxima": "winners", "transpose": "reordered", "pair_products": "scores"}
_NOUNS |= {"softmax": "probabilities", "masked_matmul": "mixed", "sqrt": "root", "exp": "powers"}
_MOST_STATE = 4096  # elements of an optimizer's state that are written out


def to_source(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """The text of a module whose one function does what `f(*args)` does, op by op.

    That function takes the same arguments, and then the Variables that `f` closes over. It is for
    these shapes and settings. `f` is only rehearsed, so nothing is changed.

    >>> source = mg.to_source(mg.grad(lambda x: mg.sin(x).sum()), np.ones(3))
    >>> print(*source.splitlines()[-2:], sep="\\n")
        grad_x = mg.cos(x)
        return grad_x
    """
    rehearsal = _rehearsed(f, True, args, kwargs)
    if _may_need_masks(rehearsal, args, kwargs):
        rehearsal = _rehearsed(f, False, args, kwargs)
    draft = _Writer(rehearsal, ())
    draft.module()  # which finds the names that the imports and definitions need
    return _Writer(rehearsal, draft.speller.reserved).module()


def _rehearsed(f: Any, expects_no_nan: bool, args: Any, kwargs: Any) -> Rehearsal:
    rehearsal = Rehearsal(f, expects_no_nan, may_fuse=False).run(args, kwargs)
    if rehearsal.error is not None:
        raise rehearsal.error
    if why := rehearsal.refusal:
        raise RuntimeError(f"to_source: the function {why.cause}. {why.cure}\n  at {why.line}")
    return rehearsal


def _may_need_masks(rehearsal: Rehearsal, args: Any, kwargs: Any) -> bool:
    """Whether the user discards with `where`, or these very inputs make a NaN."""
    body, leaves = rehearsal.program.body, list[Any]()
    for node in rehearsal.steps:
        mask = node.args[0] if node.name == "where" and node.phase == "forward" else None
        is_computed = type(mask) is Value and mask.constant is None
        if mask is not None and is_computed and not (mask.node and mask.node.is_random):
            return True
    arguments.outline((args, kwargs), leaves)
    inputs, rewind = rehearsal.enter(leaves), random.rewinder()
    if inputs is None or any(type(arg) is Later for node in body for arg in node.args):
        return False
    try:
        with np.errstate(all="ignore"):
            flat.replayer(Program(rehearsal.program.inputs, body, [], []))(*inputs)
    except Failed as failure:
        return isinstance(failure.__cause__, Unusual)
    finally:
        rewind()
    return False


class _Writer:
    def __init__(self, rehearsal: Rehearsal, reserved: Collection[str]) -> None:
        self.rehearsal, self.program = rehearsal, rehearsal.program
        self.speller = Speller(self._text_of, self._fresh)
        self.texts: dict[Any, str] = {}
        self.inlined: set[Value] = set()
        self.taken = {"np", "mg", "slice", "float", "complex", "bool", *keyword.kwlist, *reserved}
        self.lines: list[str] = []
        outputs = rehearsal.outputs
        held = rehearsal.inputs.held.values()
        self.incoming = {h.variable: h.slot.incoming for h in held if h.slot and h.slot.incoming}
        self.gradients = {
            v: g for v, g in outputs.gradients.items() if g is not None or v in self.incoming
        }
        self.assigned = {v: x for v, x in outputs.assigned.items() if x.node not in outputs.updates}
        wanted = values_in([rehearsal.result, *self.gradients.values(), *self.assigned.values()])
        wanted += [value for node in self.program.updates for value in node.reads]
        # The steps that made `wanted`, and not the copies that a replay hands out.
        self.nodes = needed(
            rehearsal.steps, wanted, lambda n: n.is_random or n.is_sized_by_values or _has_state(n)
        )
        self.nodes = [node for node in self.nodes if node not in self.program.updates]
        self.uses = Counter(wanted + [value for node in self.nodes for value in node.reads])
        self.users: dict[Value, list[Node]] = defaultdict(list)
        self.phases: dict[Node | None, str] = {None: "forward"}
        for node in self.nodes:
            # What only goes on from gradients, such as filling in a sparse one, is no new forward.
            before = {self.phases.get(v.node, "update") for v in node.reads if v.constant is None}
            follows = node.phase == "forward" and before and "forward" not in before
            self.phases[node] = max(before) if follows else node.phase
            self.phases[node] = "update" if node.name == "joint_norm" else self.phases[node]
            for value in node.reads:
                self.users[value].append(node)
        self.arguments = set(values_in(rehearsal.call))

    def module(self) -> str:
        name, signature = _named(self.rehearsal.f)
        self.taken.add(name)
        parameters, about = self._parameters(signature)
        for node in self.nodes:
            self._statement(node)
        result = self._changes()
        self.lines.append(f"return {result}")
        summary = f"Made for {', '.join(about)}.".replace("\\", "\\\\").replace('"', '\\"')
        body = [*[f'"""{summary}"""'] * bool(about), *self.lines]
        body = textwrap.wrap(body[0], 96) + body[1:] if about else body
        is_training = self.rehearsal.outputs.assigned or self.gradients
        function = "@mg.no_grad()\n" * bool(is_training) + f"def {name}({', '.join(parameters)}):\n"
        function += textwrap.indent("\n".join(body), "    ")
        definitions = "\n".join(self.speller.definitions.values()).strip("\n")
        homes = groupby(
            sorted(self.speller.imports.values()), lambda line: line.partition(" import ")[0]
        )
        ours = [
            home
            if home.startswith("import")
            else f"{home} import " + ", ".join(line.rpartition(" ")[2] for line in lines)
            for home, lines in homes
        ]
        uses = [short for short in ("np", "mg") if f"{short}." in definitions + function]
        imports = ["import numpy as np\n"] * ("np" in uses) + ["import minigrad as mg"] * (
            "mg" in uses
        )
        head = "\n\n".join(filter(None, ["\n".join(imports + ours).strip(), definitions]))
        return f"{head}\n\n\n{function}\n".lstrip("\n")

    def _parameters(self, signature: inspect.Signature | None) -> tuple[list[str], list[str]]:
        args, kwargs = self.rehearsal.call
        declared = [
            p.name
            for p in (signature.parameters.values() if signature else ())
            if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]
        given = [(declared[n] if n < len(declared) else "x", arg) for n, arg in enumerate(args)]
        parameters, about = [], []
        for wish, arg in [*given, *kwargs.items()]:
            parameters.append(self._fresh(wish))
            about += self._unpack(parameters[-1], arg)
        first_uses = [value for node in self.nodes for value in node.reads] + [*self.uses]
        outside = {
            h.value: h for h in self.rehearsal.inputs.held.values() if h.value not in self.texts
        }
        changed = [
            h.value
            for v, h in self.rehearsal.inputs.held.items()
            if v in self.assigned or v in self.gradients or self.incoming.get(v) in self.uses
        ]
        for value in dict.fromkeys(value for value in first_uses + changed if value in outside):
            variable = outside[value].variable
            wish = self.rehearsal.reads.names.get(id(variable)) or variable.name or "variable"
            parameters.append(self._fresh(wish))
            self._unpack(parameters[-1], value)
        for variable, gradient in self.incoming.items():
            owner = self.texts.get(self.rehearsal.inputs.held[variable].value, "")
            self.texts[gradient] = f"{owner}.grad"
            if variable in self.gradients and self.uses[gradient]:  # so it outlasts the new one
                self.texts[gradient] = self._fresh(f"old_grad_{identifier(owner)}")
                self.lines.append(f"{self.texts[gradient]} = {owner}.grad")
        return parameters, about

    def _unpack(self, text: str, arg: Any) -> list[str]:
        """Note where each Value in an argument is, and describe what the program takes it for."""
        if type(arg) is Value:
            self.texts.setdefault(arg, text)
            arg.name = identifier(text)
            if arg in self.rehearsal.capture.fixed:
                return [f"{text} = {self.rehearsal.capture.numbers[arg]}"]
            return [f"{text}: {arg.dtype} {arg.shape}" if arg.is_array else f"{text}: float"]
        if isinstance(arg, dict | list | tuple) and values_in(arg):
            items = arg.items() if isinstance(arg, dict) else enumerate(arg)
            return [part for key, item in items for part in self._unpack(f"{text}[{key!r}]", item)]
        is_plain = isinstance(arg, int | str | tuple | list | dict | None)
        return [f"{text} = {arg!r:.40}" if is_plain else f"that {text}"]

    def _statement(self, node: Node) -> None:
        out, phase = node.out, self.phases[node]
        self._section(phase)
        text = self._update(node) if _has_state(node) else tidy(self.speller.call(node))
        if type(out) is Value and not (
            node.is_random or node.is_sized_by_values or _has_state(node)
        ):
            is_brief = len(text) <= _LONGEST_INLINE and self.uses[out] == 1
            users = self.users[out] or self.nodes[-1:]
            stays = all(self.phases[user] == phase for user in users)
            if text.isidentifier() or (is_brief and stays and not self._wish(out)):
                self.texts[out] = text
                return
        first = next(iter(node.reads), None)
        if (
            node.name in ("asarray", "astype")
            and first
            and self.uses[first] == 1
            and first in self.arguments
            and self.texts[first] == (out.name or first.name)
        ):
            self.texts[out], out.name = self.texts[first], first.name
            self.lines.append(f"{self.texts[out]} = {text}")
            return
        for value in node.results:
            self.texts[value] = self._fresh(self._wish(value) or self._described(value))
        targets = tidy(self.speller.text(tuple(out) if isinstance(out, tuple) else out))
        self.lines.append(f"{targets.strip('()')} = {text}")
        if node.is_sized_by_values:
            self.lines.append(
                f"assert {self.texts[node.results[0]]}.shape == {node.results[0].shape}"
            )

    def _described(self, value: Value, of_gradients: bool = True) -> str:
        """A name for what the user has not named."""
        if value.gradient_of is not None and of_gradients:
            return f"grad_{self._described(value.gradient_of, False)}"
        if value.node is None or self.texts.get(value, "").isidentifier():
            return identifier(self.texts.get(value, "value"))
        name = value.node.name
        if name == "clip_update":
            return f"clipped_{identifier(self._text_of(value.node.args[0]))}"
        if value.dtype == bool:
            return "mask"
        return _NOUNS.get(name) or (f"{name}_out" if name in self.taken else name)

    def _changes(self) -> str:
        """Write the gradients and updates. Returns the result, which may need the old values."""
        held = self.rehearsal.inputs.held
        targets = {held[variable].value for variable in self.rehearsal.outputs.assigned}
        for value in dict.fromkeys(values_in([self.rehearsal.result, *self.assigned.values()])):
            if value.node not in self.program.updates and targets and self._sees(value, targets):
                name, text = self._fresh("new" if value.node else "old"), self._text_of(value)
                self.lines.append(
                    f"{name} = {tidy(f'({text}).copy()' if value.root in targets else text)}"
                )
                self.inlined.add(value)
                self.texts[value, "kept"] = name
        # Nor must an update compute its gradient from what an earlier one has changed.
        for value in values_in([node.args[1:] for node in self.program.updates[1:]]):
            if value.node is not None and not self.texts[value].isidentifier():
                name = self._fresh(self._described(value))
                self.lines.append(f"{name} = {tidy(self.texts[value])}")
                self.texts[value] = name
        for variable, gradient in self.gradients.items():
            self.lines.append(
                f"{self.texts[held[variable].value]}.grad = {tidy(self.speller.text(gradient))}"
            )
        for node in self.program.updates:
            self._section("update")
            target = self.texts[node.out] = self.texts[node.args[0]]
            self.lines.append(self._plain_descent(node) or f"{target}[...] = {self._update(node)}")
        for variable, value in self.assigned.items():
            self._section("update")
            text = self.texts.get((value, "kept")) or self._text_of(value)
            self.lines.append(f"{self.texts[held[variable].value]}[...] = {text}")
        self.texts |= {value: self.texts[value, "kept"] for value in self.inlined}
        text = tidy(self.speller.text(self.rehearsal.result))
        return (
            text[1:-1]
            if type(self.rehearsal.result) is tuple and len(self.rehearsal.result) > 1
            else text
        )

    def _sees(self, value: Value, targets: set[Value]) -> bool:
        """Whether its text would give another number once the `targets` have changed."""
        return value.root in targets or (
            value.node is not None and not self.texts[value].isidentifier()
        )

    def _plain_descent(self, node: Node) -> str | None:
        options = node.args[3].args[0] if node.name == "sgd_update" else {"momentum": True}
        if any(options.get(name) for name in ("momentum", "weight_decay", "maximize")):
            return None
        weights, grad = map(self.speller.text, node.args[:2])
        rate = self._defined("lr", options, options["lr"])
        return f"{weights} -= {tidy(f'{rate} * ({grad})')}"

    def _update(self, node: Node) -> str:
        if not _has_state(node):
            return tidy(self.speller.call(node))
        weights, grad, found, group, *rest = node.args
        optimizer, (param,) = found.function.__self__, found.args
        state, name = optimizer.state.get(param, {"step": 0}), identifier(self._text_of(weights))
        is_small = sum(np.size(part) for part in state.values()) <= _MOST_STATE
        note = "" if is_small else "  # afresh: the optimizer's own is too large to write out"
        options = {key: value for key, value in group.args[0].items() if key != "params"}
        given = [
            *map(self.speller.text, (weights, grad)),
            self._defined(f"state_{name}", param, state if is_small else {"step": 0}, note),
            self._defined("options", group.args[0], options),
            *map(self.speller.text, filter(None, rest)),
        ]
        return tidy(f"{self.speller.function(node.function)}({', '.join(given)})")

    def _defined(self, wish: str, owner: Any, value: Any, note: str = "") -> str:
        """A name at the top of the module for `value`, one for each `owner`."""
        if (key := (id(owner), wish.partition("_")[0])) not in self.texts:
            name = self.texts[key] = self._fresh(wish)
            self.speller.definitions[name] = f"{name} = {tidy(self.speller.text(value))}{note}"
        return self.texts[key]

    def _text_of(self, value: Value) -> str:
        if value in self.texts:
            return self.texts[value]
        if value.constant is None:  # an optimizer's option that the function reads
            return self._defined(value.name or "lr", value, self.rehearsal.capture.numbers[value])
        text = self.speller.array(value.constant)
        if text.startswith("np.tri(") and self.uses[value] > 1:
            return self._defined("causal", value, value.constant)
        if len(text) > _LONGEST_INLINE:
            return self._defined(self._wish(value) or "constant", value, value.constant)
        if value.gradient_of is not None and (wish := self._wish(value)) and value.shape:
            self.texts[value] = self._fresh(wish)
            self.lines.append(f"{self.texts[value]} = {text}")
        return self.texts.get(value, text)

    def _wish(self, value: Value) -> str | None:
        """The user's name for `value`, or for what it is the gradient of."""
        source = value.gradient_of
        if value.name or source is None:
            return value.name
        while source.node is not None and source.node.name == "asarray" and not source.name:
            source = source.node.args[0]
        text = self.texts.get(source, "")
        if source.name or (source.gradient_of and text.startswith("grad_") and text.isidentifier()):
            return f"grad_{text if text.isidentifier() else source.name}"
        return None

    def _section(self, phase: str) -> None:
        """Start a section, in place of the last one if nothing was written in that."""
        while self.lines and self.lines[-1][:1] in ("#", "") and self.lines[-1] != f"# {phase}":
            self.lines.pop()
        if next((line for line in reversed(self.lines) if line[:1] == "#"), "") != f"# {phase}":
            self.lines += [""] * bool(self.lines) + [f"# {phase}"]

    def _fresh(self, wish: str) -> str:
        name = base = identifier(wish)
        number = 1
        while name in self.taken:
            number += 1
            name = f"{base}{'_' * base[-1].isdigit()}{number}"
        self.taken.add(name)
        return name


def _has_state(node: Node) -> bool:
    return any(type(arg) is Later for arg in node.args)


def _named(f: Any) -> tuple[str, inspect.Signature | None]:
    """A name for `f`, such as "grad_loss", and the signature of the user's function in it."""
    f = inspect.unwrap(getattr(f, "forward", f))
    is_ours = inspect.isfunction(f) and code.origin(f.__code__) == "ours"
    if is_ours and (inner := inspect.getclosurevars(f).nonlocals.get("f")):
        name, signature = _named(inner)
        return f"{f.__qualname__.partition('.')[0]}_{name}", signature
    name = getattr(f, "__name__", "")
    try:
        return name if name.isidentifier() else "f", inspect.signature(f)
    except ValueError:
        return "f", None
