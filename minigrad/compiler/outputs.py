"""A program's outputs: the results, the tape behind them, and the new values and gradients."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from minigrad.autodiff import views
from minigrad.autodiff.entry import Entry, new_entry
from minigrad.autodiff.gradient_hooks import HOOKS
from minigrad.autodiff.owner import Owner
from minigrad.autodiff.variable import Variable
from minigrad.compiler.inputs import Held, Inputs
from minigrad.compiler.program import (
    Later,
    Method,
    Node,
    Program,
    Rows,
    Value,
    needed,
    nested,
    values_in,
)
from minigrad.compiler.script import Script
from minigrad.compiler.symbols import StandIn
from minigrad.core.ownership import IMMUTABLE
from minigrad.core.rule import Outline


class Outputs:
    """Writes into `script` what a call does once its program has run."""

    def __init__(self, inputs: Inputs, known: dict[int, Any]) -> None:
        self.inputs, self.capture, self._known = inputs, inputs.capture, known
        self.script = Script()
        self.script.objects = inputs.script.objects
        self.values: list[Value] = []
        self.updates: list[Node] = []
        self.assigned: dict[Variable, Value] = {}
        self.gradients: dict[Variable, Any] = {}
        self._shared: dict[Value, Value] = {}
        self._names: dict[Any, str] = {}
        self._refreshed: list[Held] = []  # the inputs whose views follow their change

    def program(self, result: Any) -> Program:
        """The program that gives `result`, and leaves the inputs as the rehearsal has."""
        text = self._text(result)
        changed = [held for held in self.inputs.held.values() if self._is_changed(held)]
        for held in self.inputs.held.values():
            self._gradient(held)
        finals = [held.variable._value._value for held in changed]
        body = needed(self.capture.nodes, self.values + finals, _has_effect)
        uses = Counter([value for node in body for value in node.reads] + self.values + finals)
        for held, final in zip(changed, finals, strict=True):
            self._change(held, final, uses)
        self._guard_against_views()
        self.script.add(f"return {text}")

        # An update must not see what another has already overwritten.
        waiting = set(self.updates)
        self.updates = [node for node in body if node in waiting]
        targets = {node.args[0] for node in self.updates}
        for node in self.updates:
            kept = nested(lambda v: self._copy(v) if _is_in(v, targets) else v, node.args[1:])
            node.args = (node.args[0], *kept)
            node.reads = values_in(node.args)
        wanted = self.values + [value for node in self.updates for value in node.reads]
        body = needed([n for n in self.capture.nodes if n not in waiting], wanted, _has_effect)
        used = {*wanted, *[value for node in body for value in node.reads]}
        inputs = [value for value in self.inputs.expressions if value in used]
        return Program(inputs, body, self.updates, self.values)

    def _is_changed(self, held: Held) -> bool:
        variable = held.variable
        if variable._tag is not held.tag or variable._grad_entry is not held.grad_entry:
            self.capture.refuse(
                "changes how a Variable from outside is tracked",
                "Set requires_grad outside, and update in place only under mg.no_grad()",
            )
        if type(variable._value) is not StandIn:
            variable._value = self.capture.new_constant(variable._value)
        if variable._value.dtype != held.value.dtype:
            self.capture.refuse("changes the dtype of a Variable", "Do that outside")
        return variable._value._value is not held.value

    def _change(self, held: Held, final: Value, uses: Counter[Value]) -> None:
        """In place, if only updates made `final` and nothing else looks at it on the way."""
        name, chain, value = held.expression, [], final
        while value.node is not None and value.node.is_update and uses[value] == 1:
            chain.append(value.node)
            value = value.node.args[0]
        self.assigned[held.variable] = final
        if value is held.value:
            self.inputs.expressions[value] = f"{name}._writable()"
            self.updates += chain
            for node in chain:
                node.args = (value, *node.args[1:])
        else:
            self.script.add(f"{name}._put({self._array(final, alone=True)})")
            self.script.add(f"if {name}._views: {self.script.refer(views.refresh)}({name})")
            self._refreshed.append(held)
        # A view would have to write through to its base.
        is_view = f"{self.script.refer(views.is_view)}({name})"
        self.inputs.script.add(f"if type({name}._source) is not str and {is_view}: return")

    def _guard_against_views(self) -> None:
        """An input that is a view of a changed one would have to show the change at once."""
        bases = ", ".join(held.expression for held in self._refreshed)
        root_of, link = self.script.refer(views.root_of), self.script.refer(views.Link)
        others = [
            h.expression for h in self.inputs.held.values() if h.variable not in self.assigned
        ]
        if bases and others:
            is_linked = " or ".join(f"type({name}._source) is {link}" for name in others)
            roots = f"map({root_of}, [{', '.join(others)}])"
            self.inputs.script.add(f"if ({is_linked}) and {{*{roots}}} & {{{bases}}}: return")

    def _gradient(self, held: Held) -> None:
        slot, there = held.slot, f"{held.expression}._grad_entry.slot"
        if slot is None or not slot.is_touched:
            return
        gradient = None if slot.value is None else self.capture.operand(slot.value)
        if gradient is None or gradient is not slot.incoming:
            self.gradients[held.variable] = gradient
        if slot.is_changed_in_place:
            self.script.add(f"{there}.value[...] = {self._array(slot.array._value, alone=False)}")
        if slot.array is None or slot.value is not slot.array:
            if type(gradient) is Rows:
                parts = [self._array(part, alone=True) for part in gradient[1:]]
                text = f"Patches({gradient.shape}, {', '.join(parts)})"
            else:
                text = "None" if gradient is None else self._array(gradient, alone=True)
            self.script.add(f"{there}.set({text}, {slot.origin!r})")
        if slot.used_by is not None:
            self.script.add(f"{there}.used_by = {self.script.refer(slot.used_by)}")
        if slot.rows_used is not None:
            self.script.add(f"{there}.rows_used = {self._text(slot.rows_used)}")

    def _array(self, value: Value, alone: bool) -> str:
        """An expression for a new array with these numbers. Only Variables may share one."""
        if not value.is_array and value.constant is None:
            own = value
        elif not alone and value in self._shared:
            own = self._shared[value]
        else:
            is_own = value.node is not None and value.root is value and value not in self.values
            own = value if is_own and 0 not in value.strides else self._copy(value)
            self._shared |= {} if alone else {value: own}
        if own not in self.values:
            self.values.append(own)
        return self.script.text(own)

    def _copy(self, value: Value) -> Value:
        maker = value.node or next(iter(self.capture.nodes), None)
        node = Node(Method("copy"), (value,), {}, maker.line if maker else self.capture.start)
        node.reads = [value]
        node.phase = maker.phase if value.node and maker else "forward"
        node.out = Value(np.empty(value.shape, value.dtype), node)
        self.capture.nodes.append(node)
        return node.out

    def _text(self, thing: Any, on_tape: bool = False) -> str:
        """An expression that makes `thing` again, from the outputs of a replay."""
        kind, refer = type(thing), self.script.refer
        if isinstance(thing, Variable):
            return self._variable(thing)
        if id(thing) in self._known and kind not in (StandIn, tuple):
            return refer(thing)
        if kind is StandIn or kind is np.ndarray:
            return self._array(self.capture.operand(thing), alone=not on_tape)
        if kind is dict:
            items = [f"{refer(key)}: {self._text(thing[key], on_tape)}" for key in thing]
            return f"{{{', '.join(items)}}}"
        if kind is slice:
            return f"slice(*{self._text((thing.start, thing.stop, thing.step))})"
        if kind in (list, tuple) or (hasattr(kind, "_make") and kind is not Outline):
            items = [self._text(item, on_tape) for item in thing]
            return f"{refer(getattr(kind, '_make', kind))}([{', '.join(items)}])"
        if not (on_tape or kind in IMMUTABLE or isinstance(thing, np.generic | np.dtype)):
            self.capture.refuse(
                f"returns a {kind.__name__}",
                "Return arrays and Variables, in tuples, lists or dicts",
                self.capture.start,
            )
        return refer(thing)

    def _variable(self, variable: Any) -> str:
        if variable in self.inputs.held:
            return self.inputs.held[variable].expression
        if (
            variable._layer is not Owner.base
            or variable._grad_entry
            or type(variable) is not Variable
        ):
            self.capture.refuse("returns a Variable that keeps a gradient of its own")
        if variable not in self._names:
            array = self._array(self.capture.operand(variable._value), alone=False)
            entry = "None" if variable._tag is None else self._tape(variable._tag)
            name = self._names[variable] = f"r{len(self._names)}"
            self.script.add(f"{name} = {self.script.refer(Owner.base.wrap)}({array}, {entry})")
            if views.is_view(variable) and views.root_of(variable) in self.inputs.held:
                base, op, args, *_ = variable._source  # type: ignore[misc,str-unpack]
                link = f"{self._variable(base)}, {self.script.refer(op)}, {self._text(args, True)}"
                self.script.add(f"{name}._link_to({link})")
            if variable.name is not None:
                self.script.add(f"{name}.name = {self.script.refer(variable.name)}")
        return self._names[variable]

    def _tape(self, root: Entry) -> str:
        """Make the entries behind `root` again, so that a later backward() is the usual one."""
        found, waiting = {root}, [root]
        while waiting:
            entry = waiting.pop()
            if entry.number < self.capture.first_entry:
                if entry not in self.inputs.by_entry:
                    self.capture.refuse("returns a value that depends on an unseen Variable")
                self._names[entry] = f"{self.inputs.by_entry[entry].expression}._tag"
            elif entry.edges is not None and HOOKS.get(entry):
                self.capture.refuse("leaves a hook on the tape")
            elif entry not in self._names:
                parents = {edge[0] for edge in entry.edges or ()} - found
                found |= parents
                waiting += parents
        refer = self.script.refer
        for entry in sorted(found - self._names.keys(), key=lambda entry: entry.number):
            edges = [
                f"({self._names[parent]}, {refer(rule)}, {self._text(list(saved), on_tape=True)})"
                for parent, rule, saved in entry.edges or ()
            ]
            listed = "None" if entry.edges is None else f"[{', '.join(edges)}]"
            name = self._names[entry] = f"e{len(self._names)}"
            outline = f"{entry.shape}, {refer(entry.dtype)}"
            self.script.add(f"{name} = {refer(new_entry)}({refer(entry.op)}, {listed}, {outline})")
        return self._names[root]


def _has_effect(node: Node) -> bool:
    """Whether it must run even if its result is unused: it may raise, or its shape may count."""
    if node.out is None or node.is_random or node.may_vary or Later in map(type, node.args):
        return True
    if node.phase != "forward":
        return False
    has_index = any(v.constant is None and v.dtype.kind in "iu" for v in node.reads)
    on_floats = all(v.kind is float for v in node.reads)
    return (
        has_index or on_floats or str(getattr(node.function, "__module__", "")).endswith("linalg")
    )


def _is_in(leaf: Any, roots: set[Value]) -> bool:
    return type(leaf) is Value and leaf.root in roots
