"""The package works from outside the checkout, however it was installed. Needs a package index."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path):
    """Run Python in a new virtual environment, in a folder far from the checkout."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "CHOLSOLVE_D"))}

    variables["XDG_CONFIG_HOME"] = str(tmp_path / "config")

    def run(*arguments, **more):
        command, env = [tmp_path / "venv/bin/python", *arguments], variables | more
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def check_installed(run, folder):
    version = "from cholsolve.runtime import compiler as c; print(c.nvrtc_version()[0], c.KERNELS)"
    major, kernels = run("-c", version).split()
    assert major == "13"
    assert Path(kernels).is_relative_to(folder / "venv")
    assert (Path(kernels).parent / "py.typed").exists()
    report = dict(line.split(maxsplit=1) for line in run("-m", "cholsolve").splitlines())
    assert float(report["residual"]) < 1e-15


ON_A_REHEARSAL = """
from bench.rehearsal import Rehearsal
from cholsolve.cli import bench, main, tune
from cholsolve.measure.families import BENCHMARKS

bench.find_gpu = tune.find_gpu = Rehearsal
BENCHMARKS["cholesky"] = BENCHMARKS["cholesky"]._replace(shapes=[(2, 4)])
raise SystemExit(main.main())
"""


def check_commands(run, folder):
    """Here there is no pytest and no matplotlib."""

    def command(line, **variables):
        return run("-m", "cholsolve", *line.split(), **variables)

    assert command("warm").startswith("Kernels for sm_90")
    report = command("check", CHOLSOLVE_EMULATOR_CHECK="0")
    assert {"primitives", "cholesky", "eig", "All"} <= set(re.findall(r"^\w+", report, re.M))

    plan = command("explain slogdet 3x30422686x5x5 --json", CXX="absent")
    assert len(json.loads(plan)["launches"]) == 1393

    # With the rehearsal copied in, as a card. Its times mean nothing.
    (folder / "bench").mkdir()
    for name in "rehearsal.py", "host_library.py":
        shutil.copy(ROOT / "bench" / name, folder / "bench")
    call = "solve 2x6x6 2x6x1 --dtype float32 --option assume_a=pos"
    assert "The vendor's route is potrf" in run("-c", ON_A_REHEARSAL, "bench", *call.split())
    tuned = run("-c", ON_A_REHEARSAL, "tune", *call.split())
    assert re.search(rf"Tuned (\d) of \1 rows; wrote {folder / 'config'}", tuned)
    run("-c", ON_A_REHEARSAL, "bench")
    rows = json.loads((folder / "results/rehearsal.json").read_text())["rows"]
    assert [(row["op"], *row["dropped"]) for row in rows] == [("cholesky",)] * 4

    cache = {"CHOLSOLVE_CACHE_DIR": str(folder / "cache")}
    assert "1 compiled now" in command("warm det 3x3 --sm 90", **cache)
    shipped = {path: path.stat().st_mtime_ns for path in (folder / "cache").iterdir()}
    (folder / "cache").chmod(0o555)
    program = "import cholsolve, numpy; print(cholsolve.det(2 * numpy.eye(3)))"
    assert float(run("-c", program, **cache)) == 8
    assert shipped == {path: path.stat().st_mtime_ns for path in (folder / "cache").iterdir()}


def check_no_scaffolding(wheel):
    with zipfile.ZipFile(wheel) as archive:
        sources = {name: archive.read(name) for name in archive.namelist() if name.endswith(".py")}
    assert {name.partition("/")[0] for name in sources} == {"cholsolve"}
    scaffolding = re.compile(rb"rehears|host_library|host_function", re.I)
    assert [
        name for name, text in sources.items() if scaffolding.search(name.encode() + text)
    ] == []


def test_from_a_wheel(run, tmp_path):
    run("-m", "pip", "wheel", "--no-deps", ROOT)
    (wheel,) = tmp_path.glob("cholsolve-*.whl")
    check_no_scaffolding(wheel)
    run("-m", "pip", "install", wheel)
    check_installed(run, tmp_path)
    check_commands(run, tmp_path)


def test_from_git(run, tmp_path):
    run("-m", "pip", "install", f"git+{ROOT.as_uri()}")
    check_installed(run, tmp_path)


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
INSTALLS = {
    line.strip()
    for page in PAGES
    for line in re.findall(r"pip install ([^`#\n]+)", page.read_text())
}


def resolve(requirements):
    """By uv, which needs only the packages' metadata. pip would download gigabytes."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "-"]
    lines = "\n".join(shlex.split(requirements))
    return subprocess.run(command, input=lines, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("requirements", sorted(INSTALLS))
def test_every_install_line_resolves(requirements):
    done = resolve(requirements)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "requirements",
    [".[cuda12]", *(f".[cuda13] torch=={v}" for v in ("2.11.0", "2.14.1", "2.16.0"))],
)
def test_each_install_has_an_assembler_with_the_fix(requirements):
    wheels = dict(re.findall(r"^(\S+)==(\S+)", resolve(requirements).stdout, re.M))
    version = wheels["nvidia-cuda-nvcc" if "torch" in wheels else "nvidia-nvjitlink"]
    assert (*map(int, version.split(".")[:2]),) >= (13, 3)
    assert ("nvidia-cuda-runtime" in wheels) == ("torch" in wheels)  # CUDA 13's headers.


def test_extras_that_conflict_do_not():
    assert "No solution found" in resolve(".[cuda12,cuda13]").stderr
