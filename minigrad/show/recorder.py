"""The observer that turns the engine's reports into nodes."""

import threading
import weakref
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from time import perf_counter
from types import FrameType
from typing import Any

import numpy as np

from minigrad.autodiff.entry import Entry
from minigrad.autodiff.observers import Call, Observer, Step
from minigrad.autodiff.variable import Variable
from minigrad.core import dtypes
from minigrad.core.frames import user_line
from minigrad.core.layers import Layer, innermost, raw
from minigrad.core.op import Op, as_tuple
from minigrad.core.ownership import snapshot
from minigrad.core.state import next_number
from minigrad.kernels.types import Array
from minigrad.nn.module import Module
from minigrad.show import names
from minigrad.show.callers import Caller, CallStack
from minigrad.show.gradient_log import GradientLog
from minigrad.show.node import Kind, Node
from minigrad.transforms.forward import ForwardLayer

NAMED_OPS = 1000  # after this many, Python variables are looked at only when the block ends
_ARRAY_OPTIONS = ("index", "key", "target", "condition")  # where a list is data, not a shape
_HOLDERS = (Variable, np.ndarray, list)


@dataclass(slots=True)
class _OpenCall:
    """An op on its way through the layers."""

    layer: Layer | None
    is_aside: bool  # it is part of finding a tangent
    has_its_value: bool = False


class _Running(threading.local):
    def __init__(self) -> None:
        self.calls: list[_OpenCall] = []


class Recorder(Observer):
    """The nodes of a Tape, oldest first."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.ops: list[Node] = []
        self.made_by: dict[Entry, Node] = {}
        self.log = GradientLog()
        self.log.reveal = weakref.WeakMethod(self.reveal)
        self.is_open = False
        self._latest: dict[Hashable, Node] = {}  # by `_identity`
        self._by_label: dict[str, Node] = {}
        self._weak_refresh = weakref.WeakMethod(self.refresh)
        self._pinned: list[Any] = []  # so that no id in `_latest` is used again
        self._pass: dict[int, Array] = {}  # the gradients of the pass under way
        self._block: FrameType | None = None  # the frame of the `with` statement
        self._last_frames: list[FrameType] = []
        self._stack: CallStack | None = None
        self._paths: dict[int, tuple[Module, str]] = {}
        self._running = _Running()
        self._rates: dict[Node, Array | None] = {}  # the first that each had; None for zero
        # The ops that found tangents, in order. They join the tape only if a gradient needs them.
        self._aside: dict[Hashable, tuple[int, Call, tuple[Caller, ...]]] = {}

    def open(self) -> None:
        """Start taking reports."""
        self.is_open, self._block = True, names.user_frames(None)[0]
        self._stack, self.log.is_watching = CallStack(self._block), False

    def close(self) -> None:
        """Stop, let go of the user's frames, and look out for a backward pass that comes later."""
        self.look_for_names()
        self.is_open, self._block, self._last_frames, self._stack = False, None, [], None
        self.refresh()  # for nodes that outlive the Tape
        calls = [node._call for node in self.ops] + [call for _, call, _ in self._aside.values()]
        self.log.watch({call.entry: call.out.dtype for call in calls if call and call.entry})

    def refresh(self) -> None:
        """Bring the labels up to date, since a name can be given at any time."""
        if self.is_open:
            self.look_for_names()
        self._by_label = names.assign_labels(self.nodes)

    def labelled(self, label: str) -> Node | None:
        """The node with this label."""
        if label not in self._by_label or self._by_label[label].label != label:
            self.refresh()
        return self._by_label.get(label)

    def node_of(self, value: Any) -> Node | None:
        """The latest node that a Variable or an array stands for."""
        return self._latest.get(_identity(value))

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        layer, running = innermost(args), self._running.calls
        outer = running[-1] if running else None
        # Forward mode runs the op first, and whatever it runs after that is for the tangent.
        call = _OpenCall(layer, bool(outer and (outer.is_aside or outer.has_its_value)))
        started = perf_counter()
        running.append(call)
        try:
            out = super().process(op, args)
        finally:
            running.pop()
        if outer and type(outer.layer) is ForwardLayer:
            outer.has_its_value = True
        elif type(layer) is ForwardLayer and layer.is_open and not call.is_aside:
            for value in (*args, *as_tuple(out)):  # for the innermost jvp, if they nest
                self._note_tangent(layer, value)
        elif layer is None and outer is None:
            self._on_plain_call(op, args, out, perf_counter() - started)
        return out

    def _note_tangent(self, layer: ForwardLayer, value: Any) -> None:
        """A value that two calls of jvp give different tangents is shown with none."""
        node = self.node_of(value) if isinstance(value, Variable) else None
        if node is None:
            return
        rate = raw(value._tag.rate) if layer.owns(value) and value._tag else None
        if node not in self._rates:
            self._rates[node] = rate
            node._tangent = rate if getattr(rate, "shape", 0) == node.shape else None  # no batch
        elif not _same(
            *[np.zeros(node.shape) if r is None else r for r in (rate, self._rates[node])]
        ):
            node._tangent = None

    def _on_plain_call(self, op: Op, args: Sequence[Any], out: Any, seconds: float) -> None:
        """A layer's work on its input belongs on the tape, though no Variable has met it yet."""
        arrays = [args[p] for p in op.operands(len(args)) if type(args[p]) is np.ndarray]
        is_on_data = any(a.ndim and dtypes.is_inexact(a.dtype) for a in arrays)
        if (
            is_on_data
            and type(out) is np.ndarray
            and self._stack
            and self._stack.here().is_in_model
        ):
            values, source = tuple(map(snapshot, args)), user_line()
            self.on_call(Call(op, tuple(args), values, out, out.copy(), None, [], source, seconds))

    def on_call(self, call: Call) -> None:
        if self._stack is None:  # a task that was started in the block may outlive it
            return
        callers, running = self._stack.here().callers, self._running.calls
        if running and running[-1].is_aside:
            self._aside[_identity(call.result)] = next_number(), call, callers
            return
        self.reveal(map(_identity, call.args))
        self._find_paths(callers)
        self._record(call, callers)

    def reveal(self, wanted: Iterable[Hashable]) -> None:
        """Put on the tape the ops that made these tangents, now that they are used as values."""
        waiting, found = list(wanted) if self._aside else [], []
        while waiting:
            if made := self._aside.pop(waiting.pop(), None):
                found.append(made)
                waiting += map(_identity, made[1].args)
        for _, call, callers in sorted(found, key=itemgetter(0)):
            self._record(call, callers)

    def _find_paths(self, callers: Sequence[Caller]) -> None:
        for caller in callers:
            if caller.module is not None and not caller.path:
                if id(caller.module) not in self._paths:
                    found = names.variables(names.user_frames(self._block))
                    unnamed = names.module_paths([(caller.title, caller.module)])
                    self._paths = unnamed | names.module_paths(found) | self._paths
                caller.path = self._paths.get(id(caller.module), (None, caller.title))[1]

    def _record(self, call: Call, callers: tuple[Caller, ...]) -> None:
        known = len(self.nodes)
        inputs = {}
        for position, arg in enumerate(call.args):
            array = _as_data(call, position)
            if array is not None:
                is_first = not self.nodes and any(caller.path for caller in callers)
                role = call.op.label(position)
                inputs[position] = self._input(
                    arg, array, "input" if is_first and role == "x" else role
                )
        if self.is_open and len(self.ops) < NAMED_OPS:
            self.look_for_names(within_containers=len(self.nodes) > known)
        node = self._add("op", call.result, call.out, call.entry)
        self.ops.append(node)
        node.number, node._call, node._inputs = len(self.ops), call, inputs
        node._callers = callers
        for caller in callers:
            caller.ops += 1
        for source in inputs.values():
            source._last_reader = node.number
        if call.entry is not None:
            self.made_by[call.entry] = node
            outside = {p: source._key for p, source in inputs.items() if source.kind != "op"}
            self.log.add(call.entry, node._key, call.edges, outside)

    def on_backward(self, root: Entry) -> None:
        self._pass = {}
        self.reveal([root] if self.is_open else [])

    def on_step(self, step: Step) -> None:
        if self.is_open:
            self.log.note(step, self._pass)

    def _input(self, arg: Any, array: Array, role: str) -> Node:
        node = self.node_of(arg)
        if node is None or not _same(node._array, array):  # new, or changed in place since
            entry = arg._entry if isinstance(arg, Variable) else None
            kind: Kind = "constant" if entry is None else "earlier" if entry.op else "parameter"
            node = self._add(kind, arg, array, entry)
            node._role = role
        _note_given_name(node, arg)
        return node

    def _add(self, kind: Kind, holder: Any, array: Array, entry: Entry | None) -> Node:
        node = Node(len(self.nodes), kind, array, entry, self.log)
        node._holder, node._relabel = holder, self._weak_refresh
        if entry is None:
            self._pinned.append(holder._array if isinstance(holder, Variable) else holder)
        self.nodes.append(node)
        self._latest[_identity(holder)] = node
        return node

    def look_for_names(self, within_containers: bool = False) -> None:
        """Name the nodes that Python variables hold. They are matched by identity, not by text."""
        frames = names.user_frames(self._block)
        # The function that ran the last op may have returned, but its frame still has its locals.
        found = names.variables([*frames, *self._last_frames])
        self._last_frames = frames[-1:]
        self._adopt(found)
        if within_containers:
            self._adopt(names.members(found))

    def _adopt(self, found: Iterable[tuple[str, Any]]) -> None:
        for name, value in found:
            if issubclass(type(value), _HOLDERS) and (node := self.node_of(value)) is not None:
                node._python_name = node._python_name or name
                _note_given_name(node, value)


def _identity(value: Any) -> Hashable:
    """What stays the same about a value. `x[i] = v` gives x the identity of the op's result."""
    if isinstance(value, Variable):
        while isinstance(
            value._value, Variable
        ):  # the tape holds what is under a transform's value
            value = value._value
        return value._entry or ("untracked", id(value._array))
    return id(value)


def _note_given_name(node: Node, holder: Any) -> None:
    if isinstance(holder, Variable) and holder.name is not None:
        node._holder, node._given_name = holder, holder.name


def _as_data(call: Call, position: int) -> Array | None:
    """The argument as an array if it gets a node, or None if it is written out like `axis=1`."""
    value = call.values[position]
    if isinstance(call.args[position], Variable):
        return value
    name = call.op.label(position).partition("[")[0] if type(value) is list else None
    if name in _ARRAY_OPTIONS or name in call.op.rule_functions:
        try:
            value = np.asarray(value)
        except (TypeError, ValueError):
            return None
    is_data = isinstance(value, np.ndarray) and value.ndim and dtypes.kind_of(value.dtype)
    return np.asarray(value) if is_data else None


def _same(a: Array, b: Array) -> bool:
    return a is b or (a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all()))
