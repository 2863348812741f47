"""The tape: the layer that records ops, so that gradients can be sent back through them."""

from collections.abc import Sequence
from typing import Any

from minigrad.autodiff import fused, results
from minigrad.autodiff.entry import Entry
from minigrad.autodiff.owner import Owner
from minigrad.autodiff.storage import Storage, keep_apart
from minigrad.core.dtypes import USUAL
from minigrad.core.op import Op
from minigrad.core.ownership import IMMUTABLE
from minigrad.core.state import current_pause, next_number


class TapeLayer(Owner):
    """A value's tag is the entry that made it. Level 0 is the tape of ordinary Variables."""

    def process(self, op: Op, args: Sequence[Any]) -> Any:
        values: list[Any] = []
        tracked = []
        exposed = op.is_view  # whether the user could change anything before backward
        for arg in args:
            if isinstance(arg, Storage) and arg._layer is self:
                if arg._lent and arg._still_lent():
                    exposed = True
                if arg._tag is not None:
                    tracked.append(len(values))
                arg = arg._value
            elif type(arg) not in IMMUTABLE:
                exposed = True
            values.append(arg)
        if not op.differentiable or self.level <= current_pause().level:
            tracked.clear()

        out = op.run(values, self.level > 0)

        if exposed:
            out = keep_apart(self, op, args, values, tracked, out)
        edges = []
        for position in tracked:
            rule = op.rules.made.get(position) or op.rules[position]
            edges.append((args[position]._tag, rule, rule.pick(values)))
        if not edges or type(out) is tuple or (dtype := out.dtype) not in USUAL:
            return results.of_any_kind(self, op, edges, out)
        entry = Entry()
        entry.op, entry.edges, entry.slot = op, tuple(edges), None
        entry.shape, entry.dtype, entry.number = out.shape, dtype, next_number()
        return self.wrap(out, entry)

    fused = fused.record
