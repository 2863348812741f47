import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "walk_the_tape.py"


def test_the_example_makes_listings_pictures_and_pages(tmp_path, capsys, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setattr("sys.argv", [str(EXAMPLE), str(tmp_path)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    printed = capsys.readouterr().out
    assert "a now has 0.4621 - 1.18 = -0.7176" in printed
    assert "model[2].weight" in printed
    assert {file.name for file in tmp_path.iterdir()} == {
        f"{name}.{suffix}"
        for name in ("expression", "lookup", "network")
        for suffix in ("png", "html")
    }
