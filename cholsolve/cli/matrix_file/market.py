"""The Matrix Market format.

SciPy's reader stops a number at the first character it does not expect, ignores extra fields and
adds up mirror entries, so it would misread "1,5", "1.5D3" or a full symmetric matrix.
"""

import io
import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from cholsolve.cli.matrix_file.sizes import Admit, require_few_entries, require_possible

_EXAMPLE = "%%MatrixMarket matrix coordinate real symmetric"
_UNKNOWN = (
    "it is neither a .npy file nor a .npz file, nor UTF-8 text that starts with a Matrix Market "
    f"banner, such as {_EXAMPLE!r}"
)
_BANNER = re.compile(r"\s*%+[ \t]*(?=MatrixMarket)", re.I)
_WHOLE = re.compile(r"[+-]?\d{1,300}", re.A)
_NUMBER = re.compile(
    r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[ed][+-]?\d+)?|inf(?:inity)?|nan)", re.I | re.A
)
_FIELDS = {
    "real": [_NUMBER],
    "double": [_NUMBER],
    "integer": [_WHOLE],
    "unsigned-integer": [_WHOLE],
    "complex": [_NUMBER, _NUMBER],
}
_WORDS = {
    "object": ["matrix"],
    "layout": ["coordinate", "array"],
    "type": list(_FIELDS),
    "symmetry": ["general", "symmetric", "hermitian", "skew-symmetric"],
}
# How far the next line of numbers may be.
_MOST_LINES, _MOST_CHARACTERS = 100_000, 2**24

_Line = tuple[int, str]  # With its number.


def has_banner(start: bytes) -> bool:
    return bool(_BANNER.match(start.decode("utf-8-sig", "replace")))


def read(file: IO[bytes], admit: Admit) -> NDArray[Any]:
    # Only comments hold anything but ASCII, and they are dropped.
    lines = _lines(io.TextIOWrapper(file, "utf-8-sig", "replace"))
    layout, field, symmetry = _banner(lines)
    sparse, skew = layout == "coordinate", symmetry == "skew-symmetric"
    if (size := next(lines, None)) is None:
        raise ValueError("it ends before the line with the matrix's size")
    n, cols, *count = map(int, _words(size, [_WHOLE] * (2 + sparse)))
    require_possible((n, cols))
    admit((n, cols), dtype := np.dtype(complex if field == "complex" else float))

    matrix: NDArray[Any] = np.zeros((n, n), dtype)
    if sparse:
        require_few_entries(count[0], matrix.shape)
        _add_entries(matrix, _exactly(count[0], lines), field, symmetry)
    else:
        listed = np.tri(n, k=n if symmetry == "general" else -skew, dtype=bool)
        entries = _exactly(int(listed.sum()), lines)
        values = (_value(_words(line, _FIELDS[field])) for line in entries)
        matrix.T[listed.T] = np.fromiter(values, dtype)  # By columns.
    if symmetry != "general":
        mirror = matrix.T.copy()
        np.fill_diagonal(mirror, 0)
        matrix += -mirror if skew else mirror.conj() if symmetry == "hermitian" else mirror
    return matrix


def _lines(text: IO[str]) -> Iterator[_Line]:
    """The first line that is not blank, and then each that is no comment either."""
    number, last, room = 0, 0, _MOST_CHARACTERS
    while line := text.readline(room + 1):
        number, room = number + 1, room - len(line)
        if room < 0 or number - last > _MOST_LINES:
            raise ValueError(
                f"from line {last + 1} on, it has no line of numbers within {_MOST_LINES:,} lines "
                f"and {_MOST_CHARACTERS >> 20} MiB"
                if last
                else _UNKNOWN
            )
        if (line := line.strip()) and not (last and line[0] == "%"):
            yield number, line
            last, room = number, _MOST_CHARACTERS


def _banner(lines: Iterator[_Line]) -> list[str]:
    """Its layout, type and symmetry."""
    if not (line := next(lines, (0, ""))[1]):
        raise ValueError("the file is empty")
    if not (mark := _BANNER.match(line)):
        raise ValueError(_UNKNOWN)
    if len(words := line[mark.end() :].lower().split()) != 5:
        raise ValueError(f"its banner has {len(words)} words, but needs 5, as in {_EXAMPLE!r}")
    for word, (role, known) in zip(words[1:], _WORDS.items(), strict=True):
        if word not in known:
            raise ValueError(
                f"its banner gives the {role} {_quoted(word)}, not {' or '.join(known)}"
            )
    return words[2:]


def _exactly(count: int, lines: Iterator[_Line]) -> Iterator[_Line]:
    promise, found = f"its header promises {count} entries", 0
    for found, line in enumerate(lines, 1):
        if found > count:
            raise ValueError(f"{promise}, but it has {found} by line {line[0]}")
        yield line
    if found != count:
        raise ValueError(f"{promise}, but it has {found}")


def _add_entries(matrix: NDArray[Any], lines: Iterator[_Line], field: str, symmetry: str) -> None:
    n, forms, triangle = len(matrix), [_WHOLE, _WHOLE, *_FIELDS[field]], symmetry != "general"
    listed_on = np.zeros(matrix.shape if triangle else 0, np.int64)
    for line in lines:
        number, words = line[0], _words(line, forms)
        i, j, value = int(words[0]) - 1, int(words[1]) - 1, _value(words[2:])
        if not (0 <= i < n and 0 <= j < n):
            raise ValueError(
                f"line {number}: ({i + 1}, {j + 1}) is out of bounds, as rows and columns count "
                f"from 1 to {n}"
            )
        matrix[i, j] += value
        if triangle and i != j:
            if other := listed_on[j, i]:
                raise ValueError(
                    f"lines {other} and {number} are mirror entries, but a {symmetry} file lists "
                    "one triangle; if it lists both, its banner must say 'general'"
                )
            listed_on[i, j] = number
        elif value and symmetry == "skew-symmetric":
            raise ValueError(f"line {number} is on the diagonal, which is 0 in a {symmetry} file")


def _words(line: _Line, forms: list[re.Pattern[str]]) -> list[str]:
    number, text = line
    if len(words := text.split()) != len(forms):
        raise ValueError(
            f"line {number} has {len(words)} fields, not {len(forms)}: {_quoted(text)}"
        )
    for word, form in zip(words, forms, strict=True):
        if not form.fullmatch(word):
            wanted = "a whole number" if form is _WHOLE else "a number like 1234.5 or 1.2345e3"
            raise ValueError(f"line {number}: {_quoted(word)} is not {wanted}")
    return words


def _value(words: list[str]) -> float | complex:
    parts = [float(word.lower().replace("d", "e")) for word in words]  # Fortran's exponent.
    return parts[0] if len(parts) == 1 else complex(*parts)


def _quoted(text: str, most: int = 60) -> str:
    return repr(text[:most]) + "..." * (len(text) > most)
