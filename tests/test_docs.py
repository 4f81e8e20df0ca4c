"""Every snippet in the README and the docs runs and gives what it says, and every link leads
somewhere."""

import ast
import inspect
import os
import re
import shlex
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import scipy.io

import cholsolve
import cholsolve.scipy
from cholsolve.cli import main as cli
from cholsolve.cli.arguments import request_from
from tests import ROOT

PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}
BLOCKS = [
    (page, language, code)
    for page, text in PAGES.items()
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S)
]
PROGRAMS = [(page, code) for page, language, code in BLOCKS if language == "python"]
COMMANDS = [line for _, kind, code in BLOCKS if kind == "sh" for line in code.splitlines()]


def test_no_block_escapes_these_tests():
    assert {language for _, language, _ in BLOCKS} == {"python", "sh", "py", "cpp"}


def test_each_excerpt_stands_in_the_file_that_is_linked_before_it():
    pattern, checked = r"\]\(\.\./([^)]+)\)|^```(?:py|cpp)\n(.*?)^```", 0
    for link, excerpt in re.findall(pattern, PAGES["docs/adding-an-operation.md"], re.M | re.S):
        if link:
            source = (ROOT / link).read_text()
        else:
            assert excerpt in source
            checked += 1
    assert checked == sum(language in ("py", "cpp") for _, language, _ in BLOCKS)


def run(code):
    """Run a program, and check the value of each line whose comment is a number or an array."""
    names, lines, checked = {}, code.splitlines(), 0
    for statement in ast.parse(code).body:
        exec(compile(ast.Module([statement], []), "snippet", "exec"), names)
        if said := re.search(r"  # ([-\[\d][-+\[\]\d., /j]*)$", lines[statement.end_lineno - 1]):
            array, _, divisor = said[1].partition(" / ")
            shown = statement.targets[0] if isinstance(statement, ast.Assign) else statement.value
            expected = np.divide(ast.literal_eval(array), float(divisor or 1))
            np.testing.assert_allclose(eval(ast.unparse(shown), names), expected, 1e-4, 1e-12)
            checked += 1
    return checked


@pytest.mark.parametrize(("page", "code"), PROGRAMS, ids=[page for page, _ in PROGRAMS])
def test_programs(request, page, code):
    if "cholsolve.cupy" in code:
        request.getfixturevalue("gpu")
    for extra in "torch", "jax", "dask":
        if f"cholsolve.{extra}" in code:
            pytest.importorskip(extra, reason=f"{extra} is not installed")
    assert run(code) > 0


def test_a_wrong_comment_fails():
    with pytest.raises(AssertionError):
        run("x = [1, 2]  # [2, 6] / 2")


def test_the_overview_names_every_function():
    table = "".join(re.findall(r"^\|.*", PAGES["docs/api.md"].split("\n## ")[0], re.M))
    functions = dict(inspect.getmembers(cholsolve, inspect.isfunction))
    assert set(re.findall(r"`(\w+)`", table)) == set(functions)


def test_the_site_has_a_reference_entry_for_every_function(tmp_path):
    pytest.importorskip("mkdocstrings", reason="the docs extra is not installed")
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    html = "".join(page.read_text() for page in tmp_path.glob("reference/*.html"))
    expected = {"cholsolve.grad.vjp", "cholsolve.torch.enable", "cholsolve.dask.cholesky"}
    expected |= {"cholsolve.jax.enable", "cholsolve.cupy.enable"}
    for module in cholsolve, cholsolve.scipy:
        functions = inspect.getmembers(module, inspect.isfunction)
        expected |= {f"{module.__name__}.{name}" for name, _ in functions if name[0] != "_"}
    assert expected - set(re.findall(r'<h2 id="([\w.]+)"', html)) == set()
    assert "<blockquote>" not in html  # What an example becomes unless it is under "Examples:".


def only_read(arguments):
    if "call" in arguments:
        request_from(arguments)
    return 0


@pytest.mark.parametrize("line", COMMANDS)
def test_commands(tmp_path, monkeypatch, line):
    """Some are too slow for here, or need a GPU: CI and test_install.py run those."""
    program, *arguments = shlex.split(line, comments=True)
    if program == "pip":
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        assert set(re.findall(r"\w+", arguments[1])) <= set(extras["optional-dependencies"])
        return
    if (name := "".join(arguments[2:3])) in cli.COMMANDS.keys() - {"explain"}:
        monkeypatch.setattr(cli.COMMANDS[name], "run", only_read)
        assert cli.main(arguments[2:]) == 0
        return
    scipy.io.mmwrite(tmp_path / "matrix.mtx", np.array([[4.0, 2], [2, 10]]))
    command = {
        "python": [sys.executable, *arguments],
        "make": ["make", "--dry-run", "-C", ROOT, f"PYTHON={sys.executable}", *arguments],
    }[program]
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("output", "extras"),
    [("580.65.06", ",cuda13"), ("575.57.08", ",cuda12"), ("NVIDIA-SMI has failed", "")],
)
def test_make_installs_the_extra_that_suits_the_driver(tmp_path, output, extras):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {output}; echo {output}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    command = ["make", "--dry-run", "--always-make", "-C", ROOT, "run"]
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert f"'.[test,lint{extras}]'" in done.stdout


@pytest.mark.parametrize(("before", "cleared"), [("test,lint", False), ("test,lint,cuda13", True)])
def test_make_never_installs_over_another_extra(tmp_path, before, cleared):
    (tmp_path / ".venv").mkdir()
    for name in "pyproject.toml", f".venv/.installed-{before}":
        (tmp_path / name).touch()
    command = ["make", "-nB", "-f", ROOT / "Makefile", ".venv/.installed-test,lint"]
    done = subprocess.run(
        command, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, stdout=subprocess.PIPE
    )
    assert (b"venv --clear" in done.stdout, done.returncode) == (cleared, 0)


@pytest.mark.parametrize("page", PAGES)
def test_links_and_make_targets(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    targets = re.search(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.M)[1].split()
    assert set(re.findall(r"`make ([\w-]+)", PAGES[page])) <= set(targets)
