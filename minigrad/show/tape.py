"""Tape: a record of ops that can be printed, stepped through, drawn and timed."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from minigrad.autodiff import observers
from minigrad.autodiff.entry import Entry, tape_behind
from minigrad.autodiff.passes import CarefulPass, commit
from minigrad.autodiff.roots import root_of, seed_for
from minigrad.autodiff.variable import Variable
from minigrad.check.report import GradcheckReport
from minigrad.core import files
from minigrad.core.files import FilePath
from minigrad.core.watchers import watching
from minigrad.kernels.types import Array
from minigrad.show import by_hand, dot, flow, page
from minigrad.show.groups import Group, tree_of
from minigrad.show.listing import MOST_LINES, lines_of, listing
from minigrad.show.node import Node
from minigrad.show.profile import Profile
from minigrad.show.recorder import Recorder
from minigrad.show.steps import Step, named_steps
from minigrad.show.view import View, at_depth, check_size, fitted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from minigrad.show.figure import TapeFigure

MOST_DRAWN, MOST_WRITTEN = 200, 5000  # values in a picture, and on a page or in DOT
_MOST_ON_A_SLIDE = 40
_FORMATS = (".png", ".svg", ".pdf")


class Tape:
    """Keeps every op that runs on Variables in a `with` block, with its values and gradients.

    >>> x = mg.Variable(3.0)
    >>> with mg.Tape() as tape:
    ...     y = x * x + 1
    >>> y.backward()
    >>> print(tape)
    #  name  op         inputs  shape  value  grad
       x     parameter          ()     3      6
    1  v1    mul        x, x    ()     9      1
    2  y     add        v1, 1   ()     10     1
    """

    def __init__(self) -> None:
        self._recorder = Recorder()
        self._attached = ExitStack()
        self._grown = tree_of([])

    def __enter__(self) -> Self:
        if self._recorder.is_open:
            raise RuntimeError("this Tape is recording already; make another to nest them")
        self._recorder.open()
        self._attached.enter_context(watching(self._recorder))
        return self

    def __exit__(self, *exception: object) -> None:
        self._attached.close()
        self._recorder.close()

    # Reading

    def __len__(self) -> int:
        return len(self._recorder.ops)

    def __iter__(self) -> Iterator[Node]:
        return iter([node for node in self._nodes() if node.kind == "op"])

    def __getitem__(self, key: int | str | Variable) -> Node:
        """The op at an index, as in a list; or the node with a label, or that of a Variable."""
        if self._recorder.is_open:
            self._recorder.look_for_names()
        if isinstance(key, int | np.integer):
            if not -len(self) <= key < len(self):
                raise IndexError(f"index {key} is out of range for a tape of length {len(self)}")
            return self._recorder.ops[key]
        if isinstance(key, str):
            found = self._recorder.labelled(key)
        elif isinstance(key, Variable):
            found = self._recorder.node_of(key)
        else:
            raise TypeError(f"a Tape takes an int, a label or a Variable, not {type(key).__name__}")
        if found is None:
            raise KeyError(f"{key if isinstance(key, str) else 'that Variable'} is not on the tape")
        return found

    @property
    def inputs(self) -> list[Node]:
        """The values that the ops read and did not make, in the order of first use."""
        return [node for node in self._nodes() if node.kind != "op"]

    def listing(self, limit: int | None = MOST_LINES, depth: int | None = None) -> str:
        """What `print(tape)` shows: as much as fits in `limit` lines, or `depth` levels of groups.

        Groups are modules, functions and repeated steps. `limit=None` lists every op.
        """
        if limit is not None and limit < 0:
            raise ValueError(f"listing: limit must be None or at least 0, not {limit}")
        return listing(self._listed(limit, depth)).as_text()

    def _listed(self, limit: int | None = MOST_LINES, depth: int | None = None) -> View:
        ops, root = self._recorder.ops, self._tree()
        if depth is not None:
            return at_depth("listing", ops, root, depth)
        if limit is None:
            return View(ops, root, None)
        return fitted(ops, root, lambda view: len(list(lines_of(view))) <= limit, limit)

    def __repr__(self) -> str:
        return self.listing()

    def _repr_html_(self) -> str:
        return listing(self._listed()).as_html()

    def _nodes(self) -> list[Node]:
        self._recorder.refresh()
        return self._recorder.nodes

    def _tree(self) -> Group:
        self._recorder.refresh()
        if self._grown.size != len(self):
            self._grown = tree_of(self._recorder.ops)
        return self._grown

    # Stepping

    def steps(self, y: Variable, grad: Any = None, retain_graph: bool = False) -> Iterator[Step]:
        """Run `y.backward(grad, retain_graph)` one op at a time. `.grad` changes at the very end.

        It can be run again after a pass that has freed the tape. Then it fills in a `.grad` that
        has been cleared, and does not add to the others a second time.

        >>> x = mg.Variable(3.0)
        >>> with mg.Tape() as tape:
        ...     y = mg.sin(2 * x)
        >>> [(step.op, step.shares[0].rule) for step in tape.steps(y)]
        [('sin', 'lambda g, x: g * cos(x)'), ('mul', 'lambda g, x: g * x')]
        """
        _require_variable("steps", y)
        root = root_of(y, "steps")
        recorder = self._recorder
        recorder.reveal([root])
        schedule = tape_behind([root], kept={e: op.edges for e, op in recorder.log.ops.items()})
        backward = CarefulPass(schedule, {root: seed_for(y, "backward", grad)})
        if not any(entry in recorder.made_by for entry, _ in backward.schedule):
            raise ValueError("steps: no op on this tape leads to y; compute y in the with block")
        recorder.refresh()
        return named_steps(self._run(backward, retain_graph), recorder.made_by)

    def _run(self, backward: CarefulPass, retain_graph: bool) -> Iterator[observers.Step]:
        log = self._recorder.log
        so_far: dict[int, Array] = {}
        for step in backward.steps({entry for entry, _ in backward.schedule if entry.slot}):
            log.note(step, so_far)
            yield step
        if backward.schedule[0][0].edges is None:  # freed, so y has had its backward pass
            backward.found = {e: g for e, g in backward.found.items() if _is_cleared(e)}
        commit(backward.schedule, backward.found, retain_graph)
        log.forget_late()

    def _rehearsal(self, start: tuple[Entry, Array] | None = None) -> Iterator[observers.Step]:
        """A pass that changes nothing: from `start`, or the latest pass's, or the last op."""
        log = self._recorder.log
        if start is None and log.has_had_a_pass():
            return log.replay()
        if start is None and log.ops:
            last = next(reversed(log.ops))
            if self._recorder.made_by[last].value.dtype.kind != "c":
                start = last, np.ones(last.shape, last.dtype)
        return log.rehearse(*start) if start else iter(())

    def check(self, /, **gradients: Any) -> GradcheckReport:
        """Compare gradients that you derived by hand with the tape's, by the values' names.

        They are gradients of the latest backward pass's start, or else of the last op. The
        GradcheckError is for the first wrong one in backward order. No `.grad` changes.

        >>> x = mg.Variable(3.0)
        >>> with mg.Tape() as tape:
        ...     h = 2 * x
        ...     y = h * h
        >>> tape.check(h=12, x=24)
        gradcheck passed: the tape agrees with your 2 gradients
        """
        __tracebackhide__ = True
        if not gradients:
            raise ValueError("check: name at least one gradient, as in tape.check(h=dh)")
        self._recorder.refresh()
        given = {self[name]: gradient for name, gradient in gradients.items()}
        return by_hand.check(named_steps(self._rehearsal(), self._recorder.made_by), given)

    def profile(self) -> Profile:
        """Time and saved bytes for each op, forward and backward. It prints as a table.

        What was not timed in the block or by `steps` is timed in a pass that changes nothing.
        """
        log = self._recorder.log
        steps = log.untimed_steps() if log.has_had_a_pass() else self._rehearsal()
        seconds = {log.ops[step.entry].key: step.seconds for step in steps}
        return Profile(self._recorder.ops, seconds | log.seconds)

    # Pictures

    def draw(self, path: FilePath | None = None, depth: int | None = None) -> "Figure":
        """A matplotlib figure of the tape, also saved if `path` ends in .png, .svg or .pdf.

        It opens `depth` levels of modules, functions and repeats; by default, what fits a slide.
        """
        target = _picture_path("draw", path)
        from minigrad.show.figure import Picture

        ops, root = self._recorder.ops, self._tree()
        if depth is None:
            view = fitted(ops, root, lambda v: Picture(v).fits_a_slide, _MOST_ON_A_SLIDE, lean=True)
        else:
            view = at_depth("draw", ops, root, depth, lean=True)
        check_size("draw", len(view.boxes), len(view.arrows), MOST_DRAWN, "Give a smaller depth")
        return _saved("draw", Picture(view).figure(), target)

    def flow(self, path: FilePath | None = None) -> "Figure":
        """A plot of how large the activations and gradients are, by layer or by time step.

        It is saved as `draw` saves. If no backward pass has run, one is run that changes nothing.
        """
        target = _picture_path("flow", path)
        ops, root = self._recorder.ops, self._tree()
        gradients = {node: node.grad for node in self._recorder.nodes}
        if not self._recorder.log.has_had_a_pass():
            for step in named_steps(self._rehearsal(), self._recorder.made_by):
                gradients[step.node] = step.gradient
                gradients |= {share.node: share.total for share in step.shares}
        stages = flow.stages(ops, root, gradients.get)
        if not stages:
            raise ValueError(
                "flow: no op on this tape made floats; run the model in the with block"
            )
        return _saved("flow", flow.plot(stages), target)

    def to_dot(self) -> str:
        """The tape in Graphviz's DOT language, with a box for every value."""
        self._check_size("to_dot")
        return dot.to_dot(self._listed(None))

    def to_html(
        self, path: FilePath | None = None, y: Variable | None = None, grad: Any = None
    ) -> page.Page | None:
        """Write one self-contained page that steps through both passes. No `.grad` changes.

        With no `path` it is returned, and a notebook shows it. The backward pass starts at `y`; by
        default where the latest one did, or at the last op.
        """
        target = None if path is None else files.checked_path("to_html", path)
        self._check_size("to_html")
        start = None
        if y is not None or grad is not None:
            y = _require_variable("to_html", y)
            start = root_of(y, "to_html"), seed_for(y, "to_html", grad)
            self._recorder.reveal([start[0]])
            if start[0] not in self._recorder.made_by:
                raise ValueError("to_html: no op on this tape made y; compute y in the with block")
        root, steps = self._tree(), named_steps(self._rehearsal(start), self._recorder.made_by)
        made = page.page(self._recorder.nodes, root, steps)
        if target is None:
            return made
        files.write_whole("to_html", target, made.html.encode())
        return None

    def _check_size(self, caller: str) -> None:
        nodes = self._recorder.nodes
        way_out = "Record a smaller part, or use print(tape), draw or flow"
        check_size(caller, len(nodes), sum(len(n._inputs) for n in nodes), MOST_WRITTEN, way_out)


def _picture_path(caller: str, path: FilePath | None) -> Path | None:
    """`path`, once it is known that a picture can be made and saved there."""
    target = None if path is None else files.checked_path(caller, path)
    if target and target.suffix.lower() not in _FORMATS:
        raise ValueError(f"{caller}: {target.name!r} must end in one of {', '.join(_FORMATS)}")
    try:
        import matplotlib  # noqa: F401 - optional, and slow to import
    except ImportError as error:
        raise ImportError(
            f"{caller} needs matplotlib: pip install matplotlib. to_html and to_dot work without it"
        ) from error
    return target


def _saved(caller: str, figure: "TapeFigure", target: Path | None) -> "Figure":
    if target:
        files.write_whole(caller, target, figure.rendered(target.suffix[1:].lower()))
    return figure


def _require_variable(caller: str, y: object) -> Variable:
    if not isinstance(y, Variable):
        raise TypeError(f"{caller}: y must be a Variable, not {type(y).__name__}")
    return y


def _is_cleared(entry: Entry) -> bool:
    held = entry.slot.value if entry.slot else None
    return held is None or (isinstance(held, np.ndarray) and not held.any())
