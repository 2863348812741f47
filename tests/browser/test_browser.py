"""Run cases.py with nothing but NumPy: in this Python, and from the wheel under Pyodide."""

import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.test_docs import ROOT, blocks
from tests.test_package import run

HERE = Path(__file__).parent
PYTEST = ["-q", "-W", "error", "--capture=sys", "-p", "no:cacheprovider", "-p", "no:faulthandler"]
ABSENT = ("scipy", "safetensors", "matplotlib", "ml_dtypes", "numba", "llvmlite")

WITH_IMPORTS_BLOCKED = f"""
import sys, pytest

class Blocker:
    def find_spec(name, *_):
        if name in {ABSENT}:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Blocker)
sys.exit(pytest.main([*{PYTEST}, "cases.py", "-k", "not long_chain"]))
"""

FROM_THE_WHEEL = """
import micropip, pytest
await micropip.install({wheel!r})
{lesson}
int(pytest.main([*{options}, "cases.py", "test_masking.py"]))
"""


@pytest.mark.parametrize("platform", ["linux", "darwin", "win32", "emscripten"])
def test_only_a_browser_does_without_scipy_and_safetensors(platform):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    listed = map(Requirement, project["dependencies"])
    names = [
        r.name for r in listed if not r.marker or r.marker.evaluate({"sys_platform": platform})
    ]
    assert names == (["numpy"] if platform == "emscripten" else ["numpy", "scipy", "safetensors"])


def test_with_numpy_alone(tmp_path):
    shutil.copy(HERE / "cases.py", tmp_path)
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env.pop("PYTEST_ADDOPTS", None)
    run(sys.executable, "-c", WITH_IMPORTS_BLOCKED, cwd=tmp_path, env=env)


def test_under_pyodide(tmp_path):
    if not (home := os.environ.get("MINIGRAD_PYODIDE")):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("run `.ci/get-pyodide FOLDER`, and set MINIGRAD_PYODIDE to that folder")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT)
    for cases in (HERE / "cases.py", ROOT / "tests" / "engine" / "test_masking.py"):
        shutil.copy(cases, tmp_path)
    install, lesson, printed = [text for _, text, _ in blocks(ROOT / "docs" / "browser.md")]
    wheel = install.removeprefix("%pip install ").strip()
    program = FROM_THE_WHEEL.format(wheel=wheel, lesson=lesson, options=PYTEST)
    (tmp_path / "main.py").write_text(program, "utf-8")
    output = run("node", HERE / "pyodide.mjs", home, tmp_path, timeout=600)
    assert output.startswith(printed)
    assert " passed in " in output
