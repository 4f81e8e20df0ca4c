"""NumPy's .npz format: a zip archive of .npy files."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from numpy.typing import NDArray

from cholsolve.cli.matrix_file import npy, sparse
from cholsolve.cli.matrix_file.sizes import Admit

MAGIC = b"PK"
# zipfile would expand a piece of any other in one go, to whatever size.
_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
_MOST_LIST_BYTES = 2**22


@contextmanager
def _blaming(part: str) -> Iterator[None]:
    """zipfile meets damage with errors of many classes, and some quote kilobytes of it."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{part}: {str(error)[:150] or 'it ends early'}") from error


class _Bounded:
    """zipfile reads the list of members in one go, at whatever length the archive claims."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        if size > _MOST_LIST_BYTES:  # An array is read in smaller parts.
            raise ValueError(f"its list of members is over {_MOST_LIST_BYTES >> 20} MiB long")
        return self._file.read(size)


class _Arrays:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.names = [m.removesuffix(".npy") for m in archive.namelist() if m.endswith(".npy")]

    def header(self, name: str) -> npy.Header:
        with self._opened(name) as file:
            return npy.read_header(file)

    def read(self, name: str) -> NDArray[Any]:
        with self._opened(name) as file:
            return npy.read_data(file, npy.read_header(file))

    @contextmanager
    def _opened(self, name: str) -> Iterator[IO[bytes]]:
        if self._archive.getinfo(member := f"{name}.npy").compress_type not in _METHODS:
            raise ValueError(f"its array {name!r} is compressed by a method that NumPy never uses")
        with _blaming(f"its array {name!r}"), self._archive.open(member) as file:
            yield file


def read(file: IO[bytes], admit: Admit) -> NDArray[Any]:
    with _blaming("it starts as a zip archive, but is cut short or damaged"):
        archive = zipfile.ZipFile(_Bounded(file))
    with archive:
        arrays = _Arrays(archive)
        if sparse.is_matrix(names := arrays.names):
            return sparse.read(arrays, admit)
        if not names:
            others = f", only {_listed(members)}" if (members := archive.namelist()) else ""
            raise ValueError(f"it is a zip archive with no NumPy array in it{others}")
        if len(names) > 1:
            raise ValueError(
                f"it holds {len(names)} arrays ({_listed(names)}): save the matrix alone, "
                "with numpy.save"
            )
        shape, _, dtype = arrays.header(names[0])
        admit(shape, dtype)
        return arrays.read(names[0])


def _listed(names: list[str], most: int = 10) -> str:
    return ", ".join(repr(name[:60]) for name in names[:most]) + ", ..." * (len(names) > most)
