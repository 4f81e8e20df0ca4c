"""Reads the matrix files that the command accepts.

A file is read once from its start, so it may be a pipe, and its size is admitted from its header.
Whatever is wrong with it is a ValueError that speaks of the file as "it".
"""

import codecs
import io
from pathlib import Path
from typing import IO, Any

from numpy.typing import NDArray

from cholsolve.cli.matrix_file import market, npy, npz
from cholsolve.cli.matrix_file.sizes import Admit
from cholsolve.cli.matrix_file.streams import PACKINGS, unpacked, with_start

_MOST_ARCHIVE_BYTES = 2**28
_SAVE = "and save the matrix with numpy.save, or a sparse one with scipy.sparse.save_npz"
_MATLAB = f"it is a MATLAB file: load it with scipy.io.loadmat, {_SAVE}"
_OTHER_FORMATS = {
    (b"MATLAB 7.3",): f"it is a MATLAB file of version 7.3: load it with h5py, {_SAVE}",
    (b"MATLAB",): _MATLAB,
    (b"\x89HDF",): f"it is an HDF5 file: load it with h5py, {_SAVE}",
    (b"\xfd7zXZ",): "it is compressed with xz: unpack it first",
    (b"\x28\xb5\x2f\xfd",): "it is compressed with Zstandard: unpack it first",
    (*PACKINGS,): "it is compressed twice: unpack it first",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "it is UTF-16 text: save it as UTF-8",
}


def read_matrix(path: Path, admit: Admit) -> NDArray[Any]:
    """Read a .npy, .npz or Matrix Market file, known by its first bytes and not by its name."""
    with path.open("rb") as raw:
        start, file = with_start(raw)
        if start.startswith(npz.MAGIC) and raw.seekable():
            return npz.read(raw, admit)
        start, file = unpacked(start, file)
        if start.startswith(npy.MAGIC):
            return npy.read(file, admit)
        if start.startswith(npz.MAGIC):
            return npz.read(_in_memory(file), admit)
        if not market.has_banner(start):
            _refuse_other_formats(start, path)
        return market.read(file, admit)


def _in_memory(file: IO[bytes]) -> IO[bytes]:
    """A zip archive lists its members at its end."""
    copy = io.BytesIO()
    while part := file.read(2**20):
        copy.write(part)
        if copy.tell() > _MOST_ARCHIVE_BYTES:
            raise ValueError(
                f"a .npz that is piped or compressed again may have {_MOST_ARCHIVE_BYTES >> 20} "
                "MiB, and it has more: pass the .npz file itself"
            )
    return copy


def _refuse_other_formats(start: bytes, path: Path) -> None:
    if start[257:262] == b"ustar":  # As the SuiteSparse collection serves its matrices.
        raise ValueError("it is a tar archive: unpack it, and pass the matrix file inside")
    for marks, advice in _OTHER_FORMATS.items():
        if start.startswith(marks):
            raise ValueError(advice)
    if path.suffix.lower() == ".mat" and b"\0" in start[:4]:  # Version 4 has no mark of its own.
        raise ValueError(_MATLAB)
