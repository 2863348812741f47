"""Matrix products. With the shapes known, small ones beat BLAS, and need none of its threads.

A tile of the result is kept in registers: a few rows by two vectors. For each term of the sum, one
row of a panel of `y` is loaded, and multiplied by a number from each row of `x`.
"""

from __future__ import annotations

import math
from typing import Any

from minigrad.compiler.native.llvm import Function, Pointer, Register
from minigrad.compiler.native.tensors import Job, Tensor

_TILE_ROWS = 6  # with two vectors each, these fill 12 of AVX2's 16 registers
_MOST_TILES = 44  # in a task, so that its rows of x stay in the second cache
_DEPTH = 256  # terms in a round, so that a panel fits the first cache


class Product:
    """Writes `out = start + x @ y`. A task is one panel of columns for one block of rows."""

    def __init__(self, job: Job, width: int) -> None:
        assert job.out is not None
        x, y, *start = job.args
        self.code, self.lanes = Function(), 2 * width // x.dtype.itemsize
        ways = [[x, y, job.out, *start], [y.mT, x.mT, job.out.mT, *[s.mT for s in start]]]
        self.x, self.y, self.out, *self.start = min(ways, key=self._cost)
        self.code.work = self._cost([self.x, self.y, self.out]) * math.prod(x.shape[:-2])

    def _cost(self, way: list[Tensor]) -> int:
        """About how many cycles it takes with the vectors along the rows of `y`."""
        x, y, out = way[:3]
        (rows, terms), columns = x.shape[-2:], y.shape[-1]
        vectors = -(-2 * columns // self.lanes)
        packing = 0.2 if y.strides[-1] == 1 else 0.4 if y.strides[-2] == 1 else 1
        packing *= columns * terms * -(-rows // (_TILE_ROWS * _MOST_TILES))
        storing = 0 if out.strides[-1] == 1 else 2 * rows * columns
        return int(max(vectors, 1.5) * max(rows, 4) * terms / 2 + packing + storing)

    def write(self) -> Function:
        code, (*stack, rows, columns) = self.code, self.out.shape
        tiles, panels = -(-rows // _TILE_ROWS), -(-columns // self.lanes)
        blocks = -(-tiles // _MOST_TILES)
        if blocks * panels * math.prod(stack) < 8 and tiles >= 8:
            blocks += blocks % 2  # so that two threads get even shares
        code.tasks = math.prod(stack) * blocks * panels
        self.panel = code.scratch(_DEPTH * self.lanes, self.x.dtype)

        def task(number: Register) -> None:
            indices = []
            for size in (panels, blocks, *stack[::-1]):
                indices.append(number % size)
                number = number / size
            panel, block, *places = indices
            x, y, out, *start = (
                code.pointer(t).at(*zip(places[::-1], t.strides[:-2], strict=True))
                for t in (self.x, self.y, self.out, *self.start)
            )
            pairs = zip((y, out, *start), (self.y, self.out, *self.start), strict=True)
            moved = [at.at((panel, self.lanes * t.strides[-1])) for at, t in pairs]
            span = block * tiles / blocks, (block + 1) * tiles / blocks
            self._whole_or_last(
                panel, columns, self.lanes, lambda n: self._panel(span, n, x, *moved)
            )

        code.loop(code.first, code.end, task)
        return code

    def _whole_or_last(self, index: Register, size: int, step: int, body: Any) -> None:
        """`body` of the length of piece number `index`, when `size` is cut into `step`s."""
        whole, left = divmod(size, step)
        if whole and left:
            self.code.branch(index < whole, lambda: body(step), lambda: body(left))
        else:
            body(left or step)

    def _panel(
        self, span: tuple[Any, Any], lanes: int, x: Pointer, y: Pointer, *results: Pointer
    ) -> None:
        code, (rows, terms) = self.code, self.x.shape[-2:]
        rounds = -(-terms // _DEPTH)
        depth = -(-terms // rounds // 4) * 4 if rounds > 1 else terms

        def one_round(number: Register) -> None:
            left = terms - number * depth
            count = (left < depth).choose(left, depth) if terms % depth else depth
            source, step = y.at((number, depth * self.y.strides[-2])), self.y.strides[-2]
            is_compact = self.y.strides[-1] == 1 and abs(step) <= 2 * self.lanes
            is_brief = self.y.strides[-1] == 1 and rows <= 3 * _TILE_ROWS
            if _padded(lanes) != lanes or not (is_compact or is_brief):
                source, step = self._packed(source, count, lanes), self.lanes

            def tile(index: Register, height: int) -> None:
                top = index * _TILE_ROWS
                own = x.at((top, self.x.strides[-2]), (number, depth * self.x.strides[-1]))
                is_first = number == 0 if rounds > 1 else None
                self._tile(own, source, step, count, height, lanes, top, is_first, results)

            code.loop(
                *span, lambda i: self._whole_or_last(i, rows, _TILE_ROWS, lambda n: tile(i, n))
            )

        code.loop(0, -(-terms // depth), one_round)

    def _tile(
        self,
        x: Pointer,
        panel: Pointer,
        step: int,
        count: Any,
        height: int,
        lanes: int,
        top: Register,
        is_first: Register | None,
        results: tuple[Pointer, ...],
    ) -> None:
        def rows_of(at: Pointer, tensor: Tensor) -> list[Pointer]:
            first = at.at((top, tensor.strides[-2]))
            return [first.at((row, tensor.strides[-2])) for row in range(height)]

        def starts() -> list[Register]:
            if not self.start:
                return [self.code.constant(0, x.dtype, lanes)] * height
            stride = self.start[0].strides[-1]
            return [row.load(lanes, stride) for row in rows_of(results[1], self.start[0])]

        def term(k: Register, *totals: Register) -> list[Register]:
            given, column = panel.at((k, step)).load(wide), x.at((k, self.x.strides[-1]))
            return [
                column.at((row, self.x.strides[-2])).load(wide, 0).times_plus(given, total)
                for row, total in enumerate(totals)
            ]

        out, stride = rows_of(results[0], self.out), self.out.strides[-1]
        wide = _padded(lanes)
        for row in out if stride == 1 else ():  # they arrive while the sums are made
            for lane in range(0, lanes, 64 // x.dtype.itemsize):
                row.at((lane, 1)).prefetch()
        totals = self.code.loop(0, count, term, [self.code.constant(0, x.dtype, wide)] * height)
        totals = [total.shuffled(total, range(lanes)) for total in totals]
        if is_first is not None:  # summing each round apart also keeps the rounding small
            earlier = self.code.branch(
                is_first, starts, lambda: [r.load(lanes, stride) for r in out]
            )
        else:
            earlier = starts() if self.start else []
        for number, row in enumerate(out):
            row.store(totals[number] + earlier[number] if earlier else totals[number], stride)

    def _packed(self, y: Pointer, count: Any, lanes: int) -> Pointer:
        """Copy `count` rows of a panel to where they lie side by side."""
        down, across = self.y.strides[-2:]
        done: Any = 0

        def four_rows(group: Register) -> None:
            corner = y.at((group, 4))
            columns = [corner.at((lane, across)).load(4) for lane in range(lanes)]
            columns += columns[-1:] * (_padded(lanes) - lanes)
            for number, row in enumerate(_transposed(columns)):
                self.panel.at((group, 4 * self.lanes), (number, self.lanes)).store(row)

        def one_row(k: Register) -> None:
            row = y.at((k, down)).load(lanes, across)
            picks = [min(lane, lanes) for lane in range(_padded(lanes))]
            self.panel.at((k, self.lanes)).store(row.shuffled(row.like(0), picks))

        if down == 1 and across != 1:
            groups = self.code.first.like(count) / 4
            self.code.loop(0, groups, four_rows)
            done = groups * 4
        if not isinstance(done, Register) or self.x.shape[-1] % 4:
            self.code.loop(done, count, one_row)
        return self.panel


def _padded(lanes: int) -> int:
    """LLVM makes poor loops of vectors whose length is no power of two."""
    return max(4, 1 << (lanes - 1).bit_length())


def _transposed(columns: list[Register]) -> list[Register]:
    """Vectors of four lanes as four vectors, by the shuffles that CPUs do within 128 bits."""
    joined = []
    for first in range(4):
        parts = columns[first::4]
        while len(parts) > 1:
            both = range(2 * parts[0].lanes)
            parts = [a.shuffled(b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        joined += parts
    size = len(columns)

    def mixed(a: Register, b: Register, picks: tuple[int, ...]) -> Register:
        return a.shuffled(
            b, [at + p % 4 + p // 4 * size for at in range(0, size, 4) for p in picks]
        )

    rows = []
    for half in ((0, 4, 1, 5), (2, 6, 3, 7)):
        ab, cd = mixed(joined[0], joined[1], half), mixed(joined[2], joined[3], half)
        rows += [mixed(ab, cd, (0, 1, 4, 5)), mixed(ab, cd, (2, 3, 6, 7))]
    return rows
