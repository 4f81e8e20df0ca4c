"""Reads the matrix files that the command accepts."""

import bz2
import codecs
import gzip
import io
import re
import zipfile
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.io
import scipy.sparse
from numpy.lib import format as npy
from numpy.typing import NDArray

_NUMBER = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?|nan)", re.I | re.A)
_BANNER = "%%MatrixMarket matrix coordinate real symmetric"
_VALUES = {"real": 1, "double": 1, "integer": 1, "complex": 2}
_DECOMPRESS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open}

# Is given the shape and dtype that a file promises, before any memory is taken for them.
Admit = Callable[[tuple[int, ...], np.dtype[Any]], None]


def read_matrix(path: Path, admit: Admit) -> NDArray[Any]:
    """Read a .npy, .npz or Matrix Market file, known by its first bytes and not by its name."""
    with path.open("rb") as raw, _DECOMPRESS.get(raw.peek(2)[:2], nullcontext)(raw) as file:
        start = file.peek(6)
        if start.startswith(npy.MAGIC_PREFIX):
            return _read_npy(file, admit)
        if start.startswith(b"PK"):
            return _read_npz(file, admit)
        data = file.read()
    if data[257:262] == b"ustar":  # As the SuiteSparse collection serves its matrices.
        raise ValueError("it is a tar archive: unpack it, and pass the matrix file inside")
    # Only comments hold anything but ASCII, and they are dropped.
    text = _tidy(data.decode("utf-8-sig", errors="replace"), admit)
    matrix = scipy.io.mmread(io.BytesIO(text.encode()))
    return np.asarray(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix)


def starts_like_matrix(path: Path) -> bool:
    starts = npy.MAGIC_PREFIX, b"PK", b"%%", *_DECOMPRESS
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(256).removeprefix(codecs.BOM_UTF8).lstrip().startswith(starts)
    return False


def _read_npy(file: IO[bytes], admit: Admit) -> NDArray[Any]:
    is_first_version = npy.read_magic(file) == (1, 0)
    header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = header(file)
    if not dtype.hasobject:  # NumPy refuses to unpickle, and says so.
        admit(shape, dtype)
    file.seek(0)
    return npy.read_array(file)


def _read_npz(file: IO[bytes], admit: Admit) -> NDArray[Any]:
    with zipfile.ZipFile(file) as archive:
        members = archive.namelist()
        names = [member.removesuffix(".npy") for member in members if member.endswith(".npy")]
        if {"format", "shape", "data"} <= set(names):  # From scipy.sparse.save_npz.
            file.seek(0)
            matrix = scipy.sparse.load_npz(file)
            admit(matrix.shape, matrix.dtype)
            return np.asarray(matrix.toarray())
        if not names:
            others = f", only {_listed(members)}" if members else ""
            raise ValueError(f"it is a zip archive with no NumPy array in it{others}")
        if len(names) > 1:
            raise ValueError(
                f"it holds {len(names)} arrays ({_listed(names)}): save the matrix alone, "
                "with numpy.save"
            )
        with archive.open(f"{names[0]}.npy") as member:
            return _read_npy(member, admit)


def _listed(names: list[str], most: int = 10) -> str:
    return ", ".join(map(repr, names[:most])) + ", ..." * (len(names) > most)


def _tidy(text: str, admit: Admit) -> str:
    """Check Matrix Market text, and spell it the one way that SciPy's reader gets right.

    That reader stops a number at the first character it does not expect, ignores extra fields
    and adds up repeated entries, so "1,5", "1.5D3" or a full symmetric matrix would be misread.
    """
    lines = [(n, line.split()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    if not lines:
        raise ValueError("the file is empty")
    banner = [word.lower() for word in lines[0][1]]
    if banner[0] != "%%matrixmarket":
        raise ValueError(
            "it is neither a .npy file nor a .npz file, nor UTF-8 text that starts with a Matrix "
            f"Market banner, such as {_BANNER!r}"
        )
    if len(banner) != 5:
        raise ValueError(f"its banner has {len(banner)} words, but needs 5, as in {_BANNER!r}")
    _, _, layout, field, symmetry = banner
    if field not in _VALUES:
        raise ValueError(f"its entries are of type {field!r}, not real, integer or complex")
    indices = 2 * (layout == "coordinate")
    rows = [(n, words) for n, words in lines[1:] if not words[0].startswith("%")]
    if not rows:
        raise ValueError("it ends before the line with the matrix's size")

    tidy = [" ".join(["%%MatrixMarket", *banner[1:]])]
    seen: dict[tuple[int, ...], tuple[int, tuple[int, ...]]] = {}
    for number, words in rows:
        is_size = number == rows[0][0]
        count = 2 + bool(indices) if is_size else indices + _VALUES[field]
        whole = count if is_size or field == "integer" else indices
        words = _numbers(number, words, count, whole)
        tidy.append(" ".join(words))
        if indices and not is_size and symmetry != "general":
            entry = tuple(map(int, words[:2]))
            other, first = seen.setdefault(tuple(sorted(entry)), (number, entry))
            if first != entry:
                raise ValueError(
                    f"lines {other} and {number} are mirror entries, but a {symmetry} file lists "
                    "one triangle; if it lists both, its banner must say 'general'"
                )

    size = [int(word) for word in tidy[1].split()]
    full = size[0] * size[1] if symmetry == "general" else size[0] * (size[0] + 1) // 2
    if len(rows) - 1 != (promised := size[2] if indices else full):
        raise ValueError(f"its header promises {promised} entries, but it has {len(rows) - 1}")
    admit((size[0], size[1]), np.dtype(complex if field == "complex" else float))
    # Blank lines keep the numbering of SciPy's own messages true.
    spaced = [""] * (rows[-1][0] + 1)
    for (number, _), line in zip([(1, []), *rows], tidy, strict=True):
        spaced[number - 1] = line
    return "\n".join(spaced)


def _numbers(line: int, words: list[str], count: int, whole: int) -> list[str]:
    """`count` numbers, of which the first `whole` are integers."""
    if len(words) != count:
        raise ValueError(f"line {line} has {len(words)} fields, not {count}: {' '.join(words)!r}")
    numbers = [word.lower().replace("d", "e") for word in words]  # Fortran's exponent.
    for at, (word, number) in enumerate(zip(words, numbers, strict=True)):
        if not _NUMBER.fullmatch(number):
            raise ValueError(f"line {line}: {word!r} is not a number like 1234.5 or 1.2345e3")
        if at < whole and not number.lstrip("+-").isdigit():
            raise ValueError(f"line {line}: {word!r} is not a whole number")
    return [number.removeprefix("+") for number in numbers]
