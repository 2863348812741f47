"""Reading the user's text file, however it was saved, and cutting it into words."""

import argparse
import re
import sys
import unicodedata
from pathlib import Path

from charset_normalizer import from_bytes
from lesson import fail

# Other single-byte encodings cannot be told from Windows-1252, so they need --encoding.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
CONTROLS = re.compile("[\x00-\x08\x0e-\x1f]")
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, which have no spaces to split at


def add_text_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `read_text` takes."""
    parser.add_argument("text", nargs="?", type=Path, help="a text file (Python's own help pages)")
    parser.add_argument("--encoding", help="the file's encoding, if not Unicode or Windows-1252")


def read_text(path: Path | None, encoding: str | None = None) -> str:
    """The text of a file with plain newlines, or with no file, the help pages inside Python."""
    if path is None:
        from pydoc_data.topics import topics

        return "\n".join(dict.fromkeys(topics.values()))
    try:
        content = path.read_bytes()
        encoding = encoding or getattr(
            from_bytes(content, cp_isolation=ENCODINGS).best(), "encoding", "utf-8"
        )
        text = content.decode(encoding, errors="replace")
    except OSError as error:
        fail(f"cannot read {path}: {error.strerror}")
    except LookupError:
        fail(f"there is no text encoding called {encoding!r}")
    text = re.sub(r"\x1b\[[\d;]*m", "", text)  # a terminal's colour codes
    if len(CONTROLS.findall(text)) > len(text) / 50:
        fail(f"{path} is binary, not plain text")
    if text.count("\ufffd") > len(text) / 50:
        fail(f"{path} is not {encoding} text; name its encoding with --encoding")
    text = re.sub("\r*\n|\r", "\n", CONTROLS.sub("", text).replace("\ufeff", ""))
    if not text.strip():
        fail(f"{path} is empty")
    if encoding == "cp1252":
        print(f"note: read {path} as Windows-1252; --encoding names another", file=sys.stderr)
    return unicodedata.normalize("NFC", text)


def words_of(text: str) -> list[str]:
    """The words of `text` in lower case. A Chinese or Japanese character counts as a word."""
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'").replace("\xad", "")
    # \w leaves out combining marks, which are the vowels of scripts such as Devanagari.
    marks = "".join(c for c in set(text) if unicodedata.category(c).startswith("M"))
    letter = rf"[^\W\d_{UNSPACED}]"
    return re.findall(rf"[{UNSPACED}]|{letter}(?:'?{letter}|[{marks}\u200c\u200d])*", text)
