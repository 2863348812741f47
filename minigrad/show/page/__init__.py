"""The tape as one HTML page. Python works out every view and frame, and the scripts show them."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from importlib import resources
from string import Template

from minigrad.show import graph, text
from minigrad.show.groups import Group
from minigrad.show.node import Node
from minigrad.show.page import frames, views
from minigrad.show.page.grids import Grids
from minigrad.show.steps import Step

_SCRIPTS = ("elements.js", "graph.js", "panel.js", "finding.js", "stepping.js")


@dataclass(frozen=True, repr=False)
class Page:
    """A whole page, in `html`. A notebook shows it in a frame of its own."""

    html: str

    def _repr_html_(self) -> str:
        style = "width:100%;height:680px;border:1px solid #8884"
        options = f'title="A minigrad tape" sandbox="allow-scripts" style="{style}"'
        return f'<div><iframe {options} srcdoc="{escape(self.html)}"></iframe></div>'

    def __repr__(self) -> str:
        return "<a tape's page: a notebook shows it, and to_html(path) writes it to a file>"


def page(nodes: Sequence[Node], root: Group, steps: Iterable[Step]) -> Page:
    """The page for a backward pass that takes `steps`."""
    ops, grids = [node for node in nodes if node.op], Grids()
    backward, results = frames.backward(steps, grids)
    widest: dict[int, str] = {}  # of the gradients that a box will show
    for frame in backward:
        for key, grid in (frame["node"], frame["g"]), (frame["receiver"], frame["total"]):
            widest[key] = max(grids.made[grid]["brief"], widest.get(key, ""), key=len)
    data = {
        "looks": {key: look._asdict() for key, look in graph.LOOKS.items()},
        "nodes": [frames.described(node, grids) for node in nodes],
        "views": views.views(ops, root, widest),
        "outline": views.overview(ops, root),
        "forward": [frames.forward(node, grids) for node in ops],
        "backward": backward,
        "results": results,
        "grids": grids.made,
    }

    def read(name: str) -> str:
        return resources.files(__package__).joinpath(name).read_text("utf-8")

    script = '"use strict";\n' + "\n".join(map(read, _SCRIPTS))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    written = json.dumps(data, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
    # With no "<" in it, nothing in the data can end its <script> element.
    safe = text.in_order(written).replace("<", "\\u003c")
    parts = {"css": read("page.css"), "script": script, "digest": digest, "data": safe}
    return Page(Template(read("page.html")).substitute(parts))
