import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import minigrad as mg
from tests.show.tapes import (
    AWKWARD_NAMES,
    awkward,
    chain,
    expression,
    lookup,
    perceptron,
    recurrent,
    transformer,
)

matplotlib = pytest.importorskip("matplotlib")


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


@pytest.mark.parametrize(
    ("name", "start"), [("t.png", b"\x89PNG"), ("t.SVG", b"<?xml"), ("t.pdf", b"%PDF")]
)
def test_formats(tmp_path, name, start):
    awkward().draw(str(tmp_path / name))
    assert (tmp_path / name).read_bytes().startswith(start)
    assert len(list(tmp_path.iterdir())) == 1


def test_values_gradients_and_kinds_are_shown():
    tape, y, _, _ = expression()
    assert "gradient" not in texts(tape.draw())
    y.backward()
    figure = tape.draw()
    assert {"a", "2", "-2", "mul(a, b)", "-6", "parameter", "op", "gradient"} <= set(texts(figure))
    assert figure._repr_png_()[0].startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "make",
    [awkward, lambda: lookup()[0], lambda: perceptron(2, 3, 2, batch=4), transformer, recurrent],
)
def test_all_text_is_inside_its_box(make):
    tape = make()
    figure = tape.draw()
    figure.draw_without_rendering()
    frames = figure.findobj(lambda artist: (artist.get_gid() or "").startswith("node-"))
    boxes = [frame.get_window_extent() for frame in frames]
    assert len(tape) > 100 or len(boxes) == len(tape) + len(tape.inputs)
    legend = next(k for k, text in enumerate(texts(figure)) if text in ("parameter", "constant"))
    for text in figure.axes[0].texts[:legend]:
        corners = text.get_window_extent().corners()
        assert any(all(box.contains(*corner) for corner in corners) for box in boxes), text


def test_names_are_not_read_as_mathematics():
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "none"}):
        svg = ElementTree.fromstring(awkward().draw().rendered("svg"))
    assert {name for name in AWKWARD_NAMES if name.isascii()} <= set(svg.itertext())


def test_a_character_that_no_font_has_is_spelled_out(monkeypatch):
    monkeypatch.setattr("minigrad.show.fonts._family_with", lambda char: None)
    with mg.Tape() as tape:
        mg.exp(mg.Variable(1.0, name="重"))
    assert "\\u91cd" in texts(tape.draw())


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn"])
def test_low_precision(tmp_path, dtype):
    dtype = getattr(pytest.importorskip("ml_dtypes"), dtype)
    small, large = mg.Variable([1, 2], dtype=dtype), mg.Variable(range(9), dtype=dtype)
    with mg.Tape() as tape:
        y = (small * 2).sum() + large.max()
    y.backward()
    tape.to_html(tmp_path / "t.html")
    assert "[2, 4]" in str(tape)
    assert {"2", "4", "0 to 8"} <= set(texts(tape.draw()))


def test_the_limit_is_exact():
    assert "y#199" in texts(chain(199)[0].draw(depth=2))
    with pytest.raises(ValueError, match=r"limit is 200 .* smaller depth"):
        chain(200)[0].draw(depth=2)


def test_a_private_file_stays_so(tmp_path):
    (path := tmp_path / "tape.html").touch(0o600)
    mode = path.stat().st_mode
    expression()[0].to_html(path)
    assert (path.stat().st_mode, bool(path.stat().st_size)) == (mode, True)


@pytest.mark.parametrize("method", ["draw", "flow", "to_html"])
def test_bad_paths(tmp_path, method):
    write = getattr(expression()[0], method)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        write(tmp_path / "missing" / "t.png")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        write(tmp_path)
    with pytest.raises(TypeError, match="path must be"):
        write(3)


def test_an_unknown_format(tmp_path):
    with pytest.raises(ValueError, match=r"\.png, \.svg, \.pdf"):
        expression()[0].draw(tmp_path / "t.bmp")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "t.html").write_text("old")
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(OSError, match=r"t\.html"):
        expression()[0].to_html(tmp_path / "t.html")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        expression()[0].draw()


def test_dot_has_an_arrow_for_each_argument():
    dot = lookup()[0].to_dot()
    assert dot.count(" -> ") == 5
    assert dot.count("[style=dashed]") == 2


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_reads_names_as_text():
    dot = awkward().to_dot().encode()
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, check=True).stdout
    assert set(AWKWARD_NAMES) <= set(ElementTree.fromstring(svg).itertext())


def test_right_to_left_names_keep_their_places():
    a, b = mg.Variable(1.0, name="מונה"), mg.Variable(2.0, name="مقام")
    with mg.Tape() as tape:
        a / b
    marked = "div(\u200eמונה\u200e, \u200eمقام\u200e)"
    assert marked in tape.to_dot()
    assert marked[4:-1] in tape._repr_html_()
    assert tape.draw().rendered("png")
