"""Print the timings in docs/tape.md: `python -m tests.show.measure`."""

import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from time import perf_counter

from tests.show.tapes import chain


@contextmanager
def timed(title):
    started = perf_counter()
    yield
    print(f"{title:44}{perf_counter() - started:6.2f} s")


def main(folder):
    with timed("100,000 ops: record"):
        tape, y, _ = chain(100_000)
    with timed("100,000 ops: print"):
        str(tape)
    with timed("100,000 ops: backward after the block"):
        y.backward()
    with timed("100,000 ops: print with gradients"):
        str(tape)
    with timed("100,000 ops: display in a notebook"):
        tape._repr_html_()
    with timed("100,000 ops: refuse to draw"), suppress(ValueError):
        tape.draw()
    with timed("100,000 ops: profile"):
        tape.profile()
    tape, y, _ = chain(199)
    y.backward()
    with timed("200 values: draw a PNG"):
        tape.draw(folder / "tape.png")
    with timed("200 values: write the page"):
        tape.to_html(folder / "tape.html")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
