"""NumPy's .npy format. NumPy's own reader must seek, and ignores what follows the array."""

import io
import math
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from cholsolve.cli.matrix_file.sizes import Admit, require_possible
from cholsolve.dispatch import DType, Shape

MAGIC = npy.MAGIC_PREFIX
_MOST_HEADER_BYTES = 10_000  # As in numpy.load.
_PART_BYTES = 2**20


class Header(NamedTuple):
    shape: Shape
    fortran_order: bool
    dtype: DType


def read(file: IO[bytes], admit: Admit) -> NDArray[Any]:
    header = read_header(file)
    admit(header.shape, header.dtype)
    return read_data(file, header)


def read_header(file: IO[bytes]) -> Header:
    def take(size: int) -> bytes:
        if len(data := file.read(size)) < size:
            raise ValueError("it ends inside its .npy header")
        return data

    if take(len(MAGIC)) != MAGIC:
        raise ValueError("it does not start as a .npy file does")
    major, minor = take(2)
    if major not in (1, 2, 3) or minor:
        raise ValueError(f"its .npy header has the unknown version {major}.{minor}")
    length = take(2 if major == 1 else 4)
    if (size := int.from_bytes(length, "little")) > _MOST_HEADER_BYTES:
        raise ValueError(f"its .npy header is damaged: it claims a length of {size:,} bytes")
    parse = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    text = take(size)
    try:
        shape, fortran_order, dtype = parse(io.BytesIO(length + text))
    except Exception as error:  # Of Python's tokenizer and parser, or of any part of a dtype.
        shown = text.decode("latin-1").strip()[:100]
        raise ValueError(f"its .npy header is damaged: {shown!r}") from error
    if dtype.hasobject:
        raise ValueError("it holds Python objects, which only allow_pickle would load, not numbers")
    require_possible(shape := tuple(map(int, shape)))
    return Header(shape, fortran_order, dtype)


def read_data(file: IO[bytes], header: Header) -> NDArray[Any]:
    """Reads to the end, which is also where a compressed file checks its sum."""
    shape, fortran_order, dtype = header
    size, filled = math.prod(shape) * dtype.itemsize, 0
    data, promise = np.empty(size, np.uint8), f"its header promises {size:,} bytes of data"
    while part := file.read(min(_PART_BYTES, size - filled)):
        data[filled : filled + len(part)] = np.frombuffer(part, np.uint8)
        filled += len(part)
    if filled < size:
        raise ValueError(f"{promise}, but it ends after {filled:,}")
    if (rest := file.read(len(MAGIC))) == MAGIC:
        raise ValueError("it holds more than one array: save the matrix alone")
    if rest:
        raise ValueError(f"{promise}, but it has more")
    return np.ndarray(shape, dtype, data, order="F" if fortran_order else "C")
