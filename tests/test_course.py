"""The course: its exercises tell right from wrong, and each chapter runs as a notebook."""

import importlib
import os
import re
import sys
import warnings
from typing import NamedTuple

import pytest

from tests import doc_pictures
from tests.test_docs import ROOT, blocks, lines

COURSE = ROOT / "docs" / "course"
CHAPTERS = {int(page.name.split("-")[0]): page for page in COURSE.glob("[0-9]*.md")}
each_chapter = pytest.mark.parametrize("chapter", sorted(CHAPTERS))

CHECK, UNANSWERED = "# Check\n", "Not answered yet.\n"
PASSED = re.compile(r"Right\.\n|gradcheck passed: .*\n")

# By chapter and exercise: a part of the solution, a likely slip there, and what the check says.
SLIPS = {
    (1, 1): [("-wave", "wave", "of t is wrong.*sign"), ("g_wave * mg", "mg", "of angle is wrong")],
    (1, 2): [("1 / 18", "0.05", "too short"), ("1 / 18", "1 / 9", "overshoots")],
    (2, 1): [("-1 + k", "k", "the share from y is missing")],
    (2, 2): [("[::-1]", "", "must wait"), ("result not in forward", "True", "each value once")],
    (3, 1): [(".sum(axis=1, keepdims=True)", "", "sum over axis 1"), ("[:, None]", "", "shape")],
    (3, 2): [(", keepdims=True", "", "shape"), ("return g.sum", "return g.mean", "sums")],
    (4, 1): [("np.add.at(grad, index, g)", "grad[index] += g", "repeated indices")],
    (4, 2): [("[0, 10", "[30, 10", "of written is wrong"), ("[0, 20", "[10, 20", "of before")],
    (5, 1): [("x - x.max()", "x", "overflowed"), ("return shifted", "return x", "is not log")],
    (5, 2): [(" - (g * s).sum() * s", "", "share from .* is missing")],
    (6, 1): [
        ("-g /", "g /", "sign"),
        ("-g /", "-1 /", "rule of log1mexp"),
        ("np.expm1(-x)", "(np.exp(-x) - 1)", "near 0"),
    ],
    (6, 2): [("np.cumsum(g[::-1])[::-1]", "np.cumsum(g)", "rule of running_total")],
    (7, 1): [
        (" - np.outer(s, s)", "", "add up to 0"),
        ("np.diag(s) - np.outer(s, s)", "s", "pair"),
    ],
    (7, 2): [(", create_graph=True", "", "gradcheck failed"), ("slope**2", "slope", "26")],
    (8, 1): [("W2.T", "W2", "of H is wrong"), ("X.T @ g_Z", "g_Z.T @ X", "transpose")],
    (8, 2): [("len(y))])", "len(y))]).T", "a row for each"), ("np.eye", "np.tri", "alone")],
    (9, 1): [(" - a.value", " + a.value", "moving b")],
    (9, 2): [("[1]", "", "one vector"), ("[1]", "[0]", "tangent")],
    (10, 1): [("rate * velocity", "rate * gradient", "step 2"), ("weight -", "weight +", "step 1")],
    (10, 2): [("nn.Tanh(), ", "", "bend"), ("16", "32", "195 parameters")],
    (11, 1): [("slope**2", "slope", "at slope 0.5"), ("** 0.5", "", "at slope 0.0")],
    (11, 2): [("x + ", "", "arrives as"), (" + mg.relu(layer(x))", "", "take part")],
    (12, 1): [("(None, 0)), in_axes=(0, None)", "(0, None)), in_axes=(None, 0)", "outer vmap")],
    (12, 2): [(" if axis >= 0 else axis", "", "axis=-1"), ("range(1, ", "range(", "axis=None")],
    (13, 1): [
        ("abs(error) < 1", "error < 1", "at -2.0"),
        ("abs(error) < 1", "abs(error.item()) < 1", "plainly"),
    ],
    (13, 2): [("if result in needed", "if True", "you kept"), ("kept[::-1]", "kept", "you kept")],
}


class Exercise(NamedTuple):
    question: str
    check: str
    solution: str


def parts(chapter):
    """The code of the lesson, block by block, and the exercises that follow it."""
    code = [text for language, text, _ in blocks(CHAPTERS[chapter]) if language == "python"]
    first = next(place for place, text in enumerate(code) if CHECK in text)
    pairs = zip(code[first::2], code[first + 1 :: 2], strict=True)
    return code[:first], [Exercise(*cell.split(CHECK), solution) for cell, solution in pairs]


@each_chapter
def test_exercises_pass_their_solutions_and_nothing_less(chapter, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    doc_pictures.plt.switch_backend("agg")
    lesson, exercises = parts(chapter)
    namespace = {"__name__": "__main__"}

    def run(code):
        capsys.readouterr()
        doc_pictures.run(code, f"cell{hash(code)}.py", namespace)
        doc_pictures.plt.close("all")
        return capsys.readouterr().out

    for code in lesson:
        run(code)
    assert len(exercises) == sum(key[0] == chapter for key in SLIPS)
    for number, (question, check, solution) in enumerate(exercises, 1):
        assert run(question + check) == UNANSWERED
        for right, wrong, message in SLIPS[chapter, number]:
            assert right in solution
            with pytest.raises(AssertionError, match=f"(?s){message}"), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # a warning would not stop a student's cell
                run(question + solution.replace(right, wrong) + check)
        assert PASSED.fullmatch(run(question + solution + check))
    for question, check, solution in exercises:  # in any order, and more than once
        assert PASSED.fullmatch(run(question + solution + check))


def test_the_index_lists_every_chapter_and_each_picture_is_used():
    index = (COURSE / "README.md").read_text("utf-8")
    assert re.findall(r"^\| \[.*?\]\((.*?)\)", index, re.M) == [
        CHAPTERS[chapter].name for chapter in sorted(CHAPTERS)
    ]
    text = "".join(page.read_text("utf-8") for page in CHAPTERS.values())
    kept = {path.name for path in (ROOT / "docs" / "images").glob("course-*")}
    assert kept == set(re.findall(r"\(\.\./images/(.*?)\)", text))


def test_pictures_are_remade_from_a_figure_or_a_file(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nimport minigrad as mg\nwith mg.Tape() as tape:\n    mg.Variable(1.0) + 1\n"
        "saved = tape.draw('file.png')\n```\n![](file.png)\n"
        "```python\ntape.draw()\n```\n![](figure.png)\n"
    )
    assert [path.name for path, _ in doc_pictures.pictures(page)] == ["file.png", "figure.png"]


# As notebooks


def needed(name):
    """A module that users may lack, and CI may not."""
    return importlib.import_module(name) if os.environ.get("CI") else pytest.importorskip(name)


@pytest.fixture
def run_all(tmp_path, monkeypatch):
    """A function that runs Markdown as a notebook, in a new kernel, and gives its cells."""
    jupytext, nbclient, _ = map(needed, ["jupytext", "nbclient", "ipykernel"])
    # With no kernels installed, "python3" is the one that runs on this interpreter.
    monkeypatch.setattr("jupyter_client.kernelspec.KernelSpecManager.kernel_dirs", [])
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    as_in_a_class = f"""```python
import sys
sys.modules.update(dict.fromkeys(["scipy", "numba", "llvmlite", "ml_dtypes", "safetensors"]))
assert sys.executable == {sys.executable!r}
assert __import__("minigrad").__path__ == [{str(ROOT / "minigrad")!r}]
```"""

    def run(markdown):
        notebook = jupytext.reads(markdown, "md")
        notebook.cells[:0] = jupytext.reads(as_in_a_class, "md").cells
        nbclient.execute(notebook, cwd=str(tmp_path), kernel_name="python3", timeout=120)
        return notebook.cells[1:]

    return run


def is_folded(cell):
    return cell.cell_type == "raw" and cell.metadata.get("jupyter") == {"source_hidden": True}


def shown(cell, kind):
    return [output.data[kind] for output in cell.outputs if kind in output.get("data", ())]


@each_chapter
def test_a_chapter_runs_untouched_and_shows_what_its_page_shows(chapter, run_all):
    cells = run_all(CHAPTERS[chapter].read_text("utf-8"))
    lesson, exercises = parts(chapter)
    wanted = lesson + [question + CHECK + check for question, check, _ in exercises]
    assert [cell.source + "\n" for cell in cells if cell.cell_type == "code"] == wanted
    assert any(shown(cell, "image/png") for cell in cells if cell.cell_type == "code")
    for cell, after in zip(cells, [*cells[1:], None], strict=True):
        if cell.cell_type != "code":
            if re.search(r"```|!\[", cell.source):  # an output or a solution
                assert is_folded(cell) or re.fullmatch("(?s)<details>.*</details>", cell.source)
            continue
        streams = [output for output in cell.outputs if output.output_type == "stream"]
        assert [output.text for output in streams if output.name != "stdout"] == []
        printed = "".join(output.text for output in streams)
        if CHECK in cell.source:
            assert printed == UNANSWERED
            assert after.source.startswith("<details>")
            continue
        stored = after.source if is_folded(after) else ""
        assert lines(printed) == lines("".join(re.findall("```text\n(.*?)```", stored, re.S)))
        assert len(shown(cell, "image/png")) == stored.count("![")
        others = [output.data for output in cell.outputs if output not in streams]
        assert all({"image/png", "text/html"} & set(data) for data in others), "a stray result"


def test_a_tape_shows_as_a_page_and_as_a_picture(run_all):
    record = "import minigrad as mg\nwith mg.Tape() as tape:\n    y = mg.sin(mg.Variable(1.0))"
    code = [record, "tape.to_html()", "tape.draw()"]
    _, page, picture = run_all("\n\n".join(f"```python\n{text}\n```" for text in code))
    (html,), (png,) = shown(page, "text/html"), shown(picture, "image/png")
    assert "<iframe" in html and "sin" in html
    assert png.startswith("iVBORw0KGgo")  # a PNG's first bytes, in base64
