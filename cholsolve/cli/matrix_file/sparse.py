"""The arrays of `scipy.sparse.save_npz`, made dense.

SciPy's loader trusts them: it writes wherever an index points, and drops what `indptr` leaves out.
"""

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cholsolve.cli.matrix_file.npy import Header
from cholsolve.cli.matrix_file.sizes import Admit, require_few_entries, require_possible
from cholsolve.dispatch import Shape

_NAMES = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets"}
_DATA_AXES = {"csr": 1, "csc": 1, "bsr": 3, "coo": 1, "dia": 2}
_MOST_SMALL_BYTES = 512  # Of `format` and `shape`.


class Arrays(Protocol):
    names: list[str]

    def header(self, name: str) -> Header: ...

    def read(self, name: str) -> NDArray[Any]: ...


def is_matrix(names: list[str]) -> bool:
    """Also one that has lost some of its arrays."""
    return len(_NAMES.intersection(names)) >= 3


def read(arrays: Arrays, admit: Admit) -> NDArray[Any]:
    """Each array is read only once its header fits those before it."""
    name = _small(arrays, "format", "SU", "the name of a format").flat[0]
    if (form := name.decode("latin-1") if isinstance(name, bytes) else str(name)) not in _DATA_AXES:
        raise ValueError(f"its sparse format is {form!r}, not one of {', '.join(_DATA_AXES)}")
    shape = tuple(_small(arrays, "shape", "iu", "a few whole numbers").ravel().tolist())
    require_possible(shape)
    stored, _, dtype = _header(arrays, "data")
    admit(shape, dtype)
    if len(stored) != _DATA_AXES[form] or (len(shape) != 2 and form != "coo"):
        raise ValueError(f"no {form} matrix has the shape {shape} and data of shape {stored}")
    require_few_entries(max(stored[0], math.prod(stored)), shape)

    dense = np.zeros(shape, dtype.newbyteorder("="))
    if form == "coo":
        _add_coordinates(dense, arrays, stored[0])
    elif form == "dia":
        _add_diagonals(dense, arrays, stored[0])
    else:
        _add_blocks(dense.T if form == "csc" else dense, arrays, *stored)
    return dense


def _add_coordinates(dense: NDArray[Any], arrays: Arrays, count: int) -> None:
    last = dense.shape[-1] - 1
    if "coords" in arrays.names or dense.ndim > 2:
        lasts = np.subtract(dense.shape, 1)[:, None]
        places = tuple(_integers(arrays, "coords", (dense.ndim, count), 0, lasts))
    else:
        places = tuple(_integers(arrays, name, (count,), 0, last) for name in ("row", "col"))
    np.add.at(dense, places, arrays.read("data"))


def _add_diagonals(dense: NDArray[Any], arrays: Arrays, count: int) -> None:
    n = len(dense)
    offsets = _integers(arrays, "offsets", (count,), -n, n)
    if len(np.unique(offsets)) < count:
        raise ValueError("its array 'offsets' names a diagonal twice")
    for offset, diagonal in zip(offsets.tolist(), arrays.read("data"), strict=True):
        cols = np.arange(max(0, offset), min(n, n + offset, len(diagonal)))
        dense[cols - offset, cols] = diagonal[cols]


def _add_blocks(
    dense: NDArray[Any], arrays: Arrays, count: int, height: int = 1, width: int = 1
) -> None:
    """Compressed rows of blocks."""
    n = len(dense)
    if not height or not width or n % height or n % width:
        raise ValueError(f"its blocks of {height} x {width} do not tile a matrix of order {n}")
    starts = _integers(arrays, "indptr", (n // height + 1,), 0, count)
    if starts[0] or starts[-1] != count or (np.diff(starts) < 0).any():
        raise ValueError(f"its array 'indptr' must rise from 0 to {count}, the length of 'data'")
    rows = np.repeat(np.arange(n // height), np.diff(starts))
    cols = _integers(arrays, "indices", (count,), 0, n // width - 1)
    blocks = dense.reshape(n // height, height, n // width, width).swapaxes(1, 2)  # A view.
    np.add.at(blocks, (rows, cols), arrays.read("data").reshape(count, height, width))


def _header(arrays: Arrays, name: str) -> Header:
    if name not in arrays.names:
        raise ValueError(f"it holds a sparse matrix that lacks the array {name!r}")
    return arrays.header(name)


def _small(arrays: Arrays, name: str, kinds: str, wanted: str) -> NDArray[Any]:
    shape, _, dtype = _header(arrays, name)
    if dtype.kind not in kinds or not 0 < math.prod(shape) * dtype.itemsize <= _MOST_SMALL_BYTES:
        raise ValueError(f"its array {name!r} is {dtype} of shape {shape}, not {wanted}")
    return arrays.read(name)


def _integers(arrays: Arrays, name: str, shape: Shape, least: int, most: Any) -> NDArray[np.int64]:
    found, _, dtype = _header(arrays, name)
    if found != shape:
        raise ValueError(f"its array {name!r} has shape {found}, but the others call for {shape}")
    if dtype.kind not in "iu":
        raise ValueError(f"its array {name!r} holds {dtype}, not whole numbers")
    values = arrays.read(name)
    if (outside := (values < least) | (values > most)).any():
        at = np.unravel_index(outside.argmax(), shape)
        bounds = f"{least} to {np.broadcast_to(most, shape)[at]}"
        raise ValueError(f"its array {name!r} holds {values[at]}, which is outside {bounds}")
    return values.astype(np.int64, copy=False)
