"""Run the code in the README and the docs, and follow their links."""

import contextlib
import io
import linecache
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


RELEASES = ["224e5a5"]
ONCE_REFUSED = (
    b"np.median",
    b"np.unwrap",
)  # a page's example of a function with no op, which has one


def blocks(page):
    """Each fenced block: its language, its text, and whether it directly follows another."""
    found = re.finditer(r"^```(\w*)\n(.*?)^```$", text := page.read_text("utf-8"), re.M | re.S)
    return [(m[1], m[2], text[: m.start()].rstrip().endswith("```")) for m in found]


def lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True).stdout


def released_pages():
    """Each page of each release. Outside a clone with its history, there are none."""
    for release in RELEASES if shutil.which("git") else ():
        names = git("ls-tree", "-r", "--name-only", release).decode().splitlines()
        yield from (f"{release}:{name}" for name in names if name.endswith(".md"))


@pytest.mark.parametrize("name", list(released_pages()))
def test_released_programs_still_run_and_print_the_same(name, tmp_path, monkeypatch):
    page = tmp_path / Path(name.partition(":")[2]).name
    page.write_bytes(git("show", name).replace(*ONCE_REFUSED))
    monkeypatch.setattr("minigrad.show.steps.Share.code", "")  # a line that steps have gained
    test_python_blocks_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch)


@each_page
def test_python_blocks_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace, printed = {"__name__": "__main__"}, None
    for number, (language, text, follows) in enumerate(blocks(page)):
        # The README's shell commands are run by test_package.py.
        assert language in ("python", "text") or (language, page.name) == ("sh", "README.md")
        if language == "python":
            for library in re.findall(r"^(?:import|from) (torch|dask)\b", text, re.M):
                pytest.importorskip(library)
            name = f"block{number}.py"
            entry = (len(text), None, text.splitlines(keepends=True), name)
            monkeypatch.setitem(linecache.cache, name, entry)  # rules are shown from their source
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(compile(text, name, "exec"), namespace)
            printed = output.getvalue()
        elif language == "text" and follows:
            assert lines(printed) == lines(text)


@each_page
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
