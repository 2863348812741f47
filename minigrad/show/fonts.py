"""Finding installed fonts for names in any script."""

from functools import cache

from matplotlib import font_manager

MONOSPACE = "DejaVu Sans Mono"  # it comes with matplotlib


@cache
def _family_with(char: str) -> str | None:
    regular = [
        font
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight in (400, "normal")
    ]
    for font in sorted(regular, key=lambda f: (f.name != MONOSPACE, "Sans" not in f.name, f.name)):
        if font.name.replace(" ", "").startswith("LastResort"):  # it has only placeholders
            continue
        try:
            if font_manager.get_font(font.fname).get_char_index(ord(char)):
                return font.name
        except (OSError, RuntimeError):  # removed since matplotlib listed it, or unreadable
            continue
    return None


def drawable(line: str) -> str:
    """`line`, with each character that no installed font has spelled as its code."""
    return "".join(c if c.isascii() or _family_with(c) else ascii(c)[1:-1] for c in line)


def families(line: str) -> list[str]:
    """The fonts that a drawable `line` needs."""
    others = (_family_with(char) for char in line if not char.isascii())
    return list(dict.fromkeys([MONOSPACE, *filter(None, others)]))
