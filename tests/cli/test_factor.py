"""`python -m cholsolve`, and the files that it reads."""

import bz2
import gzip
import lzma
import math
import os
import subprocess
import sys
import tarfile
import tomllib

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import cholsolve
from cholsolve.__main__ import gaussian_process_kernel, main
from cholsolve.emulator.device import Emulator
from tests import ROOT
from tests.support.matrix_files import header, npy, saved, zipped

BANNER = "%%MatrixMarket matrix coordinate real symmetric\n"
CLEAN = BANNER + "% a comment\n2 2 3\n1 1 4.5\n2 1 1.5\n2 2 8.5\n"  # The determinant is 36.


A = np.array([[4.0, 2], [2, 10]])


def tar_one(file):
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a/a.mtx"))


@pytest.fixture
def run(tmp_path, capsys):
    def run(content, name="a.mtx"):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        status = main([str(tmp_path / name)])
        return status, *capsys.readouterr()

    return run


def fields(output):
    return dict(line.split(maxsplit=1) for line in output.splitlines())


def test_the_example(device, capsys):
    assert main([]) == 0
    report = fields(capsys.readouterr().out)
    assert list(report) == ["device", "shape", "residual", "log-determinant", "time"]
    assert (report["device"], report["shape"]) == (device.name, "512 x 512, float64")
    assert 0 < float(report["residual"]) < 1e-15
    expected = np.linalg.slogdet(gaussian_process_kernel())[1]
    assert float(report["log-determinant"]) == pytest.approx(expected, abs=1e-7)


def test_real_files(matrices, capsys):
    assert main([str(matrices / "494_bus.mtx")]) == 0
    assert fields(capsys.readouterr().out)["log-determinant"] == "1628.40603261"
    for name, cause in ("bfwa62", "not symmetric"), ("tumorAntiAngiogenesis_2", "pivot 7"):
        assert main([str(matrices / f"{name}.mtx")]) == 1
        assert cause in capsys.readouterr().err


ORDINARY = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "latin-1 comment": CLEAN.replace("comment", "caf\xe9").encode("latin-1"),
    "tabs and padding": CLEAN.replace(" ", "\t").replace("\n", "  \n "),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "no final newline": CLEAN.strip(),
    "upper case": CLEAN.upper(),
    "one percent sign": CLEAN[1:],
    "long comments": CLEAN.replace("% a comment\n", ("%" + "-" * 99 + "\n") * 30_000),
    "late comment": CLEAN + "% the end\n",
    "fortran exponent": CLEAN.replace("4.5", "0.45D+01"),
    "plus sign": CLEAN.replace("4.5", "+4.5"),
    "upper triangle": CLEAN.replace("2 1 1.5", "1 2 1.5"),
    "assembled": CLEAN.replace("2 2 3", "2 2 4").replace("1 1 4.5", "1 1 4\n1 1 .5"),
    "dense": "%%MatrixMarket matrix array integer general\n2 2\n4\n2\n2\n10\n",
    "dense triangle": "%%MatrixMarket matrix array real symmetric\n2 2\n4\n2\n10\n",
    "unsigned": "%%MatrixMarket matrix array unsigned-integer symmetric\n2 2\n4\n2\n10\n",
    "complex": "%%MatrixMarket matrix array complex hermitian\n2 2\n4 0\n0 2\n10 0",
    "npy": npy(np.array([[4, 2], [2, 10]], "float32")),
    "npy of big-endian integers": npy(np.asfortranarray([[4, 2], [2, 10]], ">i4")),
    "npy of version 3": saved(np.lib.format.write_array, A, (3, 0)),
    "gzipped npy": gzip.compress(npy(A), mtime=0),
    "npz": saved(np.savez, A),
    "compressed npz": saved(np.savez_compressed, kernel=A),
    "sparse npz": saved(scipy.sparse.save_npz, scipy.sparse.csr_matrix(A)),
    "sparse npz of coordinates": saved(scipy.sparse.save_npz, scipy.sparse.coo_array(A)),
}


@pytest.mark.parametrize("form", ORDINARY)
def test_ordinary_files_read_like_clean_ones(run, form):
    status, output, _ = run(ORDINARY[form])
    assert (status, fields(output)["log-determinant"]) == (0, f"{np.log(36):.8f}")


def test_a_files_name_does_not_matter(run):
    for name, content in {
        "A.MTX.GZ": gzip.compress(CLEAN.encode()),
        "a.mtx.Bz2": bz2.compress(CLEAN.encode()),
        "A.NPY": npy(A),
        "A.NPZ": saved(np.savez, A),
        "unpacked by a browser.mtx.gz": CLEAN,
    }.items():
        assert f"{np.log(36):.8f}" in run(content, name)[1], name


def test_compressed_files_batches_and_extreme_scales(run):
    assert f"{np.log(36):.8f}" in run(gzip.compress(CLEAN.encode()), "a.mtx.gz")[1]
    report = fields(run(npy([[[1.0]], [[1e300]], [[1e-300]]]))[1])
    assert report["log-determinant"] == "[0.00000000 690.77552790 -690.77552790]"
    assert float(report["residual"]) < 1e-15


BAD = {
    "No such file": None,
    "the file is empty": "",
    "neither a .npy file nor": "4 2\n2 10\n",
    "banner has 4 words, but needs 5": CLEAN.replace(" symmetric", ""),
    "Matrix Market banner": "4,2\n2,10\n",
    "UTF-8": CLEAN.encode("utf-16"),
    "ends before": BANNER,
    "promises 3 entries, but it has 2": CLEAN.replace("2 2 8.5\n", ""),
    "promises 3 entries, but it has 4": CLEAN + "2 2 1\n",
    "line 4: '4,5' is not a number": CLEAN.replace("4.5", "4,5"),
    "line 4 has 4 fields": CLEAN.replace("4.5", "4 500"),
    "line 4: '4.5' is not a whole number": CLEAN.replace("real", "integer"),
    "line 6: (3, 2) is out of bounds": CLEAN.replace("2 2 8.5", "3 2 8.5"),
    "lines 5 and 7 are mirror entries": CLEAN.replace("2 2 3", "2 2 4") + "1 2 1.5\n",
    "'pattern'": CLEAN.replace("real", "pattern"),
    "not symmetric: index [0, 1] holds 0.0": CLEAN.replace("symmetric", "general"),
    "not symmetric": "%%MatrixMarket matrix array real skew-symmetric\n2 2\n3\n",
    "not Hermitian": npy([[4, 2j], [2j, 10]]),
    "not positive definite: pivot 2": CLEAN.replace("8.5", "0.1"),
    "index [1, 1] is nan": CLEAN.replace("8.5", "NaN"),
    "must be square": npy(np.ones((2, 3))),
    "two dimensions": npy(np.ones(3)),
    "float16": npy(np.eye(2, dtype="float16")),
    "is empty": npy(np.empty((0, 0))),
    "allow_pickle": npy(np.array([[None]])),
    "648 bytes of data, but it ends after 640": npy(np.eye(9))[:-8],
    "2 arrays ('a', 'b')": saved(np.savez, a=A, b=A),
    "no NumPy array in it\n": saved(np.savez),
    "no NumPy array in it, only 'a.mtx'": zipped({"a.mtx": CLEAN}),
    "not a zip file": saved(np.savez, A)[:-30],
    "ended before": gzip.compress(CLEAN.encode())[:-12],
    "tar archive: unpack it": saved(tar_one),
    "MATLAB file: load it with scipy.io.loadmat": saved(scipy.io.savemat, {"a": A}),
    "MATLAB file of version 7.3": b"MATLAB 7.3 MAT-file".ljust(512) + b"\x89HDF",
    "xz: unpack it": lzma.compress(CLEAN.encode()),
    "compressed twice": gzip.compress(bz2.compress(CLEAN.encode())),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_gets_one_line_that_names_the_cause(run, cause):
    status, output, error = run(BAD[cause])
    assert (status, output, error.count("\n")) == (1, "", 1)
    assert cause in error


def test_the_oldest_matlab_format_is_named_too(run):
    assert "MATLAB file" in run(saved(scipy.io.savemat, {"a": A}, format="4"), "a.mat")[2]


def promises(n):
    """Small files of matrices of order n, and of a batch of as many elements."""
    sparse = scipy.sparse.coo_array(([1.0], ([0], [0])), (n, n))
    return [
        BANNER + f"{n} {n} 1\n1 1 1\n",
        header(n, n),
        header(n, n, 8, 8),
        zipped({"a.npy": header(n, n)}),
        saved(scipy.sparse.save_npz, sparse),
    ]


@pytest.mark.emulator
def test_a_huge_matrix_is_refused_before_it_is_allocated(tmp_path):
    wide = [header(3, 10**9), BANNER.replace("symmetric", "general") + "3 1000000000 1\n1 1 1\n"]
    for at, content in enumerate(promises(30_000) + wide):
        (tmp_path / str(at)).write_bytes(content.encode() if isinstance(content, str) else content)
    program = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2); "
        "from cholsolve.__main__ import main; print(*(main([path]) for path in sys.argv[1:]))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *sorted(tmp_path.iterdir())],
        env=os.environ | {"CHOLSOLVE_DEVICE": "emulator", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["1"] * 7
    causes = ["emulator hours"] * 5 + ["must be square"] * 2
    for line, cause in zip(done.stderr.splitlines(), causes, strict=True):
        assert "cannot factor" in line
        assert cause in line


def test_with_no_work_limit_what_memory_cannot_hold_gets_one_line(run, monkeypatch):
    monkeypatch.setattr(Emulator, "work_limit", math.inf)
    for content in promises(90_000_000):
        status, output, error = run(content)
        assert (status, output, error.count("\n")) == (1, "", 1)
        assert "GB of host memory" in error


def test_a_full_device_gets_one_line(run, device, monkeypatch):
    def refuse(shape, dtype):
        raise MemoryError

    monkeypatch.setattr(device, "empty", refuse)
    status, _, error = run(CLEAN)
    assert (status, error.count("\n")) == (1, 1)
    assert error.endswith(": MemoryError\n")


def test_the_version_is_stated_once(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"cholsolve {cholsolve.__version__}\n"
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert "version" not in settings["project"]
    source = (ROOT / settings["tool"]["hatch"]["version"]["path"]).read_text()
    assert f'__version__ = "{cholsolve.__version__}"' in source
