"""A damaged file gets one line, and is never taken for another matrix."""

import bz2
import gzip
import io
import itertools
import os
import random
import threading
import tracemalloc
import zipfile
from contextlib import suppress

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from cholsolve.cli import factor, matrix_file
from tests.support.matrix_files import header, npy, saved, sparse_arrays, sparse_file, zipped

pytestmark = pytest.mark.emulator

A = np.array([[4.5, 0, 1, 0], [2, 9, 0, 0], [0, 0, 0, 0], [0, -3, 7, 0.25]])
HERMITIAN = A + A.T + 1j * (A - A.T)
SPARSE = {form: scipy.sparse.coo_array(A).asformat(form) for form in ("csr", "csc", "coo", "dia")}
SPARSE["bsr"] = scipy.sparse.bsr_array(A, blocksize=(2, 1))
CSR, CSC, COO, DIA, BSR = SPARSE.values()
BANNER = b"%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture
def read(tmp_path, capsys, monkeypatch):
    """The matrix that the command would factor, or its one line of complaint."""
    found = []
    monkeypatch.setattr(factor, "report", lambda a: found.append(a) or {})

    def read(content, path=tmp_path / "matrix"):
        if content is not None:
            path.write_bytes(content)
        status, (output, error) = factor.run(path), capsys.readouterr()
        if status == 0:
            return found.pop()
        assert (status, output, len(error.splitlines())) == (1, "", 1)
        assert len(error) < 500 + len(str(path))
        return error

    return read


@pytest.fixture
def piped(read, tmp_path):
    """The same for parts that come through a pipe, and how many bytes of them were taken."""
    os.mkfifo(path := tmp_path / "pipe")

    def piped(parts):
        sent = []

        def send():
            with suppress(BrokenPipeError), open(path, "wb", buffering=0) as pipe:
                sent.extend(map(pipe.write, parts))

        (writer := threading.Thread(target=send, daemon=True)).start()
        result = read(None, path)
        writer.join()
        return result, sum(sent)

    return piped


def market(matrix, **options):
    return saved(scipy.io.mmwrite, matrix, **options)


def as_scipy_reads(content):
    """Once it has the usual spelling."""
    banner, *lines = (x.decode(errors="replace").split() for x in content.lstrip().splitlines())
    numbers = (" ".join(words).lower() for words in lines if words and words[0][0] != "%")
    tidy = "\n".join([*numbers, ""]).replace("d", "e").replace("+", "")
    text = f"%%MatrixMarket {' '.join(banner[-4:])}\n{tidy}"
    matrix = scipy.io.mmread(io.BytesIO(text.encode()))
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


PLAIN = {
    "npy": (npy(A), A),
    "npy by columns": (npy(np.asfortranarray([A, -A], ">f4")), [A, -A]),
    **{
        f"{layout.__name__} {symmetry}": (market(layout(a), symmetry=symmetry), a)
        for layout in (np.array, scipy.sparse.coo_array)
        for symmetry, a in {
            "general": A,
            "symmetric": (4 * (A + A.T)).astype(int),
            "skew-symmetric": A - A.T,
            "hermitian": HERMITIAN,
        }.items()
    },
}
WITH_CHECKSUM = {
    "npz": saved(np.savez, a=A),
    "compressed npz": zipped({"a.npy": npy(A)}, zipfile.ZIP_DEFLATED),
    **{form: sparse_file(matrix) for form, matrix in SPARSE.items()},
    "coords": sparse_file(COO, row=None, col=None, coords=COO.coords),
    "gzipped npy": gzip.compress(npy(A), mtime=0),
    "gzipped npz": gzip.compress(sparse_file(CSR), mtime=0),
    "gzipped text": gzip.compress(market(COO), mtime=0),
    "bzipped npy": bz2.compress(npy(A)),
    "bzipped text": bz2.compress(market(A)),
}
SOUND = PLAIN | {form: (content, A) for form, content in WITH_CHECKSUM.items()}


@pytest.mark.parametrize("form", SOUND)
def test_a_sound_file_is_read_exactly_and_also_from_a_slow_pipe(read, piped, form):
    content, matrix = SOUND[form]
    np.testing.assert_array_equal(read(content), matrix)
    np.testing.assert_array_equal(piped(bytes([byte]) for byte in content)[0], matrix)


def test_sparse_files_of_every_kind_that_scipy_writes(read):
    repeated = scipy.sparse.csr_matrix(([1, 2, 3], [1, 0, 1], [0, 3, 3]), (2, 2))
    banded = scipy.sparse.dia_array((np.arange(12.0).reshape(3, 4), [-2, 0, 1]), (2, 2))
    others = [scipy.sparse.coo_array(a) for a in (HERMITIAN, A > 0, 0 * A, A.astype("f4"))]
    for matrix, form in itertools.product([repeated, banded, *others], SPARSE):
        found = read(saved(scipy.sparse.save_npz, matrix.asformat(form)))
        np.testing.assert_array_equal(found, matrix.toarray(), strict=True)
    batch = np.stack([A, A.T])
    arrays = {"coords": batch.nonzero(), "data": batch[batch != 0], "shape": batch.shape}
    np.testing.assert_array_equal(read(saved(np.savez, format="coo", **arrays)), batch)


DAMAGED = {
    "'indices' holds 1073741824, which is outside 0 to 3": sparse_file(
        CSR, indices=[0, 2**30, 0, 1, 1, 2, 3]
    ),
    "'indices' holds 4,": sparse_file(CSC, indices=CSC.indices + 1),
    "'indices' holds -1,": sparse_file(BSR, indices=BSR.indices - 1),
    "'indices' holds float64": sparse_file(CSR, indices=CSR.indices + 0.5),
    "lacks the array 'indices'": sparse_file(CSR, indices=None),
    "lacks the array 'format'": sparse_file(CSR, format=None),
    "'indptr' must rise from 0 to 7": sparse_file(CSR, indptr=[0, 2, 4, 4, 6]),
    "'indptr' must rise": sparse_file(CSR, indptr=[0, 4, 2, 4, 7]),
    "'indptr' holds 9,": sparse_file(0 * CSR, data=[], indices=[], indptr=[0, 9, 0, 0, 0]),
    "'row' holds 18446744073709551615,": sparse_file(COO, row=COO.row.astype("u8") - 1),
    "'coords' holds 3, which is outside 0 to 2": sparse_file(COO, coords=COO.coords, shape=[3, 3]),
    "names a diagonal twice": sparse_file(DIA, offsets=0 * DIA.offsets),
    "outside -4 to 4": sparse_file(DIA, offsets=9 * DIA.offsets),
    "blocks of 3 x 1 do not tile": sparse_file(BSR, data=np.ones((len(BSR.data), 3, 1))),
    "no csr matrix has the shape (4, 4) and data of shape ()": sparse_file(CSR, data=1.0),
    "format is 'lil'": sparse_file(CSR, format="lil"),
    "(-4, -4), which no array can have": sparse_file(CSR, shape=[-4, -4]),
    # These are refused by the header of one array, which is all that it has.
    "'shape' is int64 of shape (1000000000,)": sparse_file(CSR, shape=header(10**9, descr="<i8")),
    "'indices' has shape (1000000000,)": sparse_file(CSR, indices=header(10**9, descr="<i8")),
    "promises 1,000,000,000 entries": sparse_file(COO, data=header(10**9)),
    "emulator hours": sparse_file(CSR, shape=[10**6] * 2, indptr=b"", indices=b""),
    "header is damaged: \"{'descr'": npy(A).replace(b"4)", b"4 "),
    "header is damaged": header(4, 4, descr=()),
    "length of 4,294,967,295 bytes": b"\x93NUMPY\x02\x00\xff\xff\xff\xff",
    "unknown version 9.0": b"\x93NUMPY\x09\x00",
    "ends inside its .npy header": npy(A)[:40],
    "(-1, -1), which no array can have": header(-1, -1) + A.tobytes(),
    "which no array can have": header(*[2**40] * 9, 2, 2),
    "72 bytes of data, but it has more": npy(A).replace(b"(4, 4)", b"(3, 3)"),
    "more than one array": npy(A) + npy(A),
    "its array 'a': Bad CRC": WITH_CHECKSUM["npz"].replace(A.tobytes(), A.T.tobytes()),
    "its array 'a': it does not start as": zipped({"a.npy": b"4 2\n2 10\n"}),
    "a method that NumPy never uses": zipped({"a.npy": npy(A)}, zipfile.ZIP_BZIP2),
    "gzip data is damaged: CRC": WITH_CHECKSUM["gzipped npy"][:-8] + bytes(8),
    "bzip2 data is damaged": WITH_CHECKSUM["bzipped npy"][:-2],
    "(-2, -2), which no array can have": BANNER + b"-2 -2 0\n",
    "(0, 1) is out of bounds": BANNER + b"2 2 1\n0 1 1\n",
    "the object 'vector', not matrix": BANNER.replace(b"matrix", b"vector"),
    "the layout 'coordinatf'": BANNER.replace(b"nate", b"natf"),
    "the symmetry 'genera'": BANNER.replace(b"general", b"genera"),
    "on the diagonal": BANNER.replace(b"general", b"skew-symmetric") + b"1 1 1\n1 1 4\n",
    "'111111111111": BANNER + b"1 1 1\n1 1 " + b"1" * 10**5 + b"x\n",
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_the_line_names_the_damage(read, cause):
    assert cause in read(DAMAGED[cause])


def test_a_large_archive_is_read_but_not_as_its_own_list_of_members(read):
    content = saved(np.savez, a := np.eye(800))
    assert (read(content) == a).all()
    assert "over 4 MiB" in read(content[:-10] + (5 * 10**6).to_bytes(4, "little") + content[-6:])


def test_a_name_cannot_break_the_line(read, tmp_path):
    assert r"a\nb\x1b: the file is empty" in read(b"", tmp_path / "a\nb\x1b")


# The start of a file, what then repeats, the cause, and the MiB that may be read to find it.
ENDLESS = [
    (b"", b"\0", "neither a .npy file", 17),
    (b"", b"\n", "neither a .npy file", 1),
    (b"", b"4,2\n", "neither a .npy file", 1),
    (BANNER, b"%\n", "from line 2 on, it has no line of numbers", 1),
    (BANNER + b"2 2 1\n1 1 ", b"1", "from line 3 on, it has no line of numbers", 17),
    (BANNER + b"2 2 3\n", b"1 1 1\n", "promises 3 entries, but it has 4 by line 6", 1),
    (BANNER + b"2 2 999999999999\n", b"1 1 1\n", "promises 999,999,999,999 entries", 1),
    (BANNER + b"1000000 1000000 1000000\n", b"1 1 1\n", "emulator hours", 1),
    (header(10**6, 10**6), b"\0", "emulator hours", 1),
    (header(2, 2), b"\0", "but it has more", 1),
    (b"PK", b"\0", "may have 2 MiB", 4),
    (gzip.compress(BANNER), gzip.compress(b"%\n" * 999), "no line of numbers", 1),
    (b"\x1f\x8b\x08" + bytes(7), b"\0\0\0\xff\xff", "2 MiB of it hold nothing", 3),
]


@pytest.mark.parametrize(("start", "repeated", "cause", "most"), ENDLESS, ids=range(len(ENDLESS)))
def test_an_endless_file_is_refused_early(piped, monkeypatch, start, repeated, cause, most):
    monkeypatch.setattr(matrix_file, "_MOST_ARCHIVE_BYTES", 2**21)
    part = repeated * (2**16 // len(repeated))
    error, taken = piped([start, *[part] * 320])
    assert cause in error
    assert taken < most * 2**20


def test_the_memory_for_text_follows_the_matrix_and_not_the_file(read):
    content = BANNER + b"1 1 10000\n" + b"1 1 0.5\n" * 10_000
    read(npy(A))  # Finds the device.
    tracemalloc.start()
    matrix, peak = read(content), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (matrix.tolist(), peak < len(content)) == ([[5000]], True)


def damaged(content, rng):
    """As a disk, a download or an editor leaves it."""
    at, span = rng.randrange(len(content)), rng.choice([1, 1, 2, 8, 50])
    before, hit, after = content[:at], content[at : at + span], content[at + span :]
    return before + rng.choice(
        [
            b"",
            after,
            hit + hit + after,
            bytes(len(hit)) + after,
            rng.randbytes(len(hit)) + after,
            bytes([hit[0] ^ 1 << rng.randrange(8)]) + hit[1:] + after,
            bytes([rng.choice(b"0123456789-.,e()' \n")]) + hit[1:] + after,
        ]
    )


ROUNDS = 60


@pytest.mark.parametrize("form", WITH_CHECKSUM)
def test_damage_never_changes_the_matrix_of_a_file_with_a_checksum(read, form):
    rng = random.Random(form)
    results = [read(damaged(WITH_CHECKSUM[form], rng)) for _ in range(ROUNDS)]
    accepted = [result for result in results if not isinstance(result, str)]
    assert all(np.array_equal(matrix, A) for matrix in accepted)
    assert len(accepted) < ROUNDS / 2


@pytest.mark.parametrize("form", PLAIN)
def test_a_plain_file_is_refused_unless_damage_has_left_another_sound_one(read, form):
    rng, refused = random.Random(form), 0
    for _ in range(ROUNDS):
        if isinstance(found := read(content := damaged(PLAIN[form][0], rng)), str):
            refused += 1
        elif form.startswith("npy"):
            assert found.tobytes() == np.load(io.BytesIO(content)).tobytes()
        else:
            np.testing.assert_array_equal(found, as_scipy_reads(content))
    assert refused > ROUNDS / 4


def changed(array, rng):
    """As a faulty writer leaves it, under a right checksum."""
    other = array.copy()
    if other.dtype.kind == "i":
        other.flat[rng.randrange(other.size)] = rng.choice([-1, 0, 1, 2, 3, 4, 5, 2**30, -(2**31)])
    flat = array.ravel()
    kind = rng.choice(["?", "u1", ">i8", "f4", "U3"] if array.dtype.kind == "i" else ["O", "S"])
    return rng.choice(
        [*[other] * 5, None, flat[:-1], flat[:0], np.tile(flat, 2), array[None], array.astype(kind)]
    )


@pytest.mark.parametrize("form", SPARSE)
def test_sparse_arrays_that_disagree_are_refused(read, form):
    rng, arrays, refused = random.Random(form), sparse_arrays(SPARSE[form]), 0
    for _ in range(2 * ROUNDS):
        name = rng.choice(sorted(arrays.keys() - {"_is_array", "format"}))
        content = sparse_file(SPARSE[form], **{name: (other := changed(arrays[name], rng))})
        if isinstance(found := read(content), str):
            refused += 1
            continue
        assert other.size == arrays[name].size
        given = arrays | {name: other.reshape(arrays[name].shape).astype(arrays[name].dtype)}
        matrix = scipy.sparse.load_npz(io.BytesIO(saved(np.savez, **given)))
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        assert matrix.data.size == arrays["data"].size
        np.testing.assert_array_equal(found, matrix.toarray())
    assert ROUNDS < refused < 2 * ROUNDS
