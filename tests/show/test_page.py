"""The page, in headless Chromium. Every test also checks for errors and for network requests."""

import shutil

import numpy as np
import pytest

import minigrad as mg
from tests.show.tapes import AWKWARD_NAMES, awkward, expression, lookup

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    page, path = browser.new_page(offline=True), tmp_path / "tape.html"
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    def visit(tape, *start):
        tape.to_html(path, *start)
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert requests == [path.as_uri()]
    assert errors == []


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def walk(page):
    """Visit every frame, and return the text of each."""
    panels = [page.text_content("#panel")]
    while page.is_enabled("#next"):
        press(page, "ArrowRight")
        panels.append(page.text_content("#panel"))
    return panels


def test_buttons_and_keys_step_both_ways(visit):
    page = visit(expression()[0])
    assert page.is_disabled("#back")
    page.click("#next")
    assert texts(page, "#phase, .current .label") == ["Forward 1 of 2", "c"]
    assert texts(page, ".waiting .label") == ["y"]
    press(page, *["ArrowRight"] * 5)
    assert texts(page, "#phase, .current .label") == ["Backward 3 of 4", "c"]
    assert texts(page, "pre") == ["lambda g, y: g * y"]
    assert texts(page, ".share td, .before td, .total td") == ["-3", "1", "-2"]
    assert texts(page, ".receiver .grad") == ["-2"]
    page.click("#back")
    assert texts(page, ".receiver .label, .receiver .grad") == ["a", "1"]
    press(page, "End", "ArrowRight")
    assert texts(page, ".grad") == ["-2", "2", "1", "1"]
    press(page, "Home", "ArrowLeft")
    assert texts(page, ".grad") == [""] * 4
    page.click(".node.op >> nth=1")
    assert texts(page, "h1") == ["y = add(c, a)"]


def test_gradient_lands_on_a_repeated_row(visit):
    page = visit(lookup()[0])
    press(page, "End", "ArrowLeft")
    assert texts(page, ".g .repeated") == ["1", "2", "5", "6"]
    assert texts(page, ".share .terms") == ["1 + 5", "2 + 6"]
    page.hover(".share .repeated >> nth=1")
    assert texts(page, ".g .linked") == ["2", "6"]


def test_a_large_table_shows_the_rows_that_were_read(visit):
    table = mg.Variable(np.zeros((5000, 20)))
    with mg.Tape() as tape:
        rows = table[[4321, 17, 4321]]
    page = visit(tape, rows, np.ones((3, 20)))
    press(page, "End", "ArrowLeft")
    assert texts(page, ".share tr:has(td) th") == ["17", "4321"]
    assert texts(page, ".share .terms") == ["1 + 1"] * 8


def test_names_stay_text(visit):
    page = visit(awkward())
    assert AWKWARD_NAMES[0] in walk(page)[-1]
    assert texts(page, ".parameter .label") == AWKWARD_NAMES
    assert page.evaluate("window.broken") is None
    assert page.locator("img").count() == 0


def test_odd_values_and_shapes(visit):
    x = mg.Variable(np.array([np.nan, np.inf, 0, 1], np.float16).reshape(2, 1, 2))
    with mg.Tape() as tape, np.errstate(all="ignore"):
        nothing = x[:0].sum(), x[..., :0] * 1j
        (mg.where(x > 0, x * x, 0).sum() + nothing[0]).backward()
    assert "inf" in walk(visit(tape))[-1]


def test_an_empty_tape(visit):
    assert walk(visit(mg.Tape())) == ["An empty tapeNo ops were run on Variables."]


def test_the_page_changes_no_gradient(tmp_path):
    tape, y, a, _ = expression()
    tape.to_html(tmp_path / "tape.html")
    assert a.grad is tape["a"].grad is None
    y.backward()
    tape.to_html(tmp_path / "tape.html")
    assert a.grad == -2


def test_a_start_that_is_not_on_the_tape(tmp_path):
    with pytest.raises(ValueError, match="no op on this tape"):
        expression()[0].to_html(tmp_path / "tape.html", mg.Variable(1.0))
    assert not list(tmp_path.iterdir())
