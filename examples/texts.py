"""Reading the user's text file, however it was saved, and cutting it into words."""

import argparse
import codecs
import re
import sys
import unicodedata
from pathlib import Path

from lesson import fail

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}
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
        encoding = encoding or _encoding_of(content)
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
    text = re.sub("\r+\n?", "\n", CONTROLS.sub("", text).replace("\ufeff", ""))
    if not text.strip():
        fail(f"{path} is empty")
    if encoding == "cp1252":
        print(f"note: read {path} as Windows-1252; --encoding names another", file=sys.stderr)
    return unicodedata.normalize("NFC", text)


def _encoding_of(content: bytes) -> str:
    for marks, encoding in MARKS.items():
        if content.startswith(marks):
            return encoding
    even, odd = content[::2].count(0), content[1::2].count(0)
    if max(even, odd) > len(content) / 40 + 10 * min(even, odd):  # UTF-16 without its mark
        return "utf-16-be" if even > odd else "utf-16-le"
    decoded = content.decode(errors="replace")
    broken, beyond_ascii = decoded.count("\ufffd"), len(re.findall("[^\0-\x7f]", decoded))
    # A few accents among ASCII, hardly any of which are valid UTF-8, are most likely Western.
    return "cp1252" if beyond_ascii / 2 < broken < len(content) / 5 else "utf-8"


def words_of(text: str) -> list[str]:
    """The words of `text` in lower case. A Chinese or Japanese character counts as a word."""
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'").replace("\xad", "")
    # \w leaves out combining marks, which are the vowels of scripts such as Devanagari.
    marks = "".join(c for c in set(text) if unicodedata.category(c).startswith("M"))
    letter = rf"[^\W\d_{UNSPACED}]"
    return re.findall(rf"[{UNSPACED}]|{letter}(?:'?{letter}|[{marks}\u200c\u200d])*", text)
