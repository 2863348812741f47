"""The page, in headless Chromium. Every test also checks for errors and for network requests."""

import shutil

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from tests.show.tapes import (
    AWKWARD_NAMES,
    awkward,
    expression,
    lookup,
    loop,
    perceptron,
    recurrent,
    transformer,
)

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
PROJECTOR, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 844}
on_both_screens = pytest.mark.parametrize("screen", [PROJECTOR, PHONE], ids=["projector", "phone"])


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    names = ("chromium-headless-shell", "chromium", "chromium-browser")  # the lightest first
    chromium = next(filter(None, map(shutil.which, names)), None)
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tab(browser):
    """One for all the tests, since each new tab starts a process. They visit different files."""
    return browser.new_page(offline=True)


@pytest.fixture
def screen():
    return PROJECTOR


@pytest.fixture
def visit(tab, screen, tmp_path):
    path, requests, errors = tmp_path / "tape.html", [], []
    listeners = {
        "request": lambda request: requests.append(request.url),
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: errors.append(message.text),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size(screen)
    tab.emulate_media(color_scheme="light")

    def visit(tape, *start):
        tape.to_html(path, *start)
        tab.goto(path.as_uri())
        return tab

    yield visit
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert {url.partition("#")[0] for url in requests} == {path.as_uri()}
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


def rows(page, figure):
    return [int(label) for label in texts(page, f"{figure} tr:has(td) th")]


def is_in_view(page, selector, within):
    inner, outer = (page.locator(s).first.bounding_box() for s in (selector, within))
    return all(
        outer[start] - 1 <= inner[start]
        and inner[start] + inner[size] <= outer[start] + outer[size] + 1
        for start, size in (("x", "width"), ("y", "height"))
    )


# Goes through every step, and lists what is wrong with each.
FAULTS_OF_STEPS = """() => {
  const panel = document.getElementById("panel"), next = document.getElementById("next");
  const faults = [], boxOf = (s) => document.querySelector(s).getBoundingClientRect();
  for (next.click(); !next.disabled; next.click()) {
    const say = (what) => faults.push(`${document.getElementById("phase").textContent}: ${what}`);
    const frame = panel.getBoundingClientRect();
    if (panel.scrollTop || panel.scrollLeft) say("opens scrolled");
    if (document.documentElement.scrollWidth > innerWidth) say("the page is too wide");
    const cells = panel.querySelectorAll("td, th, small, .terms");
    if (!panel.querySelector(".result td")?.offsetParent) say("no result");
    for (const cell of [...cells].filter((e) => e.offsetParent)) {
      const box = cell.getBoundingClientRect();
      if (box.left < frame.left || box.right > frame.right || box.bottom > frame.bottom) say("cut");
      if (parseFloat(getComputedStyle(cell).fontSize) < 10) say("tiny");
    }
    const [stage, op] = [boxOf("#stage"), boxOf(".current .frame")];
    if (op.right < stage.left || op.left > stage.right) say("the op is to one side");
    if (op.bottom < stage.top || op.top > stage.bottom) say("the op is above or below");
    panel.scrollTop = 999;
  }
  return [...new Set(faults)];
}"""


def test_buttons_and_keys_step_both_ways(visit):
    page = visit(expression()[0])
    assert page.is_disabled("#back")
    page.click("#next")
    assert texts(page, "#phase, .current .label") == ["Forward 1 of 2", "c"]
    assert texts(page, ".waiting .label") == ["y"]
    press(page, *["ArrowRight"] * 5)
    assert texts(page, "#phase, .current .label") == ["Backward 3 of 4", "c"]
    assert texts(page, ".ran, .source") == ["grad_a += g * b", "lambda g, y: g * y"]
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


@on_both_screens
def test_the_end_shows_every_row_that_got_gradient(visit):
    emb = nn.Embedding(50, 12)
    with mg.Tape() as tape:
        (emb([17, 17, 20]) * emb([42, 30, 5])).sum()
    page = visit(tape)
    press(page, "End")
    assert rows(page, "figure") == [5, 17, 20, 30, 42]


@on_both_screens
@pytest.mark.parametrize("width", [10, 50_000])
def test_the_cells_that_were_read_are_shown(visit, width):
    x = mg.Variable(np.arange(3.0 * width).reshape(3, width) % 97)
    index = np.array([[1], [2], [1]]) * -1 + width
    with mg.Tape() as tape:
        picked = mg.gather(x, 1, index)
    page = visit(tape)
    press(page, "ArrowRight")
    assert texts(page, ".operand td[data-origin]") == [f"{v:g}" for v in picked.data.ravel()]
    for keys in ["End"], ["ArrowLeft"]:
        press(page, *keys)
        assert texts(page, "figure.gradient >> nth=-1 >> td:not(.zero)") == ["1"] * 3


@on_both_screens
def test_a_late_row_is_shown_going_forward(visit):
    table = mg.Variable(np.arange(600.0).reshape(300, 2))
    with mg.Tape() as tape:
        mg.embedding([299, 150], table)
    page = visit(tape)
    press(page, "ArrowRight")
    assert texts(page, ".operand td[data-origin]") == ["300", "301", "598", "599"]


@on_both_screens
@pytest.mark.parametrize("positive", [[1, 2, 3, 5, 8, 10, 11], [11]])
def test_grids_side_by_side_show_the_same_rows(visit, positive):
    x = -np.ones((12, 2))
    x[positive] = 1
    with mg.Tape() as tape:
        mg.relu(mg.Variable(x))
    page = visit(tape)
    press(page, "End", "ArrowLeft")
    shown = [rows(page, f"figure >> nth={k} >>") for k in range(3)]
    assert shown[0] == shown[1] == shown[2]
    assert set(shown[0]) & set(positive)


@on_both_screens
@pytest.mark.parametrize(
    "make",
    [
        lambda: perceptron(4, 8, 3),
        lambda: perceptron(4, 16, 3, batch=32),
        lambda: transformer(1),
        lambda: recurrent(nn.LSTM, 2),
    ],
    ids=["4-8-3", "4-16-3", "transformer", "lstm"],
)
def test_every_step_is_in_view_and_can_be_read(visit, make):
    page = visit(make())
    assert page.evaluate(FAULTS_OF_STEPS) == []
    assert page.locator("#slider").bounding_box()["width"] > 300


@on_both_screens
def test_a_long_tape_opens_with_its_graph_and_has_ways_in(visit):
    page = visit(recurrent(nn.RNN, 37))
    assert is_in_view(page, ".node.group", "#stage")
    assert page.locator("#overview .forward.part").count() == 37
    page.click(".node.group")
    assert "step × 37" in texts(page, ".label")
    page.focus(".node.group")
    press(page, "Enter", "Tab", "Enter")
    assert texts(page, "#phase") == ["Forward 3 of 154"]
    page.select_option("select", index=20)
    assert texts(page, "#phase") == ["Forward 83 of 154"]
    press(page, "Escape")
    assert texts(page, ".current .label") == ["step × 37"]
    press(page, "/", *"tanh", "ArrowDown", "ArrowDown", "Enter")
    assert texts(page, "h1") == ["v9 = tanh(v8)"]
    press(page, "/")
    page.fill("#search", "86")
    press(page, "Enter")
    assert texts(page, "#phase") == ["Forward 86 of 154"]
    assert is_in_view(page, ".current", "#stage")
    page.click(
        "#overview", position={"x": page.locator("#overview").bounding_box()["width"] * 0.7, "y": 4}
    )
    assert texts(page, "#phase")[0].startswith("Backward")


@on_both_screens
def test_one_nan_in_a_large_array_is_shown(visit):
    x = np.ones((16, 12))
    x[14, 11] = np.nan
    w = mg.Variable(np.ones(12))
    with mg.Tape() as tape:
        (mg.exp(w) * x).sum()
    page = visit(tape)
    assert texts(page, "#trouble") == ["⚠ First nan: x"]
    page.click("#trouble")
    assert texts(page, "td.troubled") == ["nan", "nan"]
    assert is_in_view(page, ".result td.troubled", "#panel")


@on_both_screens
@pytest.mark.parametrize(("op", "where"), [(mg.log, "h#87, op 86"), (mg.sqrt, "grad of h#86")])
def test_a_jump_to_the_first_nan(visit, op, where):
    h = mg.Variable(np.zeros(3) if op is mg.sqrt else -np.ones(3))
    with mg.Tape() as tape, np.errstate(all="ignore"):
        for number in range(1, 121):
            h = op(h) if number == 86 else mg.sin(h) if number < 120 else h * h
    page = visit(tape)
    assert texts(page, "#trouble") == [f"⚠ First nan: {where}"]
    page.click("#trouble")
    assert op.name in texts(page, "h1")[0]
    assert page.locator(".node.troubled").count() > 0
    assert is_in_view(page, ".result td.troubled", "#panel")


@on_both_screens
def test_the_end_has_every_gradient(visit):
    page = visit(perceptron(4, 8, 8, 8, 8, 3))
    press(page, "End")
    names = [f"grad of model[{k}].{part}" for k in range(0, 10, 2) for part in ("weight", "bias")]
    assert texts(page, "figcaption") == names
    page.locator("figure").last.scroll_into_view_if_needed()
    assert is_in_view(page, "figure >> nth=-1", "#panel")


@on_both_screens
def test_right_to_left_operands_stay_in_order(visit):
    a, b = mg.Variable(1.0, name="מונה"), mg.Variable(2.0, name="مقام")
    with mg.Tape() as tape:
        a / b
    page = visit(tape)
    left_of = """([selector, name]) => {
      const text = [...document.querySelectorAll(selector)]
        .find((e) => e.textContent.includes(name)).firstChild;
      const range = new Range(), start = text.data.indexOf(name);
      range.setStart(text, start);
      range.setEnd(text, start + name.length);
      return range.getBoundingClientRect().left;
    }"""
    press(page, "ArrowRight")
    for selector in "h1", ".op text":
        assert page.evaluate(left_of, [selector, a.name]) < page.evaluate(
            left_of, [selector, b.name]
        )


@on_both_screens
def test_a_layer_on_a_plain_array_has_its_steps(visit):
    norm, x = nn.LayerNorm(12), np.arange(192, dtype=np.float32).reshape(16, 12)
    with mg.Tape() as tape:
        norm(x)
    page = visit(tape)
    press(page, "ArrowRight")
    assert texts(page, "h1") == ["v1 = center(x, axis=(-1,))"]


@on_both_screens
def test_each_step_has_an_address(visit):
    page = visit(loop(30))
    press(page, "End", "ArrowLeft", "ArrowLeft", "Escape")
    before = texts(page, "#phase, #trail, #panel")
    page.reload()
    assert texts(page, "#phase, #trail, #panel") == before
    page.evaluate("location.hash = '#step=7'")
    page.wait_for_selector("text=Forward 7 of")
    page.evaluate("location.hash = '#step=nonsense&view=999'")
    page.wait_for_selector("text=The inputs")


def test_dark_mode(visit):
    page = visit(expression()[0])
    colours = "[getComputedStyle(document.body)].flatMap((s) => [s.color, s.backgroundColor])"
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        ink, paper = (int(colour[4:].partition(",")[0]) for colour in page.evaluate(colours))
        assert (paper - ink if scheme == "light" else ink - paper) > 180


def test_tangents_stand_under_their_values(visit):
    with mg.Tape() as tape:
        mg.jvp(lambda x: x * x, np.array([2.0, 3.0]), np.array([1.0, 10.0]))
    page = visit(tape)
    press(page, "ArrowRight")
    assert texts(page, ".result .tangent td") == ["4", "60"]


def test_the_page_runs_in_a_notebook(browser):
    page, errors = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: errors.append(error))
    page.set_content(awkward().to_html()._repr_html_() + expression()[0].to_html()._repr_html_())
    first, second = (page.frame_locator(f"iframe >> nth={k}") for k in range(2))
    second.locator("#next").click()
    assert [f.locator("#phase").text_content() for f in (first, second)] == [
        "Inputs",
        "Forward 1 of 2",
    ]
    assert errors == []
    page.close()


def test_a_mask_is_no_alarm_but_an_overflow_is(visit):
    x = mg.Variable([1.0, 800.0])
    with mg.Tape() as tape:
        mg.softmax(mg.where([True, False], x, -np.inf) + np.array([0, -np.inf]))
    assert visit(tape).is_hidden("#trouble")
    with tape, np.errstate(over="ignore"):
        mg.exp(x)
    assert texts(visit(tape), "#trouble") == ["⚠ First inf: v4, op 4"]
