"""What the training examples share: their options, their errors and saving a figure."""

import argparse
import sys
import warnings
from pathlib import Path
from typing import NoReturn

try:
    import matplotlib
    from matplotlib import font_manager
    from matplotlib.backend_bases import FigureCanvasBase
    from matplotlib.figure import Figure
    from tqdm import tqdm
except ImportError as missing:
    sys.exit(f'error: {missing.name} is needed. In the checkout, run: pip install ".[examples]"')

__all__ = [
    "Figure",
    "fail",
    "find_fonts",
    "options",
    "output_file",
    "positive",
    "save_figure",
    "tqdm",
]

matplotlib.rcParams["svg.fonttype"] = "none"  # words stay text, which a browser finds fonts for


def fail(message: str) -> NoReturn:
    """Stop with a one-line error."""
    sys.exit(f"error: {message}")


def positive(text: str) -> int:
    """An option's value, as a whole number above 0."""
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def output_file(text: str) -> Path:
    """An option's value, as a place for a file. Checking now beats failing after training."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} must name a file in a folder that exists")
    return path


def _figure_file(text: str) -> Path:
    if Path(text).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise argparse.ArgumentTypeError(f"{text!r} must end in .png, .svg, .pdf or the like")
    return output_file(text)


def options(description: str | None, figure: str) -> argparse.ArgumentParser:
    """A parser with the options that every example has."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a console that lacks a script
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=_seed, default=0, help="the random seed (%(default)s)")
    parser.add_argument("--quick", action="store_true", help="a short run, to see that it works")
    parser.add_argument(
        "--figure", type=_figure_file, default=figure, help="the picture to write (%(default)s)"
    )
    return parser


def _seed(text: str) -> int:
    return 0 if text == "0" else positive(text)


def find_fonts(text: str) -> None:
    """Have matplotlib fall back on installed fonts that have the letters of `text`."""
    families, lacking = [], {ord(letter) for letter in text}
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: font.name != "DejaVu Sans")
    for font in fonts:
        if lacking and font.style == "normal" and not font.name.startswith(("Last Resort", "cm")):
            found = lacking & font_manager.get_font(font.fname).get_charmap().keys()
            if found:
                families.append(font.name)
                lacking -= found
    matplotlib.rcParams["font.family"] = list(dict.fromkeys(["DejaVu Sans", *families]))
    if lacking:
        print(
            f"note: no installed font has {chr(min(lacking))!r}, so the figure shows boxes. "
            "With --figure NAME.svg the words stay text, for a browser to draw",
            file=sys.stderr,
        )


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure`, and say where."""
    with warnings.catch_warnings():
        # find_fonts has said this once, in place of once for every letter.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        try:
            figure.savefig(path, dpi=120)
        except OSError as error:
            fail(f"cannot write {path}: {error.strerror}")
    print(f"saved {path}")
