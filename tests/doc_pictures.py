"""Remake the pictures in docs/images from the docs' own code: `python -m tests.doc_pictures`.

A picture that a page links to is the file of that name which its code writes. Failing that, it is
the figure that the block before the link ends with or shows. Name pages to remake only theirs.
"""

import ast
import contextlib
import io
import linecache
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
from PIL import Image  # matplotlib depends on it

import minigrad as mg
from tests.test_docs import ROOT

PAGES = [ROOT / "docs" / "tape.md", *sorted((ROOT / "docs" / "course").glob("*.md"))]
BLOCK_OR_LINK = re.compile(r"^```python\n(.*?)^```$|!\[[^]]*\]\(([^)]+\.png)\)", re.M | re.S)
COLOURS = 128


def run(code, name, namespace):
    """Run a block as a notebook would, and return its last expression or the figure it shows."""
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    tree = ast.parse(code)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else None
    with mock.patch.object(plt, "show", plt.gcf):
        exec(compile(tree, name, "exec"), namespace)
        return last and eval(compile(ast.Expression(last), name, "eval"), namespace)


def pictures(page):
    """Run the page, and yield the path and the image of each picture that it links to."""
    mg.seed(0)
    namespace, figure = {"__name__": "__main__"}, None
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for number, (code, link) in enumerate(BLOCK_OR_LINK.findall(page.read_text("utf-8"))):
            if code:
                plt.close("all")
                with contextlib.redirect_stdout(io.StringIO()):
                    figure = run(code, f"{page.stem}-{number}.py", namespace)
                continue
            written = Path(Path(link).name)
            if not written.exists() and isinstance(figure, plt.Figure):
                figure.savefig(written, facecolor="white")
            if written.exists():
                with Image.open(written) as image:
                    yield (page.parent / link).resolve(), image.convert("RGB")
            else:
                print(f"{page.name}: no block makes {link}", file=sys.stderr)


def main():
    plt.switch_backend("agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        for path, image in pictures(page):
            small = image.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
            small.save(path, optimize=True)
            print(f"{path.name}: {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
