"""`python -m cholsolve`, and the files that it reads."""

import gzip
import io

import numpy as np
import pytest

from cholsolve.__main__ import gaussian_process_kernel, main

BANNER = "%%MatrixMarket matrix coordinate real symmetric\n"
CLEAN = BANNER + "% a comment\n2 2 3\n1 1 4.5\n2 1 1.5\n2 2 8.5\n"  # The determinant is 36.


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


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
    "late comment": CLEAN + "% the end\n",
    "fortran exponent": CLEAN.replace("4.5", "0.45D+01"),
    "plus sign": CLEAN.replace("4.5", "+4.5"),
    "upper triangle": CLEAN.replace("2 1 1.5", "1 2 1.5"),
    "assembled": CLEAN.replace("2 2 3", "2 2 4").replace("1 1 4.5", "1 1 4\n1 1 .5"),
    "dense": "%%MatrixMarket matrix array integer general\n2 2\n4\n2\n2\n10\n",
    "dense triangle": "%%MatrixMarket matrix array real symmetric\n2 2\n4\n2\n10\n",
    "complex": "%%MatrixMarket matrix array complex hermitian\n2 2\n4 0\n0 2\n10 0",
    "npy": npy(np.array([[4, 2], [2, 10]], "float32")),
    "npy of big-endian integers": npy(np.asfortranarray([[4, 2], [2, 10]], ">i4")),
}


@pytest.mark.parametrize("form", ORDINARY)
def test_ordinary_files_read_like_clean_ones(run, form):
    status, output, _ = run(ORDINARY[form])
    assert (status, fields(output)["log-determinant"]) == (0, f"{np.log(36):.8f}")


def test_compressed_files_batches_and_extreme_scales(run):
    assert f"{np.log(36):.8f}" in run(gzip.compress(CLEAN.encode()), "a.mtx.gz")[1]
    report = fields(run(npy([[[1.0]], [[1e300]], [[1e-300]]]))[1])
    assert report["log-determinant"] == "[0.00000000 690.77552790 -690.77552790]"
    assert float(report["residual"]) < 1e-15


BAD = {
    "No such file": None,
    "neither a .npy file nor": "",
    "Matrix Market banner": "4,2\n2,10\n",
    "UTF-8": CLEAN.encode("utf-16"),
    "ends before": BANNER,
    "promises 3 entries, but it has 2": CLEAN.replace("2 2 8.5\n", ""),
    "promises 3 entries, but it has 4": CLEAN + "2 2 1\n",
    "line 4: '4,5' is not a number": CLEAN.replace("4.5", "4,5"),
    "line 4 has 4 fields": CLEAN.replace("4.5", "4 500"),
    "line 4: '4.5' is not a whole number": CLEAN.replace("real", "integer"),
    "Line 6: Row index out of bounds": CLEAN.replace("2 2 8.5", "3 2 8.5"),
    "lines 5 and 7 are mirror entries": CLEAN.replace("2 2 3", "2 2 4") + "1 2 1.5\n",
    "'pattern'": CLEAN.replace("real", "pattern"),
    "not symmetric: index [0, 1] holds 0.0": CLEAN.replace("symmetric", "general"),
    "not Hermitian": npy([[4, 2j], [2j, 10]]),
    "not positive definite: pivot 2": CLEAN.replace("8.5", "0.1"),
    "index [1, 1] is nan": CLEAN.replace("8.5", "NaN"),
    "must be square": npy(np.ones((2, 3))),
    "two dimensions": npy(np.ones(3)),
    "float16": npy(np.eye(2, dtype="float16")),
    "is empty": npy(np.empty((0, 0))),
    "allow_pickle": npy(np.array([[None]])),
    "read": npy(np.eye(9))[:-8],
    "Unable to allocate": BANNER + "90000000 90000000 1\n1 1 1\n",
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_gets_one_line_that_names_the_cause(run, cause):
    status, output, error = run(BAD[cause])
    assert (status, output, error.count("\n")) == (1, "", 1)
    assert cause in error
