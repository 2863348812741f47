"""The package's shape, and that it installs as the README says."""

import ast
import inspect
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import minigrad as mg
from tests.test_docs import ROOT, blocks

FLOORS = [
    "kernels",
    "core",
    "ops",
    "array",
    "autodiff",
    "transforms",
]  # everything else is on the top floor
SOURCES = sorted((ROOT / "minigrad").rglob("*.py"))

installs = pytest.mark.skipif(
    not os.environ.get("CI"), reason="it downloads packages; set CI=true to run it"
)


def floor(module):
    part = [*module.split("."), ""][1]
    return FLOORS.index(part) if part in FLOORS else len(FLOORS)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(ROOT)))
def test_imports_run_downward_only(path):
    own = floor(".".join(path.relative_to(ROOT).with_suffix("").parts))
    imported = []
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            imported += [f"{node.module}.{alias.name}" for alias in node.names]
    assert [name for name in imported if name.startswith("minigrad") and floor(name) > own] == []


def test_every_public_name_exists_and_has_a_docstring():
    modules = (mg, mg.nn, mg.optim)
    assert [n for m in modules for n in m.__all__ if not inspect.getdoc(getattr(m, n))] == []


def test_importing_loads_nothing_slow():
    loaded = run(
        sys.executable, "-c", "import sys, minigrad; print(*sys.modules)", cwd=ROOT
    ).split()
    slow = {"scipy", "matplotlib", "ml_dtypes", "numba", "safetensors", "numpy.random", "logging"}
    assert slow.isdisjoint(loaded)


@pytest.fixture
def clone(tmp_path):
    """A copy of the files that git tracks, as a repository of its own."""
    for name in run("git", "ls-files", cwd=ROOT).splitlines():
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "clone" / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for action in (["init"], ["add", "."], ["commit", "-m", "copy"]):
        run(*git, *action, cwd=tmp_path / "clone")
    return tmp_path / "clone"


@installs
def test_the_readmes_commands(clone):
    train, test = [text for language, text, _ in blocks(ROOT / "README.md") if language == "sh"]
    assert "held-out" in run("sh", "-c", train, cwd=clone)
    assert (clone / "digits.png").exists()
    few = os.environ | {"PYTEST_ADDOPTS": "tests/engine/test_masking.py"}  # all would recurse
    assert " passed" in run("sh", "-c", test, cwd=clone, env=few)


@installs
def test_it_works_from_a_wheel_and_from_a_git_url(clone, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    pip = sys.executable, "-m", "pip", "--python", python
    run(*pip, "wheel", "--no-deps", "-w", tmp_path, clone)
    (wheel,) = tmp_path.glob("minigrad-*-py3-none-any.whl")
    assert "minigrad/py.typed" in zipfile.ZipFile(wheel).namelist()
    program = """
import minigrad as mg
x = mg.Variable(3.0)
with mg.Tape() as tape:
    y = mg.gelu(x * x)
tape.to_html("tape.html")
y.backward()
mg.save({"g": x.grad}, "g.safetensors")
print(round(float(mg.load("g.safetensors")["g"])), bool(mg.gradcheck(mg.sin, 1.0)))
"""
    for source in (wheel, f"git+{clone.as_uri()}"):
        run(*pip, "install", source)
        assert run(python, "-I", "-c", program, cwd=tmp_path).split() == ["6", "True"]
        run(*pip, "uninstall", "-y", "minigrad")
