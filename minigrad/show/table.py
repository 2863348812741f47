"""A table that prints aligned in a terminal and displays in a notebook."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from html import escape

from minigrad.show.text import columns, in_order


@dataclass(frozen=True)
class Table:
    """Rows of text under a header. A row that is one string is a remark across all columns."""

    header: Sequence[str]
    rows: Sequence[Sequence[str] | str]
    right_aligned: Collection[int] = ()

    def as_text(self) -> str:
        """The table, padded with spaces."""
        cells = [self.header, *(row for row in self.rows if not isinstance(row, str))]
        widths = [max(map(columns, column)) for column in zip(*cells, strict=True)]

        def padded(position: int, cell: str) -> str:
            space = " " * (widths[position] - columns(cell))
            return space + cell if position in self.right_aligned else cell + space

        return "\n".join(
            row if isinstance(row, str) else "  ".join(map(padded, range(len(row)), row)).rstrip()
            for row in [self.header, *self.rows]
        )

    def as_html(self) -> str:
        """The table as HTML that takes its colours from the notebook's theme."""

        def line(row: Sequence[str] | str, tag: str) -> str:
            if isinstance(row, str):
                span = f'colspan="{len(self.header)}" style="text-align:left;padding:.2em .7em"'
                return f"<tr><td {span}>{_code(row)}</td></tr>"
            sides = ["right" if p in self.right_aligned else "left" for p in range(len(row))]
            cells = (
                f'<{tag} style="text-align:{side};padding:.2em .7em;white-space:nowrap">'
                f"{_code(cell)}</{tag}>"
                for side, cell in zip(sides, row, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line(row, "td") for row in self.rows)
        return f"<table><thead>{line(self.header, 'th')}</thead><tbody>{body}</tbody></table>"


def _code(cell: str) -> str:
    """MathJax leaves <code> alone, so a name with $ in it stays a name."""
    style = "background:none;color:inherit;white-space:pre"
    return f'<code style="{style}">{escape(in_order(cell))}</code>'
