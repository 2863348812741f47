"""Watch backpropagation: print a tape, step through it, draw it, and write it as a page.

Run `python examples/walk_the_tape.py [folder]`, and open the .html files in a browser.
"""

import argparse
from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad import nn


def expression() -> tuple[mg.Tape, mg.Variable]:
    """Five ops on scalars. `a` and `h` are each used twice, so their gradients are sums."""
    w, a, b = mg.Variable(-0.5), mg.Variable(2.0), mg.Variable(1.5)
    with mg.Tape() as tape:
        h = mg.tanh(w * a + b)
        loss = h * a + h
    return tape, loss


def lookup() -> tuple[mg.Tape, mg.Variable]:
    """An embedding. Row 1 is read twice, so two rows of gradient land on it."""
    table = mg.Variable(np.arange(15).reshape(5, 3) / 10)
    tokens = np.array([1, 3, 1, 0])
    scores = np.arange(1.0, 13.0).reshape(4, 3)
    with mg.Tape() as tape:
        rows = mg.embedding(tokens, table)
        loss = (rows * scores).sum()
    return tape, loss


def network() -> tuple[mg.Tape, mg.Variable]:
    """A two-layer classifier on a batch of four points."""
    mg.seed(0)
    model = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 2))
    points = np.array([[0, 1], [1, 0.5], [1, -1], [-1, 2]], np.float32)
    labels = np.array([0, 1, 1, 0])
    with mg.Tape() as tape:
        logits = model(points)
        loss = mg.cross_entropy(logits, labels)
    return tape, loss


def main(folder: Path) -> None:
    """Print each tape, and write its picture and its page into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    for record in (expression, lookup, network):
        name = record.__name__
        tape, loss = record()
        print(f"=== {name} ===\n")
        if record is expression:
            for step in tape.steps(loss):  # loss.backward(), one op at a time
                print(step, end="\n\n")
        else:
            loss.backward()
        print(tape, end="\n\n")
        tape.draw(folder / f"{name}.png")
        tape.to_html(folder / f"{name}.html")
    print(tape.profile())
    print(f"\nThe pictures and pages are in {folder}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("tape_walk"))
    main(parser.parse_args().folder)
